"""Cell-wise work that reads the same on a dense array and on a sparse (CSR) one."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array, or a SciPy CSR array (which has no type stubs)."""

CACHE_CELLS = 200_000
"""A block of this many cells stays in the processor's cache from one step to the next."""
BATCH_CELLS = 1_000_000
"""For work made of many small calls, whose overhead outweighs what the cache would save."""
SAMPLE_CELLS = 4_000_000
"""Enough to estimate anything from, and still a small part of the time of a large fit."""
_LEAST_ROWS = 128
"""With fewer rows in a block, a matrix product is bound by reading its other factor."""


def is_sparse(matrix: Matrix) -> bool:
    return not isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if is_sparse(matrix) else matrix


def stored_cells(matrix: Matrix) -> int:
    return int(matrix.nnz if is_sparse(matrix) else matrix.size)


def stored(matrix: Matrix) -> Array:
    """A flat, writable view of the stored cells. A dense matrix must be contiguous."""
    return matrix.data if is_sparse(matrix) else matrix.ravel(order="K")


def locate(matrix: Matrix, positions: Array) -> tuple[Array, Array]:
    """The rows and columns of positions in `stored(matrix)`."""
    if is_sparse(matrix):
        rows = np.searchsorted(matrix.indptr, positions, side="right") - 1
        return rows, matrix.indices[positions]
    if matrix.flags.c_contiguous:
        rows = positions // matrix.shape[1]  # `divmod` is ten times slower
        return rows, positions - rows * matrix.shape[1]
    columns = positions // matrix.shape[0]
    return positions - columns * matrix.shape[0], columns


def squares(matrix: Matrix) -> Matrix:
    return matrix.power(2) if is_sparse(matrix) else np.square(matrix)


def row_blocks(matrix: Matrix, cells: int, least_rows: int = 1) -> Iterator[slice]:
    """Consecutive rows that store about `cells` cells, so that work on them stays in cache."""
    rows = matrix.shape[0]
    step = max(least_rows, cells * rows // max(stored_cells(matrix), 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def scoring_blocks(values: Matrix) -> Iterable[slice]:
    if values.shape[0] <= _LEAST_ROWS:
        return [slice(None)] if values.shape[0] else []
    return row_blocks(values, 0, scoring_rows(values))


def scoring_rows(values: Matrix) -> int:
    """How many to apply a model to at a time: more if there are gaps to fill."""
    cells = BATCH_CELLS if np.isnan(stored(values[:_LEAST_ROWS])).any() else CACHE_CELLS
    rows: int = cells * values.shape[0] // max(stored_cells(values), 1)
    return _LEAST_ROWS * max(rows // _LEAST_ROWS, 1)


def count_by_row(matrix: Matrix, positions: Array) -> Array:
    """How many of these positions in `stored(matrix)` each row has."""
    return np.bincount(locate(matrix, positions)[0], minlength=matrix.shape[0])
