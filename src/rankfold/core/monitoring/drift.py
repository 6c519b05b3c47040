"""One verdict on a batch: has it left the model behind?

A signal drifts only when its change is both too large for chance at this batch size and large
enough to matter. Its limit joins those two in quadrature.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.special import betaincinv

from rankfold.core.model.cells import Array, Matrix, dense
from rankfold.core.model.inputs.categories import least_rows
from rankfold.core.model.model import Model
from rankfold.core.monitoring.baseline import (
    MISSING,
    RELATION,
    SHIFT,
    SPREAD,
    Baseline,
    ColumnBaseline,
    Readings,
    are_filled,
    rows_to_read,
)
from rankfold.core.monitoring.chance import CHANCE, SLOWER, Chance
from rankfold.core.stats.factor_analysis import LEAST_NOISE
from rankfold.core.stats.sampling import Sample

_MATTERS = 0.2
"""In standard deviations, for a column or a component: Cohen's small effect."""
_SHARE_MATTERS = 0.05
"""Of the rows: with a new gap, an unseen level, or a constant that has moved."""
_CONSTANT_MATTERS = 0.01
"""Of a constant's value. A smaller move is an adjustment, and is only reported as a change."""
_ERROR_MATTERS = 0.25
"""A rise in the reconstruction error that a model downstream begins to feel."""
_ALARMS_MATTER = 2.5
"""Times the configured rate, which few training rows place only to within a factor of two."""
_OVERWHELMING, _LEAST_ALARMS = 0.5, 3
"""Alarms on more than this share of the rows are drift at any size, if there are this many."""
_TURN_MATTERS = np.tan(np.radians(10))
"""A component that has turned so far misses 3% of the variance along it."""
_READ_CELLS = 2_000_000
"""Enough for chance to be small beside what matters."""
_LEAST_WORTH = 15
"""A batch worth fewer independent rows cannot show a shift of one standard deviation."""
_LEAST_UNIT = 0.05
"""In z-scores: a change in a column that hardly moves is not measured in a smaller unit."""
_RESIDUAL_UNIT = 0.6
"""The deviation of a normal residual's size. A rare flag's is far smaller, and measures nothing."""
_ONE_SIDED = 0.7
"""If a column's mean has moved by this share of what its cells have, they moved one way."""
_MOST_CULPRITS = 10
"""With more broken relations than this the whole table has changed, and all are listed."""
_DOUBT = 3
"""Standard errors of the training rows' alarm rate."""
_ERROR_JUMP = 5
"""A rare row's error is about this many of its standard deviations."""
_SCORE_SPREAD = 1.1
"""New rows' scores spread a little more than those that the components were fitted to."""
_TURN_DOUBT = 4
"""Standard errors of a component's angle."""
_UPSET_MARGIN = 1.2
"""Times what the training table itself showed, with its upsets, as a sample varies that much."""
_MIDDLE_COLUMN = 0.5
"""As a quantile: a few slow columns must not make every batch too small to judge."""


class SignalKind(StrEnum):
    """The value is the name that users see."""

    ALARM_RATE = "alarm rate"
    RECONSTRUCTION = "reconstruction error"
    SCORE_SHIFT = "score shift"
    ROTATION = "rotation"
    COLUMN_SHIFT = "column shift"
    COLUMN_SPREAD = "column spread"
    COLUMN_RELATION = "column relation"
    SHARE_MISSING = "share missing"
    UNSEEN_LEVELS = "unseen levels"
    CONSTANT_MOVED = "constant moved"


_COLUMN_KINDS = {
    SHIFT: SignalKind.COLUMN_SHIFT,
    SPREAD: SignalKind.COLUMN_SPREAD,
    RELATION: SignalKind.COLUMN_RELATION,
    MISSING: SignalKind.SHARE_MISSING,
}


@dataclass(frozen=True)
class Signal:
    name: SignalKind
    value: float
    limit: float
    drifted: bool

    @classmethod
    def of(cls, name: SignalKind, value: float | Array, limit: float | Array) -> "Signal":
        return cls(name, float(value), float(limit), bool(value > limit))


@dataclass(frozen=True)
class ColumnDrift:
    column: str
    signal: SignalKind
    value: float
    limit: float


