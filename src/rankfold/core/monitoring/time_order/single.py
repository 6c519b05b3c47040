"""A factor model's linear maps in single precision, for rows that are centred already."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import FactorModel

_LOW_RANK = 4
"""With more factors than one for this many columns, one full matrix is quicker than two thin."""


@dataclass(frozen=True)
class LinearMap:
    """rows * scale - rows @ left @ right. Without `left`, rows @ right."""

    scale: Array
    left: Array | None
    right: Array

    @classmethod
    def to_residuals(cls, model: FactorModel) -> "LinearMap":
        """As `FactorModel.cell_residuals`."""
        return cls._of(model, model.factors.T, model.cell_noise / model.noise)

    @classmethod
    def to_whitened(cls, model: FactorModel) -> "LinearMap":
        """A row's squared length is then its distance, with no digits lost to a subtraction."""
        values, vectors = np.linalg.eigh(model.factors.T @ model.factors)
        root = vectors / (1 + np.sqrt(np.maximum(1 - values, 0))) @ vectors.T
        return cls._of(model, root @ model.factors.T, np.ones(len(model.noise)))

    @classmethod
    def _of(cls, model: FactorModel, back: Array, units: Array) -> "LinearMap":
        scale, left, right = units / model.noise, model.factors / model.noise[:, None], back * units
        if _LOW_RANK * left.shape[1] > len(left):
            return cls(scale, None, (np.diag(scale) - left @ right).astype(np.float32))
        return cls(*(each.astype(np.float32) for each in (scale, left, right)))

    def __call__(self, rows: Array) -> Array:
        """Column by column in memory, as `rows` are."""
        if self.left is None:
            return np.transpose(self.right.T @ rows.T)
        result: Array = rows * self.scale
        result -= (self.right.T @ (self.left.T @ rows.T)).T
        return result
