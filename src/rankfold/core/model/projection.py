"""From deviations to principal scores, and to the features that users get."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Array, Matrix
from .factor_model import shifted_product, squared_lengths

ROUNDING = 1e-13
"""A variance below this share of the largest is rounding error."""


@dataclass(frozen=True)
class Projection:
    """PCA of (deviations - mean) * weights, which are the used columns as scaled and centred."""

    mean: Array
    weights: Array
    axes: Array
    """(columns, k), orthonormal."""
    variances: Array
    rotation: Array
    """(k, k), orthogonal: varimax, alignment with an earlier model, or the identity."""
    whiten: bool

    @cached_property
    def inverse_deviations(self) -> Array:
        """One over each score's standard deviation, or zero where it has none."""
        real = self.variances > ROUNDING * self.variances[0]
        return np.divide(1, np.sqrt(self.variances), out=np.zeros(len(real)), where=real)

    def scores(self, deviations: Matrix) -> Array:
        return shifted_product(deviations, *self._to_scores)

    def features(self, deviations: Matrix) -> Array:
        return shifted_product(deviations, *self._to_features)

    def restore(self, features: Array) -> Array:
        """The deviations that these features stand for."""
        scores = features @ self.rotation.T
        if self.whiten:
            scores *= np.sqrt(self.variances)
        result: Array = scores @ (self.axes.T / self.weights) + self.mean
        return result

    def t2(self, scores: Array) -> Array:
        result: Array = np.square(scores) @ self.inverse_deviations**2
        return result

    def q(self, deviations: Matrix, scores: Array) -> Array:
        lengths = squared_lengths(deviations, self.mean, self.weights)
        q = lengths - np.einsum("ij,ij->i", scores, scores)
        return np.where(q > ROUNDING * (lengths + self.variances[0]), q, 0)

    @cached_property
    def _to_scores(self) -> tuple[Array, Array]:
        # The scale is folded into the axes, so that the rows are multiplied once.
        matrix = np.ascontiguousarray(self.axes * self.weights[:, None])
        return matrix, self.mean @ matrix

    @cached_property
    def _to_features(self) -> tuple[Array, Array]:
        mixing = self.rotation * self.inverse_deviations[:, None] if self.whiten else self.rotation
        matrix, offset = self._to_scores
        return matrix @ mixing, offset @ mixing
