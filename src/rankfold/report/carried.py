"""What the carried columns say about the rows drawn: a colour, a time or a label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Array
from rankfold.core.model.inputs.roles import Reason
from rankfold.tables import Dataset

MOST_GROUPS = 8
_CANDIDATES = 4
_LABEL_COLUMNS = 2
_LONGEST_LABEL = 60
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
    """Numbers or datetimes."""


def colouring(dataset: Dataset, positions: Array) -> Groups | Gradient:
    """By the first column that sorts or grades the rows. Names and free text do neither."""
    by_time = None
    for name, cells in _candidates(dataset, positions):
        levels = cells.nunique()
        if levels < 2:
            continue
        numbers = _numbers(cells)
        if (times := _times(cells)) is not None:
            by_time = by_time or Gradient(name, times)
        elif levels > MOST_GROUPS and numbers is not None:
            if not _identifies(numbers):
                return Gradient(name, numbers)
        elif levels <= len(cells) / 3:
            return _groups(name, cells)
    return by_time or Gradient("row number", positions + 1.0)


def timeline(dataset: Dataset, positions: Array) -> Gradient | None:
    """The rows' times, if a column has them and the rows are in that order, up or down."""
    for name, cells in _candidates(dataset, positions):
        times = _times(cells)
        if times is not None and times[0] != times[-1]:
            index = pd.Index(times)
            if index.is_monotonic_increasing or index.is_monotonic_decreasing:
                return Gradient(name, times)
    return None


def labels(dataset: Dataset, positions: Array) -> dict[str, list[str]]:
    """The first carried cells of these rows, by which a reader can find them."""
    order = np.argsort(positions)
    return {
        name: _texts(cells).iloc[np.argsort(order)].tolist()
        for name, cells in _candidates(dataset, positions[order], _LABEL_COLUMNS)
    }


def _candidates(
    dataset: Dataset, positions: Array, most: int = _CANDIDATES
) -> Iterator[tuple[str, Any]]:
    # A column that the user chose to keep is likely a label, and the best one to colour by.
    carried = sorted(dataset.carried, key=lambda name: dataset.reasons[name] is not Reason.KEPT)
    if len(positions):
        for name in carried[:most]:
            cells = dataset.column(name, positions)
            if not cells.type.num_fields:  # lists and structs label nothing
                yield name, pd.Series(cells.to_pylist(), dtype=object)


def _texts(cells: Any) -> Any:
    return cells.map(lambda cell: "" if cell is None else str(cell)[:_LONGEST_LABEL])


def _numbers(cells: Any) -> Array | None:
    numbers: Array = pd.to_numeric(_texts(cells), errors="coerce").to_numpy(float)
    return numbers if np.isfinite(numbers).sum() > 0.9 * cells.count() else None


def _identifies(numbers: Array) -> bool:
    """Whole numbers that hardly ever repeat are serial or account numbers."""
    known = numbers[np.isfinite(numbers)]
    return bool((known == known.round()).all() and len(np.unique(known)) > 0.95 * len(known))


def _times(cells: Any) -> Array | None:
    """Typed or ISO times only: 03/04/2022 could be either of two days."""
    texts = _texts(cells)
    dated = texts.where(texts.str.match(r"\d{4}-\d\d-\d\d"))
    times = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
    if times.count() <= 0.9 * len(cells):
        return None
    return np.asarray(times.dt.tz_localize(None), dtype="datetime64[ms]")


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
