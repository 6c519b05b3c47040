"""The products of a wide table's rows with one another. They have its covariance's eigenvalues."""

from functools import reduce
from operator import iadd

import numpy as np

from rankfold.core.model.cells import SAMPLE_CELLS, Array, Matrix, dense, is_sparse, row_blocks
from rankfold.core.stats.cores import in_parts
from rankfold.core.stats.covariance import Moments, column_squares
from rankfold.core.stats.whitening import WELL_CONDITIONED, orthonormal


def gram_of(z: Matrix, weights: Array) -> Moments:
    """Of the centred columns times `weights`, as if each row were a column."""

    def of_columns(some: slice) -> Array:
        columns, own = z.T[some], weights[some, None].astype(z.dtype)
        blocks = (columns[at] * own[at] for at in row_blocks(columns, SAMPLE_CELLS))
        return reduce(iadd, (block.T @ block for block in blocks))

    if is_sparse(z):
        weighted = z.multiply(weights).tocsr()
        gram = dense(weighted @ weighted.T)
    else:
        gram = reduce(iadd, in_parts(of_columns, z.shape[1], z.size)).astype(float, copy=False)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return Moments(len(gram), np.zeros(len(gram)), gram)


def axes_of(z: Matrix, weights: Array, values: Array, by_row: Array) -> Array:
    """The covariance's eigenvectors, from some eigenpairs of `gram_of`."""
    left = (by_row - by_row.mean(axis=0)).T.astype(z.dtype)  # which centres the columns too
    parts = in_parts(lambda some: left @ z[:, some], z.shape[1], 0 if is_sparse(z) else z.size)
    vectors: Array = np.hstack(parts, dtype=np.float64).T
    vectors *= weights[:, None]
    # Vectors of tiny eigenvalues lose their right angles on the way from rows to columns.
    sound = np.count_nonzero(values > WELL_CONDITIONED * values[0])
    head, tail = vectors[:, :sound], vectors[:, sound:]
    head /= np.sqrt(column_squares(head))
    for _ in range(2 if tail.size else 0):  # the second mends the rounding of the first
        tail[:] = orthonormal(tail - head @ (head.T @ tail))
    return vectors
