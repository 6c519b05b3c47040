"""Each column's distribution in a few points, so that an update can carry its quartiles forward."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.stats.covariance import MATRIX_COLUMNS
from rankfold.core.stats.quantiles import SortedColumns

_POINTS, _POINTS_IF_WIDE = 258, 66
"""Two more than a multiple of four, so that a point falls on the first and third quartiles."""


@dataclass(frozen=True)
class QuantileSketch:
    points: Array
    """(points, columns), ascending. Each stands for an equal share of a column's cells."""
    weight: Array

    @classmethod
    def of(cls, sample: SortedColumns, table_rows: int, sample_rows: int) -> "QuantileSketch":
        wide = len(sample.observed) > MATRIX_COLUMNS
        ranks = (_shares(_POINTS_IF_WIDE if wide else _POINTS)[:, None] * sample.observed).astype(
            np.intp
        )
        points = np.where(sample.observed > 0, sample.ranked(ranks), 0)
        return cls(points, sample.observed * (table_rows / sample_rows))

    def quantiles(self, shares: Array) -> Array:
        at = np.interp(shares, _shares(len(self.points)), np.arange(len(self.points)))
        low, high = self.points[np.floor(at).astype(int)], self.points[np.ceil(at).astype(int)]
        return low + (high - low) * (at % 1)[:, None]

    def through(self, quartiles: Array) -> "QuantileSketch":
        """Moved to pass through quartiles that are known better than the sample knew them."""
        count = len(self.points)
        low, middle, high = count // 4, slice(count // 2 - 1, count // 2 + 1), 3 * count // 4
        first, median, third = np.nan_to_num(quartiles)
        points = self.points.copy()
        points[middle] = median
        for part, least, greatest in (
            (points[:low], -np.inf, first),
            (points[low : count // 2], first, median),
            (points[count // 2 : high], median, third),
            (points[high:], third, np.inf),
        ):
            part.clip(least, greatest, out=part)
        points[low], points[high] = first, third
        return replace(self, points=points)

    def __add__(self, later: "QuantileSketch") -> "QuantileSketch":
        weights = np.stack([self.weight, later.weight])
        points = np.where(later.weight > 0, later.points, self.points)
        wanted = _shares(len(points))
        for column in np.flatnonzero(weights.all(axis=0)):
            values = np.append(self.points[:, column], later.points[:, column])
            order = np.argsort(values, kind="stable")
            masses = np.repeat(weights[:, column], len(points))[order]
            shares = (np.cumsum(masses) - masses / 2) / masses.sum()
            points[:, column] = np.interp(wanted, shares, values[order])
        return QuantileSketch(points, weights.sum(axis=0))


def _shares(count: int) -> Array:
    return (np.arange(count) + 0.5) / count
