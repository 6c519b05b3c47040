"""Run sampled rows through models that never saw them, to learn what normal new rows look like."""

from dataclasses import dataclass, field, replace

import numpy as np

from rankfold.core.fit import train
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.outliers import clean
from rankfold.core.fit.splits import Split
from rankfold.core.fit.summarize import Statistics, conversion
from rankfold.core.model.cells import (
    Array,
    Matrix,
    count_by_row,
    scoring_rows,
    stored,
    stored_cells,
)
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.monitor import Monitor, Spikes, as_if_complete, complete
from rankfold.core.model.projection import Projection
from rankfold.core.model.scaler import NOWHERE, Scaler
from rankfold.core.monitoring.baseline import Baseline
from rankfold.core.monitoring.history import History
from rankfold.core.monitoring.limits import (
    HeldOut,
    familiar_spike,
    held_out_limits,
    spike_limit,
    t2_inflation,
    textbook_limits,
)
from rankfold.core.monitoring.normal_models import NormalModels, gap_optimism, rare_level_noise
from rankfold.core.monitoring.strays import find_strays, only
from rankfold.core.monitoring.time_order.batches import follow
from rankfold.core.monitoring.time_order.learning import Stretches, keep_dynamics, learn_dynamics
from rankfold.core.monitoring.time_order.timeline import Timeline
from rankfold.core.stats.cores import STEPS_PER_CELL, on_all_cores
from rankfold.core.stats.eigen import Spectrum
from rankfold.core.stats.rough_fill import for_fitting
from rankfold.core.stats.sampling import spread_positions
from rankfold.core.stats.whitening import whitening_of

_MOST_ROWS = 20_000
"""Two hundred of them lie past a 1% limit, which places it to within a tenth of that rate."""
_RIDGE = 1e-6
"""Keeps the scores' correlations solvable where a fold does not vary along some axis."""


@dataclass(frozen=True)
class Calibration:
    """What normal rows look like: for judging drift, and for an update to continue from."""

    baseline: Baseline
    held_out: HeldOut
    spike: float
    strays: Array = field(default_factory=NOWHERE.copy)
    """Row numbers, from 0, of the sampled rows that were too abnormal for alarms to learn from."""


@dataclass(frozen=True)
class Earlier:
    """What an update continues from."""

    monitor: Monitor
    calibration: Calibration
    rows: float
    """The weight that its rows still have."""


def calibrate(
    statistics: Statistics,
    spectrum: Spectrum,
    projection: Projection,
    options: FitOptions,
    history: History,
    earlier: Earlier | None,
) -> tuple[Monitor, Calibration]:
    scaler, rate, k = statistics.scaler, options.false_alarm_rate, len(projection.variances)
    sound = _sound_rows(statistics)
    values = statistics.sample.values
    sound_values = values if len(sound) == values.shape[0] else values[sound]
    spike = earlier.calibration.spike if earlier else spike_limit(sound_values, scaler)

    # Drift is measured with the features' model, so its baseline keeps every row.
    whole, plain = statistics, _normal_models(statistics)
    for_gaps = _fold_models(plain, statistics)
    strays, stretches = NOWHERE, history.stretches
    # An update has only the sums of the earlier rows, from which no stray can be taken.
    # And abnormal rows may be the very thing that a target labels.
    keeps_all = earlier or options.keep_upsets or statistics.labelled
    if not keeps_all and (judge := find_strays(whole, sound, spike)):
        is_stray = judge.strays(sound_values)
        strays, sound = sound[is_stray], sound[~is_stray]
        statistics, spike = only(whole, sound), spike_limit(values[sound], scaler)
        plain, spectrum = _normal_models(statistics), train.principal_components(statistics, k)
        projection = train.project(statistics, spectrum, k)
        stretches = stretches and stretches.without(judge.strays(stretches.values))

    rows, width, folds = statistics.covariance.rows, statistics.shape[1], statistics.folds
    models = plain.shrunk(folds, statistics.correlations, statistics.seed)
    models = models.allowing(rare_level_noise(scaler))
    held_out, spikes = _held_out(statistics, sound, models, projection, spike)
    familiar = earlier.monitor.limits.familiar_spike if earlier else familiar_spike(spikes, rate)
    gross = statistics.gross_row_count / statistics.sample.table_rows
    held_out = replace(held_out, spiked=float(np.mean(spikes < familiar)) + gross)
    if earlier:
        held_out = earlier.calibration.held_out.mixed(held_out, 1 - earlier.rows / rows)

    if options.limits == "held_out":
        inflation = models.inflation(folds.total.rows * statistics.observed.mean())
        limits = held_out_limits(held_out, inflation, rows, k, rate, spike)
    else:
        variances = spectrum.completed(statistics.variances.sum(), int(min(rows, width)))
        limits = textbook_limits(rows, k, variances[k:], rate, spike)
    limits = replace(limits, familiar_spike=familiar)

    ratios = limits.ratios(held_out.t2, held_out.q, held_out.distance).values()
    exceeded = np.count_nonzero(np.fmax(*ratios) > 1) / max(len(held_out.t2), 1)
    alarm_rate = max(rate, exceeded) + held_out.spiked + len(strays) / values.shape[0]
    baseline = Baseline.of(whole, for_gaps, projection, alarm_rate, rate)
    if earlier:
        before = earlier.calibration.baseline.converted(*conversion(earlier.monitor.scaler, scaler))
        baseline = before.mixed(baseline, 1 - earlier.rows / rows)

    normal = statistics.factor_model if models is plain else models.whole.factor_model()
    setup = earlier.monitor.setup if earlier else history.setup
    monitor = Monitor(scaler, normal, projection, limits, setup=setup)
    if earlier and earlier.monitor.dynamics:
        monitor = keep_dynamics(monitor, models.whole, earlier.monitor)
    elif stretches:
        monitor = learn_dynamics(monitor, stretches, options)
    if history.stretches and len(strays):
        # In time order a stray also raises alarms on the rows after it, which is no drift either.
        alarm_rate = max(alarm_rate, _alarm_share(monitor, history.stretches))
        baseline = replace(baseline, alarm_rate=alarm_rate)
    return monitor, Calibration(baseline, held_out, spike, whole.sample.positions[strays])


