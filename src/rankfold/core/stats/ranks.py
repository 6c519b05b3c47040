"""The quartiles of a streamed table, from counts of its cells below fixed edges."""

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, is_sparse
from rankfold.core.stats.chunks import Chunk, Table
from rankfold.core.stats.quantiles import QUARTILES, SortedColumns

RANK_ERROR = 0.001
"""A streamed quartile is this close in rank, which moves a normal column's IQR by under 0.5%."""
_REACH = 2.5
"""Over the root of the rows: five standard errors of a median's rank."""
_LARGEST = np.finfo(np.float64).max
_FURTHEST = 0.04
"""Edges reach no further in rank, as each costs a search in every chunk; a recount is cheaper."""
_STEPS = 161
"""Across the furthest reach, each is half of `RANK_ERROR`."""
_FINER_EDGES, _REFINEMENTS = 161, 6
"""Six recounts, each 160 times as fine, reach the resolution of a float."""
_SMOOTH_PARTS, _DENSEST = 16, 1.75
"""A column is smooth if no such part of its middle is denser than this many times the average.
Even steps then hold 0.07% of its cells at most, which leaves room for chance."""


@dataclass(frozen=True)
class Ranks:
    """How many cells of each column lie below fixed edges. Counts add up in any order."""

    edges: Array
    """(columns, edges), ascending."""
    below: Array
    observed: Array
    beside: Array | None = None
    """The cells nearest each edge. They reveal a tie that no edge happens to hit."""

    @classmethod
    def count(cls, edges: Array, values: Matrix, closely: bool = False) -> "Ranks":
        columns = SortedColumns.of(values)
        below = columns.count_below(edges)
        beside = columns.beside(below) if closely else None
        return cls(edges, below, columns.observed.astype(np.float64), beside)

    def __add__(self, other: "Ranks") -> "Ranks":
        beside = None
        if self.beside is not None and other.beside is not None:
            beside = np.minimum(self.beside, other.beside)
        return Ranks(self.edges, self.below + other.below, self.observed + other.observed, beside)

    def quartiles(self) -> Array:
        (low, high), (before, after) = self._brackets()
        wanted = QUARTILES[:, None] * self.observed
        share = (wanted - before) / np.maximum(after - before, np.finfo(float).tiny)
        return low + (high - low) * share.clip(0, 1)

    def finer_edges(self) -> Array | None:
        """Edges for another count, if a quartile is not yet within `RANK_ERROR`."""
        (low, high), (before, after) = self._brackets()
        wanted = QUARTILES[:, None] * self.observed
        worst = np.maximum(wanted - before, after - wanted)
        if ((worst <= RANK_ERROR * self.observed + 1) | (low == high)).all():
            return None
        even = np.linspace(low, high, _FINER_EDGES).reshape(-1, len(self.edges))
        return _ordered(np.vstack([low, high, even]))

    def _brackets(self) -> tuple[Array, Array]:
        """The edges on both sides of each quartile and their counts, each (2, 3, columns)."""
        wanted = QUARTILES[:, None, None] * self.observed[:, None]
        after = (self.below < wanted).sum(axis=2).clip(1, self.edges.shape[1] - 1)
        at = np.arange(len(self.edges)), np.stack([after - 1, after])
        ends, counts = self.edges[at], self.below[at]
        ends[1] = np.where(np.nextafter(ends[0], _LARGEST) == ends[1], ends[0], ends[1])  # a tie
        if self.beside is not None:
            cells = self.beside[1][at][0], -self.beside[0][at][1]
            ends = np.where(counts[1] > counts[0], cells, ends)
        return ends, counts


@dataclass(frozen=True)
class Grid:
    """Edges that crowd where a sample puts the quartiles, and span the whole table."""

    edges: Array
    is_even: Array
    """Per column: the edges between its first and its last are evenly spaced."""

    @classmethod
    def of(cls, sample: SortedColumns, extent: Array) -> "Grid":
        fewest = sample.observed.min(where=sample.observed > 0, initial=sample.observed.max() + 1)
        reach = min(_REACH / np.sqrt(fewest), _FURTHEST)
        steps = np.linspace(-reach, reach, _STEPS)
        # The sample's own values catch ties. Even steps close the gaps that chance leaves in them.
        own = sample.quantiles((steps[:, None] + QUARTILES).ravel())
        with np.errstate(invalid="ignore", over="ignore"):
            even = np.linspace(own[:3], own[-3:], len(steps)).reshape(own.shape)
            edges = _ordered(np.nan_to_num(np.vstack([extent, own] * 2 + [even])))
            shares = np.linspace(QUARTILES[0] - reach, QUARTILES[-1] + reach, _SMOOTH_PARTS + 1)
            widths = np.diff(sample.quantiles(shares), axis=0)
            is_smooth = widths.min(axis=0) * _DENSEST > widths.mean(axis=0)
        is_smooth &= (own[3:] > own[:-3]).all(axis=0)
        low, high = own[0, is_smooth], own[-1, is_smooth]
        edges[is_smooth, 1:-1] = np.linspace(low, high, edges.shape[1] - 2, axis=1)
        return cls(edges, is_smooth)

    def count(self, values: Matrix) -> Ranks:
        if is_sparse(values) or not self.is_even.any():
            return Ranks.count(self.edges, values)
        below, observed = np.empty(self.edges.shape), np.empty(len(self.edges))
        even, other = np.flatnonzero(self.is_even), np.flatnonzero(~self.is_even)
        if len(other):
            ranks = Ranks.count(self.edges[other], values[:, other])
            below[other], observed[other] = ranks.below, ranks.observed
        for some in np.array_split(even, min(1 + values.size // CACHE_CELLS, len(even))):
            below[some] = _below_even_edges(self.edges[some], values.T[some])
        observed[even] = below[even, -1]
        return Ranks(self.edges, below, observed)


def _below_even_edges(edges: Array, columns: Array) -> Array:
    """By arithmetic, in a sixth of the time of sorting the cells and searching them."""
    width, count = edges.shape
    low, high = edges[:, 1:2], edges[:, -2:-1]
    with np.errstate(over="ignore"):
        steps = columns - low
        steps /= (high - low) / (count - 3)
    steps += 2  # the first edge above each cell
    steps.clip(1, count - 1, out=steps)
    steps[np.isnan(steps)] = count
    steps += np.arange(width)[:, None] * (count + 1)
    counts = np.bincount(steps.astype(np.intp).ravel(), minlength=width * (count + 1))
    return counts.reshape(width, -1)[:, :-1].cumsum(axis=1)


def streamed_quartiles(table: Table, ranks: Ranks) -> Array:
    """Quartiles from counts, counting again in the rare case that the sample misled."""
    for _ in range(_REFINEMENTS):
        edges = ranks.finer_edges()
        if edges is None:
            break
        ranks = table.map_merge(partial(_count_chunk, edges), add, "Refining quartiles")
    return ranks.quartiles()


def _ordered(edges: Array) -> Array:
    """(columns, edges). An edge given twice moves to the next float, so that ties are counted."""
    ordered = np.sort(np.ascontiguousarray(edges.T), axis=1)
    later, repeated = ordered[:, 1:], ordered[:, 1:] == ordered[:, :-1]
    later[repeated] = np.nextafter(later[repeated], _LARGEST)
    return ordered


def _count_chunk(edges: Array, chunk: Chunk) -> Ranks:
    return Ranks.count(edges, chunk.values, closely=True)
