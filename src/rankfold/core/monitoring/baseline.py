"""What normal rows look like, as means of bounded quantities that a batch can be held against."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from rankfold.core.fit.folds import EffectiveSize
from rankfold.core.fit.summarize import Statistics
from rankfold.core.model.cells import CACHE_CELLS, SAMPLE_CELLS, Array, Matrix, count_by_row, dense
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.projection import Projection
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.autocorrelation import CLIP
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.covariance import column_sums
from rankfold.core.stats.sampling import spread_positions

SHIFT, SPREAD, RELATION, MISSING = range(4)
"""The signals of a column, as the first axis of arrays."""
READ_ROWS = 1_000
"""With this many rows, chance is smaller than the change that matters."""
_FEWEST_READ_ROWS = 50
"""However wide the table is."""
_GREATEST = np.array([CLIP, CLIP, CLIP, 1])[:, None]
"""The most that one cell can add to each signal."""
_RUNS = 20
"""Long runs of rows, whose means show swings too slow for neighbours to."""
_CHANCE_RATIO = 2.5
"""Twenty runs of independent rows exceed this ratio of variances about once in 3,000 times."""
_LEAST_VARIANCE = 0.01
"""Of a z-score: the error in a column that hardly moves is not measured in a smaller unit."""
_WATCHED_COMPONENTS = 50
"""Later ones lie too close together to keep a direction."""
_STILL = 1e-6
"""A variance that is only the rounding of float32."""


def rows_to_read(rows: int, columns: int, cells: int = CACHE_CELLS) -> Array:
    """Positions of the rows that drift looks at cell by cell."""
    size = min(max(cells // columns, READ_ROWS), max(SAMPLE_CELLS // columns, _FEWEST_READ_ROWS))
    return spread_positions(rows, min(rows, size))


def are_filled(values: Array, scaler: Scaler) -> Array:
    """Which rows are not empty. Drift reads only those, since an outage is no drift."""
    return np.asarray((~np.isnan(values) & scaler.used).any(axis=1))


@dataclass(frozen=True)
class Readings:
    """Some rows as drift sees them. Every quantity is bounded, so no one row decides a verdict."""

    z: Array
    """Clipped, with gaps filled."""
    residuals: Array
    """Each cell's standardized leave-one-out residual, clipped; zero in a gap."""
    gaps: Array
    error: Array
    """Per row: the mean squared error of predicting each cell from the others."""

    @classmethod
    def of(
        cls,
        values: Matrix,
        scaler: Scaler,
        factor_model: FactorModel,
        deviation: Array,
        hidden: Array | bool = False,
    ) -> "Readings":
        """The z-scores that are `hidden` are taken for gaps."""
        z = np.ascontiguousarray(scaler.z_scores(dense(values)))
        gaps = np.isnan(z) | hidden
        z.clip(-CLIP, CLIP, out=z)
        at = np.flatnonzero(gaps)
        factor_model.fill(z, at)
        z.put(at, z.take(at).clip(-CLIP, CLIP))
        residuals = factor_model.cell_residuals(z)
        residuals.clip(-CLIP, CLIP, out=residuals).put(at, 0)
        error = np.square(residuals) @ np.square(factor_model.cell_noise / deviation)
        error /= np.maximum(z.shape[1] - count_by_row(z, at), 1)
        return cls(z, residuals.astype(np.float32), gaps, error)

    def component_changes(self, projection: Projection) -> Array:
        """(3, components): how far each has shifted, the tangent of the angle by which it has
        turned, and the standard error of that tangent from one row.
        """
        all_scores, watched = projection.scores(self.z), slice(_WATCHED_COMPONENTS)
        scores = (all_scores * projection.inverse_deviations)[:, watched]
        shifts = np.abs(scores.clip(-CLIP, CLIP).mean(axis=0))
        # Regressing the residuals on a component's scores gives the tangent.
        products = scores.T @ self.z - np.outer(scores.sum(axis=0), projection.mean)
        products = products * projection.weights - (scores.T @ all_scores) @ projection.axes.T
        slopes = np.linalg.norm(products, axis=1) / len(scores)
        noise = projection.q(self.z, all_scores) @ np.square(scores) / len(scores)
        units = projection.inverse_deviations[watched] / np.square(scores).mean(axis=0).clip(1)
        return np.stack([shifts, slopes * units, np.sqrt(noise) * units])

    def signals(self, runs: int) -> Iterator[tuple[Array, Array, Array]]:
        """For each: its cells, zero in a gap; and their sums and counts in runs of rows."""
        sizes = np.diff(np.arange(runs + 1) * len(self.error) // runs)[:, None]
        by_run = np.repeat(np.eye(runs, dtype=np.float32), sizes[:, 0], axis=1)
        gaps, seen = self.gaps.astype(np.float32), self.z.astype(np.float32)
        missing = by_run @ gaps
        seen *= ~self.gaps
        observed = sizes.astype(np.float32) - missing
        for cells in (seen, np.abs(seen), np.abs(self.residuals)):
            yield cells, by_run @ cells, observed
        yield gaps, missing, observed + missing


def _averages(cells: Array, sums: Array, counts: Array) -> list[Array]:
    """Per column: the cells observed, three raw moments, and the sum of squares between runs."""
    observed, squares = np.maximum(counts.sum(axis=0), 1), np.square(cells)
    means = sums.sum(axis=0) / observed
    second, third = column_sums(squares), np.einsum("ij,ij->j", squares, cells)
    between = (np.square(sums - counts * means) / np.maximum(counts, 1)).sum(axis=0)
    return [observed, means, second / observed, third / observed, between]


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
        by_signal = [_averages(*signal) for signal in readings.signals(runs)]
        observed, means, second, third, between = np.stack(by_signal, axis=1, dtype=np.float64)
        variances = np.maximum(second - means**2, 0)
        skew = np.abs(third - 3 * means * variances - means**3)
        # As if one extreme cell had been seen, for the sake of columns that showed none.
        jumps = (skew + _GREATEST**3 / observed) / (variances + _GREATEST**2 / observed)

        # Slow swings hardly show between neighbours, but they make long runs differ.
        ratio = between / max(runs - 1, 1) / np.maximum(variances, _STILL)
        slow = np.where(ratio > _CHANCE_RATIO, ratio * table_rows / len(readings.error), 1)
        fast = effective.inflation(np.outer([1, 1, 1, 0], effective.autocorrelation))
        inflation = np.maximum(slow, fast)
        uncertainty = np.maximum(1 / observed, inflation / table_rows).clip(0, 1)
        return cls(means, np.sqrt(variances), jumps, inflation, uncertainty)

    def converted(self, factor: Array, offset: Array) -> "ColumnBaseline":
        """For z * factor + offset. Only shift and spread are in those units."""
        factors = np.ones_like(self.means)
        factors[:RELATION] = factor
        means = self.means * factors
        means[SHIFT] += offset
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
    component_changes: Array | float = 0.0
    """The shifts and turns that training rows show: unlike the fit, drift clips them."""
    upset_signals: Mapping[str, float] = field(default_factory=dict)
    """What the training table showed with the upsets that were set aside: that much is no drift."""
    upset_columns: Array | float = 0.0

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        factor_models: Mapping[int, FactorModel],
        projection: Projection,
        alarm_rate: float,
        false_alarm_rate: float,
    ) -> "Baseline":
        """Each of `factor_models` has never seen its fold."""
        sample, effective, scaler = statistics.sample, statistics.effective, statistics.scaler
        chosen = rows_to_read(len(sample.positions), len(scaler.columns))
        if statistics.missing.any():
            filled = are_filled(dense(sample.values[chosen]), scaler)
            chosen = chosen[filled] if filled.any() else chosen
        folds = statistics.sample_folds[chosen]
        deviation = np.sqrt(np.maximum(statistics.covariance.variances, _LEAST_VARIANCE))
        shape = len(chosen), len(deviation)
        residuals = np.zeros(shape, np.float32)
        held = Readings(np.zeros(shape), residuals, np.ones(shape, bool), np.zeros(len(chosen)))

        def read(fold: int) -> None:
            at = np.flatnonzero(folds == fold)
            part = Readings.of(sample.values[chosen[at]], scaler, factor_models[fold], deviation)
            held.z[at], held.residuals[at] = part.z, part.residuals
            held.gaps[at], held.error[at] = part.gaps, part.error

        on_all_cores(read, factor_models, held.z.size)
        return cls(
            columns=ColumnBaseline.of(held, sample.table_rows, effective),
            autocorrelation=float(effective.autocorrelation.mean()),
            error=float(held.error.mean()),
            error_deviation=float(held.error.std()),
            column_deviation=deviation,
            alarm_rate=alarm_rate,
            false_alarm_rate=false_alarm_rate,
            rows=statistics.covariance.rows,
            component_changes=held.component_changes(projection)[:2],
        )

    def converted(self, factor: Array, offset: Array) -> "Baseline":
        """For z-scores that are z * factor + offset."""
        return replace(self, columns=self.columns.converted(factor, offset))

    def mixed(self, other: "Baseline", share: float) -> "Baseline":
        """The baseline of both sets of rows. `other` is later, and has `share` of the weight."""
        own = 1 - share
        # Those were measured on the earlier components, which as many new rows may have replaced.
        kept = max(own - share, 0)
        return replace(
            other,
            columns=self.columns.mixed(other.columns, share),
            autocorrelation=own * self.autocorrelation + share * other.autocorrelation,
            error=own * self.error + share * other.error,
            error_deviation=own * self.error_deviation + share * other.error_deviation,
            component_changes=kept * self.component_changes + (1 - kept) * other.component_changes,
            upset_signals=self.upset_signals,
            upset_columns=self.upset_columns,
        )
