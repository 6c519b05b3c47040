"""Learn how rows follow one another, and the limits of the statistics in `sequence.py`."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.splits import Folds, MatrixFolds, RowFolds
from rankfold.core.fit.summarize import conversion
from rankfold.core.model.cells import SAMPLE_CELLS, Array, dense
from rankfold.core.model.dynamics import LAGS, WINDOW, Dynamics
from rankfold.core.model.monitor import Monitor
from rankfold.core.model.scaler import Scaler
from rankfold.core.monitoring.limits import upper_quantile
from rankfold.core.monitoring.normal_models import NormalModels, gap_optimism, rare_level_noise
from rankfold.core.monitoring.time_order import sequence
from rankfold.core.monitoring.time_order.timeline import Timeline, ages
from rankfold.core.monitoring.time_order.wander import Wander, unseen_variance
from rankfold.core.stats.covariance import MATRIX_COLUMNS, RowCovariance
from rankfold.core.stats.factor_analysis import Factors, correlation_spectrum
from rankfold.errors import DataError

LEAST_ROWS = 4 * WINDOW
"""Fewer consecutive rows show too little of how a moving average varies."""
TOO_FEW_ROWS = (
    f"Alarms in time order need {LEAST_ROWS} rows that follow one another without a pause. "
    "Train on more rows, or without time order."
)
_ROWS = (1_000, 20_000)
"""The least and the most rows to learn from, as the table is wide or narrow."""
_STRETCHES = 20
"""A longer table gives this many stretches of consecutive rows, spread over it."""
_DISTANCE_SHARE, _SUDDEN_SHARE, _SHIFT_SHARE, _LASTING_SHARE = 0.3, 0.3, 0.3, 0.1
"""Of the false alarms. The last gets least, as its false alarms come in the longest runs."""
_SHIFT_CLIP = 3.0
"""In standard deviations: a moving average then recovers soon after a large fault has ended."""
_MOST_RUN = 1_000
"""A column that may hold its value for longer is a setting, and is never called frozen."""
_QUIET = 5
"""A row with less than one part in this many of the usual distance counts as having that much."""
_LONG_RUN, _RUN_MARGIN = 0.99, 3
"""If runs end by chance, one in a million is three times as long as one in a hundred."""
_HOLDS = 0.9
"""A column that repeats its value in this share of the rows moves in steps, as a setting does."""
_USUAL_STEP = 3.0
"""In standard deviations: how unusual such a step counts as, which alone raises no alarm."""
_RIDGE = 1e-6
"""Keeps an autoregression solvable for a column that is still, or a straight line."""
_LEAST_SPREAD = 0.05
"""Of a standard deviation: no column's average is held to less, however still it was."""
_LEAST_NEWS = 0.001
"""Of a z-score: a column that its past predicts exactly is given this much noise."""


