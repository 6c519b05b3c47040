"""Cell-wise work that reads the same on a dense array and on a sparse (CSR) one."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array, or a SciPy CSR array (which has no type stubs)."""

BLOCK_CELLS = 200_000
GAPPED_BLOCK_CELLS = 800_000
"""Larger, because filling gaps takes many small calls per block."""


def is_sparse(matrix: Matrix) -> bool:
    return not isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> Array:
    result: Array = matrix.toarray() if is_sparse(matrix) else matrix
    return result


def stored_cells(matrix: Matrix) -> int:
    return int(matrix.nnz if is_sparse(matrix) else matrix.size)


def stored(matrix: Matrix) -> Array:
    """A flat, writable view of the stored cells. A dense matrix must be contiguous."""
    values: Array = matrix.data if is_sparse(matrix) else matrix.ravel(order="K")
    return values


def locate(matrix: Matrix, positions: Array) -> tuple[Array, Array]:
    """The rows and columns of positions in `stored(matrix)`."""
    if is_sparse(matrix):
        rows = np.searchsorted(matrix.indptr, positions, side="right") - 1
        return rows, matrix.indices[positions]
    if matrix.flags.c_contiguous:
        rows, columns = np.divmod(positions, matrix.shape[1])
    else:
        columns, rows = np.divmod(positions, matrix.shape[0])
    return rows, columns


def squares(matrix: Matrix) -> Matrix:
    return matrix.power(2) if is_sparse(matrix) else np.square(matrix)


def row_blocks(matrix: Matrix, cells: int, least_rows: int = 1) -> Iterator[slice]:
    """Consecutive rows that store about `cells` cells, so that work on them stays in cache."""
    rows = matrix.shape[0]
    step = max(least_rows, cells * rows // max(stored_cells(matrix), 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
