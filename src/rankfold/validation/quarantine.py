"""Setting bad rows aside, each with its reason."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.core.model.cells import Array, dense, is_sparse, locate
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.inputs.traits import CELL_SHOWN
from rankfold.tables.blocks import Block
from rankfold.tables.dataset import Dataset
from rankfold.tables.parts import InMemory
from rankfold.tables.sinks.destinations import check_destination
from rankfold.tables.sinks.output import write_rows, write_table
from rankfold.validation.rows import Failure

_ROW, _REASON = "quarantine_row", "quarantine_reason"


def bad_rows(dataset: Dataset, failures: Sequence[Failure]) -> Array:
    """Rows with text or infinity in a feature, or at fault in a critical expectation."""
    found = [failure.rows for failure in failures if failure.problem.rejects]
    if broken := [dataset.features[index] for index in np.flatnonzero(dataset.profile.broken)]:
        found += dataset.map_merge(_broken_rows, add, "Finding bad rows", broken)
    return np.unique(np.concatenate([np.empty(0, int), *found]))


def _broken_rows(start: int, block: Block) -> list[Array]:
    if is_sparse(block.values):
        return [start + locate(block.values, np.flatnonzero(np.isinf(block.values.data)))[0]]
    return [start + np.flatnonzero(np.isinf(block.values).any(axis=1))]


def write_quarantine(
    dataset: Dataset, rows: Array, failures: Sequence[Failure], path: Path
) -> None:
    """Written even without bad rows, so that those of an earlier run do not linger."""
    if not len(rows) and not dataset.ragged:
        check_destination(path, dataset.protected)
        columns = (*dataset.carried, *dataset.features, _ROW, _REASON)
        write_table(dict.fromkeys(columns, pa.array([], pa.string())), path)
        return
    reasons: list[list[str]] = [[] for _ in rows]
    for problem, failed in ((each.problem, each.rows) for each in failures):
        for at in np.flatnonzero(np.isin(rows, failed) & problem.rejects):
            reasons[at].append(f"{problem.column} {problem.problem}")
    bad = dataset.only(rows)
    if dataset.ragged:
        reasons += [[f"line {e.line} of {e.file} {e.problem}: {e.text}"] for e in dataset.ragged]
        bad = replace(bad, parts=[*bad.parts, _blank_rows(dataset, len(dataset.ragged))])
    numbers = pa.array([*(rows + 1).tolist(), *[None] * len(dataset.ragged)], pa.int64())
    describe = partial(_describe, dataset.inputs, dataset.profile.broken > 0, numbers, reasons)
    write_rows(bad, path, describe, add)


def _blank_rows(dataset: Dataset, count: int) -> InMemory:
    values = np.broadcast_to(np.nan, (count, len(dataset.features)))
    cells = {
        name: pa.chunked_array([pa.nulls(count, kind)]) for name, kind in dataset.types.items()
    }
    return InMemory(Block(values, cells), {name: at for at, name in enumerate(dataset.features)})


def _describe(
    inputs: InputSchema,
    broken: Array,
    numbers: pa.Array,
    known: Sequence[Sequence[str]],
    start: int,
    block: Block,
) -> tuple[Mapping[str, Any], int]:
    """The features as they were written, and each row's number and reasons."""
    values = dense(block.values)
    reasons = [list(each) for each in known[start : start + block.rows]]
    columns: dict[str, Any] = dict(zip(inputs.columns, values.T, strict=True))
    for name in inputs.levels:
        columns[name] = block.cells.get(name, pa.nulls(block.rows)).cast(pa.string())
    for column in np.flatnonzero(broken).tolist():
        name, source = inputs.columns[column], inputs.sources[column]
        cells = pa.array(values[:, column], from_pandas=True).cast(pa.string()).to_pylist()
        for row in np.flatnonzero(np.isinf(values[:, column])):
            cells[row] = str(block.cells[name][row]) if name in block.cells else cells[row]
            reasons[row].append(
                f"{source} is no list of {inputs.lengths[source]:,} finite numbers"
                if source in inputs.lengths
                else f"{name} is {cells[row][:CELL_SHOWN]!r}, not a finite number"
            )
        columns[name] = pa.array(cells, pa.string())
    columns[_ROW] = numbers[start : start + block.rows]
    columns[_REASON] = pa.array(["; ".join(dict.fromkeys(each)) for each in reasons], pa.string())
    return columns, block.rows
