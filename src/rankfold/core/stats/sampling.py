"""A bounded sample of rows: the same one however the table is cut or wherever it lies."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rankfold.core.model.cells import SAMPLE_CELLS, Array, Matrix, dense, is_sparse, stored_cells
from rankfold.core.stats.chunks import Chunk, Table
from rankfold.core.stats.covariance import stack_rows
from rankfold.errors import DataError

_ROWS = (4_000, 20_000)
"""Enough to place a 1% limit: from 40 rows past it at least, and from 200 where rows are cheap."""
_MOST_CELLS, _LEAST_ROWS = 5 * SAMPLE_CELLS, 200
"""A very wide table gets fewer rows, to keep the sample's copies within a gigabyte."""
_NEARLY = 1.25
"""Up to this many times the sample's size, a table is sooner sampled whole than passed over."""
_REPEATS = 20
"""With this many copies of an average row, rounding adds next to nothing to sampling error."""
_STRETCH_SHARE = 10
"""Consecutive rows are drawn as well, one for each this many."""


@dataclass(frozen=True)
class Sample:
    values: Matrix
    positions: Array
    """Row numbers, ascending: one from each of many equal parts of the table."""
    table_rows: int
    stretch: Matrix
    """Consecutive rows, which show how much a row resembles its neighbours."""
    extent: Array | None = None
    """Each column's least and greatest value, where drawing the sample read the whole table."""
    groups: Array | None = None
    """A label per sampled row, where some belong together."""

    labels: Array | None = None
    """(rows, outputs) of a target, coded as numbers. NaN is no label."""

    @property
    def is_whole(self) -> bool:
        return len(self.positions) == self.table_rows


def usual_size(columns: int) -> int:
    return min(
        int(np.clip(SAMPLE_CELLS // columns, *_ROWS)), max(_MOST_CELLS // columns, _LEAST_ROWS)
    )


def draw(table: Table, seed: int = 0, size: int | None = None) -> Sample:
    rows, columns = table.shape
    if size is None and rows > _NEARLY * usual_size(columns):
        size = usual_size(columns)
    size = min(rows, size or rows)
    positions = spread_positions(rows, size, seed)
    length = size // _STRETCH_SHARE if size < rows else 0
    stretch = np.arange(length) + (rows - length) // 2
    if table.resident is not None:
        if size == rows:
            return Sample(table.resident, positions, rows, table.resident)
        return Sample(table.resident[positions], positions, rows, table.resident[stretch])
    picked, run, extent = table.map_merge(partial(_pick, positions, stretch), _join, "Sampling")
    values = stack_rows(picked)
    return Sample(values, positions, rows, stack_rows(run) if length else values, extent)


def spread_positions(rows: int, size: int, seed: int = 0) -> Array:
    """One random row from each of `size` equal parts, so that no order or period misleads."""
    cuts = np.arange(size + 1) * rows // size
    return np.random.default_rng(seed).integers(cuts[:-1], cuts[1:])


def repeats_for(weights: Any, values: Matrix) -> Array:
    """Row numbers, ascending, in which each row occurs in proportion to its weight.

    That is exact for whole numbers, if so many rows fit the budget. Otherwise each count is
    rounded up or down, by systematic sampling.
    """
    weights, rows = np.asarray(weights, dtype=np.float64), values.shape[0]
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(
            f"sample_weight must be {rows:,} finite numbers from zero, one for each row."
        )
    if not weights.any():
        raise DataError("Every sample_weight is zero, so there is nothing to learn.")
    most = max(rows, _MOST_CELLS * rows // max(stored_cells(values), 1))
    if (weights % 1).any() or weights.sum() > most:
        size = min(most, rows * (1 if np.ptp(weights) == 0 else _REPEATS))
        weights = np.diff(np.round(np.cumsum(weights) * (size / weights.sum())), prepend=0)
    return np.repeat(np.arange(rows), weights.astype(np.intp))


def extent_of(values: Matrix) -> Array:
    """(2, columns): the least and greatest values, NaN for a column that has none."""
    if is_sparse(values):
        return np.stack([dense(values.nanmin(axis=0)), dense(values.nanmax(axis=0))])
    return np.stack([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])


_Picked = tuple[list[Matrix], list[Matrix], Array]


def _pick(positions: Array, stretch: Array, chunk: Chunk) -> _Picked:
    def rows_at(wanted: Array) -> list[Matrix]:
        first, last = np.searchsorted(wanted, [chunk.start, chunk.start + chunk.values.shape[0]])
        return [chunk.values[wanted[first:last] - chunk.start]] if last > first else []

    return rows_at(positions), rows_at(stretch), extent_of(chunk.values)


def _join(first: _Picked, second: _Picked) -> _Picked:
    extent = extent_of(np.vstack([first[2], second[2]]))
    return first[0] + second[0], first[1] + second[1], extent
