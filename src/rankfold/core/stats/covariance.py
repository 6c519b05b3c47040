"""The covariance of z-scores, as a matrix or as the rows that imply it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import Protocol

import numpy as np

from rankfold.core.model.cells import BATCH_CELLS, Array, Matrix, dense, is_sparse, stored_cells
from rankfold.core.stats.cores import STEPS_PER_CELL, in_parts, on_all_cores

MATRIX_COLUMNS = 2048
"""Up to this width a d x d matrix is held for each fold, and stored for updates."""
RESIDENT_MATRIX_COLUMNS = 4096
"""The width up to which it is formed for a dense table in memory: seven of them take a gigabyte."""
_LARGEST_VARIANCE = 1e12
"""Of z-scores whose sums of squares are far from overflowing float32."""


class Covariance(Protocol):
    @property
    def rows(self) -> float: ...

    @property
    def mean(self) -> Array: ...

    @property
    def variances(self) -> Array: ...

    def times(self, vectors: Array) -> Array:
        """The covariance matrix times `vectors`, which is (columns, any)."""


def degrees(rows: float) -> float:
    return max(rows - 1, 1)


@dataclass(frozen=True)
class Moments:
    """Float64 sums over rows of z-scores. They add, so one pass serves every fold.

    Deviations are about the median, which is within one standard deviation of the mean. So taking
    the mean out afterwards costs no precision.
    """

    rows: float
    sums: Array
    products: Array

    @classmethod
    def of(cls, z: Matrix, single: bool = False) -> "Moments":
        """`single` allows products in float32, which are twice as quick, unless they overflow."""
        if single:
            with np.errstate(over="ignore", invalid="ignore"):
                rough = cls.of(z.astype(np.float32))
            if np.isfinite(rough.products.diagonal()).all():
                return rough
        products = dense(z.T @ z)
        return cls(z.shape[0], column_sums(z), products.astype(np.float64, copy=False))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.rows + other.rows, self.sums + other.sums, self.products + other.products
        )

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(
            self.rows - other.rows, self.sums - other.sums, self.products - other.products
        )

    def __mul__(self, weight: float) -> "Moments":
        return Moments(self.rows * weight, self.sums * weight, self.products * weight)

    def converted(self, factor: Array, offset: Array) -> "Moments":
        """The moments of z-scores * factor + offset."""
        sums = self.sums * factor
        cross = np.outer(sums + self.rows * offset / 2, offset)
        products = self.products * np.outer(factor, factor) + cross + cross.T
        return Moments(self.rows, sums + self.rows * offset, products)

    def absorb(self, other: "Moments") -> "Moments":
        """The sum, made in this one's own matrix."""
        np.add(self.products, other.products, out=self.products)
        return Moments(self.rows + other.rows, self.sums + other.sums, self.products)

    @cached_property
    def mean(self) -> Array:
        return self.sums / self.rows

    @cached_property
    def variances(self) -> Array:
        return centred_variances(self.products.diagonal(), self.mean, self.rows)

    def in_float32(self) -> "Moments":
        """For `times` to six digits, in half the time."""
        if self.products.diagonal().max() > _LARGEST_VARIANCE * self.rows:
            return self
        return Moments(self.rows, self.sums, self.products.astype(np.float32))

    def times(self, vectors: Array) -> Array:
        matrix, right = self.products, vectors.astype(self.products.dtype, copy=False)
        cells = matrix.size * vectors.shape[1] // STEPS_PER_CELL
        parts = in_parts(lambda rows: matrix[rows] @ right, len(matrix), cells)
        product = np.concatenate(parts, dtype=np.float64)
        return centred_product(product, vectors, self.mean, self.rows)

    def matrix(self, weights: Array) -> Array:
        """The covariance matrix of the columns times `weights`."""
        matrix: Array = np.outer(-self.sums, self.mean)
        matrix += self.products
        matrix *= weights
        matrix *= weights[:, None] / degrees(self.rows)
        return matrix


@dataclass(frozen=True)
class RowCovariance:
    """A covariance that is never formed. Centring is implicit, so sparse rows stay sparse."""

    z: Matrix
    unseen: Array
    """The variance of each column that its estimated gaps do not show."""

    @property
    def rows(self) -> float:
        return float(self.z.shape[0])

    @cached_property
    def mean(self) -> Array:
        return column_sums(self.z) / self.rows

    @cached_property
    def squares(self) -> Array:
        return column_squares(self.z)

    @cached_property
    def variances(self) -> Array:
        return centred_variances(self.squares, self.mean, self.rows) + self.unseen

    @cached_property
    def suits_float32(self) -> bool:
        """It is so large that products are bound by memory, and float32 halves their time."""
        return stored_cells(self.z) > BATCH_CELLS and self.variances.max() < _LARGEST_VARIANCE

    def rough(self) -> Covariance:
        """The same to six digits."""
        if not self.suits_float32:
            return self
        return Stacked([RowCovariance(self.z.astype(np.float32), self.unseen)])

    def moments(self) -> Moments:
        moments = moments_in_parts(self.z)
        moments.products[np.diag_indices(len(self.unseen))] += self.rows * self.unseen
        return moments

    def times(self, vectors: Array) -> Array:
        product = row_product(self.z, vectors)
        result: Array = centred_product(product, vectors, self.mean, self.rows)
        result += self.unseen[:, None] * vectors
        return result


