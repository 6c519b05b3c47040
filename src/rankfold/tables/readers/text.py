"""Delimited text. It is cut into blocks of whole rows, which Arrow parses side by side."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rankfold.config.input import DecimalMark, InputSettings
from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.tables.inference import numerals
from rankfold.tables.inference.header import find_header
from rankfold.tables.readers.lines import blocks_of, find_delimiter, find_encoding
from rankfold.tables.readers.raw import Piece, RawTable, sample_rows
from rankfold.tables.readers.records import read_grid
from rankfold.tables.sources.files import File

_HEAD_BYTES = 2**20
_HEAD_LINES = 12
_TITLE_ROWS = 40
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_text(file: File, settings: InputSettings, known: Sequence[str]) -> RawTable:
    encoding = settings.encoding or find_encoding(file)
    skipped = settings.skip_rows or 0
    lines = _first_lines(file, encoding, skipped)
    delimiter = settings.delimiter or find_delimiter([line.decode() for line in lines[skipped:]])
    notes = (
        []
        if encoding.startswith("utf")
        else [f"The text was read as {encoding}; if names look wrong, set input.encoding."]
    )
    if settings.transpose:
        grid = _whole_grid(file, encoding, delimiter, skipped)
        source = read_grid(grid, settings.model_copy(update={"skip_rows": None}), known, notes)
        return replace(source, delimiter=delimiter)

    rows: list[list[str]] = [[]] * skipped
    starts = [0] * skipped + [skipped]  # The line on which each row starts.
    for row, end in _split(lines[skipped:], delimiter):
        rows.append(row)
        starts.append(skipped + end)
        if len(rows) > skipped + _TITLE_ROWS + sample_rows(len(row)):
            break
    header = find_header(rows, settings, known)
    top, bottom = starts[header.first_data_row], starts[-1]
    head = b"".join(lines[top:bottom])
    spaced = delimiter != " " and head.count(f"{delimiter} ".encode()) * 2 > head.count(
        delimiter.encode()
    )
    parser = _Parser(header.names, delimiter, spaced, settings.missing_values)
    sample = parser.parse(head)
    cell_bytes = len(head) / max(1, sample.num_rows * sample.num_columns)
    size = max(1, int(settings.chunk_cells * min(cell_bytes or 8, 8)))

    def pieces(numbers: Sequence[str], mark: DecimalMark) -> Iterator[Piece]:
        typed = replace(parser, numbers=numbers, mark=mark)
        for block in blocks_of(file, encoding, size, sum(map(len, lines[:top]))):
            yield partial(typed.read, block)

    expected = 1 + file.size // size
    return RawTable(sample, pieces, None, expected, delimiter, (*notes, *header.notes))


def _first_lines(file: File, encoding: str, skipped: int) -> list[bytes]:
    lines: list[bytes] = []
    with closing(blocks_of(file, encoding, _HEAD_BYTES)) as blocks:
        for block in blocks:
            lines += (match[0] for match in islice(_LINE.finditer(block), skipped + 5000))
            if len(lines) >= skipped + _HEAD_LINES:
                break
    return lines


def _split(lines: Sequence[bytes], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row's fields, and how many lines have been read by its end."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    text = map(bytes.decode, map(_single_blanks, lines) if delimiter == " " else lines)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != " ")
    return ((row, reader.line_num) for row in reader)


def _whole_grid(file: File, encoding: str, delimiter: str, skipped: int) -> list[list[str]]:
    lines: list[bytes] = []
    cells = 0
    for block in blocks_of(file, encoding, _HEAD_BYTES):
        cells += (_single_blanks(block) if delimiter == " " else block).count(delimiter.encode())
        limits.require_at_most(limits.GRID_CELLS, cells, "cells or more", "Save it untransposed.")
        lines += _LINE.findall(block)
    rows = [row for row, _ in _split(lines[skipped:], delimiter) if any(map(str.strip, row))]
    if len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1:
        rows[0].insert(0, "")  # R writes no name above its row names.
    for row in rows:
        if len(row) != len(rows[-1]):
            raise _ragged(delimiter.join(row), len(row), len(rows[-1]))
    return rows


def _single_blanks(block: bytes) -> bytes:
    """Blank-separated text with one blank between fields and none around a line."""
    codes = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    codes = codes[(codes != 32) | np.append(False, codes[:-1] > 32)]
    return bytes(codes[(codes != 32) | np.append(codes[1:] > 32, False)].data)


def _ragged(line: str, found: int, expected: int) -> DataError:
    return DataError(
        f"The line {line[:60]!r} has {found} fields where the others have {expected}. "
        "The file may be cut short, hold a footnote or a stray quote, or need input.delimiter."
    )


@dataclass(frozen=True)
class _Parser:
    names: Sequence[str]
    delimiter: str
    spaced: bool
    """A blank follows each delimiter."""
    gaps: Sequence[str]
    numbers: Sequence[str] = ()
    mark: DecimalMark = "."

    def read(self, block: bytes, _: Collection[str]) -> list[pa.Table]:
        return [self.parse(block)]

    def parse(self, block: bytes) -> pa.Table:
        if self.delimiter == " ":
            block = _single_blanks(block)
        elif self.spaced:
            block = block.replace(f'{self.delimiter} "'.encode(), f'{self.delimiter}"'.encode())
        if self.numbers:
            try:
                table = self._arrow(block, self.numbers)
                if not _blank_rows(table).any():
                    return table
            except pa.ArrowInvalid:
                pass  # Some cell is no plain number. As text it can be read, or reported.
        try:
            table = self._arrow(block, ())
        except pa.ArrowInvalid:
            codecs.decode(block)  # Says more than Arrow does, if the encoding is the cause.
            raise
        blank = _blank_rows(table)
        return table.filter(~blank) if blank.any() else table

    def _arrow(self, block: bytes, numbers: Sequence[str]) -> pa.Table:
        ragged = []

        def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f" \t\x1a`{self.delimiter}"):
                ragged.append(row)
            return "error" if ragged else "skip"

        quoted = b'"' in block
        kinds = dict.fromkeys(self.names, pa.string()) | dict.fromkeys(numbers, pa.float64())
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block or b"\n"),
                pyarrow.csv.ReadOptions(column_names=self.names, block_size=self._stride(block)),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=quoted,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=kinds,
                    null_values=[*numerals.GAPS, "nan", "n/a", "null", *self.gaps],
                    decimal_point=self.mark,
                ),
            )
        except pa.ArrowInvalid:
            if ragged:
                raise _ragged(ragged[0].text, ragged[0].actual_columns, len(self.names)) from None
            raise
        if quoted and table.num_rows:
            _check_quotes_closed(table, block)
        if self.spaced:
            columns = [_without_first_blank(column) for column in table.columns]
            return pa.table(columns, names=self.names)
        return table

    def _stride(self, block: bytes) -> int:
        """Bytes for Arrow to parse at once: few enough to stay in cache, but at least a line."""
        stride = max(2**20, 4096 * len(self.names))
        half = stride // 2
        starts = range(0, len(block) - half, half)
        lined = all(block.find(b"\n", start, start + half) >= 0 for start in starts)
        return stride if lined else len(block) + 1


def _without_first_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_ltrim(column, " ") if column.type == pa.string() else column


def _check_quotes_closed(table: pa.Table, block: bytes) -> None:
    """An open quote in the last column swallows the rows below it, and Arrow lets it."""
    last = table.column(table.num_columns - 1)[-1].as_py()
    if isinstance(last, str) and last and block.endswith(b'"' + last.replace('"', '""').encode()):
        raise DataError(f"The quote before {last[:40]!r} is never closed. It may be cut short.")


def _blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(table.num_rows, bool)
    for column in table.columns:
        if column.type == pa.string():
            blank &= np.asarray(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        else:
            blank &= np.asarray(column.is_null())
        if not blank.any():
            break
    return blank
