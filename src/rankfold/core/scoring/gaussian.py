"""How the columns depend on one another, for estimating gaps and measuring surprise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Array, Matrix, locate, squares, stored

_SOLVE_CELLS = 1_000_000
_COUPLED_COLUMNS = 1024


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
        explained = self._explained(deviations)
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
        explained = (
            self._explained(deviations[gapped]) if few else self._explained(deviations)[gapped]
        )
        counts = counts[gapped]
        by_row, starts = np.argsort(rows, kind="stable"), np.cumsum(counts) - counts
        # Rows with equally many gaps have systems of one size, which are solved as a stack.
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            step = max(1, _SOLVE_CELLS // (count * self.factors.shape[1]))
            for start in range(0, len(alike), step):
                stack = alike[start : start + step]
                at = by_row[starts[stack, None] + np.arange(count)]
                lacking = columns[at]
                moves = self.noise[lacking] * self._solve(lacking, explained[stack])
                cells[gaps[at]] = (self.mean[lacking] + moves).clip(-clip, clip)

    def _solve(self, lacking: Array, explained: Array) -> Array:
        """Solve (I - F F')y = F e for each row, with F the factors of the columns that it lacks."""
        factors = self.factors[lacking]
        _, count, depth = factors.shape
        if count > depth:  # the same solution from the smaller system
            system = np.eye(depth) - factors.mT @ factors
            solution: Array = factors @ np.linalg.solve(system, explained[..., None])
            return solution[..., 0]
        if len(self.mean) <= _COUPLED_COLUMNS:
            system = self._precision.take(lacking[:, :, None] * len(self.mean) + lacking[:, None])
        else:
            system = np.eye(count) - factors @ factors.mT
        return np.linalg.solve(system, factors @ explained[..., None])[..., 0]

    def _explained(self, deviations: Matrix) -> Array:
        weights, offset = self._projection
        result: Array = deviations @ weights
        result -= offset
        return result

    @cached_property
    def _projection(self) -> tuple[Array, Array]:
        weights = self.factors / self.noise[:, None]
        return weights, self.mean @ weights

    @cached_property
    def _precision(self) -> Array:
        result: Array = np.eye(len(self.mean)) - self.factors @ self.factors.T
        return result


def squared_lengths(deviations: Matrix, mean: Array, weights: Array) -> Array:
    """The squared length of each row of (deviations - mean) * weights, without forming it."""
    squared = weights**2
    lengths: Array = squares(deviations) @ squared
    lengths -= deviations @ (2 * mean * squared)
    lengths += mean**2 @ squared
    return lengths
