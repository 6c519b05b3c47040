"""Alarms in time order: what each row adds to the rows before it, and small shifts that persist.

Every statistic looks back a fixed number of rows, `Dynamics.memory`. So wherever a table is cut,
each block is judged together with that many earlier rows, and gives the same alarms.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, count_by_row, dense, stored
from rankfold.core.model.contributions import blame
from rankfold.core.model.dynamics import LAGS, WINDOW, Dynamics
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.monitor import (
    ALL_FROZEN,
    DEAD,
    FROZEN,
    LASTING,
    SHIFT,
    SUDDEN,
    Diagnosis,
    Monitor,
    as_if_complete,
)
from rankfold.core.monitoring.subset import as_slice
from rankfold.core.monitoring.time_order.timeline import Timeline, ages

Reader = Callable[[Array], Matrix]
"""Gives a table's values at some row positions, in the order asked for."""

LEAST_RUN = 10
"""A continuous sensor never gives one value this many times running."""
_READ_CELLS = 8_000_000
"""64 MB of numbers are in memory at a time."""
_BLOCK_IN_MEMORIES = 8
"""A block is this many times as long as the rows repeated before it, which then cost little."""
_FAR = 1e9
"""A z-score is cut off here, so that its square fits single precision."""
_LARGEST_LOG = 1.5
"""One wild row must not keep a moving average up: it counts as at most 4.5 times the usual."""
_STUCK_IN_TAILS = 2.0
"""A value that stays put this far out is at the end of its range: news about the process."""
_MOSTLY = 0.5
"""With more than this share of the sensors frozen, nothing is being watched, which is an alarm."""