@dataclass(frozen=True)
class Drift:
    drifted: bool
    signals: tuple[Signal, ...]
    columns: tuple[ColumnDrift, ...]
    """Those responsible, worst first, each with the signal that says what happened to it."""
    judged: bool = True
    """False if nothing has drifted, but the batch is too small for that to mean much."""

    @classmethod
    def unjudged(cls) -> "Drift":
        """Of a batch with no row to look at."""
        return cls(False, (Signal.of(SignalKind.ALARM_RATE, 0, 1),), (), judged=False)

    @property
    def verdict(self) -> str:
        return "drifted" if self.drifted else "not drifted" if self.judged else "too small to judge"


def assess(model: Model, baseline: Baseline, sample: Sample, alarms: int) -> Drift:
    """`alarms` is the count in the whole batch, of which `sample` is drawn."""
    values, share = _rows_read(model, sample)
    if not share:
        return Drift.unjudged()
    sample = replace(sample, table_rows=max(round(share * sample.table_rows), alarms, 1))
    readings = Readings.of(values, model.scaler, model.factor_model, baseline.column_deviation)
    change, observed = _change(readings, baseline.columns)
    chance = Chance.of(model, baseline, sample, observed)
    sizes, limits = _column_signals(baseline, change, chance)
    # Levels were chosen on the training rows, so any batch has more of the rest. It has a signal.
    sizes[:, _other_levels(model)] = 0

    signals = [
        _alarm_rate(baseline, alarms, sample.table_rows, chance),
        _reconstruction(baseline, readings, chance),
        *_component_signals(model, baseline, readings, chance),
    ]
    signals = [_allowing_upsets(signal, baseline) for signal in signals]
    for row, at in enumerate((sizes / limits).argmax(axis=1)):
        signals.append(Signal.of(_COLUMN_KINDS[row], sizes[row, at], limits[row, at]))
    columns = _culprits(model, baseline, values, change, sizes, limits)

    for kind, at, shares, bounds in _share_signals(model, values, chance, baseline.rows):
        bounds = np.maximum(bounds, _UPSET_MARGIN * baseline.upset_signals.get(kind, 0))
        worst = np.argsort(-shares / bounds)
        signals.append(Signal.of(kind, shares[worst[0]], bounds[worst[0]]))
        columns |= {
            at[each]: ColumnDrift(
                model.columns[at[each]], kind, float(shares[each]), float(bounds[each])
            )
            for each in worst[: np.count_nonzero(shares > bounds)]
        }
    drifted = any(signal.drifted for signal in signals)
    usual = chance.typical(_MIDDLE_COLUMN)
    # A batch that says half as much as training did is judged, however slow the columns are.
    enough = sample.table_rows >= _LEAST_WORTH and usual.batch <= max(
        1 / _LEAST_WORTH, 2 * usual.training
    )
    return Drift(drifted, tuple(signals), tuple(columns.values()), drifted or bool(enough))


def with_upsets(model: Model, baseline: Baseline, sample: Sample, rows: int) -> Baseline:
    """The baseline against which a batch like the whole training table has not drifted.

    `sample` is of that table, with its upsets. `rows` were learned from.
    """
    alarms = sample.table_rows - rows + round(_ALARMS_MATTER * baseline.alarm_rate * rows)
    found = assess(model, baseline, sample, alarms)
    values = _rows_read(model, sample)[0]
    readings = Readings.of(values, model.scaler, model.factor_model, baseline.column_deviation)
    change = _change(readings, baseline.columns)[0]
    return replace(
        baseline,
        upset_signals={signal.name: signal.value for signal in found.signals},
        upset_columns=_sizes(baseline.columns, change)[0],
    )


def _rows_read(model: Model, sample: Sample) -> tuple[Array, float]:
    """Those that are not empty, and their share of the rows."""
    chosen = rows_to_read(len(sample.positions), len(model.columns), _READ_CELLS)
    values = dense(sample.values[chosen])
    filled = are_filled(values, model.scaler)
    return values if filled.all() else values[filled], float(filled.mean())


def _allowing_upsets(signal: Signal, baseline: Baseline) -> Signal:
    known = _UPSET_MARGIN * baseline.upset_signals.get(signal.name, 0)
    return Signal.of(signal.name, signal.value, max(signal.limit, known))


def _change(readings: Readings, usual: ColumnBaseline) -> tuple[Array, Array]:
    """(column signals, z-scores): the batch's means less training's, and the cells behind each."""
    sums, observed = np.hstack([totals for _, *totals in readings.signals(1)], dtype=np.float64)
    return np.where(observed > 0, sums / np.maximum(observed, 1) - usual.means, 0), observed


