"""Setting bad rows aside, each with its reason."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.core.model.cells import Array, dense, is_sparse, locate
from rankfold.tables.blocks import Block
from rankfold.tables.dataset import Dataset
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
    if not len(rows):
        check_destination(path, dataset.protected)
        columns = (*dataset.carried, *dataset.features, _ROW, _REASON)
        write_table(dict.fromkeys(columns, pa.array([], pa.string())), path)
        return
    causes = {
        f"{each.problem.column} {each.problem.problem}": np.isin(rows, each.rows)
        for each in failures
        if each.problem.rejects
    }
    broken = dataset.profile.broken > 0
    describe = partial(_describe, dataset.features, broken, rows, causes)
    write_rows(dataset.only(rows), path, describe, add)


def _describe(
    features: Sequence[str],
    broken: Array,
    rows: Array,
    causes: Mapping[str, Array],
    start: int,
    block: Block,
) -> tuple[Mapping[str, Any], int]:
    values = dense(block.values)
    reasons = [
        [cause for cause, applies in causes.items() if applies[row]]
        for row in range(start, start + block.rows)
    ]
    columns: dict[str, Any] = dict(zip(features, values.T, strict=True))
    for column in np.flatnonzero(broken).tolist():
        name = features[column]
        cells = pa.array(values[:, column], from_pandas=True).cast(pa.string()).to_pylist()
        for row in np.flatnonzero(np.isinf(values[:, column])):
            cells[row] = str(block.cells[name][row]) if name in block.cells else cells[row]
            reasons[row].append(f"{name} is {cells[row][:40]!r}, not a finite number")
        columns[name] = pa.array(cells, pa.string())
    columns[_ROW] = rows[start : start + block.rows] + 1
    columns[_REASON] = pa.array(["; ".join(each) for each in reasons], pa.string())
    return columns, block.rows
