"""Values to z-scores: each number about its median in its own robust unit, and each category as
one indicator for each of its levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Array, Matrix, is_sparse, locate, stored

NO_CLIP = 1e100
"""A bound that only keeps squares finite."""
MISSING_LEVEL = -1
"""The code of a gap in a category, which is a level like any other."""
_LARGEST_CELL = 1e200
"""Far past any bound, yet a float still when it is divided by a tiny unit."""
_BUFFER_CELLS = 1024
"""NumPy copies rows shorter than its buffer before it broadcasts, which can double the time."""

NOWHERE = np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class Scaler:
    """`columns` and `constants` follow the values. The other arrays follow the z-scores, which
    have the numbers that vary and then the indicators.
    """

    columns: tuple[str, ...]
    constants: Array
    """The value of each column that was constant in training, and NaN for the others."""
    source: Array
    """The column of the values that each z-score is made from."""
    levels: Array
    """For the indicators alone: the code that each stands for."""
    median: Array
    """For an indicator, its level's share of the rows."""
    unit: Array
    tail_low: Array
    """The z-score that about 5% of a column lies beyond: the measure of what is extreme in it."""
    tail_high: Array
    clip_low: Array
    """Where a column's own tail has ended, so that what lies beyond is a gross error."""
    clip_high: Array

    @cached_property
    def used(self) -> Array:
        return np.bincount(self.source, minlength=len(self.columns)) > 0

    @property
    def numbers(self) -> int:
        """How many of the z-scores are of numbers."""
        return len(self.source) - len(self.levels)

    @cached_property
    def least_clip(self) -> float:
        """No cell within this many units is clipped, whatever its column."""
        return float(min(self.clip_high.min(), -self.clip_low.max()))

    def z_scores(self, values: Matrix) -> Matrix:
        """A new float64 matrix. Sparse values stay sparse."""
        count = self.numbers
        numbers = values if count == len(self.columns) else values[:, self.source[:count]]
        try:
            with np.errstate(over="raise"):
                np.setbufsize(_BUFFER_CELLS)  # until the end of this block
                z = self._from_median(numbers)
        except FloatingPointError:
            # Some systems write the largest float for "no reading". It must not pass for infinity.
            z = self._from_median(_short_of_overflow(numbers))
        return self._with_indicators(z, values) if len(self.levels) else z

    def values_of(self, z: Array) -> Array:
        """The reverse of `z_scores`. A category gets its likeliest level."""
        values = np.tile(self.constants, (len(z), 1))
        unscaled = z * self.unit + self.median
        values[:, self.source[: self.numbers]] = unscaled[:, : self.numbers]
        for column, block in self.categories:
            codes = self.levels_of(block)[unscaled[:, block].argmax(axis=1)]
            unknown = (codes == MISSING_LEVEL) | np.isnan(z[:, block.start])
            values[:, column] = np.where(unknown, np.nan, codes)
        return values

    def beyond(self, z: Matrix, bound: float) -> Array:
        """Positions, in `stored(z)`, of gaps and of cells further out than `bound`."""
        cells = stored(z)
        if not cells.size or (cells.max() <= bound and cells.min() >= -bound):
            return NOWHERE
        positions = np.flatnonzero(~((cells <= bound) & (cells >= -bound)))
        infinite = positions[np.isinf(cells[positions])]
        if len(infinite):
            column = self.source[locate(z, infinite)[1][0]]
            raise ValueError(infinity_message(self.columns[column]))
        return positions

    def clip(self, z: Matrix, positions: Array) -> None:
        """Bring the cells at these positions in `stored(z)` within their columns' bounds."""
        cells = stored(z)
        positions = positions[np.abs(cells[positions]) > self.least_clip]
        columns = locate(z, positions)[1]
        cells[positions] = cells[positions].clip(self.clip_low[columns], self.clip_high[columns])

    def in_tails(self, cells: Array, columns: Array) -> Array:
        """How far out cells are, in multiples of their column's tail on that side."""
        return cells / np.where(cells < 0, self.tail_low[columns], self.tail_high[columns])

    def is_empty(self, values: Matrix, gaps: Array) -> Array:
        """Which rows have nothing observed, given each one's count of gaps among the numbers."""
        empty: Array = gaps >= self.numbers
        for column, _ in self.categories:
            empty &= np.isnan(values[:, column])
        return empty

    def by_column(self, entries: Array, join: np.ufunc = np.add) -> Array:
        """From one entry per z-score (on the last axis) to one per column of the values.

        A category gets its indicators' entries joined, and a column that is left out gets zero.
        """
        result = np.zeros((*entries.shape[:-1], len(self.columns)), dtype=entries.dtype)
        result[..., self.source[: self.numbers]] = entries[..., : self.numbers]
        for column, block in self.categories:
            result[..., column] = join.reduce(entries[..., block], axis=-1, initial=0)
        return result

    def levels_of(self, indicators: slice) -> Array:
        return self.levels[indicators.start - self.numbers : indicators.stop - self.numbers]

    @cached_property
    def categories(self) -> list[tuple[int, slice]]:
        """Each category's column among the values, and its indicators among the z-scores."""
        columns, starts, sizes = np.unique(self.source[self.numbers :], True, False, True)
        spans = zip(columns.tolist(), (starts + self.numbers).tolist(), sizes.tolist(), strict=True)
        return [(column, slice(start, start + size)) for column, start, size in spans]

    @cached_property
    def _affine(self) -> tuple[Array, Array]:
        return self.median[: self.numbers], 1 / self.unit[: self.numbers]

    def _from_median(self, numbers: Matrix) -> Matrix:
        median, inverse_unit = self._affine
        if is_sparse(numbers):
            z = numbers.astype(np.float64) - self._sparse_medians(numbers)
            z.data *= inverse_unit[z.indices]
            return z
        # Centring comes first: a large offset would otherwise swallow the digits that matter.
        z = numbers - median
        z *= inverse_unit
        return z

    def _sparse_medians(self, values: Matrix) -> Matrix:
        # A column whose median is not zero is at least half full, so this at most doubles it.
        full, rows = np.flatnonzero(self.median), values.shape[0]
        cells = np.tile(self.median[full], rows), np.tile(full, rows)
        return type(values)((*cells, np.arange(rows + 1) * len(full)), shape=values.shape)

    def _with_indicators(self, numbers: Array, values: Array) -> Array:
        z = np.empty((len(values), len(self.source)))
        z[:, : self.numbers] = numbers
        for (column, block), by_code in zip(self.categories, self._indicators, strict=True):
            codes = np.fmax(values[:, column], MISSING_LEVEL).astype(np.intp)
            z[:, block] = by_code.take(codes - MISSING_LEVEL, axis=0, mode="clip")
        return z

    @cached_property
    def _indicators(self) -> list[Array]:
        """For each category, the z-scores of each code. One that training never saw is all zero,
        as the average row is.
        """
        tables = []
        for _, block in self.categories:
            codes = self.levels_of(block)
            by_code = np.zeros((codes.max() - MISSING_LEVEL + 2, len(codes)))
            by_code[codes - MISSING_LEVEL] = np.eye(len(codes)) - self.median[block]
            tables.append(by_code)
        return tables


def _short_of_overflow(values: Matrix) -> Matrix:
    values = values.copy()
    cells = stored(values)
    np.clip(cells, -_LARGEST_CELL, _LARGEST_CELL, out=cells, where=np.isfinite(cells))
    return values


def infinity_message(column: str) -> str:
    return f"Column {column!r} contains infinity; expected finite numbers, or NaN for a gap."
