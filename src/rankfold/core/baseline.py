"""What normal rows look like, as means of bounded quantities that a batch can be held against."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.scoring.cells import Array, Matrix, dense
from rankfold.core.scoring.gaussian import Gaussian
from rankfold.core.scoring.units import Units
from rankfold.core.taming import CLIP

COLUMN_SIGNALS = ("column shift", "column spread", "column relation", "share missing")
_RUNS = 20
_CHANCE_RATIO = 2.5
"""Twenty runs of independent rows exceed this ratio of variances about once in 3,000 times."""


@dataclass(frozen=True)
class Readings:
    """Some rows as drift sees them. Every quantity is bounded, so no one row decides a verdict."""

    deviations: Array
    """Clipped, with gaps filled."""
    surprises: Array
    """The size of each cell's surprise; zero in a gap."""
    gaps: Array
    error: Array
    """Per row: the mean squared error of predicting each cell from the others."""

    @classmethod
    def of(cls, values: Matrix, units: Units, gaussian: Gaussian, deviation: Array) -> "Readings":
        deviations = np.ascontiguousarray(units.deviations(dense(values)))
        gaps = np.isnan(deviations)
        deviations.clip(-CLIP, CLIP, out=deviations)
        gaussian.fill(deviations, np.flatnonzero(gaps))
        surprises = np.minimum(np.abs(gaussian.surprises(deviations)), CLIP)
        error = np.square(surprises) @ np.square(gaussian.cell_noise / deviation)
        return cls(deviations, surprises, gaps, error / np.maximum((~gaps).sum(axis=1), 1))

    def runs(self, count: int) -> "Runs":
        """Sums over `count` runs of consecutive rows."""
        starts = np.arange(count) * len(self.error) // count
        sizes = np.diff(starts, append=len(self.error))
        seen = np.where(self.gaps, 0, self.deviations) if self.gaps.any() else self.deviations
        by_run = np.repeat(np.eye(count), sizes, axis=1)
        gaps = self.gaps.astype(np.float64)
        sums = np.stack([by_run @ each for each in (seen, np.abs(seen), self.surprises, gaps)])
        squares = [np.einsum("ij,ij->j", each, each) for each in (seen, self.surprises)]
        counts = np.stack([sizes[:, None] - sums[3]] * 3 + [sizes[:, None] + 0 * sums[3]])
        return Runs(sums, np.stack([squares[0], *squares, sums[3].sum(axis=0)]), counts)


@dataclass(frozen=True)
class Runs:
    sums: Array
    """(signals, runs, columns), as is `counts`."""
    squares: Array
    counts: Array

    def means(self) -> Array:
        result: Array = self.sums.sum(axis=1) / np.maximum(self.counts.sum(axis=1), 1)
        return result

    def deviations(self) -> Array:
        variances = self.squares / np.maximum(self.counts.sum(axis=1), 1) - self.means() ** 2
        result: Array = np.sqrt(np.maximum(variances, 0))
        return result


@dataclass(frozen=True)
class Baseline:
    """Arrays are (column signals, used columns)."""

    means: Array
    deviations: Array
    inflation: Array
    """How many consecutive rows are worth one independent row."""
    uncertainty: Array
    """The variance of `means`, as a share of the variance of one row."""
    likeness: float
    """The mean correlation of a training row with its neighbour."""
    error: float
    error_deviation: float
    column_deviation: Array
    alarm_rate: float
    false_alarm_rate: float
    rows: float

    def mixed(self, other: "Baseline", share: float) -> "Baseline":
        """The baseline of both sets of rows, where `other` has `share` of the weight."""

        def mix(own: Array | float, new: Array | float) -> Array:
            return np.asarray((1 - share) * own + share * new)

        spread = mix(self.deviations**2, other.deviations**2)
        return Baseline(
            means=mix(self.means, other.means),
            deviations=np.sqrt(spread + share * (1 - share) * (self.means - other.means) ** 2),
            inflation=mix(self.inflation, other.inflation),
            uncertainty=mix((1 - share) * self.uncertainty, share * other.uncertainty),
            likeness=float(mix(self.likeness, other.likeness)),
            error=float(mix(self.error, other.error)),
            error_deviation=float(mix(self.error_deviation, other.error_deviation)),
            column_deviation=other.column_deviation,
            alarm_rate=other.alarm_rate,
            false_alarm_rate=other.false_alarm_rate,
            rows=other.rows,
        )


def column_statistics(
    readings: Readings, table_rows: int, neighbour_inflation: Array
) -> tuple[Array, Array, Array, Array]:
    """A baseline's means, deviations, inflation and uncertainty, from rows in table order."""
    count = min(_RUNS, len(readings.error))
    runs = readings.runs(count)
    means, deviations = runs.means(), runs.deviations()
    # Slow swings hardly show between neighbours, but they make long runs differ.
    between = (runs.sums - runs.counts * means[:, None]) ** 2 / np.maximum(runs.counts, 1)
    ratio = between.sum(axis=1) / max(count - 1, 1) / np.maximum(deviations**2, 1e-12)
    slow = np.where(ratio > _CHANCE_RATIO, ratio * table_rows / len(readings.error), 1)
    inflation = np.maximum(slow, neighbour_inflation)
    observed = np.maximum(runs.counts.sum(axis=1), 1)
    return means, deviations, inflation, np.maximum(1 / observed, inflation / table_rows).clip(0, 1)
