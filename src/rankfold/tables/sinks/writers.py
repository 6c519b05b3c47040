"""The output formats: how each writes a part, and how it joins the parts."""

import csv
import gzip
import io
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rankfold.errors import ConfigError
from rankfold.tables.blocks import is_text

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
"""What Excel holds, less a row for the names."""
_EXACT_IN_EXCEL = 10**15
"""It keeps 15 digits of a number, so a longer id goes as text."""


class Writer(Protocol):
    is_typed: ClassVar[bool]

    def write_part(self, table: pa.Table, path: Path) -> None: ...

    def join(self, parts: Sequence[Path], schema: pa.Schema, path: Path) -> None: ...


def writer_for(extension: str, rows: int) -> Writer:
    if extension == ".xlsx":
        _require_room(rows, _SHEET_ROWS, "rows")
        return _Excel()
    if extension == ".parquet":
        return _Parquet()
    if extension in (".arrow", ".feather"):
        return _Arrow()
    return _Text("\t" if extension.startswith(".tsv") else ",", extension.endswith(".gz"))


@dataclass(frozen=True)
class _Text:
    delimiter: str
    packed: bool
    is_typed: ClassVar[bool] = False

    def write_part(self, table: pa.Table, path: Path) -> None:
        columns = [_printable(column) for column in table.columns]
        texts = [column for column in columns if column.type == pa.string()]
        special = f'["\r\n{self.delimiter}]'
        # Arrow quotes either every text or none.
        quote = any(pc.any(pc.match_substring_regex(text, special)).as_py() for text in texts)
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            delimiter=self.delimiter,
            quoting_style="needed" if quote else "none",
        )
        with pa.output_stream(path, compression="gzip" if self.packed else None) as stream:
            pyarrow.csv.write_csv(pa.table(columns, table.column_names), stream, options)

    def join(self, parts: Sequence[Path], schema: pa.Schema, path: Path) -> None:
        line = io.StringIO()
        names = _defused(pa.array(schema.names)).to_pylist()
        csv.writer(line, delimiter=self.delimiter, lineterminator="\n").writerow(names)
        header = line.getvalue().encode()
        with path.open("wb") as whole:
            whole.write(gzip.compress(header, mtime=0) if self.packed else header)
            for part in parts:
                with part.open("rb") as stream:
                    shutil.copyfileobj(stream, whole, 2**20)
                part.unlink()


def _printable(column: pa.ChunkedArray) -> Any:
    kind = column.type
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_nan(column), None, column)
    is_plain = pa.types.is_primitive(kind) and not pa.types.is_duration(kind)
    return column if is_plain or pa.types.is_decimal(kind) else _defused(as_text(column))


def as_text(column: Any) -> Any:
    """Any cells in words that read back: Arrow itself prints a period or a duration as a count."""
    kind = column.type
    if is_text(kind):
        return column.cast(pa.string())
    if _needs_pandas(kind):
        cells = [None if pd.isna(cell) else str(cell) for cell in column.to_pandas()]
    else:
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
    return pa.array(cells, pa.string())


def _needs_pandas(kind: pa.DataType) -> bool:
    """A duration, a period or an interval."""
    return pa.types.is_duration(kind) or (
        isinstance(kind, pa.ExtensionType) and kind.extension_name.startswith("pandas.")
    )


def _defused(text: Any) -> Any:
    """With an apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(text, r"^\s*[-=+@]")
    if not pc.any(risky).as_py():
        return text
    harmless = pc.match_substring_regex(text, r"^\s*(-+|\+|[-+][\d.,]+([eE][-+]?\d+)?%?)\s*$")
    marked = pc.binary_join_element_wise("'", text, "")
    return pc.if_else(pc.and_not(risky, harmless), marked, text)


class _Arrow:
    is_typed: ClassVar[bool] = True

    def write_part(self, table: pa.Table, path: Path) -> None:
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table)

    def join(self, parts: Sequence[Path], schema: pa.Schema, path: Path) -> None:
        with self._open(path, schema) as writer:
            for table in _tables(parts):
                writer.write_table(table.cast(schema))

    def _open(self, path: Path, schema: pa.Schema) -> Any:
        return pa.ipc.new_file(str(path), schema)


class _Parquet(_Arrow):
    def _open(self, path: Path, schema: pa.Schema) -> Any:
        import pyarrow.parquet

        # Scores never repeat, so a dictionary or a compressor would only cost time.
        others = [field.name for field in schema if not pa.types.is_floating(field.type)]
        packing = dict.fromkeys(others, "snappy") or "none"
        return pyarrow.parquet.ParquetWriter(
            path, schema, use_dictionary=others, compression=packing
        )


class _Excel(_Arrow):
    def join(self, parts: Sequence[Path], schema: pa.Schema, path: Path) -> None:
        from xlsxwriter.exceptions import FileCreateError

        try:
            self._write(parts, schema, path)
        except FileCreateError as error:  # It wraps the disk's error in one of its own.
            raise error.args[0] from None

    def _write(self, parts: Sequence[Path], schema: pa.Schema, path: Path) -> None:
        import xlsxwriter

        _require_room(len(schema), _SHEET_COLUMNS, "columns")
        options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
        with xlsxwriter.Workbook(path, options) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            styles = {
                date: book.add_format({"num_format": "yyyy-mm-dd"}),
                datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            }
            for row, cells in enumerate(_rows(parts, schema)):
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, styles)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[Any, Any]) -> None:
    if cell is None or cell == "" or cell != cell:
        return
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif (
        math.isfinite(cell)
        if isinstance(cell, float)
        else type(cell) is int and abs(cell) < _EXACT_IN_EXCEL
    ):
        sheet.write_number(row, column, cell)
    elif isinstance(cell, date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
        sheet.write_datetime(row, column, cell, styles[date if type(cell) is date else datetime])
    else:  # Always as a string, which is never run as a formula.
        text = str(cell)
        _require_room(len(text), _CELL_CHARACTERS, "characters in a cell")
        if text.startswith("<r>") and text.endswith("</r>"):
            # In one piece, XlsxWriter would take this for markup.
            sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row, column, text)


def _tables(parts: Sequence[Path]) -> Iterator[pa.Table]:
    for part in parts:
        with pa.OSFile(str(part)) as stream:
            yield pa.ipc.open_stream(stream).read_all()
        part.unlink()


def _rows(parts: Sequence[Path], schema: pa.Schema) -> Iterator[Sequence[Any]]:
    yield schema.names
    for table in _tables(parts):
        columns = [as_text(each) if _needs_pandas(each.type) else each for each in table.columns]
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _require_room(found: int, limit: int, unit: str) -> None:
    if found > limit:
        raise ConfigError(
            f"The result has {found:,} {unit}, and Excel holds {limit:,}. Write .csv or .parquet."
        )
