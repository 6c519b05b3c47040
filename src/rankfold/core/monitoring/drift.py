"""One verdict on a batch: has it left the model behind?

A signal drifts only when its change is both too large for chance at this batch size and large
enough to matter. Its limit joins those two in quadrature.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import betaincinv, ndtri

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.monitoring.baseline import COLUMN_SIGNALS, Baseline, ColumnBaseline, Readings
from rankfold.core.monitoring.calibration import READ_ROWS, rows_to_read
from rankfold.core.stats.autocorrelation import CLIP, autocorrelation_of, series_of
from rankfold.core.stats.sampling import Sample

_CHANCE = 0.002
"""The most that chance alone may trip each signal."""
_MATTERS = 0.2
"""In standard deviations, for a column or a component."""
_MISSING_MATTERS = 0.05
_ERROR_MATTERS = 0.25
_ALARMS_MATTER = 2.5
"""Times the usual rate."""
_TURN_MATTERS = np.tan(np.radians(10))
_SLOWER = 0.75
_READ_CELLS = 2_000_000
_WATCHED_COMPONENTS = 50


@dataclass(frozen=True)
class Signal:
    name: str
    value: float
    limit: float
    drifted: bool


@dataclass(frozen=True)
class ColumnDrift:
    column: str
    signal: str
    value: float
    limit: float


@dataclass(frozen=True)
class Drift:
    drifted: bool
    signals: tuple[Signal, ...]
    columns: tuple[ColumnDrift, ...]
    """Those past a limit, worst first, each with its worst signal."""
    column_ratios: Array = field(repr=False)
    """Per column: its worst value over that value's limit."""


@dataclass(frozen=True)
class _Chance:
    """The variance of a batch mean less a training mean, as a share of one row's variance."""

    batch: Array
    training: Array

    def bound(self, deviation: Array | float, jump: Array | float, tests: int) -> Array:
        """A normal bound, widened as Bernstein's is for rare departures in small batches."""
        normal = -ndtri(_CHANCE / 2 / tests)
        # Student's correction: `deviation` is itself known from only so many independent rows.
        normal = normal * (1 + (normal**2 + 1) * np.minimum(self.training, 0.2) / 4)
        share = self.batch + self.training
        skew = jump * normal**2 * share / 6
        result: Array = skew + np.sqrt(skew**2 + normal**2 * share * np.square(deviation))
        return result

    def typical(self) -> "_Chance":
        """For quantities of a whole row, which follow the slower of its columns."""
        return _Chance(*np.quantile([self.batch[0], self.training[0]], _SLOWER, axis=1))


def assess(model: Model, baseline: Baseline, sample: Sample, alarms: int) -> Drift:
    """`alarms` is the count in the whole batch, of which `sample` is drawn."""
    values = sample.values[rows_to_read(len(sample.positions), len(model.columns), _READ_CELLS)]
    readings = Readings.of(values, model.scaler, model.factor_model, baseline.column_deviation)
    sums, observed = (each[:, 0] for each in readings.sums_and_counts(1))
    inflation, uncertainty = baseline.columns.inflation, baseline.columns.uncertainty
    if _is_shuffled(model, baseline, sample):
        inflation, uncertainty = (
            np.ones_like(inflation),
            np.minimum(uncertainty, 1 / min(baseline.rows, READ_ROWS)),
        )
    batch = np.maximum(1 / np.maximum(observed, 1), inflation / sample.table_rows).clip(0, 1)
    chance = _Chance(batch, uncertainty)

    change = np.where(observed > 0, sums / np.maximum(observed, 1) - baseline.columns.means, 0)
    sizes, limits = _column_signals(baseline.columns, change, chance)
    ratios = sizes / limits
    worst = ratios.argmax(axis=1)
    signals = [
        _alarm_rate(baseline, alarms, sample.table_rows, chance),
        _reconstruction(baseline, readings, chance),
        *_component_signals(model, readings, chance),
        *(
            _signal(name, sizes[index, worst[index]], limits[index, worst[index]])
            for index, name in enumerate(COLUMN_SIGNALS)
        ),
    ]
    return _verdict(
        model, signals, sizes, limits, model.monitor.moved_constants(values).mean(axis=0)
    )


def _signal(name: str, value: float | Array, limit: float | Array) -> Signal:
    return Signal(name, float(value), float(limit), bool(value > limit))


def _is_shuffled(model: Model, baseline: Baseline, sample: Sample) -> bool:
    """Training rows resembled their neighbours, and these do not: that order was only a sorting."""
    if baseline.autocorrelation < 0.1 or sample.stretch.shape[0] < 100:
        return False
    return bool(
        autocorrelation_of(series_of(sample.stretch, model.scaler)).mean()
        < baseline.autocorrelation / 5
    )


