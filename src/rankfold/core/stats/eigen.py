"""Leading eigenvalues and eigenvectors of a covariance, by the solver that suits its shape."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

from rankfold.core.model.cells import Array
from rankfold.core.model.projection import ROUNDING
from rankfold.core.stats.cores import cores_to_blas
from rankfold.core.stats.covariance import (
    MATRIX_COLUMNS,
    Covariance,
    Moments,
    RowCovariance,
    Stacked,
    degrees,
)
from rankfold.core.stats.gram import among, axes_of, gram_of
from rankfold.core.stats.whitening import orthonormal

Solver = Literal["covariance", "gram", "randomized"]

GRAM_ROWS = 2500
"""Up to this many rows, the product of a wide table with itself is quicker than iterating."""
SMALL = 256
"""Up to this size a full eigendecomposition is as quick as finding a part of one."""
OVERSAMPLING = 8
"""Extra vectors in an iteration; Halko, Martinsson and Tropp advise five to ten."""
ROUGH_STEPS = 5
"""Enough for a component of twice the noise's variance to emerge from a random start."""
_GAP = 3.0
"""With this ratio of eigenvalues, one step leaves a ninth of the variance that a hint had wrong."""
_MOST_STEPS = 12
"""Components that have not settled by then are mixtures of noise, and one is as good as another."""
_SETTLED = 1e-12
"""A vector's image is this much longer than its eigenvalue when it is right to six digits."""
FEW_VECTORS = 4
"""Past one in this many of all vectors, finding all is as quick."""
_LAPACK_BLOCK = 64
"""Workspace for each row: with less, LAPACK falls back to its unblocked, slower routines."""
_ON_ONE_CORE = 1000
"""Up to this size, LAPACK's threads save less than their spinning costs the work that follows."""
_SAME_SIZE = 1e-6
"""Entries closer than this tie, so that rounding never decides a sign."""


@dataclass(frozen=True)
class Spectrum:
    values: Array
    """Descending. There may be more of them than of vectors."""
    vectors: Array
    """(columns, count), orthonormal."""

    def completed(self, total: float, size: int) -> Array:
        """All `size` eigenvalues. Those that were not computed share the rest of `total` evenly."""
        unknown = max(size - len(self.values), 0)
        rest = max(total - self.values.sum(), 0) / max(unknown, 1)
        return np.append(self.values[: self.rank], np.full(unknown, rest))

    def first(self, count: int) -> "Spectrum":
        return Spectrum(self.values[:count], self.vectors[:, :count])

    def hint(self, count: int) -> Array | None:
        """The first vectors, if a wide gap parts them from the rest.

        Without one, they are partly fitted to these very rows. A search of fewer rows that began
        from them would keep that part, and so flatter the rows that it left out.
        """
        is_apart = (
            0 < count < len(self.values) and self.values[count - 1] > _GAP * self.values[count]
        )
        return self.vectors[:, :count] if is_apart else None

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values > ROUNDING * self.values[0]))


def solver_for(covariance: Covariance) -> Solver:
    if isinstance(covariance, Moments):
        return "covariance"
    return (
        "gram"
        if isinstance(covariance, RowCovariance) and covariance.rows <= GRAM_ROWS
        else "randomized"
    )


