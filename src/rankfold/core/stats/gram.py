"""The products of a wide table's rows with one another. They have its covariance's eigenvalues."""

from functools import reduce
from operator import iadd

import numpy as np

from rankfold.core.model.cells import SAMPLE_CELLS, Array, Matrix, dense, is_sparse, row_blocks
from rankfold.core.stats.cores import cores_to_blas, in_parts
from rankfold.core.stats.covariance import Moments, column_squares
from rankfold.core.stats.whitening import WELL_CONDITIONED, orthonormal

_MANY_AXES = 400
"""With more, their products are long enough to be worth the threads of BLAS."""


def gram_of(z: Matrix, weights: Array) -> Array:
    """Of the columns times `weights`, uncentred."""

    def of_columns(some: slice) -> Array:
        columns, own = z.T[some], weights[some, None].astype(z.dtype)
        blocks = (columns[at] * own[at] for at in row_blocks(columns, SAMPLE_CELLS))
        return reduce(iadd, (block.T @ block for block in blocks))

    if is_sparse(z):
        weighted = z.multiply(weights).tocsr()
        return dense(weighted @ weighted.T)
    return reduce(iadd, in_parts(of_columns, z.shape[1], z.size))


def among(products: Array, rows: Array) -> Moments:
    """From `gram_of`: that of these rows about their own mean, as if each row were a column."""
    gram = products.take(rows, axis=0).take(rows, axis=1).astype(float, copy=False)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return Moments(len(gram), np.zeros(len(gram)), gram)


def axes_of(z: Matrix, rows: Array, weights: Array, values: Array, by_row: Array) -> Array:
    """The eigenvectors of these rows' covariance, from some eigenpairs of their Gram matrix."""
    left = np.zeros((by_row.shape[1], z.shape[0]), z.dtype)
    left[:, rows] = (by_row - by_row.mean(axis=0)).T  # which centres the columns too
    with cores_to_blas(len(left) > _MANY_AXES):
        vectors = np.asarray(left @ z, np.float64).T
        vectors *= weights[:, None]
        vectors /= np.sqrt(np.maximum(column_squares(vectors), np.finfo(float).tiny))
        # Vectors of tiny eigenvalues lose their right angles on the way from rows to columns.
        # For the tiniest, a second round mends the rounding of the first.
        sound, fair = (np.sum(values > WELL_CONDITIONED**power * values[0]) for power in (1, 2))
        for first, end in ((sound, fair), (fair, None), (fair, None)):
            if (some := vectors[:, first:end]).size:
                done = vectors[:, :first]
                some[:] = orthonormal(some - done @ (done.T @ some))
    return vectors
