"""Sparse matrices, which stay sparse and in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import scipy.sparse
import xxhash

from rankfold.config.input import InputSettings
from rankfold.core.model.cells import Matrix, row_blocks
from rankfold.errors import DataError
from rankfold.tables.blocks import Block, missing_codes
from rankfold.tables.inference.traits import traits_of
from rankfold.tables.parts import InMemory, Part
from rankfold.tables.profile import Profile
from rankfold.tables.readers.arrays import read_sparse
from rankfold.tables.scanning import Plan, Scan, Survey
from rankfold.tables.sources.files import File


def read_matrices(files: Sequence[File], settings: InputSettings) -> Matrix:
    matrices: list[Matrix] = []
    for file in files:
        with file.blamed():
            matrices.append(read_sparse(file, settings.format or file.format, settings.transpose))
            if matrices[-1].shape[1] != matrices[0].shape[1]:
                raise DataError(f"It has another number of columns than {files[0].name}.")
    return scipy.sparse.vstack(matrices, format="csr") if len(matrices) > 1 else matrices[0]


def scan_matrix(
    matrix: Matrix, columns: Sequence[str], plan: Plan, settings: InputSettings
) -> tuple[Scan, Matrix]:
    """The scan, and the matrix of the features."""
    if not matrix.shape[0] or not plan.numbers:
        return Scan(), matrix
    position = {name: index for index, name in enumerate(columns)}
    held = matrix[:, [position[name] for name in plan.held]].toarray()
    cells = {name: pa.chunked_array([each]) for name, each in zip(plan.held, held.T, strict=True)}
    if len(plan.numbers) < len(columns):
        matrix = matrix[:, [position[name] for name in plan.numbers]]
    matrix.data[np.isin(matrix.data, [*missing_codes(settings.missing_values)])] = np.nan

    digest = xxhash.xxh3_128()
    for array in (matrix.data, matrix.indices, matrix.indptr, held.ravel()):
        digest.update(array)
    traits = traits_of(Block(held, cells), plan.held, plan.held)
    survey = Survey(Profile.of(Block(matrix, {}), plan.numbers), traits, digest.digest())
    position = {name: index for index, name in enumerate(plan.numbers)}
    parts: list[Part] = [
        InMemory(Block(matrix[rows], {name: each[rows] for name, each in cells.items()}), position)
        for rows in row_blocks(matrix, settings.chunk_cells // 8)
    ]
    return Scan(survey, parts), matrix
