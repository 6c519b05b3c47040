"""A DataFrame to the matrix that a model expects, with columns matched by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from .cells import Array

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class InputSchema:
    """The only code that turns a user's columns into the model's values.

    The values have one float column for each of `columns`, and NaN is a gap. A category holds the
    position of its level in `levels`, or the count of those levels for a rare or unseen one.
    """

    columns: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The known levels of each column that is a category, the most frequent first."""
    missing_codes: tuple[float, ...] = ()

    def values_of(self, frame: Any, required: Array) -> Array:
        """A column that is not `required` may be absent."""
        values = matrix_of(frame, self.columns, required)
        if self.missing_codes:
            values = np.where(np.isin(values, self.missing_codes), np.nan, values)
        return values

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": self.columns,
            "levels": self.levels,
            "missing_codes": self.missing_codes,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "InputSchema":
        levels = {name: tuple(known) for name, known in stored["levels"].items()}
        return cls(tuple(stored["columns"]), levels, tuple(stored["missing_codes"]))


def column_key(name: object) -> str:
    """What is left of a name once blanks and letter case are set aside."""
    return " ".join(str(name).split()).casefold()


def matrix_of(frame: Any, columns: Sequence[str], required: Array) -> Array:
    """The frame's values in the order of `columns`. One that is not required may be absent."""
    names = frame.columns.tolist()
    if tuple(names) == tuple(columns):
        return numbers_of(frame)
    positions = _positions([str(name) for name in names], columns)
    absent = [columns[index] for index in np.flatnonzero(required & (positions < 0)).tolist()]
    if absent:
        raise ValueError(_absence(absent, sorted(set(map(str, names)) - set(columns))))
    present = positions >= 0
    found = numbers_of(frame.take(positions[present], axis=1))
    if present.all():
        return found
    values = np.full((len(frame), len(columns)), np.nan, order="F")
    values[:, present] = found
    return values


def numbers_of(frame: Any) -> Array:
    """Floats with NaN for gaps, without a copy where the frame holds floats of one kind."""
    values: Array = frame.to_numpy()
    if values.dtype.kind == "f":
        return values
    if values.dtype.kind in "iub":
        return values.astype(np.float64)
    for name, column in frame.items():
        if column.dtype.kind not in "fiub":
            _require_numbers(name, column)
    return np.asarray(frame.astype("Float64").to_numpy(dtype=np.float64, na_value=np.nan))


def _require_numbers(name: object, column: Any) -> None:
    if column.dtype.kind in "mMc":
        raise ValueError(f"Column {name!r} holds {column.dtype} values; expected real numbers.")
    text = np.flatnonzero(pd.to_numeric(column, errors="coerce").isna() & column.notna())
    if len(text):
        raise ValueError(
            f"Column {name!r} holds {str(column.iloc[text[0]])[:40]!r} at position {text[0]}; "
            "expected a number. Correct it, or leave the column out."
        )


def _positions(names: list[str], columns: Sequence[str]) -> Array:
    """Where each column is among the names (-1 if nowhere). An exact name beats a loose one."""
    exact: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
    loose: dict[str, list[int]] = {}
    for name in exact.keys() - set(columns):
        loose.setdefault(column_key(name), []).extend(exact[name])
    positions = []
    for column in columns:
        matches = exact.get(column) or loose.pop(column_key(column), [-1])
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {column!r}; expected one.")
        positions.append(matches[0])
    return np.array(positions)


def _absence(absent: list[str], others: list[str]) -> str:
    shown = []
    for name in absent[:_NAMES_SHOWN]:
        close = get_close_matches(name, others, n=1)
        shown.append(f"{name!r} (did you mean {close[0]!r}?)" if close else repr(name))
    more = f" and {len(absent) - len(shown)} more" if len(absent) > len(shown) else ""
    return f"The table lacks columns that the model needs: {', '.join(shown)}{more}."
