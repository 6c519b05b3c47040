"""How the columns depend on one another, for estimating gaps and judging cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import BATCH_CELLS, Array, Matrix, locate, squares, stored

_COUPLED_COLUMNS = 1024
"""Up to this width the precision matrix (8 MB) is formed once, and each row reads its part."""
_GATHER_COST = 100
"""Picking a number out of a matrix takes as long as this many steps of a product."""
_FEW_GAPS = 12
"""LAPACK spends longer on entering a system this small than on solving it."""
_NARROW = 128
"""Up to this width, multiplying whole rows is quicker than picking out the factors of gaps."""


@dataclass(frozen=True)
class FactorModel:
    """A normal distribution of z-scores, held so that no d x d matrix is needed.

    With y = (row - mean) / noise, the inverse covariance of y is I - factors @ factors.T.
    """

    mean: Array
    noise: Array
    factors: Array

    @classmethod
    def from_loadings(cls, mean: Array, loadings: Array, noise: Array) -> "FactorModel":
        """The one whose covariance is loadings @ loadings.T + diag(noise**2)."""
        signal = loadings / noise[:, None]
        root = np.linalg.cholesky(np.eye(signal.shape[1]) + signal.T @ signal)
        return cls(mean, noise, signal @ np.linalg.inv(root).T)

    @cached_property
    def cell_noise(self) -> Array:
        """The standard deviation of a cell, given all the others in its row."""
        result: Array = self.noise / np.sqrt(1 - np.einsum("ij,ij->i", self.factors, self.factors))
        return result

    def distances(self, z: Matrix) -> Array:
        """The squared Mahalanobis distance of each complete row."""
        explained = shifted_product(z, *self._projection)
        lengths = squared_lengths(z, self.mean, 1 / self.noise)
        result: Array = np.maximum(lengths - np.einsum("ij,ij->i", explained, explained), 0)
        return result

    def cell_residuals(self, z: Array) -> Array:
        """Each cell less its estimate from the rest of its row, in units of `cell_noise`."""
        residuals: Array = z - self.mean
        residuals /= self.noise
        residuals -= (residuals @ self.factors) @ self.factors.T
        residuals *= self.cell_noise / self.noise
        return residuals

    def fill(self, z: Matrix, gaps: Array) -> None:
        """Set the cells at `gaps`, positions in `stored(z-scores)`, to their conditional mean."""
        if not len(gaps):
            return
        rows, columns = locate(z, gaps)
        cells = stored(z)
        cells[gaps] = self.mean[columns]
        if not self.factors.size:
            return
        counts = np.bincount(rows, minlength=z.shape[0])
        gapped = np.flatnonzero(counts)
        few = 2 * len(gapped) < len(counts)
        gapped_rows = z[gapped] if few else z
        row_of = np.arange(len(gapped)) if few else gapped
        narrow = len(self.mean) <= _NARROW
        pulls = shifted_product(gapped_rows, *(self._pull if narrow else self._projection))
        if not (narrow or few) and self.factors.size * len(counts) < _GATHER_COST * len(gaps):
            moves = self._solve_all(rows, columns, pulls)
            cells[gaps] = self.mean[columns] + self.noise[columns] * moves
            return
        counts = counts[gapped]
        by_row, starts = np.argsort(rows, kind="stable"), np.cumsum(counts) - counts
        moves = np.empty(len(gaps))
        # Rows with equally many gaps have systems of one size, which are solved as a stack.
        for count in np.flatnonzero(np.bincount(counts)).tolist():
            alike = np.flatnonzero(counts == count)
            step = max(1, BATCH_CELLS // (count * (count if narrow else self.factors.shape[1])))
            for start in range(0, len(alike), step):
                stack = alike[start : start + step]
                at = by_row[starts[stack, None] + np.arange(count)]
                lacking = columns[at]
                if narrow:
                    moves[at] = self._solve_narrow(lacking, pulls[row_of[stack, None], lacking])
                else:
                    moves[at] = self._solve(lacking, pulls[row_of[stack], :, None])[..., 0]
        cells[gaps] = self.mean[columns] + self.noise[columns] * moves

    def _solve_all(self, rows: Array, columns: Array, explained: Array) -> Array:
        """As `_solve`, for many gaps and few factors: one product sums every row's system."""
        lacking = np.zeros((len(explained), len(self.mean)))
        lacking[rows, columns] = 1
        depth = self.factors.shape[1]
        products = (self.factors[:, :, None] * self.factors[:, None]).reshape(-1, depth**2)
        systems = np.eye(depth) - (lacking @ products).reshape(-1, depth, depth)
        scores = np.linalg.solve(systems, explained[..., None])[..., 0]
        moves: Array = np.matmul(scores, self.factors.T, out=lacking)[rows, columns]
        return moves

    def _solve_narrow(self, lacking: Array, pulls: Array) -> Array:
        rows, count = lacking.shape
        if count > _FEW_GAPS or rows < count**2:
            return np.linalg.solve(self._systems(lacking), pulls[..., None])[..., 0]
        # Gaussian elimination on all rows at once. A precision matrix needs no pivoting.
        lacking, moves = np.ascontiguousarray(lacking.T), np.ascontiguousarray(pulls.T)
        systems = self._precision.take(lacking[:, None] * len(self.mean) + lacking)
        for at in range(count - 1):
            ratios = systems[at, at + 1 :] / systems[at, at]
            systems[at + 1 :, at + 1 :] -= ratios[:, None] * systems[at, at + 1 :]
            moves[at + 1 :] -= ratios * moves[at]
        for at in reversed(range(count)):
            moves[at] /= systems[at, at]
            moves[:at] -= systems[:at, at] * moves[at]
        return moves.T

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
    def _pull(self) -> tuple[Array, Array]:
        weights, offset = self._projection
        return weights @ self.factors.T, offset @ self.factors.T

    @cached_property
    def _precision(self) -> Array:
        result: Array = np.eye(len(self.mean)) - self.factors @ self.factors.T
        return result


def shifted_product(z: Matrix, matrix: Array, offset: Array) -> Array:
    """Centring after the product keeps sparse rows sparse, and spares dense ones a pass."""
    result: Array = z @ matrix
    result -= offset
    return result


def squared_lengths(z: Matrix, mean: Array, weights: Array) -> Array:
    """The squared length of each row of (z-scores - mean) * weights, without forming it."""
    squared = weights**2
    lengths: Array = squares(z) @ squared
    lengths -= z @ (2 * mean * squared)
    lengths += mean**2 @ squared
    return lengths
