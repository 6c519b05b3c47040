"""Run sampled rows through models that never saw them, to learn what normal new rows look like."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.splits import Split
from rankfold.core.fit.summarize import Statistics
from rankfold.core.model.cells import (
    CACHE_CELLS,
    SAMPLE_CELLS,
    Array,
    Matrix,
    locate,
    row_blocks,
    stored,
)
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.monitor import Monitor, as_if_complete, complete
from rankfold.core.model.projection import Projection
from rankfold.core.model.scaler import Scaler
from rankfold.core.monitoring.baseline import Baseline, ColumnBaseline, Readings
from rankfold.core.monitoring.limits import (
    HeldOut,
    held_out_limits,
    spike_limit,
    t2_inflation,
    textbook_limits,
)
from rankfold.core.stats.eigen import Spectrum, sketch
from rankfold.core.stats.factor_analysis import correlation_weights, factors_of, fresh_row_inflation
from rankfold.core.stats.sampling import spread_positions

_MOST_ROWS = 20_000
_SPIKED_ROW_SHARE = 0.05
READ_ROWS = 1_000


@dataclass(frozen=True)
class Calibration:
    """What normal rows look like: for judging drift, and for an update to continue from."""

    baseline: Baseline
    held_out: HeldOut
    spike: float

    def converted(self, factor: Array, offset: Array) -> "Calibration":
        """For z-scores that are z * factor + offset."""
        columns = self.baseline.columns.converted(factor, offset)
        return replace(self, baseline=replace(self.baseline, columns=columns))


def calibrate(
    statistics: Statistics,
    spectrum: Spectrum,
    projection: Projection,
    options: FitOptions,
    earlier: Calibration | None,
    earlier_rows: float,
) -> tuple[Monitor, Calibration]:
    scaler, rate, k = statistics.scaler, options.false_alarm_rate, len(projection.variances)
    rows, width = statistics.covariance.rows, statistics.shape[1]
    share = 1 - earlier_rows / rows
    spike = earlier.spike if earlier else spike_limit(statistics.sample.values, scaler)
    factor_models = _fold_models(statistics)
    held_out = held_out_statistics(statistics, factor_models, projection, spike)
    if earlier:
        held_out = earlier.held_out.mixed(held_out, share)

    if options.limits == "held_out":
        modelled = statistics.folds.total.rows * statistics.observed.mean()
        inflation = fresh_row_inflation(modelled, statistics.depth, width)
        limits = held_out_limits(held_out, inflation, rows, k, rate, spike)
    else:
        values = spectrum.completed(statistics.variances.sum(), int(min(rows, width)))
        limits = textbook_limits(rows, k, values[k:], rate, spike)

    exceeded = limits.exceeded(held_out.t2, held_out.q, held_out.distance)
    alarm_rate = max(rate, exceeded.sum() / max(len(exceeded), 1)) + held_out.spiked
    baseline = drift_baseline(statistics, factor_models, alarm_rate, rate)
    if earlier:
        baseline = earlier.baseline.mixed(baseline, share)
    monitor = Monitor(scaler, statistics.factor_model, projection, limits)
    return monitor, Calibration(baseline, held_out, spike)


def _fold_models(statistics: Statistics) -> dict[int, FactorModel]:
    """Each fold's model of normal rows, which never saw that fold."""
    weights, depth = correlation_weights(statistics.folds.total), statistics.depth
    # The depth is one at least even where nothing stands clear, so a lone vector may be noise.
    hint = statistics.correlations.vectors[:, :depth] if depth > 1 else None
    models = {}
    for split in statistics.folds.splits():
        spectrum = sketch(split.training, weights, depth, statistics.seed, hint)
        models[split.fold] = factors_of(split.training, weights, spectrum, depth).factor_model()
    return models