def _alarm_share(monitor: Monitor, stretches: Stretches) -> float:
    timeline = replace(Timeline.of(len(stretches.starts)), breaks=stretches.starts)
    return float(follow(monitor, lambda at: stretches.values[at], timeline).diagnosis.alarm.mean())


def _normal_models(of: Statistics) -> NormalModels:
    return NormalModels.of(of.folds, of.correlations, of.depth, of.seed)


def _fold_models(models: NormalModels, of: Statistics) -> dict[int, FactorModel]:
    def of_fold(fold: int) -> tuple[int, FactorModel]:
        return fold, for_fitting(models.by_fold[fold].factor_model(), 1 - of.observed)

    width, depth = models.whole.loadings.shape
    steps = len(models.by_fold) * 3 * width * depth**2  # of two products and a factorisation
    return dict(on_all_cores(of_fold, models.by_fold, steps / STEPS_PER_CELL))


def _sound_rows(statistics: Statistics) -> Array:
    """Positions in the sample, but for the gross rows: what the fit left out sets no limit."""
    values = statistics.sample.values
    gross = clean(values, statistics.scaler).gross_rows if statistics.gross_row_count else NOWHERE
    return np.delete(np.arange(values.shape[0]), gross)


def _held_out(
    statistics: Statistics, sound: Array, models: NormalModels, projection: Projection, spike: float
) -> tuple[HeldOut, Array]:
    """Also gives the size of each row's smallest spike: see `_statistics`."""
    sample, scaler = statistics.sample, statistics.scaler
    chosen = sound[spread_positions(len(sound), min(len(sound), _MOST_ROWS))]
    folds = statistics.sample_folds[chosen]
    by_fold, pieces, step = _fold_models(models, statistics), [], scoring_rows(sample.values)
    scores = statistics.folds.projected(projection.axes * projection.weights[:, None])
    for split in map(scores.split, scores.judged):
        whitening, inside = _whitening(split, projection), chosen[folds == split.fold]
        pieces += [(split, whitening, inside[at : at + step]) for at in range(0, len(inside), step)]

    def of_piece(piece: tuple[Split, tuple[Array, Array], Array]) -> Array:
        split, whitening, at = piece
        model, rows = by_fold[split.fold], split.training.rows
        excess = [t2_inflation(rows, len(projection.variances)), 1, models.inflation(rows), 1]
        found = _statistics(sample.values[at], model, scaler, projection, whitening, spike)
        return found / np.array(excess)[:, None]

    parts = on_all_cores(of_piece, pieces, stored_cells(sample.values))
    t2, q, distance, spikes = np.hstack([np.empty((4, 0)), *parts])
    usable = ~np.isnan(distance)
    rows, k = statistics.covariance.rows, len(projection.variances)
    # The axes were fitted to these rows, so their residuals are too small by a known factor.
    q *= (rows + k + 1) / max(rows - k - 1, 1)
    distance *= gap_optimism(statistics.observed.mean(), statistics.depth, rows)
    return HeldOut(t2[usable], q[usable], distance[usable], 0), spikes


def _whitening(split: Split, projection: Projection) -> tuple[Array, Array]:
    """The mean of the scores, and the matrix that whitens them, from the training rows alone."""
    shift = split.training.mean - (projection.mean * projection.weights) @ projection.axes
    inverse = np.diag(projection.inverse_deviations)
    if split.training.rows < 2 * len(projection.axes):
        # With few rows the axes lean towards the held-out ones, which would then look extreme.
        return shift, inverse
    covariance = inverse @ split.training.times(inverse)
    return shift, inverse @ whitening_of(covariance + _RIDGE * np.eye(len(covariance)))


def _statistics(
    values: Matrix,
    factor_model: FactorModel,
    scaler: Scaler,
    projection: Projection,
    whitening: tuple[Array, Array],
    spike: float,
) -> Array:
    """(4, rows): T2, Q and the distance, with spikes taken for gaps; and the smallest spike.

    That is infinite in a row with none, and zero in a row with too many to be misreadings.
    """
    z = scaler.z_scores(values)
    count, width = z.shape
    unusual = scaler.beyond(z, spike)
    spikes = Spikes.among(z, unusual, scaler, spike)
    smallest = np.full(count, np.inf)
    np.minimum.at(smallest, spikes.rows, spikes.sizes * spikes.alone)
    stored(z)[spikes.positions] = np.nan
    gaps = count_by_row(z, complete(z, unusual, factor_model))

    scores = projection.scores(z)
    t2 = np.square((scores - whitening[0]) @ whitening[1]).sum(axis=1)
    distance = as_if_complete(factor_model.distances(z), gaps, width)
    distance[(gaps == width) | (smallest == 0)] = np.nan
    return np.stack([t2, projection.q(z, scores), distance, smallest])
