"""A fitted model: features, alarms and their causes for any rows.

raw columns -> InputSchema -> Scaler -> Projection -> features
                                     -> Monitor    -> statistics and alarms
"""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Literal

import numpy as np

from .cells import Array, Matrix, count_by_row, is_sparse, scoring_blocks, stored
from .factor_model import FactorModel
from .inputs import InputSchema
from .monitor import Monitor
from .projection import Projection
from .scaler import Scaler

_SMALL_OFFSET = 1e3
"""A median within this many units of zero costs three of sixteen digits if it is taken off last."""
_ROWS_AS_ONE = 8
"""NumPy finds the extremes of a few long rows sooner than those of many short ones."""


@dataclass(frozen=True)
class _Direct:
    """Centre and scale folded into the loadings, for rows that need no clipping and no filling."""

    matrix: Array
    offset: Array
    low: Array
    high: Array
    centre: Array | None = None
    """Taken off first, where the product has no digits to spare."""

    def wrote(self, values: Matrix, out: Array) -> bool:
        if is_sparse(values):
            return False
        folded, width = values, values.shape[1]
        if values.flags.c_contiguous and not len(values) % _ROWS_AS_ONE:
            folded = values.reshape(-1, _ROWS_AS_ONE * width)
        # A gap makes both extremes NaN, which fails the comparison.
        if not (folded.max(axis=0).reshape(-1, width) <= self.high).all():
            return False
        if not (folded.min(axis=0).reshape(-1, width) >= self.low).all():
            return False
        centred = values if self.centre is None else values - self.centre
        np.subtract(centred @ self.matrix, self.offset, out=out)
        return True

    def in_float32(self, median: Array) -> "_Direct":
        """It takes half the time, and rounds about as much as float32 rows have been already."""
        try:
            with np.errstate(over="raise", under="raise"):
                matrix, centre = self.matrix.astype(np.float32), median.astype(np.float32)
                offset = (self.offset - centre @ self.matrix).astype(np.float32)
        except FloatingPointError:
            return self
        return replace(self, matrix=matrix, offset=offset, centre=centre)


@dataclass(frozen=True)
class Model:
    """Takes the values that `inputs` gives."""

    inputs: InputSchema
    scaler: Scaler
    center: Array
    """Per column, in its own units, as is `scale`. A category has 0 and 1."""
    scale: Array
    factor_model: FactorModel
    """Estimates gaps."""
    projection: Projection
    monitor: Monitor

    @property
    def columns(self) -> tuple[str, ...]:
        return self.scaler.columns

    @property
    def used(self) -> Array:
        return self.scaler.used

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
        return self.projection.variances @ self.projection.rotation**2

    @property
    def own_monitor(self) -> SimpleNamespace:
        """The monitor for storing: with None for the parts that are also the model's."""
        parts = vars(self.monitor).items()
        shared = id(self.scaler), id(self.factor_model)
        return SimpleNamespace(
            **{name: None if id(part) in shared else part for name, part in parts}
        )

    def loadings(self, kind: Literal["direction", "correlation"]) -> Array:
        """(k, columns): the axes V, or V times the square roots of the eigenvalues.

        A category has the length of its indicators' loadings, which has no sign.
        """
        if kind not in ("direction", "correlation"):
            raise ValueError(f"kind is {kind!r}; expected 'direction' or 'correlation'.")
        axes = self.projection.axes
        if kind == "correlation":
            axes = axes * np.sqrt(self.projection.variances)
        return self.scaler.by_column(self.projection.rotate(axes).T, np.hypot)

    def rotated(self, rotation: Array) -> "Model":
        """The model whose features are this one's times an orthogonal matrix."""
        projection = replace(self.projection, rotation=self.projection.rotation @ rotation)
        return replace(self, projection=projection)

    def transform(self, values: Matrix, out: Array | None = None) -> Array:
        features = np.empty((values.shape[0], self.n_components)) if out is None else out
        is_single = values.dtype == features.dtype == np.float32
        direct = self._direct_in_float32 if is_single else self._direct
        for rows in scoring_blocks(values):
            block = values[rows]
            if not (direct and direct.wrote(block, features[rows])):
                features[rows] = self._features(block)
        return features

    def inverse_transform(self, features: Array) -> Array:
        return self.scaler.values_of(self.projection.restore(features))

    @cached_property
    def _direct(self) -> "_Direct | None":
        scaler = self.scaler
        is_plain = scaler.numbers == len(self.columns) and not self.projection.arcsinh
        if not is_plain or (np.abs(scaler.median) > _SMALL_OFFSET * scaler.unit).any():
            return None
        matrix, offset = self.projection.to_features
        with np.errstate(over="ignore"):
            bounds = np.stack([scaler.clip_low, scaler.clip_high]) * scaler.unit + scaler.median
        low, high = np.nan_to_num(bounds)
        matrix = matrix / scaler.unit[:, None]
        return _Direct(matrix, offset + scaler.median @ matrix, low, high)

    @cached_property
    def _direct_in_float32(self) -> "_Direct | None":
        return self._direct and self._direct.in_float32(self.scaler.median)

    def _features(self, values: Matrix) -> Array:
        scaler = self.scaler
        z = scaler.z_scores(values)
        unusual = scaler.beyond(z, scaler.least_clip)
        if not len(unusual) and scaler.numbers:
            return self.projection.features(z)
        is_gap = np.isnan(stored(z)[unusual])
        gaps = unusual[is_gap]
        scaler.clip(z, unusual[~is_gap])
        self.factor_model.fill(z, gaps)
        scaler.clip(z, gaps)
        features = self.projection.features(z)
        features[scaler.is_empty(values, count_by_row(z, gaps))] = np.nan
        return features