def diagnose(
    monitor: Monitor, read: Reader, timeline: Timeline, out: Diagnosis, part: slice = slice(None)
) -> None:
    """Fills in `out`, which follows the table, for this part of the timeline."""
    assert monitor.dynamics
    memory, width = monitor.dynamics.memory, len(monitor.scaler.columns)
    step = max(CACHE_CELLS // width, _BLOCK_IN_MEMORIES * memory)
    at_once = max(_READ_CELLS // width // step, 1) * step
    judge, (begin, end, _) = _Judge(monitor, monitor.dynamics), part.indices(len(timeline.order))
    for first in range(begin, end, at_once):
        known = min(first, memory)
        held = slice(first - known, min(first + at_once, end))
        positions, starts = timeline.order[held], timeline.starts[held]
        values = read(positions)
        for start in range(known, len(positions), step):
            before = min(start, memory)
            block = slice(start - before, start + step)
            judged = judge.block(dense(values[block]), starts[block], before)
            out[as_slice(positions[start : start + step])] = judged[before:]


def innovations_of(z: Array, coefficients: Array, age: Array) -> Array:
    """What each column's own last values do not predict; NaN where any of them is unknown."""
    result = z.copy()
    for lag, weights in enumerate(coefficients.astype(z.dtype), 1):
        result[lag:] -= z[:-lag] * weights
    result[age < LAGS] = np.nan
    return result


def distances_of(rows: Array, model: FactorModel) -> Array:
    """Fills the gaps in place. A row of nothing but gaps gives NaN."""
    is_gap = np.isnan(rows)
    gaps = np.flatnonzero(is_gap)
    counts = count_by_row(rows, gaps)
    blank = counts == rows.shape[1]
    rows[blank], is_gap[blank] = model.mean, False
    model.fill(rows, np.flatnonzero(is_gap))
    distances = as_if_complete(model.distances(rows), counts, rows.shape[1])
    distances[blank] = np.nan
    return distances


def moving_sums(values: Array, age: Array) -> Array:
    """Over the last `WINDOW` rows of each sequence, by doubling the span. Uses up `values`."""
    spare, span = np.empty_like(values), 1
    while span < WINDOW:
        np.add(values[span:], values[:-span], out=spare[span:])
        young = np.flatnonzero(age < span)
        spare[young] = values[young]
        values, spare, span = spare, values, 2 * span
    return values


def log_excess(distances: Array, usual_log: float, age: Array) -> Array:
    """The moving average of how far the distances' logarithms are above the usual one."""
    with np.errstate(divide="ignore"):
        excess = np.nan_to_num((np.log(distances) - usual_log).clip(-_LARGEST_LOG, _LARGEST_LOG))
    return moving_sums(excess, age) / WINDOW


def run_lengths(repeats: Array, starts: Array) -> Array:
    """(rows, columns): for how many rows each cell has repeated the one before, itself included."""
    positions = np.arange(len(repeats), dtype=np.int32)[:, None]
    began = np.where(repeats & ~starts[:, None], 0, positions)
    result: Array = positions - np.maximum.accumulate(began, axis=0) + 1
    return result


def repeats_of(z: Array) -> Array:
    repeats = np.zeros(z.shape, bool)
    np.equal(z[1:], z[:-1], out=repeats[1:])
    return repeats


class _Judge:
    """The moving averages are in single precision, which halves their cost."""

    def __init__(self, monitor: Monitor, dynamics: Dynamics) -> None:
        self.monitor, self.dynamics = monitor, dynamics
        self.levels = _single(monitor.factor_model)
        self.innovations = _single(dynamics.innovations)
        self.clips = dynamics.shift_clips.astype(np.float32)
        self.weights = (1 / (WINDOW * dynamics.shift_limits)).astype(np.float32)

    def block(self, values: Array, starts: Array, known: int) -> Diagnosis:
        """The first `known` rows are only there to be looked back at."""
        monitor, dynamics = self.monitor, self.dynamics
        out = Diagnosis.blank(len(values))
        z = np.ascontiguousarray(monitor.scaler.z_scores(values))
        starts, frozen = self._bad_readings(z, starts, out)
        measured, age = monitor.measure(z, values, out), ages(starts)

        # A spike is left out here, or it would echo in the rows after it.
        unknown = np.append(measured.gaps, measured.spikes.positions[measured.spikes.alone])
        single = np.empty(z.shape, np.float32)
        np.clip(z, -_FAR, _FAR, out=single)
        if len(unknown) > len(measured.gaps):
            self.levels.fill(single, np.sort(unknown))
        shifts = self._shifts(single, unknown, age)
        stored(single)[unknown] = np.nan
        innovations = innovations_of(single, dynamics.coefficients, age)
        sudden = distances_of(innovations, self.innovations)
        lasting = log_excess(sudden, dynamics.usual_log, age)
        in_order = {
            SUDDEN: sudden / dynamics.sudden_limit,
            SHIFT: np.maximum(*(np.abs(each).max(axis=1) for each in shifts)),
            LASTING: np.exp(lasting - dynamics.lasting_limit),
        }
        for ratio in in_order.values():
            ratio[np.isnan(out.distance)] = np.nan
        out.judge({ALL_FROZEN: frozen / _MOSTLY} | measured.ratios | in_order)

        out.raised_by[:known] = -1
        stored(z)[measured.gaps] = np.nan
        self._name_culprits(out, z, innovations, shifts)
        return out

    def _bad_readings(self, z: Array, starts: Array, out: Diagnosis) -> tuple[Array, Array]:
        """Notes them, and makes gaps of frozen cells.

        Returns `starts` with the rows after blank ones, and the share of each row that is frozen.
        """
        scaler, dynamics = self.monitor.scaler, self.dynamics
        gaps = np.isnan(z[:, : scaler.numbers])
        if gaps.any():
            blank = gaps.all(axis=1) & (scaler.numbers == z.shape[1])
            starts = starts | blank | np.append(False, blank[:-1])
            rows, columns = _long_runs(gaps & np.roll(gaps, 1, 0), starts, dynamics.dead_after)
            out.note(rows, scaler.source[columns], DEAD)
        rows, columns = _long_runs(repeats_of(z), starts, dynamics.frozen_after)
        out.note(rows, scaler.source[columns], FROZEN)
        ordinary = scaler.in_tails(z[rows, columns], columns) < _STUCK_IN_TAILS
        z[rows[ordinary], columns[ordinary]] = np.nan
        counts = np.bincount(rows, minlength=len(z))
        watched = max(np.isfinite(dynamics.frozen_after).sum(), _MOSTLY * scaler.numbers, 1)
        return starts, np.where(counts > 0, counts / watched, np.nan)

    def _shifts(self, z: Array, unknown: Array, age: Array) -> list[Array]:
        """Moving averages over their limits: of the columns, and of their residuals."""
        shifts = []
        both = z - self.levels.mean, self.levels.cell_residuals(z)
        for cells, clips, weights in zip(both, self.clips, self.weights, strict=True):
            np.minimum(cells, clips, out=cells)
            np.maximum(cells, -clips, out=cells)
            cells *= weights
            stored(cells)[unknown] = 0
            shifts.append(moving_sums(cells, age))
        return shifts

    def _name_culprits(
        self, out: Diagnosis, z: Array, innovations: Array, shifts: list[Array]
    ) -> None:
        monitor, model, by = self.monitor, self.dynamics.innovations, out.raised_by
        monitor.accuse_by_level(out, rows := np.flatnonzero((by >= 0) & (by < SUDDEN)), z[rows])
        if len(rows := np.flatnonzero(by == SUDDEN)):
            steps = innovations[rows].astype(float)
            monitor.accuse(out, rows, blame(steps, model), np.sign(steps - model.mean))
        if len(rows := np.flatnonzero(by == SHIFT)):
            own, residual = shifts[0][rows], shifts[1][rows]
            # A shifted column disturbs the residuals of others, so only the worst of those counts.
            residual[np.abs(residual) < np.abs(residual).max(axis=1, keepdims=True)] = 0
            worst = np.where(np.abs(own) > np.minimum(np.abs(residual), 1), own, residual)
            shares = np.maximum(np.abs(own), np.abs(residual))
            monitor.accuse(out, rows, np.where(shares > 1, shares, 0), np.sign(worst))
        if len(rows := np.flatnonzero(by == LASTING)):
            recent = (rows[:, None] - np.arange(WINDOW)).clip(0)
            needed, at = np.unique(recent, return_inverse=True)
            squares = np.square(self.innovations.cell_residuals(innovations[needed]))
            excess = sum(squares[each] for each in at.reshape(recent.shape).T) / WINDOW - 1
            monitor.accuse(out, rows, np.maximum(excess, 0), np.zeros_like(excess))


def _long_runs(repeats: Array, starts: Array, limits: Array) -> tuple[Array, Array]:
    """The rows and columns of cells in a run that has reached its column's limit."""
    # Few columns repeat seven times running anywhere, and only those are worth counting in.
    held = repeats
    for span in (1, 2, 3):
        held = held[span:] & held[:-span]
    suspects = np.flatnonzero(held.any(axis=0) & np.isfinite(limits[: repeats.shape[1]]))
    starts = np.append(True, starts[1:])
    rows, at = np.nonzero(run_lengths(repeats[:, suspects], starts) >= limits[suspects])
    return rows, suspects[at]


def _single(model: FactorModel) -> FactorModel:
    mean, noise, factors = (
        each.astype(np.float32) for each in (model.mean, model.noise, model.factors)
    )
    return replace(model, mean=mean, noise=noise, factors=factors)