def _sizes(usual: ColumnBaseline, change: Array) -> tuple[Array, Array]:
    """The sizes of the changes, and their units: standard deviations, but for gaps a share."""
    units = np.maximum(usual.deviations, _LEAST_UNIT)
    units[RELATION], units[MISSING] = np.maximum(units[RELATION], _RESIDUAL_UNIT), 1
    sizes = change / units
    # Closer relations and fewer gaps are no cause for concern.
    return np.vstack([np.abs(sizes[:RELATION]), np.maximum(sizes[RELATION:], 0)]), units


def _column_signals(baseline: Baseline, change: Array, chance: Chance) -> tuple[Array, Array]:
    """Sizes and limits, (column signals, z-scores)."""
    usual = baseline.columns
    sizes, units = _sizes(usual, change)
    matters = np.full((len(change), 1), _MATTERS)
    matters[MISSING] = _SHARE_MATTERS
    limits = np.hypot(matters, chance.bound(usual.deviations, usual.jumps, change.shape[1]) / units)
    return sizes, np.maximum(limits, _UPSET_MARGIN * baseline.upset_columns)


def _culprits(
    model: Model, baseline: Baseline, values: Matrix, change: Array, sizes: Array, limits: Array
) -> dict[int, ColumnDrift]:
    """By column of the values, worst first.

    A column that drifts disturbs the relations of healthy ones. So the relations are judged again
    without the columns that are known to have drifted, until no broken one is left.
    """
    scaler, ratios = model.scaler, sizes / limits
    found: dict[int, ColumnDrift] = {}

    def accuse(at: int, kind: int, ratio: float, is_step: bool) -> None:
        # Spread and relation are read about the training centre, so a step in level moves them too.
        kind = SHIFT if is_step and kind != MISSING else kind
        name, size = scaler.columns[scaler.source[at]], float(sizes[kind, at])
        limit = float(limits[kind, at]) if ratios[kind, at] > 1 else size / ratio
        found.setdefault(scaler.source[at], ColumnDrift(name, _COLUMN_KINDS[kind], size, limit))

    def relations(hidden: Array) -> tuple[Array, Array]:
        """Without these z-scores: each relation over its limit, and whether it is off one way."""
        rest = Readings.of(values, scaler, model.factor_model, baseline.column_deviation, hidden)
        rise = _change(rest, baseline.columns)[0]
        is_one_sided = np.abs(rest.residuals.mean(axis=0)) > _ONE_SIDED * rise[RELATION]
        return _sizes(baseline.columns, rise)[0][RELATION] / limits[RELATION], is_one_sided

    own = np.where(np.arange(len(ratios))[:, None] == RELATION, 0, ratios)
    order = np.argsort(-(np.log1p(ratios) * (ratios > 1)).sum(axis=0), kind="stable")
    for at in order[own.max(axis=0)[order] > 1]:
        is_step = abs(change[SHIFT, at]) > _ONE_SIDED * abs(change[SPREAD, at])
        accuse(at, int(own[:, at].argmax()), own[:, at].max(), is_step)

    suspects = ratios[RELATION] > 1
    for attempt in range(_MOST_CULPRITS + 1):
        known = np.isin(scaler.source, list(found))
        if not (suspects := suspects & ~known).any():
            break
        left, is_one_sided = relations(known)
        left *= suspects
        suspects = left > 1
        worst = np.argsort(-left)[: np.count_nonzero(suspects)]
        # Indicators vouch for one another, so a category shows only in the numbers tied to it.
        for column, _ in scaler.categories[:_MOST_CULPRITS] if len(worst) else ():
            if (
                column not in found
                and relations(known | (scaler.source == column))[0][worst[0]] < 1
            ):
                size, limit = sizes[RELATION, worst[0]].item(), limits[RELATION, worst[0]].item()
                found[column] = ColumnDrift(
                    scaler.columns[column], _COLUMN_KINDS[RELATION], size, limit
                )
                worst = worst[:0]
                break
        for at in worst if attempt == _MOST_CULPRITS else worst[:1]:
            accuse(at, RELATION, left[at], is_one_sided[at] and sizes[SHIFT, at] > _MATTERS / 2)
    return found


def _other_levels(model: Model) -> Array:
    """Which z-scores are the indicators of rare and unseen levels."""
    scaler = model.scaler
    is_other = np.zeros(len(scaler.source), bool)
    for column, block in scaler.categories:
        is_other[block] = scaler.levels_of(block) == len(model.inputs.levels[model.columns[column]])
    return is_other


