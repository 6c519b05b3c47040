"""Alarms in time order: what each row adds to the rows before it, and small shifts that persist.

Every statistic looks back a fixed number of rows, `Dynamics.memory`. So wherever a table is cut,
each block is judged together with that many earlier rows, and gives the same alarms.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, dense, locate, stored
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
from rankfold.core.model.scaler import NOWHERE
from rankfold.core.monitoring.subset import as_slice
from rankfold.core.monitoring.time_order.single import LinearMap
from rankfold.core.monitoring.time_order.timeline import Timeline, ages

Reader = Callable[[Array], Matrix]
"""Gives a table's values at some row positions, in the order asked for."""
Suspects = list[tuple[Array, Array]]
"""For the level, a sudden change, a shift and a lasting change: the rows whose alarm it raised,
and what it saw in their cells.
"""

LEAST_RUN = 10
"""A continuous sensor never gives one value this many times running."""
_READ_CELLS = 4_000_000
"""32 MB of numbers are in memory at a time."""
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
_SCREENING_SPANS = (1, 2, 3)
"""These find seven repeats running, which is under `LEAST_RUN`. Few columns have as many
anywhere, and only those are worth counting in.
"""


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
        values, suspects = read(positions), []
        for start in range(known, len(positions), step):
            before = min(start, memory)
            block = slice(start - before, start + step)
            judged, found = judge.block(dense(values[block]), starts[block], before)
            out[as_slice(positions[start : start + step])] = judged[before:]
            suspects.append([(positions[block][rows], cells) for rows, cells in found])
        # Blame takes many small steps, so it is done for many blocks at once.
        judge.name_culprits(out, [_joined(each) for each in zip(*suspects, strict=True)])


def innovations_of(z: Array, coefficients: Array, age: Array) -> Array:
    """What each column's own last values do not predict; NaN where any of them is unknown."""
    result = z.copy(order="K")
    for lag, weights in enumerate(coefficients.astype(z.dtype), 1):
        result[lag:] -= z[:-lag] * weights
    result[age < LAGS] = np.nan
    return result


def distances_of(rows: Array, model: FactorModel, known: Array | None = None) -> Array:
    """Of rows that may have gaps; NaN for nothing but gaps. `known` has those of the others."""
    distances = model.distances(rows) if known is None else known
    gapped = np.flatnonzero(np.isnan(distances))
    counts = np.isnan(rows[gapped]).sum(axis=1)
    gapped, counts = gapped[counts < rows.shape[1]], counts[counts < rows.shape[1]]
    if len(gapped):
        filled = np.ascontiguousarray(rows[gapped], float)
        model.fill(filled, np.flatnonzero(np.isnan(filled)))
        distances[gapped] = as_if_complete(model.distances(filled), counts, rows.shape[1])
    return distances


def moving_sums(values: Array, age: Array) -> Array:
    """Over the last `WINDOW` rows of each sequence, by doubling the span. Uses up `values`."""
    spare, span, young = np.empty_like(values), 1, np.flatnonzero(age < WINDOW)
    stride = 1 if values.flags.f_contiguous else values.shape[1]
    while span < WINDOW:
        # As one long run of cells. What spills into the next column's first rows is overwritten.
        cells, apart = stored(values), span * stride
        np.add(cells[apart:], cells[:-apart], out=stored(spare)[apart:])
        alone = young[age[young] < span]
        spare[alone] = values[alone]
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
    return positions - np.maximum.accumulate(began, axis=0) + 1


def repeats_of(z: Array) -> Array:
    repeats = np.zeros_like(z, bool)
    np.equal(z[1:], z[:-1], out=repeats[1:])
    return repeats


