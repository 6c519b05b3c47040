"""A bounded sample of rows: the same one however the table is cut or wherever it lies."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rankfold.core.model.cells import Array, Matrix, dense, is_sparse
from rankfold.core.stats.chunks import Chunk, Table

_CELLS = 4_000_000
_MOST_CELLS = 20_000_000
_ROWS = (4_000, 20_000)
_STRETCH_SHARE = 10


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

    @property
    def is_whole(self) -> bool:
        return len(self.positions) == self.table_rows


def usual_size(columns: int) -> int:
    """Enough rows to place a 1% limit, while the work on them stays small beside one pass."""
    return min(int(np.clip(_CELLS // columns, *_ROWS)), max(_MOST_CELLS // columns, 200))


def draw(table: Table, seed: int = 0, size: int | None = None) -> Sample:
    rows, columns = table.shape
    size = min(rows, size or usual_size(columns))
    positions = spread_positions(rows, size, seed)
    length = size // _STRETCH_SHARE if size < rows else 0
    stretch = np.arange(length) + (rows - length) // 2
    if table.resident is not None:
        if size == rows:
            return Sample(table.resident, positions, rows, table.resident)
        return Sample(table.resident[positions], positions, rows, table.resident[stretch])
    picked, run, extent = table.map_merge(partial(_pick, positions, stretch), _join, "Sampling")
    values = _stack(picked)
    return Sample(values, positions, rows, _stack(run) if length else values, extent)


def spread_positions(rows: int, size: int, seed: int = 0) -> Array:
    """One random row from each of `size` equal parts, so that no order or period misleads."""
    cuts = np.arange(size + 1) * rows // size
    return np.random.default_rng(seed).integers(cuts[:-1], cuts[1:])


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


def _stack(blocks: list[Matrix]) -> Matrix:
    if is_sparse(blocks[0]):
        from scipy.sparse import vstack

        return vstack(blocks, format="csr")
    return np.concatenate(blocks)