@dataclass(frozen=True)
class Stretches:
    """Consecutive rows of a training table."""

    values: Array
    starts: Array

    @classmethod
    def of(cls, read: sequence.Reader, timeline: Timeline, columns: int) -> "Stretches":
        rows, most = len(timeline.order), int(np.clip(SAMPLE_CELLS // columns, *_ROWS))
        at = np.arange(rows)
        if rows > most:
            length = most // _STRETCHES
            firsts = np.linspace(0, rows - length, _STRETCHES).astype(int)
            at = (firsts[:, None] + np.arange(length)).ravel()
        starts = timeline.starts[at] | (np.diff(at, prepend=-2) != 1)
        return cls(dense(read(timeline.order[at])), starts)

    def without(self, rows: Array) -> "Stretches":
        """The rest close ranks: a break at each of many rows would leave no whole window."""
        stretch = np.cumsum(self.starts)[~rows]
        return Stretches(self.values[~rows], np.diff(stretch, prepend=-1) > 0)

    @property
    def are_long_enough(self) -> bool:
        return bool(np.count_nonzero(ages(self.starts) >= LAGS) >= LEAST_ROWS - LAGS)


def learn_dynamics(monitor: Monitor, stretches: Stretches, options: FitOptions) -> Monitor:
    """From a monitor of single rows, the one for rows in time order."""
    scaler, starts, rate = monitor.scaler, stretches.starts, options.false_alarm_rate
    z = np.ascontiguousarray(scaler.z_scores(stretches.values))
    frozen_after, dead_after = _run_limits(z, starts, scaler)
    z[sequence.run_lengths(sequence.repeats_of(z), starts) >= frozen_after] = np.nan
    z[z / np.where(z < 0, scaler.tail_low, scaler.tail_high) > monitor.limits.spike] = np.nan
    blank = np.isnan(z).all(axis=1)
    z, age = z[~blank], ages((starts | np.append(True, blank[:-1]))[~blank])
    if np.count_nonzero(age >= LAGS) < WINDOW:
        raise DataError(TOO_FEW_ROWS)
    # Each fold is one span of time, so that its rows are as new to the rest as later rows will be.
    folds = np.arange(len(z)) * options.folds // len(z)

    gaps, filled, alone = np.isnan(z), z.copy(), monitor.factor_model
    alone.fill(filled, np.flatnonzero(gaps))
    residuals = alone.cell_residuals(filled) * alone.cell_noise
    wander, coefficients = Wander.of(filled, residuals), _autoregression(z, age)
    # A fold's models must not know which way its own rows wandered.
    wanders = {
        at: Wander.of(filled[folds != at], residuals[folds != at]) for at in set(folds.tolist())
    }
    unseen = gaps.mean(axis=0) * alone.cell_noise**2
    levels = _widened(_models(filled, folds, unseen, scaler, options), wander, wanders, 1)

    news = sequence.innovations_of(z, coefficients, age)
    holds = sequence.repeats_of(z).mean(axis=0) > _HOLDS
    innovations = _innovation_models(news[age >= LAGS], folds[age >= LAGS], holds, scaler, options)
    innovations = _widened(innovations, wander, wanders, 1 - coefficients.sum(axis=0))
    # The autoregressions were fitted to these rows: Akaike's final prediction error.
    optimism = (len(z) + LAGS) / (len(z) - LAGS)
    sudden = _held_out_distances(innovations, news, folds) * optimism
    usual_log = float(np.nanmean(np.log(np.maximum(sudden, np.nanmedian(sudden) / _QUIET))))
    shift_limits, shift_clips = _shift_limits(levels, wander, z, folds, age, scaler, rate)
    dynamics = Dynamics(
        coefficients=coefficients,
        innovations=innovations.whole.factor_model(),
        sudden_limit=upper_quantile(sudden[~np.isnan(sudden)], rate * _SUDDEN_SHARE),
        usual_log=usual_log,
        lasting_limit=_lasting_limit(sequence.log_excess(sudden, usual_log, age), rate),
        shift_limits=shift_limits,
        shift_clips=shift_clips,
        frozen_after=frozen_after,
        dead_after=dead_after,
        wander_loadings=wander.loadings,
        wander_noise=wander.noise,
    )
    distance = upper_quantile(_held_out_distances(levels, z, folds), rate * _DISTANCE_SHARE)
    distance *= gap_optimism(1 - gaps.mean(), alone.factors.shape[1], len(z))
    return _in_time_order(monitor, levels.whole, dynamics, distance)


def keep_dynamics(monitor: Monitor, levels: Factors, earlier: Monitor) -> Monitor:
    """For an update: the levels follow the new rows, and what was learned about order stays."""
    assert earlier.dynamics
    dynamics = earlier.dynamics.converted(*conversion(earlier.scaler, monitor.scaler))
    widened = Wander(dynamics.wander_loadings, dynamics.wander_noise).widen(levels)
    return _in_time_order(monitor, widened, dynamics, earlier.limits.distance)


def _in_time_order(
    monitor: Monitor, levels: Factors, dynamics: Dynamics, distance: float
) -> Monitor:
    """A column's tails get room to wander too, or a slow drift would pass for spikes."""
    scaler = monitor.scaler
    room = np.sqrt(1 + Wander(dynamics.wander_loadings, dynamics.wander_noise).variances)
    return replace(
        monitor,
        scaler=replace(scaler, tail_low=scaler.tail_low * room, tail_high=scaler.tail_high * room),
        factor_model=levels.factor_model(),
        limits=replace(monitor.limits, distance=distance),
        dynamics=dynamics,
    )


def _run_limits(z: Array, starts: Array, scaler: Scaler) -> Array:
    """(2, columns): the lengths from which a run of equal values, or of gaps, is a bad reading."""
    gaps = np.isnan(z)
    limits = np.full((2, z.shape[1]), float(sequence.LEAST_RUN))
    kinds = (sequence.repeats_of(z), ~gaps), (gaps & np.roll(gaps, 1, 0), gaps)
    for limit, (repeats, counted) in zip(limits, kinds, strict=True):
        for column in np.flatnonzero(repeats.any(axis=0)):
            firsts = np.flatnonzero(~repeats[:, column] | starts)
            lengths = np.diff(firsts, append=len(z))[counted[firsts, column]]
            if len(lengths):
                usual = np.quantile(lengths, _LONG_RUN, method="higher")
                limit[column] = max(limit[column], _RUN_MARGIN * usual)
    limits[limits > min(_MOST_RUN, len(z) / 2)] = np.inf
    limits[:, scaler.numbers :] = np.inf
    return limits


def _autoregression(z: Array, age: Array) -> Array:
    """(LAGS, columns), by least squares on the rows in which a column's past is known."""
    at = np.flatnonzero(age >= LAGS)
    lagged = np.stack([z[at - lag] for lag in range(LAGS + 1)])
    known = ~np.isnan(lagged).any(axis=0)
    lagged[:, ~known] = 0
    lagged -= known * (lagged.sum(axis=1) / np.maximum(known.sum(axis=0), 1))[:, None]
    products = np.einsum("aij,bij->jab", lagged, lagged)
    past = products[:, 1:, 1:] + _RIDGE * len(at) * np.eye(LAGS)
    return np.linalg.solve(past, products[:, 1:, :1])[..., 0].T


def _models(
    rows: Array, folds: Array, unseen: Array, scaler: Scaler, options: FitOptions
) -> NormalModels:
    """`unseen` is the variance of each column that its estimated gaps do not show."""
    held: Folds = RowFolds(rows, folds, unseen)
    if rows.shape[1] <= min(len(rows), MATRIX_COLUMNS):
        held = MatrixFolds(
            {int(at): RowCovariance(rows[folds == at], unseen).moments() for at in np.unique(folds)}
        )
    seed = options.random_state
    spectrum, depth = correlation_spectrum(held.total, 1, seed)
    models = NormalModels.of(held, spectrum, depth, seed).shrunk(held, spectrum, seed)
    return models.allowing(rare_level_noise(scaler))


def _widened(
    models: NormalModels, whole: Wander, by_fold: dict[int, Wander], gains: Array | float
) -> NormalModels:
    """`gains` say how much of a change in each column's level reaches these models."""
    folds = {at: by_fold[at].times(gains).widen(each) for at, each in models.by_fold.items()}
    return NormalModels(whole.times(gains).widen(models.whole), folds, models.depth)


def _innovation_models(
    news: Array, folds: Array, holds: Array, scaler: Scaler, options: FitOptions
) -> NormalModels:
    gaps = np.isnan(news)
    counts = np.maximum((~gaps).sum(axis=0), 1)
    filled = np.where(gaps, np.nansum(news, axis=0) / counts, news)
    # A column that was seldom seen twice running is taken to be as noisy as it is wide.
    lost = np.where(counts < WINDOW, 1, filled.var(axis=0) * (len(news) / counts - 1))
    # A set point's rare steps are normal, once training has shown two.
    lost[holds] += (np.sort(np.abs(filled[:, holds]), axis=0)[-2] / _USUAL_STEP) ** 2
    return _models(filled, folds, lost + _LEAST_NEWS**2, scaler, options)


def _held_out_distances(models: NormalModels, rows: Array, folds: Array) -> Array:
    """As large as those of new rows will be under the model of all folds.

    A model's own rows are too near by about as much as new rows are too far, and both fall as one
    over its rows. That gives the excess of a fold's smaller model, whatever shrinkage and gaps do.
    """
    distances = np.full(len(rows), np.nan)
    for fold, factors in models.by_fold.items():
        inside = folds == fold
        distances[inside] = sequence.distances_of(rows[inside], factors.factor_model())
    own = sequence.distances_of(rows, models.whole.factor_model())
    judged = (distances > 0) & (own > 0)
    ratio = np.median(distances[judged] / own[judged]) if judged.any() else 1
    return distances / ratio ** (1 / (2 * len(models.by_fold) - 1))


def _student(rows: int, rate: float) -> float:
    """In standard deviations: what a new moving average exceeds at `rate`, if it is normal.

    Neighbouring averages overlap, so there are too few independent ones to read it from a tail.
    """
    windows = rows / WINDOW
    return float(-stdtrit(windows, rate) * np.sqrt(1 + 1 / windows))


def _lasting_limit(averages: Array, rate: float) -> float:
    share = rate * _LASTING_SHARE
    normal = averages.mean() + _student(len(averages), share) * averages.std()
    return float(max(normal, np.quantile(averages, 1 - share)))


def _shift_limits(
    levels: NormalModels,
    wander: Wander,
    z: Array,
    folds: Array,
    age: Array,
    scaler: Scaler,
    rate: float,
) -> tuple[Array, Array]:
    """`Dynamics.shift_limits` and `shift_clips`."""
    gaps, width = np.isnan(z), z.shape[1]
    residuals = np.zeros_like(z)
    for fold, factors in levels.by_fold.items():
        model, rows = factors.factor_model(), z[folds == fold]
        model.fill(rows, np.flatnonzero(np.isnan(rows)))
        residuals[folds == fold] = model.cell_residuals(rows)
    cells = np.where(np.tile(gaps, 2), 0, np.hstack([z - levels.whole.mean, residuals]))
    seen = np.tile(np.maximum((~gaps).mean(axis=0), 1 / len(z)), 2)

    inherited = wander.in_residuals(levels.whole.factor_model())
    unseen = np.maximum(unseen_variance(cells) / seen, np.append(np.zeros(width), inherited))
    unseen += np.append(rare_level_noise(scaler), np.arange(width) >= scaler.numbers) ** 2
    unseen += _LEAST_SPREAD**2
    clips = _SHIFT_CLIP * np.sqrt(np.square(cells).mean(axis=0) / seen + unseen)
    averages = sequence.moving_sums(cells.copy(), age) / WINDOW
    spreads = np.sqrt(np.square(averages).mean(axis=0) / seen + unseen)

    share = rate * _SHIFT_SHARE
    found = np.abs(sequence.moving_sums(cells.clip(-clips, clips), age) / WINDOW / spreads)
    normal = _student(len(z), share / 2 / len(spreads))  # either way, in any column
    multiple = max(normal, np.quantile(found.max(axis=1), 1 - share))
    return (multiple * spreads).reshape(2, -1), clips.reshape(2, -1)