def _share_signals(
    model: Model, values: Matrix, chance: Chance, rows: float
) -> list[tuple[SignalKind, Array, Array, Array]]:
    """For what has no z-score: each kind's columns, their shares of the rows, and their limits."""
    scaler, monitor, typical = model.scaler, model.monitor, chance.typical()
    signals = []
    if names := list(model.inputs.levels):
        at = np.array([model.columns.index(name) for name in names])
        other = np.array([len(model.inputs.levels[name]) for name in names])
        usual = scaler.by_column(scaler.median * _other_levels(model))[at]
        # Levels that just passed for common in training are rare in the next batch, and new ones
        # come: a column that has rare levels may have twice as many rows of them, and those too.
        is_indicator = np.arange(len(scaler.source)) >= scaler.numbers
        just_passed = is_indicator & (np.round(scaler.median * rows) < least_rows(rows) + 1)
        borderline = scaler.by_column(scaler.median * just_passed)[at]
        plausible = np.minimum(2 * usual + borderline * (usual > 0), 1)
        bounds = typical.bound(np.sqrt(usual * (1 - usual)), 1, len(at))
        limits = plausible + np.hypot(_SHARE_MATTERS, bounds)
        signals.append(
            (SignalKind.UNSEEN_LEVELS, at, (values[:, at] == other).mean(axis=0), limits)
        )
    if len(at := monitor.constant_columns):
        before = scaler.constants[at]
        moved = np.abs(dense(values[:, at]) - before) > _CONSTANT_MATTERS * np.abs(before)
        limit = min(np.hypot(_SHARE_MATTERS, typical.bound(0, 1, len(at))), _OVERWHELMING)
        limits = np.full(len(at), max(limit, (_LEAST_ALARMS - 1) / len(moved)))
        signals.append((SignalKind.CONSTANT_MOVED, at, moved.mean(axis=0), limits))
    return signals


def _alarm_rate(baseline: Baseline, alarms: int, rows: int, chance: Chance) -> Signal:
    typical, usual = chance.typical(), baseline.alarm_rate
    doubt = _DOUBT * (np.sqrt(usual * typical.training) + typical.training)
    plausible = usual + max((_ALARMS_MATTER - 1) * baseline.false_alarm_rate, doubt)
    plausible = min(plausible, 1 - CHANCE)
    worth = max(1 / typical.batch, rows / np.quantile(baseline.columns.inflation[SHIFT], SLOWER))
    limit = betaincinv(plausible * worth + 1, (1 - plausible) * worth, 1 - CHANCE)
    overwhelming = usual + (1 - usual) * _OVERWHELMING
    limit = max(min(limit, overwhelming), min((_LEAST_ALARMS - 1) / rows, 1))
    return Signal.of(SignalKind.ALARM_RATE, alarms / rows, limit)


def _reconstruction(baseline: Baseline, readings: Readings, chance: Chance) -> Signal:
    """The error of predicting each cell from the others, as a multiple of that in training."""
    usual = max(baseline.error, LEAST_NOISE)  # Where all relations are exact, the rest is rounding.
    spread = baseline.error_deviation / usual
    limit = 1 + np.hypot(_ERROR_MATTERS, chance.typical().bound(spread, _ERROR_JUMP * spread, 1))
    return Signal.of(SignalKind.RECONSTRUCTION, readings.error.mean() / usual, limit)


def _component_signals(
    model: Model, baseline: Baseline, readings: Readings, chance: Chance
) -> list[Signal]:
    projection, typical = model.monitor.projection, chance.typical()
    shifts, tangents, errors = readings.component_changes(projection)
    usual_shifts, usual_tangents = np.broadcast_to(baseline.component_changes, (2, len(shifts)))
    shares = np.square(projection.axes[:, : len(shifts)])
    by_component = Chance(chance.batch[SHIFT] @ shares, chance.training[SHIFT] @ shares)
    limits = usual_shifts + np.hypot(_MATTERS, by_component.bound(_SCORE_SPREAD, 1, len(shifts)))
    shifted = np.argmax(shifts / limits)

    errors *= np.sqrt(typical.batch + typical.training)
    bounds = usual_tangents + np.hypot(_TURN_MATTERS, _TURN_DOUBT * errors)
    worst = np.argmax(tangents / bounds)
    turn, turn_limit = np.degrees(np.arctan([tangents[worst], bounds[worst]]))
    return [
        Signal.of(SignalKind.SCORE_SHIFT, shifts[shifted], limits[shifted]),
        Signal.of(SignalKind.ROTATION, turn, turn_limit),
    ]
