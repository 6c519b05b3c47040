"""Matrices without column names: NumPy, MATLAB, SciPy, Matrix Market and svmlight."""

import io
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.config.input import Format, InputSettings
from rankfold.core.model.cells import Array, Matrix, dense
from rankfold.core.model.inputs import names
from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.tables.readers.raw import RawTable, streamed
from rankfold.tables.sources.files import File, check_archive


def read_npy(file: File, settings: InputSettings) -> RawTable:
    def load() -> Array:
        array: Array
        if file.is_packed or not file.path:
            with file.open() as stream:
                array = np.lib.format.read_array(stream)
        else:
            array = np.lib.format.open_memmap(file.path, mode="r")
        return array.T if settings.transpose else array

    def tables() -> Iterator[pa.Table]:
        with file.unchanged(file.version()):
            yield from _tables(load, settings.chunk_cells)

    return streamed(tables())


def read_matlab(file: File, settings: InputSettings) -> RawTable:
    """The file's matrix. A vector with an entry for each of its rows is carried as a label."""
    import scipy.io
    import scipy.sparse

    with file.open_seekable() as stream:
        try:
            variables = scipy.io.loadmat(stream, spmatrix=False)
        except NotImplementedError:
            raise DataError("It is a MATLAB 7.3 file. Save it again with the option -v7.") from None
    arrays = {name: each for name, each in variables.items() if _is_table(each)}
    matrices = [name for name, each in arrays.items() if min(each.shape) > 1] or list(arrays)
    chosen = [settings.sheet] if settings.sheet else matrices
    if len(chosen) != 1 or chosen[0] not in arrays:
        listed = ", ".join(map(repr, matrices)) or "none"
        raise DataError(f"Choose one of its matrices ({listed}) with input.sheet.")
    matrix = arrays.pop(chosen[0])
    matrix = matrix.T if settings.transpose else matrix
    matrix = scipy.sparse.csr_array(matrix) if scipy.sparse.issparse(matrix) else matrix
    vectors = {
        name: dense(each).ravel()
        for name, each in arrays.items()
        if sorted(each.shape) == [1, matrix.shape[0]]
    }

    def tables() -> Iterator[pa.Table]:
        start = 0
        for table in _tables(lambda: matrix, settings.chunk_cells):
            for name, vector in vectors.items():
                table = table.append_column(name, pa.array(vector[start : start + table.num_rows]))
            start += table.num_rows
            yield table

    notes = [f"The variable {chosen[0]!r} was read."] if arrays else []
    return streamed(tables(), notes, dict.fromkeys(vectors, "a variable beside the matrix"))


def _tables(load: Callable[[], Matrix], cells: int) -> Iterator[pa.Table]:
    array = load()
    _check_table(array)
    limits.check_columns(array.shape[1])
    columns = names.numbered(array.shape[1])
    step = max(1, cells // max(1, len(columns)))
    for start in range(0, max(1, array.shape[0]), step):
        # Mapped anew each time, so that the pages already read stop counting as our memory.
        array = load() if isinstance(array, np.memmap) else array
        kind = np.int64 if array.dtype.kind == "i" else np.float64
        yield pa.table(list(dense(array[start : start + step]).T.astype(kind, order="C")), columns)


def read_svmlight(file: File) -> tuple[Matrix, Array]:
    """The features by their own indices, so that column 0 is empty if those start at 1."""
    import scipy.sparse
    from sklearn.datasets import load_svmlight_file

    with file.open() as stream:
        matrix, labels = load_svmlight_file(stream, zero_based=True)
    limits.check_columns(matrix.shape[1] - 1, limits.SPARSE_COLUMNS)
    return scipy.sparse.csr_array(matrix), labels


def read_sparse(file: File, kind: Format, transpose: bool) -> Matrix:
    """A CSR array of floats."""
    import scipy.io
    import scipy.sparse

    with file.open_seekable() as stream:
        if kind == "mtx":
            # A copy, since after an error SciPy seeks in the stream when it is long closed.
            content = stream.read()
            if scipy.io.mminfo(io.BytesIO(content))[2] > len(content):
                raise DataError("It is cut short: it declares more entries than it has bytes.")
            matrix = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
        else:
            with zipfile.ZipFile(stream) as archive:
                check_archive(archive)
                if "format.npy" not in archive.namelist():
                    raise DataError("It is not a SciPy sparse matrix. Save a dense array as .npy.")
            stream.seek(0)
            matrix = scipy.sparse.load_npz(stream)
    _check_table(matrix)
    matrix = matrix.T if transpose else matrix
    limits.check_columns(matrix.shape[1], limits.SPARSE_COLUMNS)
    limits.require_at_most(limits.SPARSE_ROWS, matrix.shape[0], "rows", "Split it.")
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy trusts stored indices, and would crash on damaged ones.
    result = scipy.sparse.csr_array(matrix, dtype=np.float64)
    result.sum_duplicates()
    return result


def _is_table(array: Any) -> bool:
    return getattr(array, "ndim", 0) == 2 and array.dtype.kind in "biuf"


def _check_table(array: Any) -> None:
    if not _is_table(array):
        raise DataError(
            f"It holds {array.dtype} of shape {array.shape}; expected rows and columns of numbers."
        )
