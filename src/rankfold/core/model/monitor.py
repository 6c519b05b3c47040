"""How abnormal each row is, and which columns make it so."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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
from .contributions import CAUSES, blame, top_columns
from .factor_model import FactorModel
from .projection import Projection
from .scaler import NO_CLIP, Scaler

SAME_VALUE = 4 * np.finfo(np.float64).eps
"""Values closer than this, relative to their size, differ only by rounding."""


@dataclass(frozen=True)
class Limits:
    t2: float
    q: float
    distance: float
    """For the Mahalanobis distance. Infinite under textbook limits, where Q stands in for it."""
    spike: float
    """A cell further out than this many times its column's tail is an alarm by itself."""

    def exceeded(self, t2: Array, q: Array, distance: Array) -> Array:
        residual = q > self.q if np.isinf(self.distance) else distance > self.distance
        return (t2 > self.t2) | residual


@dataclass(frozen=True)
class Diagnosis:
    """One entry per row. A row with nothing observed has NaN numbers."""

    t2: Array
    q: Array
    distance: Array
    alarm: Array
    causes: Array
    """Indices of the columns most to blame for an alarm, worst first, then -1."""


@dataclass(frozen=True)
class Monitor:
    """It sees cells as they came, unclipped."""

    scaler: Scaler
    factor_model: FactorModel
    projection: Projection
    """Principal components for T2 and Q, however many features there are."""
    limits: Limits

    def diagnose(self, values: Matrix) -> Diagnosis:
        count = values.shape[0]
        t2, q, distance = np.empty((3, count))
        alarm = np.empty(count, dtype=bool)
        for rows in scoring_blocks(values):
            block = values[rows]
            t2[rows], q[rows], distance[rows], spiked = self._measure(block)
            alarm[rows] = spiked | (self.moved_constants(block).sum(axis=1) > 0)
        alarm |= self.limits.exceeded(t2, q, distance)
        causes = np.full((count, CAUSES), -1)
        for some in self._few_at_a_time(np.flatnonzero(alarm)):
            causes[some] = top_columns(self.contributions(values[some]))
        return Diagnosis(t2, q, distance, alarm, causes)

    def contributions(self, values: Matrix, out: Array | None = None) -> Array:
        """(rows, columns): how much each cell adds to its row's abnormality."""
        result = np.empty(values.shape) if out is None else out
        for rows in self._few_at_a_time(np.arange(values.shape[0])):
            block = dense(values[rows])
            z = self.scaler.z_scores(block)
            self.scaler.beyond(z, NO_CLIP)  # refuses infinity
            shares = blame(z.clip(-NO_CLIP, NO_CLIP), self.factor_model, self.projection)
            # No deviation measures a constant that moved, so it is simply ranked first.
            first = shares.max(axis=1, keepdims=True) * 2 + self.limits.t2
            shares = self.scaler.by_column(shares)
            shares[:, self.constant_columns] = self.moved_constants(block) * first
            result[rows] = shares
        return result

    def name_causes(self, causes: Array) -> Array:
        """`Diagnosis.causes` as one text per row, empty where there is no alarm."""
        names = np.full(len(causes), "", dtype=object)
        blamed = np.flatnonzero(causes[:, 0] >= 0)
        kinds, kind = np.unique(causes[blamed], axis=0, return_inverse=True)
        texts = ["; ".join(self.scaler.columns[at] for at in each if at >= 0) for each in kinds]
        names[blamed] = np.array(texts, dtype=object)[kind]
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

    def _few_at_a_time(self, rows: Array) -> list[Array]:
        step = max(1, BATCH_CELLS // len(self.scaler.columns))
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def _measure(self, values: Matrix) -> tuple[Array, Array, Array, Array]:
        """T2, Q, distance, and whether a cell is a spike."""
        z = self.scaler.z_scores(values)
        unusual = self.scaler.beyond(z, self.limits.spike)
        rows, columns = locate(z, unusual)
        spiked = np.zeros(values.shape[0], dtype=bool)
        spiked[rows[self.scaler.in_tails(stored(z)[unusual], columns) > self.limits.spike]] = True

        gaps = complete(z, unusual, self.factor_model)
        scores = self.projection.scores(z)
        t2, q = self.projection.t2(scores), self.projection.q(z, scores)
        distance = as_if_complete(self.factor_model.distances(z), gaps, z.shape[1])
        empty = self.scaler.is_empty(values, gaps)
        t2[empty] = q[empty] = distance[empty] = np.nan
        return t2, q, distance, spiked


def complete(z: Matrix, unusual: Array, factor_model: FactorModel) -> Array:
    """Estimate the gaps among the cells at `unusual`. Returns the gaps per row."""
    cells = stored(z)
    values = cells[unusual]
    cells[unusual] = values.clip(-NO_CLIP, NO_CLIP)
    gaps = unusual[np.isnan(values)]
    factor_model.fill(z, gaps)
    return count_by_row(z, gaps)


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
