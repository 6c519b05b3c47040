"""From z-scores to scores along some axes, and to the features that users get."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .cells import Array, Matrix
from .factor_model import shifted_product, squared_lengths

ROUNDING = 1e-13
"""A variance below this share of the largest is rounding error."""


@dataclass(frozen=True)
class Arcsinh:
    """Draws in the long tail of some columns: z becomes arcsinh(z * slope + shift)."""

    columns: Array
    slope: Array
    shift: Array

    def of(self, z: Array) -> Array:
        """Only the transformed columns."""
        return np.arcsinh(z[:, self.columns] * self.slope + self.shift)

    def applied(self, z: Array) -> Array:
        z = z.copy()
        z[:, self.columns] = self.of(z)
        return z

    def undo(self, z: Array) -> None:
        z[:, self.columns] = (np.sinh(z[:, self.columns]) - self.shift) / self.slope

    def only(self, chosen: Array) -> "Arcsinh | None":
        some = Arcsinh(self.columns[chosen], self.slope[chosen], self.shift[chosen])
        return some if len(chosen) else None

    def converted(self, factor: Array, offset: Array) -> "Arcsinh":
        """The same function of the values, for z-scores that are z * factor + offset."""
        slope = self.slope / factor[self.columns]
        return Arcsinh(self.columns, slope, self.shift - slope * offset[self.columns])


@dataclass(frozen=True)
class Projection:
    """Scores are (z - mean) * weights, which are the columns as scaled and centred, times axes."""

    mean: Array
    weights: Array
    axes: Array
    """(columns, k). Principal axes are orthonormal, and T2 and Q need that."""
    variances: Array
    rotation: Array
    """(k, k), orthogonal: varimax, alignment with an earlier model, or the identity."""
    whiten: bool
    arcsinh: Arcsinh | None = None
    """Applied first, where that helped to predict a target."""

    @cached_property
    def inverse_deviations(self) -> Array:
        """One over each score's standard deviation, or zero where it has none."""
        real = self.variances > ROUNDING * self.variances.max()
        return np.divide(1, np.sqrt(self.variances), out=np.zeros(len(real)), where=real)

    def scores(self, z: Matrix) -> Array:
        return shifted_product(z, *self._to_scores)

    def features(self, z: Matrix) -> Array:
        return shifted_product(self.arcsinh.applied(z) if self.arcsinh else z, *self.to_features)

    def restore(self, features: Array) -> Array:
        """The z-scores nearest the mean that have these features."""
        scores = features @ self.rotation.T
        if self.whiten:
            scores *= np.sqrt(self.variances)
        z: Array = scores @ self._from_scores + self.mean
        if self.arcsinh:
            self.arcsinh.undo(z)
        return z

    def shifted(self, change: Array) -> "Projection":
        """The projection whose features are greater by `change`."""
        plain = replace(self, arcsinh=None)
        return replace(self, mean=plain.restore(-change[None])[0])

    def rotate(self, by_axis: Array) -> Array:
        """Times `rotation`, which with many axes is slow, and is mostly the identity."""
        is_identity = np.array_equal(self.rotation, np.eye(len(self.rotation)))
        return by_axis if is_identity else by_axis @ self.rotation

    def t2(self, scores: Array) -> Array:
        return np.square(scores) @ self.inverse_deviations**2

    def q(self, z: Matrix, scores: Array) -> Array:
        lengths = squared_lengths(z, self.mean, self.weights)
        q = lengths - np.einsum("ij,ij->i", scores, scores)
        return np.where(q > ROUNDING * (lengths + self.variances[0]), q, 0)

    @cached_property
    def to_features(self) -> tuple[Array, Array]:
        """The features are z times this matrix, less this offset."""
        matrix, offset = self._to_scores
        units = self.inverse_deviations if self.whiten else 1
        return self.rotate(matrix * units), self.rotate(offset * units)

    @cached_property
    def _to_scores(self) -> tuple[Array, Array]:
        # The scale is folded into the axes, so that the rows are multiplied once.
        matrix = np.ascontiguousarray(self.axes * self.weights[:, None])
        return matrix, self.mean @ matrix

    @cached_property
    def _from_scores(self) -> Array:
        inverse = np.linalg.pinv(self.axes.T @ self.axes, hermitian=True) @ self.axes.T
        return inverse / self.weights
