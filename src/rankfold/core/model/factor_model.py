"""How the columns depend on one another, for estimating gaps and measuring surprise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Array, Matrix, locate, squares, stored

_SOLVE_CELLS = 1_000_000
_COUPLED_COLUMNS = 1024
_NARROW = 128
"""Up to this width, multiplying whole rows is quicker than picking out the factors of gaps."""


@dataclass(frozen=True)
class Gaussian:
    """A normal distribution of deviations, held so that no d x d matrix is needed.

    With y = (row - mean) / noise, the inverse covariance of y is I - factors @ factors.T.
    """

    mean: Array
    noise: Array
    factors: Array

    @classmethod
    def from_loadings(cls, mean: Array, loadings: Array, noise: Array) -> "Gaussian":
        """The one whose covariance is loadings @ loadings.T + diag(noise**2)."""
        signal = loadings / noise[:, None]
        root = np.linalg.cholesky(np.eye(signal.shape[1]) + signal.T @ signal)
        return cls(mean, noise, signal @ np.linalg.inv(root).T)

    @cached_property
    def cell_noise(self) -> Array:
        """The standard deviation of a cell, given all the others in its row."""
        result: Array = self.noise / np.sqrt(1 - np.einsum("ij,ij->i", self.factors, self.factors))
        return result

    def distances(self, deviations: Matrix) -> Array:
        """The squared Mahalanobis distance of each complete row."""
        explained = shifted_product(deviations, *self._projection)
        lengths = squared_lengths(deviations, self.mean, 1 / self.noise)
        result: Array = np.maximum(lengths - np.einsum("ij,ij->i", explained, explained), 0)
        return result

    def surprises(self, deviations: Array) -> Array:
        """Each cell less its estimate from the rest of its row, in units of `cell_noise`."""
        residuals: Array = deviations - self.mean
        residuals /= self.noise
        residuals -= (residuals @ self.factors) @ self.factors.T
        residuals *= self.cell_noise / self.noise
        return residuals

    def fill(self, deviations: Matrix, gaps: Array, clip: float = np.inf) -> None:
        """Set the cells at `gaps`, positions in `stored(deviations)`, to their conditional mean.

        Estimates are clipped as observed cells are.
        """
        if not len(gaps):
            return
        rows, columns = locate(deviations, gaps)
        cells = stored(deviations)
        cells[gaps] = self.mean[columns]
        if not self.factors.size:
            return
        counts = np.bincount(rows, minlength=deviations.shape[0])
        gapped = np.flatnonzero(counts)
        few = 2 * len(gapped) < len(counts)
        gapped_rows = deviations[gapped] if few else deviations
        row_of = np.arange(len(gapped)) if few else gapped
        narrow = len(self.mean) <= _NARROW
        explained = shifted_product(gapped_rows, *self._projection)
        pulls = explained @ self.factors.T if narrow else explained
        counts = counts[gapped]
        by_row, starts = np.argsort(rows, kind="stable"), np.cumsum(counts) - counts
        moves = np.empty(len(gaps))
        # Rows with equally many gaps have systems of one size, which are solved as a stack.
        for count in np.flatnonzero(np.bincount(counts)).tolist():
            alike = np.flatnonzero(counts == count)
            step = max(1, _SOLVE_CELLS // (count * (count if narrow else self.factors.shape[1])))
            for start in range(0, len(alike), step):
                stack = alike[start : start + step]
                at = by_row[starts[stack, None] + np.arange(count)]
                lacking = columns[at]
                if narrow:
                    pull = pulls[row_of[stack, None], lacking, None]
                    moves[at] = np.linalg.solve(self._systems(lacking), pull)[..., 0]
                else:
                    moves[at] = self._solve(lacking, pulls[row_of[stack], :, None])[..., 0]
        cells[gaps] = (self.mean[columns] + self.noise[columns] * moves).clip(-clip, clip)

    def _systems(self, lacking: Array) -> Array:
        systems: Array = self._precision.take(
            lacking[..., None] * len(self.mean) + lacking[:, None]
        )
        return systems

    def _solve(self, lacking: Array, explained: Array) -> Array:
        """Solve (I - F F')y = F e for each row, with F the factors of the columns that it lacks."""
        factors = self.factors[lacking]
        _, count, depth = factors.shape
        if count > depth:  # the same solution from the smaller system
            return factors @ np.linalg.solve(np.eye(depth) - factors.mT @ factors, explained)
        if len(self.mean) <= _COUPLED_COLUMNS:
            return np.linalg.solve(self._systems(lacking), factors @ explained)
        return np.linalg.solve(np.eye(count) - factors @ factors.mT, factors @ explained)

    @cached_property
    def _projection(self) -> tuple[Array, Array]:
        weights = self.factors / self.noise[:, None]
        return weights, self.mean @ weights

    @cached_property
    def _precision(self) -> Array:
        result: Array = np.eye(len(self.mean)) - self.factors @ self.factors.T
        return result


def shifted_product(deviations: Matrix, matrix: Array, offset: Array) -> Array:
    """Centring after the product keeps sparse rows sparse, and spares dense ones a pass."""
    result: Array = deviations @ matrix
    result -= offset
    return result


def squared_lengths(deviations: Matrix, mean: Array, weights: Array) -> Array:
    """The squared length of each row of (deviations - mean) * weights, without forming it."""
    squared = weights**2
    lengths: Array = squares(deviations) @ squared
    lengths -= deviations @ (2 * mean * squared)
    lengths += mean**2 @ squared
    return lengths