@dataclass(frozen=True)
class Stacked:
    """The covariance of several sets of rows together, none of which is copied."""

    parts: Sequence[RowCovariance]

    @property
    def rows(self) -> float:
        return sum(part.rows for part in self.parts)

    @cached_property
    def mean(self) -> Array:
        return np.asarray(sum(part.mean * part.rows for part in self.parts) / self.rows)

    @cached_property
    def variances(self) -> Array:
        squares = np.asarray(sum(part.squares for part in self.parts))
        return centred_variances(squares, self.mean, self.rows) + self.unseen

    def times(self, vectors: Array) -> Array:
        cells = sum(stored_cells(part.z) for part in self.parts)
        parts = on_all_cores(lambda part: row_product(part.z, vectors), self.parts, cells)
        return self.from_product(reduce(iadd, parts), vectors)

    def from_product(self, product: Array, vectors: Array) -> Array:
        """`times`, made in place of the sum of the parts' `row_product`."""
        result: Array = centred_product(product, vectors, self.mean, self.rows)
        result += self.unseen[:, None] * vectors
        return result

    def without(self, part: int) -> "Stacked":
        return Stacked([*self.parts[:part], *self.parts[part + 1 :]])

    @property
    def z(self) -> Matrix:
        """All the rows, which does copy them."""
        return stack_rows([part.z for part in self.parts])

    @property
    def unseen(self) -> Array:
        return self.parts[0].unseen


@dataclass(frozen=True)
class LowRank:
    """Loadings and each column's remaining variance: what is kept of a very wide table."""

    rows: float
    mean: Array
    loadings: Array
    variances: Array

    def __mul__(self, weight: float) -> "LowRank":
        return LowRank(self.rows * weight, self.mean, self.loadings, self.variances)

    def converted(self, factor: Array, offset: Array) -> "LowRank":
        loadings, variances = self.loadings * factor[:, None], self.variances * factor**2
        return LowRank(self.rows, self.mean * factor + offset, loadings, variances)

    def times(self, vectors: Array) -> Array:
        rest = np.maximum(self.variances - np.square(self.loadings).sum(axis=1), 0)
        return self.loadings @ (self.loadings.T @ vectors) + rest[:, None] * vectors


@dataclass(frozen=True)
class Pooled:
    """The covariance of two sets of rows together."""

    first: Covariance
    second: Covariance

    @property
    def rows(self) -> float:
        return self.first.rows + self.second.rows

    @cached_property
    def mean(self) -> Array:
        return (self.first.mean * self.first.rows + self.second.mean * self.second.rows) / self.rows

    @cached_property
    def variances(self) -> Array:
        return self._pool(self.first.variances, self.second.variances, self._gap**2)

    def times(self, vectors: Array) -> Array:
        between = np.outer(self._gap, self._gap @ vectors)
        return self._pool(self.first.times(vectors), self.second.times(vectors), between)

    @property
    def _gap(self) -> Array:
        return self.first.mean - self.second.mean

    def _pool(self, first: Array, second: Array, between: Array) -> Array:
        one, other = self.first.rows, self.second.rows
        total: Array = first * degrees(one) + second * degrees(other)
        return (total + between * (one * other / self.rows)) / degrees(self.rows)


Prior = Moments | LowRank
"""What an update knows of the rows before it."""


def pool(prior: Prior | None, later: Covariance) -> Covariance:
    if isinstance(prior, Moments) and isinstance(later, Moments):
        return prior + later
    return Pooled(prior, later) if prior else later


def moments_in_parts(z: Matrix, single: bool = False) -> Moments:
    """`Moments.of`, on all cores."""
    parts = in_parts(lambda rows: Moments.of(z[rows], single), z.shape[0], stored_cells(z))
    return reduce(Moments.absorb, parts)


def matrix_of(covariance: Covariance) -> Array:
    ones = np.ones(len(covariance.mean))
    if isinstance(covariance, Moments):
        return covariance.matrix(ones)
    return covariance.times(np.diag(ones))


def projected_moments(covariance: Covariance, axes: Array) -> Moments:
    """The moments of z-scores @ axes."""
    rows, mean = covariance.rows, covariance.mean @ axes
    products = (rows - 1) * (axes.T @ covariance.times(axes)) + rows * np.outer(mean, mean)
    return Moments(rows, rows * mean, products)


def centred_variances(squares: Array, mean: Array, rows: float) -> Array:
    return np.maximum(squares - rows * mean**2, 0) / degrees(rows)


def centred_product(product: Array, vectors: Array, mean: Array, rows: float) -> Array:
    """From Z'Z V to the covariance times V, in place."""
    product -= np.outer(rows * mean, mean @ vectors)
    product /= degrees(rows)
    return product


def row_product(z: Matrix, vectors: Array) -> Array:
    """Z'Z V. For dense rows, BLAS is quicker with the thin factor first."""
    vectors = vectors.astype(z.dtype, copy=False)
    if is_sparse(z):
        return np.asarray(z.T @ (z @ vectors), dtype=np.float64)
    parts = in_parts(lambda rows: (z[rows] @ vectors).T @ z[rows], len(z), z.size)
    return np.asarray(reduce(iadd, parts).T, dtype=np.float64)


def stack_rows(blocks: Sequence[Matrix]) -> Matrix:
    if is_sparse(blocks[0]):
        from scipy.sparse import vstack

        return vstack(blocks, format="csr")
    return np.concatenate(blocks)


def column_sums(z: Matrix) -> Array:
    return np.asarray(np.ones(z.shape[0], z.dtype) @ z, dtype=np.float64)


def column_squares(z: Matrix) -> Array:
    if is_sparse(z):
        return column_sums(z.power(2))
    return np.asarray(np.einsum("ij,ij->j", z, z), dtype=np.float64)