def held_out_statistics(
    statistics: Statistics,
    factor_models: dict[int, FactorModel],
    projection: Projection,
    spike: float,
) -> HeldOut:
    sample, scaler = statistics.sample, statistics.scaler
    chosen = spread_positions(len(sample.positions), min(len(sample.positions), _MOST_ROWS))
    folds = statistics.sample_folds[chosen]
    parts = []
    for split in statistics.folds.projected(projection.axes * projection.weights[:, None]).splits():
        values = sample.values[chosen[folds == split.fold]]
        whitening = _whitening(split, projection)
        parts += [
            _statistics(
                values[rows], split, factor_models[split.fold], scaler, projection, whitening, spike
            )
            for rows in row_blocks(values, CACHE_CELLS, 128)
        ]
    t2, q, distance, spikes = np.hstack(parts)
    usable = ~np.isnan(distance)
    rows, k = statistics.covariance.rows, len(projection.variances)
    # The axes were fitted to these rows, so their residuals are too small by a known factor.
    q *= (rows + k + 1) / max(rows - k - 1, 1)
    return HeldOut(t2[usable], q[usable], distance[usable], float(np.mean(spikes > 0)))


def _whitening(split: Split, projection: Projection) -> tuple[Array, Array]:
    """The mean of the scores, and the matrix that whitens them, from the training rows alone."""
    shift = split.training.mean - (projection.mean * projection.weights) @ projection.axes
    inverse = np.diag(projection.inverse_deviations)
    if split.training.rows < 2 * len(projection.axes):
        # With few rows the axes lean towards the held-out ones, which would then look extreme.
        return shift, inverse
    covariance = inverse @ split.training.times(inverse)
    root = np.linalg.cholesky(covariance + 1e-6 * np.eye(len(covariance)))
    return shift, inverse @ np.linalg.inv(root).T


def _statistics(
    values: Matrix,
    split: Split,
    factor_model: FactorModel,
    scaler: Scaler,
    projection: Projection,
    whitening: tuple[Array, Array],
    spike: float,
) -> Array:
    """(4, rows): T2, Q, distance and the count of spikes. Spikes are taken for gaps."""
    deviations = scaler.z_scores(values)
    count, width = deviations.shape
    unusual = scaler.beyond(deviations, spike)
    rows, columns = locate(deviations, unusual)
    is_spike = scaler.in_tails(stored(deviations)[unusual], columns) > spike
    stored(deviations)[unusual[is_spike]] = np.nan
    spikes = np.bincount(rows[is_spike], minlength=count)
    gaps = complete(deviations, unusual, factor_model)

    scores = projection.scores(deviations)
    t2 = np.square((scores - whitening[0]) @ whitening[1]).sum(axis=1)
    t2 /= t2_inflation(split.training.rows, scores.shape[1])
    distance = as_if_complete(factor_model.distances(deviations), gaps, width)
    distance /= fresh_row_inflation(split.training.rows, factor_model.factors.shape[1], width)
    distance[(gaps == width) | (spikes >= max(2, _SPIKED_ROW_SHARE * width))] = np.nan
    return np.stack([t2, projection.q(deviations, scores), distance, spikes])


def rows_to_read(rows: int, columns: int, cells: int = CACHE_CELLS) -> Array:
    """Positions of the rows that drift looks at cell by cell."""
    size = min(max(cells // columns, READ_ROWS), max(SAMPLE_CELLS // columns, 50))
    return spread_positions(rows, min(rows, size))


def drift_baseline(
    statistics: Statistics,
    factor_models: dict[int, FactorModel],
    alarm_rate: float,
    false_alarm_rate: float,
) -> Baseline:
    sample, effective, scaler = statistics.sample, statistics.effective, statistics.scaler
    chosen = rows_to_read(len(sample.positions), len(scaler.columns))
    folds = statistics.sample_folds[chosen]
    deviation = np.sqrt(np.maximum(statistics.covariance.variances, 0.01))
    shape = len(chosen), len(deviation)
    readings = Readings(np.zeros(shape), np.zeros(shape), np.ones(shape, bool), np.zeros(shape[0]))
    for fold, factor_model in factor_models.items():
        at = np.flatnonzero(folds == fold)
        part = Readings.of(sample.values[chosen[at]], scaler, factor_model, deviation)
        readings.deviations[at], readings.cell_residuals[at] = part.deviations, part.cell_residuals
        readings.gaps[at], readings.error[at] = part.gaps, part.error
    return Baseline(
        columns=ColumnBaseline.of(readings, sample.table_rows, effective),
        autocorrelation=float(effective.autocorrelation.mean()),
        error=float(readings.error.mean()),
        error_deviation=float(readings.error.std()),
        column_deviation=deviation,
        alarm_rate=alarm_rate,
        false_alarm_rate=false_alarm_rate,
        rows=statistics.covariance.rows,
    )
