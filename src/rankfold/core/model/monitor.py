"""How abnormal each row is, and which columns make it so."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from pandas.arrays import BooleanArray

from .cells import (
    BATCH_CELLS,
    Array,
    Matrix,
    count_by_row,
    dense,
    locate,
    scoring_blocks,
    stored,
)
from .contributions import CAUSES, blame, signs_of, top_columns
from .dynamics import Dynamics
from .factor_model import FactorModel
from .projection import Projection
from .scaler import NO_CLIP, Scaler

SAME_VALUE = 4 * np.finfo(np.float64).eps
"""Values closer than this, relative to their size, differ only by rounding."""
_SPIKED_SHARE = 0.05
"""Sensors do not fail together, so spikes in this share of a row, or in two, are real."""

STATISTICS = (
    "T²",
    "Q",
    "distance",
    "spike",
    "sudden change",
    "lasting change",
    "column shift",
    "frozen",
)
"""What can raise an alarm. The last four need rows in time order."""
T2, Q, DISTANCE, SPIKED, SUDDEN, LASTING, SHIFT, ALL_FROZEN = range(len(STATISTICS))
BAD_READINGS = ("spike", "frozen", "dead")
SPIKE, FROZEN, DEAD = range(len(BAD_READINGS))


@dataclass(frozen=True)
class Limits:
    t2: float
    q: float
    distance: float
    """For the Mahalanobis distance. Infinite under textbook limits, where Q stands in for it."""
    spike: float
    """A cell further out than this many times its column's tail is a spike."""
    familiar_spike: float = np.inf
    """Training was full of spikes from this size on, so they are bad readings and no alarms."""

    def ratios(self, t2: Array, q: Array, distance: Array) -> dict[int, Array]:
        """The statistics that raise alarms, as multiples of their limits."""
        with np.errstate(divide="ignore", invalid="ignore"):  # Q's limit is 0 where k is the rank
            if np.isinf(self.distance):
                return {Q: q / self.q, T2: t2 / self.t2}
            return {DISTANCE: distance / self.distance, T2: t2 / self.t2}


@dataclass(frozen=True)
class Setup:
    """How the training table was put in order and filtered. A batch is treated alike."""

    time: tuple[str, ...] = ()
    """The columns that give the time. With none, rows are taken as they come."""
    day_first: bool = False
    interval: float | None = None
    """The usual number of seconds from one row to the next."""
    groups: str | None = None
    running: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """One entry per row. A row with nothing observed is not judged, and has NaN numbers."""

    t2: Array
    q: Array
    distance: Array
    severity: Array
    """The worst statistic, as a multiple of its limit."""
    raised_by: Array
    """A position in `STATISTICS`, or -1 without an alarm."""
    causes: Array
    """Indices of the columns most to blame for an alarm, worst first, then -1."""
    signs: Array
    """For each cause: 1 if it is too high, -1 if too low, and 0 if it is erratic."""
    bad: Array
    """None, or a tuple of (column, position in `BAD_READINGS`)."""

    @classmethod
    def blank(cls, rows: int) -> "Diagnosis":
        t2, q, distance, severity = np.full((4, rows), np.nan)
        raised_by, causes = np.full(rows, -1, np.int8), np.full((rows, CAUSES), -1, np.int32)
        signs = np.zeros((rows, CAUSES), np.int8)
        return cls(t2, q, distance, severity, raised_by, causes, signs, np.empty(rows, object))

    @property
    def alarm(self) -> Array:
        return self.raised_by >= 0

    @property
    def judged(self) -> Array:
        return ~np.isnan(self.severity)

    def __getitem__(self, rows: slice | Array) -> "Diagnosis":
        return Diagnosis(*(getattr(self, each.name)[rows] for each in fields(self)))

    def __setitem__(self, rows: slice | Array, other: "Diagnosis") -> None:
        for each in fields(self):
            getattr(self, each.name)[rows] = getattr(other, each.name)

    def judge(self, ratios: dict[int, Array]) -> None:
        """An alarm is put down to the first of these statistics that is past its limit."""
        for statistic, ratio in reversed(ratios.items()):
            self.raised_by[ratio > 1] = statistic
            np.fmax(self.severity, ratio, out=self.severity)

    def note(self, rows: Array, columns: Array, kind: int) -> None:
        """Record these cells as bad readings. Rows with the same ones share a tuple."""
        order = np.argsort(rows, kind="stable")
        noted, firsts = np.unique(rows[order], return_index=True)
        cells, cuts = columns[order].tolist(), [*firsts.tolist(), len(rows)]
        known: dict[tuple[object, ...], tuple[tuple[int, int], ...]] = {}
        for row, first, end in zip(noted.tolist(), cuts, cuts[1:], strict=False):
            key = self.bad[row], *cells[first:end]
            if key not in known:
                known[key] = (*(self.bad[row] or ()), *((at, kind) for at in cells[first:end]))
            self.bad[row] = known[key]


