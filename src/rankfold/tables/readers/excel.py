"""Workbooks."""

import zipfile
from collections.abc import Sequence
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rankfold.config.input import InputSettings
from rankfold.errors import ConfigError, DataError
from rankfold.tables import limits, names
from rankfold.tables.readers.raw import RawTable
from rankfold.tables.readers.records import read_grid
from rankfold.tables.sources.files import File, check_archive


def read_excel(file: File, settings: InputSettings, known: Sequence[str]) -> RawTable:
    with file.open_seekable() as stream:
        if zipfile.is_zipfile(stream):
            with zipfile.ZipFile(stream) as archive:
                check_archive(archive)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
    name = _choose_sheet(book, settings.sheet)
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    limits.require_at_most(
        limits.GRID_CELLS, sheet.height * sheet.width, "cells", "Save it as CSV or Parquet."
    )
    # With `skip_rows`, rows count from the top of the sheet, as the user sees them.
    cells = sheet.to_python(skip_empty_area=settings.skip_rows is None)
    notes = [f"The sheet {name!r} was read."] if len(book.sheet_names) > 1 else []
    return read_grid([[*map(_as_shown, row)] for row in cells], settings, known, notes)


def _as_shown(cell: Any) -> Any:
    """A sheet stores every number as a float, and an empty or error cell as empty text."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 1e15:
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
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=100)
    return any(sum(str(cell).lstrip("-")[:1].isdigit() for cell in row) >= 2 for row in rows[1:])
