"""What the carried columns and the categories say about the rows drawn: colour, time, label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Array
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.monitor import Setup
from rankfold.tables import Dataset
from rankfold.tables.inference.times import time_columns, times_of

MOST_GROUPS = 8
"""As many as there are colours that everyone can tell apart."""
_CANDIDATES = 4
"""Carried columns looked at, and as many categories. Each costs a pass over its cells."""
_LABEL_COLUMNS = 2
"""Enough for an id and a time, by which a reader finds a row."""
_LONGEST_LABEL = 60
"""Longer text is a comment, and no label."""
_ROWS_PER_CLASS = 3
"""Text that repeats less often than this names single rows, and must stay off the page."""
_MOSTLY = 0.9
"""The share of cells that must be numbers for a column to count as such."""
_DISTINCT = 0.95
"""Whole numbers of which this share differ are serial or account numbers."""
_WHOLE = re.compile(r"-?\d+")


@dataclass(frozen=True)
class Groups:
    column: str
    members: dict[str, Array]
    """For each group's name, which rows are in it."""


@dataclass(frozen=True)
class Gradient:
    column: str
    values: Array


def colourings(dataset: Dataset, positions: Array) -> Iterator[Groups | Gradient]:
    """By each column that sorts or grades the rows. Names and free text do neither."""
    names = [*_carried(dataset)[:_CANDIDATES], *list(dataset.inputs.levels)[:_CANDIDATES]]
    for name, cells in _cells(dataset, names, positions):
        levels, numbers = cells.nunique(), _numbers(cells)
        if levels > MOST_GROUPS and numbers is not None:
            if not _identifies(numbers):
                yield Gradient(name, numbers)
        elif 2 <= levels <= cells.count() / _ROWS_PER_CLASS:
            yield _groups(name, cells)


def row_times(dataset: Dataset, setup: Setup, positions: Array) -> Any:
    """A DatetimeIndex or None: from the columns that training found, or else from any dates."""
    known = setup.time and all(name in dataset.carried for name in setup.time)
    names = list(setup.time) if known else _carried(dataset)[:_CANDIDATES]
    cells = {
        name: dataset.column(name, positions).to_pandas(date_as_object=False).rename(name)
        for name in names
        if not dataset.types[name].num_fields
    }
    if not known:  # Numbers that merely could be times are more likely ids.
        dated = {n: c for n, c in cells.items() if _numbers(c.dropna().astype("str")) is None}
        names = list(time_columns(dated))
    day_first = setup.day_first if known else None
    times = times_of([cells[name] for name in names], day_first)[0] if names else None
    return times if isinstance(times, pd.DatetimeIndex) else None


def labels(dataset: Dataset, positions: Array) -> dict[str, list[str]]:
    """The first carried cells of these rows, by which a reader can find them."""
    found = _cells(dataset, _carried(dataset)[:_LABEL_COLUMNS], positions)
    return {name: _texts(cells).tolist() for name, cells in found}


def _carried(dataset: Dataset) -> list[str]:
    """Those that the user named come first."""
    asked = {Reason.TARGET: 0, Reason.KEPT: 1}
    return sorted(dataset.carried, key=lambda name: asked.get(dataset.reasons[name], len(asked)))


def _cells(dataset: Dataset, names: list[str], positions: Array) -> Iterator[tuple[str, Any]]:
    for name in names if len(positions) else ():
        cells = dataset.column(name, positions)
        if not cells.type.num_fields:  # lists and structs label nothing
            yield name, pd.Series(cells.to_pylist(), dtype=object)


def _texts(cells: Any) -> Any:
    return cells.map(lambda cell: "" if cell is None else str(cell)[:_LONGEST_LABEL])


def _numbers(cells: Any) -> Array | None:
    numbers: Array = pd.to_numeric(_texts(cells), errors="coerce").to_numpy(float)
    return numbers if np.isfinite(numbers).sum() > _MOSTLY * cells.count() else None


def _identifies(numbers: Array) -> bool:
    known = numbers[np.isfinite(numbers)]
    return bool((known == known.round()).all() and len(np.unique(known)) > _DISTINCT * len(known))


def _groups(column: str, cells: Any) -> Groups:
    texts = _texts(cells).replace("", "(empty)")
    sizes = texts.value_counts()
    named = sizes.index if len(sizes) <= MOST_GROUPS else sizes.index[: MOST_GROUPS - 1]
    # Numbers by their value, so that 9 comes before 10.
    order = sorted(
        named, key=lambda name: (float(name) if _WHOLE.fullmatch(name) else np.inf, name)
    )
    members = {name: (texts == name).to_numpy() for name in order}
    if len(named) < len(sizes):
        members["(others)"] = ~texts.isin(named).to_numpy()
    return Groups(column, members)