@dataclass(frozen=True)
class Spikes:
    """The cells of some z-scores that lie past the end of their columns' tails."""

    positions: Array
    """In `stored(z)`."""
    rows: Array
    columns: Array
    sizes: Array
    """In multiples of the column's tail."""
    alone: Array
    """Whether the rest of the cell's row is mostly sound."""

    @classmethod
    def among(cls, z: Matrix, unusual: Array, scaler: Scaler, limit: float) -> "Spikes":
        rows, columns = locate(z, unusual)
        sizes = scaler.in_tails(stored(z)[unusual], columns)
        far = sizes > limit
        alone = np.bincount(rows[far])[rows[far]] < max(2, _SPIKED_SHARE * z.shape[1])
        return cls(unusual[far], rows[far], columns[far], sizes[far], alone)

    def familiar(self, limits: Limits) -> Array:
        """Which are alone, and of a size that training was full of."""
        return self.alone & (self.sizes >= limits.familiar_spike)


@dataclass(frozen=True)
class UnjudgedRows:
    """The statistics of some rows, each on its own, before any has raised an alarm."""

    diagnosis: Diagnosis
    ratios: dict[int, Array]
    z: Matrix
    """With `gaps`, which are positions in `stored(z)`, estimated."""
    gaps: Array
    spikes: Spikes