def decompose(
    covariance: Covariance, weights: Array, count: int, seed: int, wanted: Array | None = None
) -> Spectrum:
    """At least `count` leading eigenpairs of the covariance of the columns times `weights`.

    `wanted` is a guess at the first few, where only those need be exact.
    """
    if isinstance(covariance, Stacked) and covariance.rows <= GRAM_ROWS:
        covariance = RowCovariance(covariance.z.astype(np.float64), covariance.unseen)
    if isinstance(covariance, RowCovariance) and len(weights) < min(
        covariance.rows, MATRIX_COLUMNS
    ):
        covariance = covariance.moments()
    if isinstance(covariance, Moments) and (
        wanted is None or len(weights) <= max(MATRIX_COLUMNS, FEW_VECTORS * count)
    ):
        return leading_eigenpairs(covariance.matrix(weights), count)
    if isinstance(covariance, RowCovariance) and covariance.rows <= GRAM_ROWS:
        rows = np.arange(round(covariance.rows))
        gram = among(gram_of(covariance.z, weights), rows)
        by_row = leading_eigenpairs(gram.products / degrees(gram.rows), count)
        axes = axes_of(covariance.z, rows, weights, by_row.values, by_row.vectors[:, :count])
        return Spectrum(by_row.values, axes)
    exact = count if wanted is None else wanted.shape[1]
    start = first_guess(len(weights), count, seed, wanted)
    return iterate(covariance, weights, start, _MOST_STEPS, exact).first(count)


def reweighted(vectors: Array, before: Array, after: Array) -> Array:
    """A guess at components under other weights: each column's loadings scale with it."""
    return vectors * np.divide(after, before, out=0 * after, where=before > 0)[:, None]


def first_guess(size: int, count: int, seed: int, hint: Array | None) -> Array:
    """At `count` eigenvectors and a few more: the hint, and random vectors for the rest."""
    known = np.empty((size, 0)) if hint is None else hint
    more = min(count + OVERSAMPLING, size) - known.shape[1]
    return np.hstack([known, np.random.default_rng(seed).uniform(-1, 1, (size, more))])


def step(covariance: Covariance, weights: Array, vectors: Array) -> tuple[Array, Array]:
    """An orthonormal basis of the vectors, and its image."""
    basis = orthonormal(vectors)
    image = covariance.times(basis * weights[:, None])
    image *= weights[:, None]
    return basis, image


def iterate(
    covariance: Covariance, weights: Array, start: Array, steps: int, exact: int | None = None
) -> Spectrum:
    """Randomized SVD's subspace iteration, ended early once `exact` vectors stop moving."""
    image = start
    for _ in range(steps):
        basis, image = step(covariance, weights, image)
        small = eigenpairs(basis.T @ image)
        image = image @ small.vectors
        # An eigenvector's image is as long as its eigenvalue; any other vector's is longer.
        lengths = np.sqrt(np.einsum("ij,ij->j", image, image))
        if (lengths - small.values <= _SETTLED * small.values)[:exact].all():
            break
    return Spectrum(small.values, basis @ small.vectors)


def with_fixed_signs(vectors: Array) -> Array:
    """Each vector's largest entry is positive. Among entries that tie, the first decides."""
    sizes = np.abs(vectors)
    largest = np.argmax(sizes >= sizes.max(axis=0) * (1 - _SAME_SIZE), axis=0)
    entries = vectors[largest, np.arange(vectors.shape[1])]
    return vectors * np.where(entries < 0, -1, 1)


def eigenpairs(matrix: Array) -> Spectrum:
    with cores_to_blas(len(matrix) > _ON_ONE_CORE):
        values, vectors = np.linalg.eigh(matrix)
    return Spectrum(np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1]))


def leading_eigenpairs(matrix: Array, count: int) -> Spectrum:
    """Every eigenvalue but perhaps only `count` vectors, which takes half the time of `eigh`."""
    if (size := len(matrix)) <= max(SMALL, FEW_VECTORS * count):
        return eigenpairs(matrix)
    work = _LAPACK_BLOCK * size
    with cores_to_blas(size > _ON_ONE_CORE):
        packed, main, side, factors, _ = lapack.dsytrd(matrix.T, lower=1, lwork=work, overwrite_a=1)
        values = eigvalsh_tridiagonal(main, side, lapack_driver="sterf")
        vectors = eigh_tridiagonal(main, side, select="i", select_range=(size - count, size - 1))[1]
        vectors[1:] = lapack.dormqr("L", "N", packed[1:, :-1], factors, vectors[1:], work)[0]
    return Spectrum(np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1]))
