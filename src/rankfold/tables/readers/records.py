"""Rows of Python values, as workbooks, databases and JSON give them, turned into Arrow."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.tables.inference.extent import PassedOver
from rankfold.tables.inference.form import Row
from rankfold.tables.inference.header import find_header
from rankfold.tables.readers.raw import Leftovers, RawTable, sample_rows, streamed

Grid = Sequence[Sequence[Any]]
CELL_COST = 16
"""How many times more memory a Python value takes than a float, with its copies."""
PREAMBLE_ROWS = 1000
"""The longest preamble that is looked past. Those of atmospheric data run to some hundreds."""
NO_HEADER = "No header was found, so the columns are named column_1, column_2, ..."

_TYPED: tuple[set[type], ...] = ({int, float}, {str}, {bool}, {date}, {datetime}, {time}, {Decimal})
_ENTRIES = {int, float, type(None)}
"""A list of only these is a vector, whose entries become columns."""
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_PREAMBLE_IN_SAMPLES = 4
"""Every row of a sheet is as wide as its table, so a wide one's preamble is sought less far."""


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


def table_of(records: Grid, names: Sequence[str]) -> pa.Table:
    columns = zip(*records, strict=True) if records else [()] * len(names)
    return pa.table([column_of(column) for column in columns], names=list(names))


def read_grid(
    rows: Grid,
    name: str,
    settings: InputSettings,
    known: Sequence[str],
    leftovers: Leftovers,
    notes: Iterable[str] = (),
    above: int = 0,
) -> RawTable:
    """A table somewhere in equally long rows, which come after `above` empty ones."""
    skipped = max(above, settings.skip_rows or 0)
    start = settings.first_line and max(0, settings.first_line - 1 - skipped)
    rows = rows[skipped - above : settings.last_line and max(0, settings.last_line - above)]
    if settings.transpose:
        rows = list(zip(*rows[start:], strict=True))
        settings, start, skipped = settings.model_copy(update={"last_line": None}), None, 0
        name = f"{name}, once transposed"
    texts = _Texts(rows)
    width = len(rows[0]) if rows else 1
    preamble = min(PREAMBLE_ROWS, _PREAMBLE_IN_SAMPLES * sample_rows(width))
    head = (start or 0) + preamble + sample_rows(width) // 2
    header = find_header(texts[:head], settings, known, start and min(start, len(rows)))

    body, extent = _Texts(rows[header.start :]), header.extent
    blank = [not any(each is not None and str(each).strip() for each in row) for row in body.rows]
    doubtful = (
        at
        for at, row in enumerate(body.rows)
        if blank[at]
        or (
            extent.header
            and as_text(row[-1]).strip() == extent.header[-1]
            and body[at] == extent.header
        )
    )
    outside, end, further = extent.sort_out(body, doubtful, final=True)
    data = [body.rows[at] for at in range(end) if not blank[at] and at not in outside]

    passed = PassedOver()
    inside = (header.start + at for at in sorted(outside) if at < end)
    for at in (*range(header.start), *inside):
        if at not in header.named:
            passed.add(skipped + at + 1, texts[at])
    rest = ((skipped + at + 1, texts[at]) for at in range(header.start + end, len(rows)))
    passed.add_rest(rest, len(data) if further else None)
    leftovers.passed_over += passed.sentences(name, further)

    step = max(1, settings.chunk_cells // width)
    starts = range(0, max(len(data), 1), step)
    tables = (table_of(data[start : start + step], header.names) for start in starts)
    return streamed(tables, (*notes, *[NO_HEADER] * (not header.named)))


@dataclass(frozen=True)
class _Texts(Sequence[Row]):
    """Rows of values, turned into text only when they are looked at."""

    rows: Grid

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return list(_Texts(self.rows[position]))
        return [as_text(cell).strip() for cell in self.rows[position]]
