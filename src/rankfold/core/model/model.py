"""A fitted model: features, alarms and their causes for any rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from .cells import BLOCK_CELLS, GAPPED_BLOCK_CELLS, Array, Matrix, dense, locate, row_blocks, stored
from .contributions import CAUSES, blame, top_columns
from .factor_model import Gaussian
from .projection import Projection
from .scaler import NO_CLIP, Units

_LEAST_ROWS = 128
_BLAME_CELLS = 1_000_000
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
class Scored:
    """One entry per row. A row with nothing observed has NaN numbers."""

    features: Array
    t2: Array
    q: Array
    distance: Array
    alarm: Array
    causes: Array
    """Indices of the columns most to blame for an alarm, worst first, then -1."""


@dataclass(frozen=True)
class Model:
    """Takes values with the training columns in order. NaN is a gap."""

    units: Units
    center: Array
    scale: Array
    constants: Array
    """The value of each column that was constant in training, and NaN for the others."""
    clip: float
    """Features take a cell at no more than this many units from its column's median."""
    gaussian: Gaussian
    projection: Projection
    limits: Limits

    @property
    def columns(self) -> tuple[str, ...]:
        return self.units.columns

    @property
    def used(self) -> Array:
        return self.units.used

    @property
    def n_components(self) -> int:
        return len(self.projection.variances)

    @property
    def feature_names(self) -> list[str]:
        return [f"pc{number}" for number in range(1, self.n_components + 1)]

    @property
    def components(self) -> Array:
        return self.loadings("direction")

    @property
    def explained_variance(self) -> Array:
        result: Array = self.projection.variances @ self.projection.rotation**2
        return result

    def loadings(self, kind: Literal["direction", "correlation"]) -> Array:
        """(k, columns): the axes V, or V times the square roots of the eigenvalues."""
        if kind not in ("direction", "correlation"):
            raise ValueError(f"kind is {kind!r}; expected 'direction' or 'correlation'.")
        axes = self.projection.axes
        if kind == "correlation":
            axes = axes * np.sqrt(self.projection.variances)
        return self.widen((axes @ self.projection.rotation).T)

    def widen(self, values: Array) -> Array:
        """From one entry per used column to one per column, with zero for the others."""
        wide = np.zeros((*values.shape[:-1], len(self.columns)), dtype=values.dtype)
        wide[..., self.used] = values
        return wide

    def rotated(self, rotation: Array) -> "Model":
        """The model whose features are this one's times an orthogonal matrix."""
        projection = replace(self.projection, rotation=self.projection.rotation @ rotation)
        return replace(self, projection=projection)

    def transform(self, values: Matrix, out: Array | None = None) -> Array:
        features = np.empty((values.shape[0], self.n_components)) if out is None else out
        for rows in _blocks(values):
            features[rows] = self._features(self.units.deviations(values[rows]))
        return features

    def inverse_transform(self, features: Array) -> Array:
        values = np.tile(self.constants, (len(features), 1))
        deviations = self.projection.restore(features)
        values[:, self.used] = deviations * self.units.unit + self.units.median
        return values

    def score(self, values: Matrix) -> Scored:
        count = values.shape[0]
        features = np.empty((count, self.n_components))
        t2, q, distance = np.empty((3, count))
        alarm = np.empty(count, dtype=bool)
        for rows in _blocks(values):
            block = values[rows]
            features[rows], t2[rows], q[rows], distance[rows], spiked = self._measure(block)
            alarm[rows] = spiked | (self.moved_constants(block).sum(axis=1) > 0)
        alarm |= self.limits.exceeded(t2, q, distance)
        causes = np.full((count, CAUSES), -1)
        for some in self._few_at_a_time(np.flatnonzero(alarm)):
            causes[some] = top_columns(self.contributions(values[some]))
        return Scored(features, t2, q, distance, alarm, causes)

    def contributions(self, values: Matrix, out: Array | None = None) -> Array:
        """(rows, columns): how much each cell adds to its row's abnormality."""
        result = np.empty(values.shape) if out is None else out
        for rows in self._few_at_a_time(np.arange(values.shape[0])):
            block = dense(values[rows])
            deviations = self.units.deviations(block)
            self.units.beyond(deviations, NO_CLIP)  # refuses infinity
            shares = blame(deviations.clip(-NO_CLIP, NO_CLIP), self.gaussian, self.projection)
            # No deviation measures a constant that moved, so it is simply ranked first.
            first = shares.max(axis=1, keepdims=True) * 2 + self.limits.t2
            shares = self.widen(shares)
            shares[:, self.constant_columns] = self.moved_constants(block) * first
            result[rows] = shares
        return result

    def name_causes(self, causes: Array) -> Array:
        """`Scored.causes` as one text per row, empty where there is no alarm."""
        names = np.full(len(causes), "", dtype=object)
        blamed = np.flatnonzero(causes[:, 0] >= 0)
        kinds, kind = np.unique(causes[blamed], axis=0, return_inverse=True)
        texts = ["; ".join(self.columns[at] for at in each if at >= 0) for each in kinds]
        names[blamed] = np.array(texts, dtype=object)[kind]
        return names

    @cached_property
    def constant_columns(self) -> Array:
        return np.flatnonzero(~np.isnan(self.constants))

    def moved_constants(self, values: Matrix) -> Array:
        """(rows, constant columns): where a column has left the one value it had in training."""
        expected = self.constants[self.constant_columns]
        found = dense(values[:, self.constant_columns])
        # The same constant may come as float32 one day and as float64 the next.
        moved: Array = np.abs(found - expected) > SAME_VALUE * np.abs(expected)
        with np.errstate(over="ignore"):
            moved &= (found != expected.astype(np.float32)) & (found.astype(np.float32) != expected)
        return moved

    def _few_at_a_time(self, rows: Array) -> list[Array]:
        step = max(1, _BLAME_CELLS // len(self.columns))
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def _features(self, deviations: Matrix) -> Array:
        unusual = self.units.beyond(deviations, self.clip)
        if not len(unusual):
            return self.projection.features(deviations)
        gaps = complete(deviations, unusual, self.clip, self.gaussian)
        features = self.projection.features(deviations)
        features[gaps == deviations.shape[1]] = np.nan
        return features

    def _measure(self, values: Matrix) -> tuple[Array, Array, Array, Array, Array]:
        """Features, T2, Q, distance, and whether a cell is a spike. Only features are clipped."""
        deviations = self.units.deviations(values)
        unusual = self.units.beyond(deviations, min(self.clip, self.limits.spike))
        rows, columns = locate(deviations, unusual)
        cells = stored(deviations)[unusual]
        spiked = np.zeros(values.shape[0], dtype=bool)
        spiked[rows[self.units.in_tails(cells, columns) > self.limits.spike]] = True
        clipped = np.unique(rows[np.abs(cells) > self.clip])
        gaps = complete(deviations, unusual, NO_CLIP, self.gaussian)
        features = self.projection.features(deviations)
        if len(clipped):
            features[clipped] = self.transform(values[clipped])
        scores = self.projection.scores(deviations)
        t2, q = self.projection.t2(scores), self.projection.q(deviations, scores)
        distance = as_if_complete(self.gaussian.distances(deviations), gaps, deviations.shape[1])
        empty = gaps == deviations.shape[1]
        features[empty] = t2[empty] = q[empty] = distance[empty] = np.nan
        return features, t2, q, distance, spiked


def _blocks(values: Matrix) -> Iterable[slice]:
    if values.shape[0] <= _LEAST_ROWS:
        return [slice(None)] if values.shape[0] else []
    gapped = np.isnan(stored(values[:_LEAST_ROWS])).any()
    return row_blocks(values, GAPPED_BLOCK_CELLS if gapped else BLOCK_CELLS, _LEAST_ROWS)


def complete(deviations: Matrix, unusual: Array, clip: float, gaussian: Gaussian) -> Array:
    """Clip the cells at `unusual` and estimate the gaps among them. Returns the gaps per row."""
    cells = stored(deviations)
    values = cells[unusual]
    cells[unusual] = values.clip(-clip, clip)
    gaps = unusual[np.isnan(values)]
    gaussian.fill(deviations, gaps, clip)
    return np.bincount(locate(deviations, gaps)[0], minlength=deviations.shape[0])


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
