"""What normal rows look like, as means of bounded quantities that a batch can be held against."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.folds import EffectiveSize
from rankfold.core.model.cells import Array, Matrix, dense
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.autocorrelation import CLIP

COLUMN_SIGNALS = ("column shift", "column spread", "column relation", "share missing")
_GREATEST = np.array([CLIP, CLIP, CLIP, 1])[:, None]
_RUNS = 20
_CHANCE_RATIO = 2.5
"""Twenty runs of independent rows exceed this ratio of variances about once in 3,000 times."""


@dataclass(frozen=True)
class Readings:
    """Some rows as drift sees them. Every quantity is bounded, so no one row decides a verdict."""

    deviations: Array
    """Clipped, with gaps filled."""
    cell_residuals: Array
    """The size of each cell's surprise; zero in a gap."""
    gaps: Array
    error: Array
    """Per row: the mean squared error of predicting each cell from the others."""

    @classmethod
    def of(
        cls, values: Matrix, scaler: Scaler, factor_model: FactorModel, deviation: Array
    ) -> "Readings":
        deviations = np.ascontiguousarray(scaler.z_scores(dense(values)))
        gaps = np.isnan(deviations)
        deviations.clip(-CLIP, CLIP, out=deviations)
        factor_model.fill(deviations, np.flatnonzero(gaps))
        deviations.clip(-CLIP, CLIP, out=deviations)
        cell_residuals = np.minimum(np.abs(factor_model.cell_residuals(deviations)), CLIP)
        cell_residuals[gaps] = 0
        error = np.square(cell_residuals) @ np.square(factor_model.cell_noise / deviation)
        return cls(deviations, cell_residuals, gaps, error / np.maximum((~gaps).sum(axis=1), 1))

    def quantities(self) -> list[Array]:
        """One per column signal, each (rows, columns). All but the last are zero in a gap."""
        seen = np.where(self.gaps, 0, self.deviations)
        return [seen, np.abs(seen), self.cell_residuals, self.gaps.astype(np.float64)]

    def sums_and_counts(self, runs: int) -> tuple[Array, Array]:
        """Each (signals, runs, columns), over runs of consecutive rows."""
        sizes = np.diff(np.arange(runs + 1) * len(self.error) // runs)
        by_run = np.repeat(np.eye(runs), sizes, axis=1)
        sums = np.stack([by_run @ quantity for quantity in self.quantities()])
        counts = np.stack([sizes[:, None] - sums[-1]] * len(sums))
        counts[-1] = sizes[:, None]
        return sums, counts


@dataclass(frozen=True)
class ColumnBaseline:
    """Every array is (column signals, used columns)."""

    means: Array
    deviations: Array
    jumps: Array
    """The third central moment over the second: how large a rare departure tends to be."""
    inflation: Array
    """How many consecutive rows are worth one independent row."""
    uncertainty: Array
    """The variance of `means`, as a share of the variance of one row."""

    @classmethod
    def of(cls, readings: Readings, table_rows: int, effective: EffectiveSize) -> "ColumnBaseline":
        """`readings` are in table order."""
        runs = min(_RUNS, len(readings.error))
        sums, counts = readings.sums_and_counts(runs)
        observed = np.maximum(counts.sum(axis=1), 1)
        means = sums.sum(axis=1) / observed
        second, third = (
            np.stack([_power_sums(each) for each in readings.quantities()], 1) / observed
        )
        variances = np.maximum(second - means**2, 0)
        skew = np.abs(third - 3 * means * variances - means**3)
        # As if one extreme cell had been seen, for the sake of columns that showed none.
        jumps = (skew + _GREATEST**3 / observed) / (variances + _GREATEST**2 / observed)

        # Slow swings hardly show between neighbours, but they make long runs differ.
        between = ((sums - counts * means[:, None]) ** 2 / np.maximum(counts, 1)).sum(axis=1)
        ratio = between / max(runs - 1, 1) / np.maximum(variances, 1e-12)
        slow = np.where(ratio > _CHANCE_RATIO, ratio * table_rows / len(readings.error), 1)
        fast = effective.inflation(np.outer([1, 1, 1, 0], effective.autocorrelation))
        inflation = np.maximum(slow, fast)
        uncertainty = np.maximum(1 / observed, inflation / table_rows).clip(0, 1)
        return cls(means, np.sqrt(variances), jumps, inflation, uncertainty)

    def converted(self, factor: Array, offset: Array) -> "ColumnBaseline":
        """For deviations * factor + offset. Only shift and spread are in those units."""
        factors = np.ones_like(self.means)
        factors[:2] = factor
        means = self.means * factors
        means[0] += offset
        return replace(self, means=means, deviations=self.deviations * factors)

    def mixed(self, other: "ColumnBaseline", share: float) -> "ColumnBaseline":
        own = 1 - share
        between = own * share * (self.means - other.means) ** 2
        return ColumnBaseline(
            own * self.means + share * other.means,
            np.sqrt(own * self.deviations**2 + share * other.deviations**2 + between),
            own * self.jumps + share * other.jumps,
            own * self.inflation + share * other.inflation,
            own**2 * self.uncertainty + share**2 * other.uncertainty,
        )


@dataclass(frozen=True)
class Baseline:
    columns: ColumnBaseline
    autocorrelation: float
    """The mean correlation of a training row with its neighbour."""
    error: float
    error_deviation: float
    column_deviation: Array
    alarm_rate: float
    """Among held-out training rows, spikes included."""
    false_alarm_rate: float
    rows: float

    def mixed(self, other: "Baseline", share: float) -> "Baseline":
        """The baseline of both sets of rows. `other` is later, and has `share` of the weight."""
        own = 1 - share
        return replace(
            other,
            columns=self.columns.mixed(other.columns, share),
            autocorrelation=own * self.autocorrelation + share * other.autocorrelation,
            error=own * self.error + share * other.error,
            error_deviation=own * self.error_deviation + share * other.error_deviation,
        )


def _power_sums(quantity: Array) -> Array:
    squared = np.square(quantity)
    return np.stack([squared.sum(axis=0), np.einsum("ij,ij->j", squared, quantity)])
