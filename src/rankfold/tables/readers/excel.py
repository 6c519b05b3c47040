"""Workbooks."""

import zipfile
from collections.abc import Sequence
from typing import Any

from python_calamine import (
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import names
from rankfold.errors import ConfigError, DataError
from rankfold.tables import limits
from rankfold.tables.readers.raw import Leftovers, RawTable
from rankfold.tables.readers.records import read_grid
from rankfold.tables.sources.files import File, check_archive

_PEEK_ROWS = 100
"""A sheet without a row of numbers this far down is taken for notes."""
_EXACT_BELOW = 1e15
"""A sheet keeps 15 digits, so a larger whole number is no count or id."""


def read_excel(
    file: File, settings: InputSettings, known: Sequence[str], leftovers: Leftovers
) -> RawTable:
    with file.open_seekable() as stream:
        if zipfile.is_zipfile(stream):
            with zipfile.ZipFile(stream) as archive:
                check_archive(archive)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
    name = _choose_sheet(book, settings.sheet)
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    limits.require_at_most(
        limits.GRID_CELLS, sheet.height * sheet.width, "cells", "Save it as CSV or Parquet."
    )
    rows = [[*map(_as_shown, row)] for row in sheet.to_python()]
    above, left = sheet.start or (0, 0)
    for (top, first), (bottom, last) in merged:
        if top >= above and first >= left:
            _spread(rows[top - above : bottom - above + 1], first - left, last - left + 1)
    notes = [f"The sheet {name!r} was read."] if len(book.sheet_names) > 1 else []
    return read_grid(rows, file.name, settings, known, leftovers, notes, above)


def _spread(rows: list[list[Any]], first: int, end: int) -> None:
    """A merged cell is stored in its top left corner, and holds for all that it covers."""
    if rows and first < len(rows[0]):
        value = rows[0][first]
        # Text across columns is a title, or a group of names, which reaches to the next one.
        end = first + 1 if isinstance(value, str) else min(end, len(rows[0]))
        for row in rows:
            row[first:end] = [value] * (end - first)


def _as_shown(cell: Any) -> Any:
    """A sheet stores every number as a float, and an empty or error cell as empty text."""
    if type(cell) is float and cell.is_integer() and abs(cell) < _EXACT_BELOW:
        return int(cell)
    return None if cell == "" else cell


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> str:
    listed = ", ".join(map(repr, book.sheet_names))
    if wanted is not None:
        found = names.matching(wanted, book.sheet_names)
        if len(found) != 1:
            raise ConfigError(f"input.sheet is {wanted!r}, but the sheets are {listed}.")
        return found[0]
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(shown) == 1:
        return shown[0]
    tables = [name for name in shown if _holds_a_table(book, name)]
    if len(tables) != 1:
        raise DataError(
            f"{len(tables) or 'None'} of its sheets ({listed}) hold a table of numbers. "
            "Choose one with input.sheet."
        )
    return tables[0]


def _holds_a_table(book: CalamineWorkbook, name: str) -> bool:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=_PEEK_ROWS)
    return any(sum(str(cell).lstrip("-")[:1].isdigit() for cell in row) >= 2 for row in rows[1:])
