"""Rows of Python values, as workbooks, databases and JSON give them, turned into Arrow."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.tables.inference.header import find_header
from rankfold.tables.readers.raw import RawTable, sample_rows, streamed

Records = Sequence[Sequence[Any]]
CELL_COST = 16
"""How many times more memory a Python value takes than a float, with its copies."""

_TYPED: tuple[set[type], ...] = ({int, float}, {str}, {bool}, {date}, {datetime}, {time}, {Decimal})
_ENTRIES = {int, float, type(None)}
"""A list of only these is a vector, whose entries become columns."""
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def as_text(value: Any) -> str:
    if isinstance(value, float) and _LIKE_THOUSANDS.fullmatch(repr(value)):
        return f"{value}0"  # So that it still reads the same among cells with decimal commas.
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def column_of(values: Sequence[Any]) -> pa.Array:
    """A typed column if the values are of one kind and fit Arrow's types, or else text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {date, datetime}:  # A sheet gives midnight as a date.
        return pa.array(
            [datetime.combine(each, time()) if type(each) is date else each for each in values]
        )
    if kinds == {list} and {type(entry) for each in values for entry in each or ()} <= _ENTRIES:
        kinds = {float}
    if any(kinds <= typed for typed in _TYPED):
        try:
            return pa.array(values)
        except (OverflowError, TypeError, pa.ArrowInvalid):
            pass
    return pa.array([None if each is None else as_text(each) for each in values], pa.string())


def table_of(records: Records, names: Sequence[str]) -> pa.Table:
    columns = zip(*records, strict=True) if records else [()] * len(names)
    return pa.table([column_of(column) for column in columns], names=list(names))


def read_grid(
    rows: Records, settings: InputSettings, known: Sequence[str], notes: Iterable[str] = ()
) -> RawTable:
    """A table laid out in equally long rows, with its header somewhere near the top."""
    if settings.transpose:
        rows = list(zip(*rows[settings.skip_rows :], strict=True))
        settings = settings.model_copy(update={"skip_rows": None})
    width = len(rows[0]) if rows else 1
    head = rows[: (settings.skip_rows or 0) + 40 + sample_rows(width)]
    header = find_header([[*map(as_text, row)] for row in head], settings, known)
    body = [
        row
        for row in rows[header.first_data_row :]
        if any(cell is not None and str(cell).strip() for cell in row)
    ]
    step = max(1, settings.chunk_cells // width)
    starts = range(0, max(len(body), 1), step)
    tables = (table_of(body[start : start + step], header.names) for start in starts)
    return streamed(tables, (*notes, *header.notes))
