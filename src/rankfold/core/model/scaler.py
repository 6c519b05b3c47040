"""Raw values to deviations: each column about its median, in its own robust unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Array, Matrix, is_sparse, locate, stored

NO_CLIP = 1e100
"""A bound that only keeps squares finite."""
_LARGEST_CELL = 1e200
_BUFFER_CELLS = 1024
"""NumPy copies rows shorter than its buffer before it broadcasts, which can double the time."""
NOWHERE = np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class Units:
    """Arrays other than `columns` and `used` have one entry per used column."""

    columns: tuple[str, ...]
    used: Array
    median: Array
    unit: Array
    tail_low: Array
    """Deviations that about 5% of a column lies beyond: the measure of what is extreme in it."""
    tail_high: Array

    @cached_property
    def _inverse_unit(self) -> Array:
        return 1 / self.unit

    def deviations(self, values: Matrix) -> Matrix:
        """A new float64 matrix of the used columns. Sparse values stay sparse."""
        if len(self.median) < len(self.columns):
            values = values[:, np.flatnonzero(self.used)]
        try:
            with np.errstate(over="raise"):
                np.setbufsize(_BUFFER_CELLS)  # until the end of this block
                return self._from_median(values)
        except FloatingPointError:
            # Some systems write the largest float for "no reading". It must not pass for infinity.
            return self._from_median(_short_of_overflow(values))

    def _from_median(self, values: Matrix) -> Matrix:
        if is_sparse(values):
            deviations = values.astype(np.float64) - self._sparse_medians(values)
            deviations.data *= self._inverse_unit[deviations.indices]
            return deviations
        # Centring comes first: a large offset would otherwise swallow the digits that matter.
        deviations = values - self.median
        deviations *= self._inverse_unit
        return deviations

    def beyond(self, deviations: Matrix, bound: float) -> Array:
        """Positions, in `stored(deviations)`, of gaps and of cells further out than `bound`."""
        cells = stored(deviations)
        if not cells.size or (cells.max() <= bound and cells.min() >= -bound):
            return NOWHERE
        positions = np.flatnonzero(~((cells <= bound) & (cells >= -bound)))
        infinite = positions[np.isinf(cells[positions])]
        if len(infinite):
            column = np.flatnonzero(self.used)[locate(deviations, infinite)[1][0]]
            raise ValueError(infinity_message(self.columns[column]))
        return positions

    def in_tails(self, cells: Array, columns: Array) -> Array:
        """How far out cells are, in multiples of their column's tail on that side."""
        return cells / np.where(cells < 0, self.tail_low[columns], self.tail_high[columns])

    def _sparse_medians(self, values: Matrix) -> Matrix:
        # A column whose median is not zero is at least half full, so this at most doubles it.
        full, rows = np.flatnonzero(self.median), values.shape[0]
        cells = np.tile(self.median[full], rows), np.tile(full, rows)
        return type(values)((*cells, np.arange(rows + 1) * len(full)), shape=values.shape)


def _short_of_overflow(values: Matrix) -> Matrix:
    values = values.copy()
    cells = stored(values)
    np.clip(cells, -_LARGEST_CELL, _LARGEST_CELL, out=cells, where=np.isfinite(cells))
    return values


def infinity_message(column: str) -> str:
    return f"Column {column!r} contains infinity; expected finite numbers, or NaN for a gap."
