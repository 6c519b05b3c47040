"""How the columns depend on one another, for estimating gaps and judging cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Array, Matrix, is_sparse, locate, squares, stored
from .systems import are_many, solve, stacks

_COLUMNS_PER_FACTOR = 8
"""With no more, F F' is small enough to be formed once, and each row reads its part."""
_GATHER_COST = 200
"""Picking a number out of a matrix takes as long as this many steps of a product."""
_ROW_GATHER_COST, _GATHERED_CELLS = 15, 50_000
"""The same for each number of a whole row, if so many at a time stay in the nearest cache."""


@dataclass(frozen=True)
class FactorModel:
    """A normal distribution of z-scores, held so that no d x d matrix is needed.

    With y = (row - mean) / noise, the inverse covariance of y is I - factors @ factors.T.
    """

    mean: Array
    noise: Array
    factors: Array

    @cached_property
    def cell_noise(self) -> Array:
        """The standard deviation of a cell, given all the others in its row."""
        return self.noise / np.sqrt(1 - np.einsum("ij,ij->i", self.factors, self.factors))

    def distances(self, z: Matrix) -> Array:
        """The squared Mahalanobis distance of each complete row."""
        explained = shifted_product(z, *self._projection)
        lengths = squared_lengths(z, self.mean, 1 / self.noise)
        return np.maximum(lengths - np.einsum("ij,ij->i", explained, explained), 0)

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
        cells, means = stored(z), self.mean[columns]
        cells[gaps] = means
        if not self.factors.size:
            return
        counts = np.bincount(rows, minlength=z.shape[0])
        if 2 * np.count_nonzero(counts) < len(counts):
            gapped = np.flatnonzero(counts)
            z, rows, counts = z[gapped], gapped.searchsorted(rows), counts[gapped]
        # With F the factors of the columns that a row lacks, its moves y solve (I - F F')y = F e.
        if self._is_coupled or self.factors.size * len(counts) > _GATHER_COST * len(gaps):
            moves = self._solve_each(z, rows, columns, counts)
        else:
            moves = self._solve_all(z, rows, columns)
        cells[gaps] = means + self.noise[columns] * moves

    def _solve_all(self, z: Matrix, rows: Array, columns: Array) -> Array:
        """For many gaps and few factors: one product sums F'F for every row."""
        lacking, at = np.zeros(z.shape), rows * z.shape[1] + columns
        lacking.ravel()[at] = 1
        products, pair = self._pairs
        coupling = (products @ lacking.T).take(pair, axis=0).T
        scores = solve(coupling, shifted_product(z, *self._projection))
        return np.matmul(scores, self.factors.T, out=lacking).take(at)

    def _solve_each(self, z: Matrix, rows: Array, columns: Array, counts: Array) -> Array:
        """Rows with about as many gaps form a stack, padded with a column that has no factors."""
        width, depth = self.factors.shape
        are_few = _ROW_GATHER_COST * len(rows) < len(counts) * depth and not is_sparse(z)
        by_gap = self._is_coupled and (are_few or width <= 2 * depth)  # sooner than F twice
        if by_gap:
            pulls = self._pulls(z, rows, columns, are_few)
        else:
            pulls = shifted_product(z, *self._projection)
        by_row = np.argsort(rows.astype(np.min_scalar_type(len(counts))), kind="stable")
        by_row, columns = np.append(by_row, len(rows)), np.append(columns, width)
        # Real gaps repeat: rows that lack the same columns share a key, and one system.
        keys = np.bincount(rows, np.sin(np.arange(1, width + 1))[columns[:-1]], len(counts))
        moves, starts = np.empty(len(columns)), np.cumsum(counts) - counts
        for stack in stacks(counts, keys, 0 if by_gap else depth):
            steps = np.arange(counts[stack[-1]])[:, None]
            places = np.where(steps < counts[stack], starts[stack] + steps, -1)
            at = by_row[places].T
            lacking = columns[at]
            if keys[stack[0]] == keys[stack[-1]] and (lacking == lacking[0]).all():
                lacking = lacking[:1]
            if by_gap:
                moves[at] = solve(self._coupling_of(lacking), pulls[at])
            else:
                moves[at] = self._from_factors(lacking, pulls[stack])
        return moves[:-1]

    def _pulls(self, z: Matrix, rows: Array, columns: Array, are_few: bool) -> Array:
        """F e for each gap, and last for the padding."""
        weights, offset = self._pull
        if are_few:
            z, step = np.ascontiguousarray(z), 1 + _GATHERED_CELLS // len(offset)
            parts = (slice(start, start + step) for start in range(0, len(rows), step))
            found = [np.vecdot(z.take(rows[at], 0), weights.take(columns[at], 0)) for at in parts]
        else:
            found = [(z @ weights.T)[rows, columns]]
        return np.append(np.concatenate(found) - offset[columns], 0)

    def _from_factors(self, lacking: Array, explained: Array) -> Array:
        factors = self._padded.take(lacking, axis=0)
        if lacking.shape[1] > explained.shape[1]:  # the same solution from the smaller system
            return np.vecdot(factors, solve(factors.mT @ factors, explained)[:, None])
        coupling = self._coupling_of(lacking) if self._is_coupled else factors @ factors.mT
        return solve(coupling, np.vecdot(factors, explained[:, None]))

    def _coupling_of(self, lacking: Array) -> Array:
        coupling, width = self._coupling, len(self._coupling)
        if are_many(*lacking.shape):
            return coupling.take(lacking.T[:, None] * width + lacking.T).T
        lacking = np.ascontiguousarray(lacking)
        return coupling.take(lacking[..., None] * width + lacking[:, None])

    @property
    def _is_coupled(self) -> bool:
        return bool(len(self.mean) <= _COLUMNS_PER_FACTOR * self.factors.shape[1])

    @cached_property
    def _projection(self) -> tuple[Array, Array]:
        weights = self.factors / self.noise[:, None]
        return weights, self.mean @ weights

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """The product of each two factors, once; and (factors, factors): which of them it is."""
        depth = self.factors.shape[1]
        first, second = np.triu_indices(depth)
        pair = np.empty((depth, depth), np.intp)
        pair[first, second] = pair[second, first] = np.arange(len(first))
        return self.factors.T[first] * self.factors.T[second], pair

    @cached_property
    def _pull(self) -> tuple[Array, Array]:
        weights = self._coupling[:-1, :-1] / self.noise
        return weights, weights @ self.mean

    @cached_property
    def _padded(self) -> Array:
        return np.pad(self.factors, ((0, 1), (0, 0)))

    @cached_property
    def _coupling(self) -> Array:
        return self._padded @ self._padded.T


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
