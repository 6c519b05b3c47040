"""Sparse matrices, which stay sparse and in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rankfold.core.model.cells import Matrix, row_blocks
from rankfold.core.model.inputs import InputSchema
from rankfold.tables.blocks import Block
from rankfold.tables.parts import InMemory, Part
from rankfold.tables.profile import Profile
from rankfold.tables.scanning import Census, Plan, Scan


def scan_matrix(
    matrix: Matrix, columns: Sequence[str], plan: Plan, inputs: InputSchema, chunk_cells: int
) -> tuple[Scan, Matrix]:
    """The scan, and the matrix of the features."""
    if not matrix.shape[0] or not plan.numbers:
        return Scan(), matrix
    position = {name: index for index, name in enumerate(columns)}
    held = matrix[:, [position[name] for name in plan.held]].toarray()
    cells = {name: pa.chunked_array([each]) for name, each in zip(plan.held, held.T, strict=True)}
    if len(plan.numbers) < len(columns):
        matrix = matrix[:, [position[name] for name in plan.numbers]]
    matrix.data = inputs.with_gaps(matrix.data)

    traits = Block(np.asarray(held), cells).traits(plan.held, plan.held)
    types = dict.fromkeys(plan.held, pa.float64())
    census = Census(Profile.of(Block(matrix, {}), plan.numbers), traits, types)
    position = {name: index for index, name in enumerate(plan.numbers)}
    parts: list[Part] = [
        InMemory(Block(matrix[rows], {name: each[rows] for name, each in cells.items()}), position)
        for rows in row_blocks(matrix, chunk_cells)
    ]
    return Scan(census, parts), matrix