@dataclass(frozen=True)
class Monitor:
    """It sees cells as they came, unclipped."""

    scaler: Scaler
    factor_model: FactorModel
    projection: Projection
    """Principal components for T2 and Q, however many features there are."""
    limits: Limits
    dynamics: Dynamics | None = None
    """Present if alarms use the rows before. T2 is then only a guide, as it ignores wandering."""
    setup: Setup = Setup()

    def diagnose(self, values: Matrix, out: Diagnosis | None = None) -> Diagnosis:
        """Each row on its own. `monitoring/time_order` adds what the rows before it say."""
        result = out or Diagnosis.blank(values.shape[0])
        for rows in scoring_blocks(values):
            unjudged = self.measure(self.scaler.z_scores(values[rows]), values[rows], result[rows])
            unjudged.diagnosis.judge(unjudged.ratios)
        self._name_culprits(values, result, np.flatnonzero(result.alarm))
        return result

    def measure(self, z: Matrix, values: Matrix, out: Diagnosis) -> UnjudgedRows:
        """Fills in T2, Q, the distance and the spikes of `out`, and the gaps of `z`."""
        scaler, limits = self.scaler, self.limits
        unusual = scaler.beyond(z, limits.spike)
        spikes = Spikes.among(z, unusual, scaler, limits.spike)
        familiar = spikes.familiar(limits)
        spiked = np.full(z.shape[0], np.nan)
        if len(spikes.rows):
            stored(z)[spikes.positions[familiar]] = np.nan
            np.fmax.at(spiked, spikes.rows[~familiar], spikes.sizes[~familiar] / limits.spike)
            alone = spikes.alone
            out.note(spikes.rows[alone], scaler.source[spikes.columns[alone]], SPIKE)

        gaps = complete(z, unusual, self.factor_model)
        counts = count_by_row(z, gaps)
        scores = self.projection.scores(z)
        out.t2[:], out.q[:] = self.projection.t2(scores), self.projection.q(z, scores)
        out.distance[:] = as_if_complete(self.factor_model.distances(z), counts, z.shape[1])
        empty = scaler.is_empty(values, counts)
        out.t2[empty] = out.q[empty] = out.distance[empty] = np.nan
        ratios = limits.ratios(out.t2, out.q, out.distance) | {SPIKED: spiked}
        if self.dynamics:
            del ratios[T2]
        return UnjudgedRows(out, ratios, z, gaps, spikes)

    def _name_culprits(self, values: Matrix, out: Diagnosis, rows: Array) -> None:
        """Fills in the causes of these rows. Bad readings that raise no alarm get no blame."""
        for some in self._few_at_a_time(rows):
            z = self._bounded(values[some])
            if np.isfinite(self.limits.familiar_spike):
                unusual = self.scaler.beyond(z, self.limits.spike)
                spikes = Spikes.among(z, unusual, self.scaler, self.limits.spike)
                stored(z)[spikes.positions[spikes.familiar(self.limits)]] = np.nan
            self.accuse_by_level(out, some, z)

    def accuse_by_level(self, out: Diagnosis, rows: Array, z: Array) -> None:
        if len(rows):
            self.accuse(out, rows, self._blame(z), signs_of(z, self.factor_model))

    def accuse(self, out: Diagnosis, rows: Array, shares: Array, signs: Array) -> None:
        """`shares` and `signs` follow the z-scores. A category has no sign."""
        causes = top_columns(self.scaler.by_column(shares))
        signs[:, self.scaler.numbers :] = 0
        out.causes[rows] = causes
        out.signs[rows] = np.take_along_axis(self.scaler.by_column(signs), causes, axis=1)

    def contributions(self, values: Matrix, out: Array | None = None) -> Array:
        """(rows, columns): how much each cell adds to its row's abnormality."""
        result = np.empty(values.shape) if out is None else out
        for rows in self._few_at_a_time(np.arange(values.shape[0])):
            result[rows] = self.scaler.by_column(self._blame(self._bounded(values[rows])))
        return result

    def columns_of(self, found: Diagnosis) -> dict[str, Any]:
        """For a DataFrame. `alarm` is pandas' nullable kind if some row was not judged."""
        judged = found.judged
        return {
            "t2": found.t2,
            "q": found.q,
            "distance": found.distance,
            "alarm": found.alarm if judged.all() else BooleanArray(found.alarm, ~judged),
            "top_columns": self.name_causes(found.causes),
            "bad_readings": self.name_bad_readings(found.bad),
        }

    def name_causes(self, causes: Array) -> Array:
        """`Diagnosis.causes` as one text per row, empty where there is no alarm."""
        names = np.full(len(causes), "", dtype=object)
        blamed = np.flatnonzero(causes[:, 0] >= 0)
        kinds, kind = np.unique(causes[blamed], axis=0, return_inverse=True)
        texts = ["; ".join(self.scaler.columns[at] for at in each if at >= 0) for each in kinds]
        names[blamed] = np.array(texts, dtype=object)[kind]
        return names

    def name_bad_readings(self, bad: Array) -> Array:
        """`Diagnosis.bad` as one text per row, such as "flow (frozen)"."""

        def name(cells: Sequence[tuple[int, int]]) -> str:
            columns = self.scaler.columns
            return "; ".join(f"{columns[at]} ({BAD_READINGS[kind]})" for at, kind in cells)

        names, rows = np.full(len(bad), "", dtype=object), np.flatnonzero(bad)
        texts = {cells: name(cells) for cells in set(bad[rows])}
        names[rows] = [texts[cells] for cells in bad[rows]]
        return names

    @cached_property
    def constant_columns(self) -> Array:
        return np.flatnonzero(~np.isnan(self.scaler.constants))

    def moved_constants(self, values: Matrix) -> Array:
        """(rows, constant columns): where a column has left the one value it had in training."""
        expected = self.scaler.constants[self.constant_columns]
        found = dense(values[:, self.constant_columns])
        # The same constant may come as float32 one day and as float64 the next.
        moved: Array = np.abs(found - expected) > SAME_VALUE * np.abs(expected)
        with np.errstate(over="ignore"):
            moved &= (found != expected.astype(np.float32)) & (found.astype(np.float32) != expected)
        return moved

    def _bounded(self, values: Matrix) -> Array:
        z = self.scaler.z_scores(dense(values))
        self.scaler.beyond(z, NO_CLIP)  # refuses infinity
        return z.clip(-NO_CLIP, NO_CLIP, out=z)

    def _blame(self, z: Array) -> Array:
        return blame(z, self.factor_model, None if self.dynamics else self.projection)

    def _few_at_a_time(self, rows: Array) -> list[Array]:
        step = max(1, BATCH_CELLS // len(self.scaler.columns))
        return [rows[start : start + step] for start in range(0, len(rows), step)]


def complete(z: Matrix, unusual: Array, factor_model: FactorModel) -> Array:
    """Estimate the gaps among the cells at `unusual`, and return their positions."""
    cells = stored(z)
    values = cells[unusual]
    cells[unusual] = values.clip(-NO_CLIP, NO_CLIP)
    gaps: Array = unusual[np.isnan(values)]
    factor_model.fill(z, gaps)
    return gaps


def as_if_complete(distances: Array, gaps: Array, columns: int) -> Array:
    """Distances of rows with gaps, moved to the value that is as rare among complete rows.

    The cube root of a chi-square is close to normal (Wilson and Hilferty), which gives the map.
    """
    gapped = np.flatnonzero((gaps > 0) & (gaps < columns))
    observed = columns - gaps[gapped]
    own, whole = 2 / (9 * observed), 2 / (9 * columns)
    normal = (np.cbrt(distances[gapped] / observed) - 1 + own) / np.sqrt(own)
    distances[gapped] = columns * np.maximum(1 - whole + normal * np.sqrt(whole), 0) ** 3
    return distances
