"""NumPy and SciPy files: dense `.npy`, and sparse `.npz` and Matrix Market."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.config.input import Format, InputSettings
from rankfold.core.model.cells import Array, Matrix
from rankfold.errors import DataError
from rankfold.tables import limits, names
from rankfold.tables.readers.records import source_of
from rankfold.tables.readers.source import Source
from rankfold.tables.sources.files import File, check_archive


def read_npy(file: File, settings: InputSettings) -> Source:
    def load() -> Array:
        array: Array
        if file.is_packed or file.location.is_remote:
            with file.open() as stream:
                array = np.lib.format.read_array(stream)
        else:
            array = np.lib.format.open_memmap(file.location.address, mode="r")
        return array.T if settings.transpose else array

    def tables() -> Iterator[pa.Table]:
        array = load()
        _check_table(array)
        limits.check_columns(array.shape[1])
        columns = names.numbered(array.shape[1])
        step = max(1, settings.chunk_cells // max(1, len(columns)))
        for start in range(0, max(1, len(array)), step):
            # Mapped anew each time, so that the pages already read stop counting as our memory.
            array = load() if isinstance(array, np.memmap) else array
            kind = np.int64 if array.dtype.kind == "i" else np.float64
            yield pa.table(list(array[start : start + step].T.astype(kind, order="C")), columns)

    return source_of(tables())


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


def _check_table(array: Any) -> None:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise DataError(
            f"It holds {array.dtype} of shape {array.shape}; expected rows and columns of numbers."
        )