class _Judge:
    """What looks back is done in single precision and column by column, at a third of the cost."""

    def __init__(self, monitor: Monitor, dynamics: Dynamics) -> None:
        self.monitor, self.dynamics = monitor, dynamics
        self.to_residuals = LinearMap.to_residuals(monitor.factor_model)
        self.to_whitened = LinearMap.to_whitened(dynamics.innovations)
        self.innovations = replace(dynamics.innovations, mean=np.zeros_like(dynamics.wander_noise))
        # The innovations' mean, for rows that are centred.
        gains = 1 - dynamics.coefficients.sum(axis=0)
        self.drift = (dynamics.innovations.mean - monitor.factor_model.mean * gains).astype("f4")
        self.clips = dynamics.shift_clips.astype(np.float32)
        self.weights = (1 / (WINDOW * dynamics.shift_limits)).astype(np.float32)

    def block(self, values: Array, starts: Array, known: int) -> tuple[Diagnosis, Suspects]:
        """The first `known` rows are only there to be looked back at."""
        monitor, dynamics = self.monitor, self.dynamics
        out, z = Diagnosis.blank(len(values)), monitor.scaler.z_scores(values)
        starts, frozen = self._bad_readings(z, starts, out)
        unjudged, age = monitor.measure(z, values, out), ages(starts)

        # A spike is left out here, or it would echo in the rows after it.
        spikes, sound = unjudged.spikes.positions[unjudged.spikes.alone], z
        lost = np.union1d(unjudged.gaps, spikes) if len(spikes) else unjudged.gaps
        if len(unjudged.spikes.rows):
            sound = z.clip(-_FAR, _FAR)
            monitor.factor_model.fill(sound, lost)
        centred, unknown = sound.astype(np.float32, order="F"), locate(z, lost)
        centred -= monitor.factor_model.mean.astype(np.float32)
        residuals = self.to_residuals(centred)
        centred[unknown] = np.nan
        innovations = innovations_of(centred, dynamics.coefficients, age)
        innovations -= self.drift
        whitened = self.to_whitened(innovations)
        sudden = distances_of(
            innovations, self.innovations, np.einsum("ij,ij->i", whitened, whitened)
        )
        lasting = log_excess(sudden, dynamics.usual_log, age)
        shifts = [
            self._shift(at, each, unknown, age) for at, each in enumerate((centred, residuals))
        ]
        in_order = {
            SUDDEN: sudden / dynamics.sudden_limit,
            SHIFT: reduce(np.maximum, (np.abs(each).max(axis=1) for each in shifts)),
            LASTING: np.exp(lasting - dynamics.lasting_limit),
        }
        out.judge({ALL_FROZEN: frozen / _MOSTLY} | unjudged.ratios | in_order)
        blank = np.flatnonzero(np.isnan(out.distance) & np.isnan(frozen))
        out.severity[blank], out.raised_by[blank], out.raised_by[:known] = np.nan, -1, -1

        stored(z)[unjudged.gaps] = np.nan
        alarms = np.flatnonzero(out.alarm)
        by = out.raised_by[alarms]
        level, step, shifted, lasted = (
            alarms[each] for each in (by < SUDDEN, by == SUDDEN, by == SHIFT, by == LASTING)
        )
        return out, [
            (level, z[level]),
            (step, innovations[step]),
            (shifted, np.hstack([each[shifted] for each in shifts])),
            (lasted, self._recent_squares(innovations, lasted)),
        ]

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
        watched = max(int(np.isfinite(dynamics.frozen_after).sum()), _MOSTLY * scaler.numbers, 1)
        return starts, np.where(counts > 0, counts / watched, np.nan)

    def _shift(self, kind: int, cells: Array, unknown: tuple[Array, Array], age: Array) -> Array:
        """Moving averages over their limits: of the columns, or of their residuals."""
        np.clip(cells, -self.clips[kind], self.clips[kind], out=cells)
        cells *= self.weights[kind]
        cells[unknown] = 0
        return moving_sums(cells, age)

    def _recent_squares(self, innovations: Array, rows: Array) -> Array:
        """For each row: its window's mean squared residual of each column's innovation."""
        recent = (rows[:, None] - np.arange(WINDOW)).clip(0)
        needed, at = np.unique(recent, return_inverse=True)
        squares = np.square(self.innovations.cell_residuals(np.nan_to_num(innovations[needed])))
        return np.asarray(sum(squares[each] for each in at.reshape(recent.shape).T) / WINDOW)

    def name_culprits(self, out: Diagnosis, suspects: Suspects) -> None:
        monitor, (level, step, shifted, lasted) = self.monitor, suspects
        monitor.accuse_by_level(out, *level)
        rows, steps = step[0], step[1].astype(float)
        signs = np.sign(np.nan_to_num(steps))
        monitor.accuse(out, rows, blame(steps, self.innovations), signs)

        own, residual = np.split(shifted[1], 2, axis=1)
        # A shifted column disturbs the residuals of others, so only the worst of those counts.
        residual[np.abs(residual) < np.abs(residual).max(axis=1, keepdims=True)] = 0
        signs = np.sign(np.where(np.abs(own) > np.minimum(np.abs(residual), 1), own, residual))
        shares = np.maximum(np.abs(own), np.abs(residual))
        monitor.accuse(out, shifted[0], np.where(shares > 1, shares, 0), signs)

        rows, squares = lasted
        monitor.accuse(out, rows, np.maximum(squares - 1, 0), np.zeros_like(squares))


def _joined(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.concatenate([rows for rows, _ in parts]), np.vstack([cells for _, cells in parts])


def _long_runs(repeats: Array, starts: Array, limits: Array) -> tuple[Array, Array]:
    """The rows and columns of cells in a run that has reached its column's limit."""
    if not repeats.any():
        return NOWHERE, NOWHERE
    held = repeats
    for span in _SCREENING_SPANS:
        held = held[span:] & held[:-span]
    suspects = np.flatnonzero(held.any(axis=0) & np.isfinite(limits[: repeats.shape[1]]))
    starts = np.append(True, starts[1:])
    rows, at = np.nonzero(run_lengths(repeats[:, suspects], starts) >= limits[suspects])
    return rows, suspects[at]