def _column_signals(usual: ColumnBaseline, change: Array, chance: _Chance) -> tuple[Array, Array]:
    """Sizes and limits, (signals, columns): in standard deviations, but the last in shares."""
    units, matters = np.maximum(usual.deviations, 0.05), np.full((len(change), 1), _MATTERS)
    units[-1], matters[-1] = 1, _MISSING_MATTERS
    bounds = chance.bound(usual.deviations, usual.jumps, change.shape[1])
    sizes, limits = change / units, np.hypot(matters, bounds / units)
    # Closer relations and fewer gaps are no cause for concern.
    return np.vstack([np.abs(sizes[:2]), np.maximum(sizes[2:], 0)]), limits


def _alarm_rate(baseline: Baseline, alarms: int, rows: int, chance: _Chance) -> Signal:
    typical = chance.typical()
    usual = baseline.alarm_rate
    doubt = 3 * np.sqrt(usual * typical.training) + 3 * typical.training
    plausible = min(usual + max((_ALARMS_MATTER - 1) * baseline.false_alarm_rate, doubt), 0.999)
    worth = max(1 / typical.batch, rows / np.quantile(baseline.columns.inflation[0], _SLOWER))
    limit = betaincinv(plausible * worth + 1, (1 - plausible) * worth, 1 - _CHANCE)
    return _signal("alarm rate", alarms / rows, limit)


def _reconstruction(baseline: Baseline, readings: Readings, chance: _Chance) -> Signal:
    """The error of predicting each cell from the others, as a multiple of that in training."""
    usual = max(baseline.error, 1e-12)
    spread = baseline.error_deviation / usual
    bound = chance.typical().bound(spread, 5 * spread, 1)
    return _signal(
        "reconstruction error", readings.error.mean() / usual, 1 + np.hypot(_ERROR_MATTERS, bound)
    )


def _component_signals(model: Model, readings: Readings, chance: _Chance) -> list[Signal]:
    projection, typical = model.monitor.projection, chance.typical()
    all_scores = projection.scores(readings.deviations)
    watched = slice(_WATCHED_COMPONENTS)
    scores = (all_scores * projection.inverse_deviations)[:, watched]
    k, rows = scores.shape[1], len(scores)
    shares = np.square(projection.axes[:, watched])
    by_component = _Chance(chance.batch[0] @ shares, chance.training[0] @ shares)
    shifts = np.abs(scores.clip(-CLIP, CLIP).mean(axis=0))
    shift_limits = np.hypot(_MATTERS, by_component.bound(1.1, 1, k))
    shifted = np.argmax(shifts / shift_limits)

    # Regressing the residuals on a component's scores gives the tangent of the angle it turned.
    residuals = (readings.deviations - projection.mean) * projection.weights
    residuals -= all_scores @ projection.axes.T
    slopes = np.linalg.norm(residuals.T @ scores, axis=0) / rows
    noise = np.einsum("ij,ij->i", residuals, residuals) @ np.square(scores) / rows
    units = projection.inverse_deviations[watched] / np.maximum(np.square(scores).mean(axis=0), 1)
    tangents = slopes * units
    bounds = np.hypot(
        _TURN_MATTERS, 4 * units * np.sqrt(noise * (typical.batch + typical.training))
    )
    worst = np.argmax(tangents / bounds)
    turn, turn_limit = np.degrees(np.arctan([tangents[worst], bounds[worst]]))
    return [
        _signal("score shift", shifts[shifted], shift_limits[shifted]),
        _signal("rotation", turn, turn_limit),
    ]


def _verdict(
    model: Model, signals: list[Signal], sizes: Array, limits: Array, moved: Array
) -> Drift:
    ratios = sizes / limits
    names = np.array(model.columns)
    used, signal = names[model.scaler.source], ratios.argmax(axis=0)
    # Spread and relation are read about the training centre, so a plain shift moves them too.
    signal[(ratios[0] > 1) & (sizes[0] > sizes[1] / 2) & (signal < 3)] = 0
    # A column that drifts disturbs its neighbours' relations, but trips more signals than they do.
    order = np.argsort(-(np.log1p(ratios) * (ratios > 1)).sum(axis=0), kind="stable")
    columns = [
        ColumnDrift(
            str(used[at]),
            COLUMN_SIGNALS[signal[at]],
            float(sizes[signal[at], at]),
            float(limits[signal[at], at]),
        )
        for at in order[: np.count_nonzero(ratios.max(axis=0) > 1)]
    ]
    column_ratios = model.scaler.by_column(ratios.max(axis=0), np.maximum)
    if len(moved):
        # One stray row is a row alarm. A constant has drifted when many rows leave it.
        limit = max(signals[0].limit, _MISSING_MATTERS)
        signals.append(_signal("constant moved", moved.max(), limit))
        column_ratios[model.monitor.constant_columns] = moved / limit
        columns[:0] = [
            ColumnDrift(
                str(names[model.monitor.constant_columns[at]]),
                "constant moved",
                float(moved[at]),
                limit,
            )
            for at in np.argsort(-moved)[: np.count_nonzero(moved > limit)]
        ]
    drifted = any(signal.drifted for signal in signals)
    return Drift(drifted, tuple(signals), tuple(columns), column_ratios)
