"""Exact quantiles of the columns of rows that are in memory."""

import math
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, is_sparse, row_blocks
from rankfold.core.stats.chunks import Engine
from rankfold.core.stats.cores import on_all_cores

QUARTILES = np.array([0.25, 0.5, 0.75])
_TILE_ROWS, _TILE_COLUMNS = 1024, 16
"""Transposing 128 KB at a time keeps both copies in the cache."""
_BUFFER_BYTES = 128 * 2**20
"""The most that one thread copies of a very long table."""


@dataclass(frozen=True)
class SortedColumns:
    """The observed values of each column in order, one column after another."""

    values: Array
    starts: Array
    stored: Array
    zeros: Array
    """Zeros that a sparse matrix leaves unstored. They rank after a column's `negatives`."""
    negatives: Array

    @classmethod
    def of(cls, matrix: Matrix) -> "SortedColumns":
        rows, width = matrix.shape
        none = np.zeros(width, dtype=np.intp)
        if not is_sparse(matrix):
            columns = np.empty((width, rows), matrix.dtype)

            def sort(some: slice) -> None:
                _transposed(matrix[:, some], columns[some]).sort(axis=1)  # gaps go last

            on_all_cores(sort, row_blocks(columns, CACHE_CELLS, _TILE_COLUMNS), matrix.size)
            stored = np.full(width, rows)
            gapped = np.isnan(columns[:, -1])
            stored[gapped] -= np.isnan(columns[gapped]).sum(axis=1)
            return cls(columns.ravel(), np.arange(width) * rows, stored, none, none)
        count = partial(np.bincount, minlength=width)
        cells, index = matrix.data, matrix.indices
        sizes = count(index)
        # Sort all cells, then deal them to their columns: a change of format is a counting sort.
        order = np.argsort(cells)
        dealt = type(matrix)((cells[order], index[order], [0, len(cells)]), shape=(1, width))
        ordered = np.append(dealt.tocsc().data, 0)
        starts, stored = np.cumsum(sizes) - sizes, count(index[~np.isnan(cells)])
        return cls(ordered, starts, stored, rows - sizes, count(index[cells < 0]))

    @property
    def observed(self) -> Array:
        return self.stored + self.zeros

    def quantiles(self, shares: Array) -> Array:
        """(shares, columns), interpolated as NumPy does. Shares may differ by column."""
        last = np.maximum(self.observed - 1, 0)
        ranks = shares.reshape(len(shares), -1) * last
        below = ranks.astype(np.intp)
        low, high = self.ranked(below), self.ranked(np.minimum(below + 1, last))
        with np.errstate(invalid="ignore"):  # infinity is refused later, by name
            return np.where(self.observed > 0, low + (high - low) * (ranks - below), np.nan)

    def extent(self) -> Array:
        ends = np.stack([0 * self.observed, np.maximum(self.observed - 1, 0)])
        return np.where(self.observed > 0, self.ranked(ends), np.nan)

    def only(self, columns: Array) -> "SortedColumns":
        by_column = self.starts, self.stored, self.zeros, self.negatives
        return SortedColumns(self.values, *(each[columns] for each in by_column))

    def without_zeros(self) -> "SortedColumns":
        return replace(self, zeros=0 * self.zeros)

    def count_below(self, edges: Array) -> Array:
        """Cells below each of a column's ascending edges."""
        counts = np.empty(edges.shape)
        spans = zip(self.starts.tolist(), (self.starts + self.stored).tolist(), strict=True)
        for column, (start, end) in enumerate(spans):
            counts[column] = self.values[start:end].searchsorted(edges[column])
        if self.zeros.any():
            counts += self.zeros[:, None] * (edges > 0)
        return counts

    def beside(self, below: Array) -> Array:
        """(2, columns, edges): the last cell that each count takes in, negated, and the next."""
        ranks = below.T.astype(np.intp) + np.array([-1, 0])[:, None, None]
        cells = self.ranked(ranks.clip(0, np.maximum(self.observed - 1, 0)))
        cells[0] *= -1
        return np.where((ranks >= 0) & (ranks < self.observed), cells, np.inf).mT

    def ranked(self, ranks: Array) -> Array:
        if not self.zeros.any():
            return np.asarray(self.values[np.maximum(self.starts + ranks, 0)], np.float64)
        past_negatives = ranks >= self.negatives
        is_zero = past_negatives & (ranks < self.negatives + self.zeros)
        at = np.maximum(self.starts + ranks - past_negatives * self.zeros, 0)
        return np.where(is_zero, 0, self.values[at].astype(np.float64))


def exact_quartiles(values: Matrix, engine: Engine) -> Array:
    """(3, columns), by selection and not by sorting."""
    if is_sparse(values):
        return SortedColumns.of(values).quantiles(QUARTILES)
    rows, width = values.shape
    step = int(np.clip(_BUFFER_BYTES // (rows * values.itemsize), 1, _TILE_COLUMNS))
    step = math.ceil(width / (2 * math.ceil(width / step / 2)))  # an even count of equal parts

    def of_columns(start: int) -> list[list[float]]:
        some = values[:, start : start + step]
        return [_select(each) for each in _transposed(some, np.empty(some.T.shape, some.dtype))]

    return np.array(engine.map_merge(of_columns, range(0, width, step), add, "Quartiles")).T


def _select(column: Array) -> list[float]:
    count = len(column) - np.count_nonzero(np.isnan(column))
    if not count:
        return [np.nan] * 3
    if count < len(column):
        np.fmin(column, np.inf, out=column)
    ranks = QUARTILES * (count - 1)
    first, middle, third = ranks.astype(int)
    # One rank per call, because only then does NumPy use its vector kernel.
    column.partition(middle)
    column[:middle].partition(first)
    column[middle + 1 :].partition(third - middle - 1)
    quartiles = []
    for rank, end in zip(ranks, (middle + 1, third + 1, len(column)), strict=True):
        at = int(rank)
        low = float(column[at])
        high = float(column[at + 1 : end if end > at + 1 else None].min()) if rank > at else low
        quartiles.append(low + (high - low) * (rank - at))
    return quartiles


def _transposed(values: Array, columns: Array) -> Array:
    """Copies the values into `columns`, in tiles that fit the cache."""
    by_column = values.strides[0] < values.strides[1]
    step = len(values) if by_column else max(64, _TILE_ROWS * _TILE_COLUMNS // values.shape[1])
    for start in range(0, len(values), step):
        columns[:, start : start + step] = values[start : start + step].T
    return columns
