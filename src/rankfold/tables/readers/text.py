"""Delimited text. Arrow parses each block, and only a block with odd lines is looked into."""

import codecs
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rankfold.config.input import CELL_BYTES, InputSettings
from rankfold.core.model.inputs import numerals
from rankfold.core.model.inputs.numerals import DecimalSeparator
from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.tables.inference.extent import Extent, PassedOver
from rankfold.tables.inference.form import Form, Row, kind_of
from rankfold.tables.inference.header import find_header
from rankfold.tables.readers.lines import (
    Dialect,
    Records,
    blocks_of,
    count_lines,
    count_numbers,
    find_encoding,
)
from rankfold.tables.readers.raw import (
    Leftovers,
    Piece,
    RaggedLine,
    RawTable,
    piece_of,
    sample_rows,
)
from rankfold.tables.readers.records import NO_HEADER, PREAMBLE_ROWS, read_grid
from rankfold.tables.sources.files import File
from rankfold.wording import counted

_HEAD_BYTES = 2**20
"""One read of this mostly holds all the lines that show the table."""
_FOOTER_LINES = 1000
"""The most that are held back, until it is known whether data or the end follows them."""
_DIGITS = b"0123456789"
_FILLER = b' \t\r\n\x1a"`'
"""A line of only these and delimiters is blank."""
_DATA_DIGITS = 0.25
"""A preamble has numbers too, but in few of its lines are they more than this share."""
_USUAL_FIELD = 8
"""Bytes, with the delimiter: a line's length tells its width before it is split."""
_FOOTER_BYTES = 200
"""Of a line after the table, only enough to quote is decoded."""
_LEAST_STRIDE, _STRIDE_PER_COLUMN = 2**20, 4096
"""Bytes: Arrow's own block size, and enough of each column to repay making an array of it."""


def read_text(
    file: File, settings: InputSettings, known: Sequence[str], leftovers: Leftovers
) -> RawTable:
    encoding = settings.encoding or find_encoding(file)
    notes = [f"The text was read as {encoding}; if names look wrong, set input.encoding."]
    notes *= not encoding.startswith("utf")
    skipped = max(settings.skip_rows or 0, (settings.first_line or 0) - PREAMBLE_ROWS)
    offset, lines = _first_lines(file, encoding, skipped, settings.last_line)
    dialect = Dialect.of(lines, settings)
    if settings.transpose:
        blocks = _until(blocks_of(file, encoding, _HEAD_BYTES, offset), skipped, settings.last_line)
        grid = _transposed_grid(blocks, skipped, dialect, settings, file.name, leftovers)
        whole = settings.model_copy(update=dict.fromkeys(["skip_rows", "first_line", "last_line"]))
        raw = read_grid(grid, file.name, whole, known, leftovers, notes)
        return replace(raw, delimiter=dialect.delimiter)

    head = dialect.records(dialect.tidy(b"".join(lines)))
    rows = list(_Rows(head, dialect))
    start = settings.first_line and bisect_left(head.lines, settings.first_line - 1 - skipped)
    header = find_header(rows, settings, known, start and min(start, len(rows)))
    top = head.lines[header.start]
    parser = _Parser(header.names, dialect, settings.missing_values)

    def body(leftovers: Leftovers) -> _Body:
        passed = PassedOver()
        for position in range(header.start):
            if position not in header.named:
                passed.add(skipped + head.lines[position] + 1, rows[position])
        return _Body(file.name, parser, header.extent, leftovers, passed, skipped + top + 1)

    first = b"".join(lines[top:])
    sample = body(Leftovers(keep_ragged=True)).sample(first)
    cell_bytes = len(first) / max(1, (len(lines) - top) * len(header.names))
    size = max(1, int(settings.chunk_cells * min(cell_bytes or CELL_BYTES, CELL_BYTES)))

    def pieces(numbers: Sequence[str], mark: DecimalSeparator) -> Iterator[Piece]:
        blocks = blocks_of(file, encoding, size, offset + sum(map(len, lines[:top])))
        typed = replace(body(leftovers), parser=replace(parser, numbers=numbers, mark=mark))
        return map(piece_of, typed.tables(_until(blocks, skipped + top, settings.last_line)))

    notes += [NO_HEADER] * (not header.named)
    return RawTable(sample, pieces, None, 1 + file.size // size, dialect.delimiter, tuple(notes))


def _first_lines(file: File, encoding: str, skip: int, last: int | None) -> tuple[int, list[bytes]]:
    """The bytes in the first `skip` lines, and enough lines after them to show the table."""
    offset = numbered = size = 0
    lines: list[bytes] = []
    with closing(blocks_of(file, encoding, _HEAD_BYTES)) as blocks:
        every = (line for block in _until(blocks, 0, last) for line in block.splitlines(True))
        for position, line in enumerate(every):
            if position < skip:
                offset += len(line)
                continue
            lines.append(line)
            size += len(line)
            numbered += _digits_in(line) > _DATA_DIGITS * len(line)
            enough = numbered > sample_rows(max(count_numbers(line), len(line) // _USUAL_FIELD))
            if (
                enough
                or len(lines) > 2 * PREAMBLE_ROWS
                or (size > limits.LINE_BYTES and len(lines) > 2)
            ):
                break
    return offset, lines


def _digits_in(line: bytes) -> int:
    return len(line) - len(line.translate(None, _DIGITS))


def _until(blocks: Iterable[bytes], before: int, last: int | None) -> Iterator[bytes]:
    """The blocks, which come after `before` lines, up to the end of line `last`."""
    for block in blocks:
        if last is not None and (before := before + count_lines(block)) >= last:
            lines = block.splitlines(keepends=True)
            yield b"".join(lines[: max(0, len(lines) - before + last)])
            return
        yield block


@dataclass(frozen=True)
class _Rows(Sequence[Row]):
    """Records, split into fields only when they are looked at."""

    records: Records
    dialect: Dialect

    def __len__(self) -> int:
        return len(self.records.texts)

    def __getitem__(self, position: Any) -> Any:
        return self.dialect.fields(self.records.texts[position], position in self.records.strays)


@dataclass
class _Body:
    """One pass over the lines below the header."""

    name: str
    parser: "_Parser"
    extent: Extent
    leftovers: Leftovers
    passed: PassedOver
    line: int
    """The number of the next line."""
    rows: int = 0
    waiting: bytes = field(default=b"", repr=False)
    """Lines whose part is not yet known or, once the table has ended, those after it."""
    further: bool = False

    def sample(self, head: bytes) -> pa.Table:
        table = self._look_into(self.parser.dialect.tidy(head), final=True)
        return table.slice(0, sample_rows(table.num_columns))

    def tables(self, blocks: Iterator[bytes]) -> Iterator[pa.Table]:
        dialect = self.parser.dialect
        for block in map(dialect.tidy, blocks):
            block, self.waiting = self.waiting + block, b""
            end = self._data_end(block)
            if end:
                yield self._table(block[:end])
            self.waiting += block[end:]
            if self.further:
                break
        if self.waiting and not self.further:
            yield self._look_into(self.waiting, final=True)
        rest = (line for block in chain([self.waiting], blocks) for line in block.splitlines())
        filler = _FILLER + dialect.delimiter.encode()
        cells = ([line.strip(filler)[:_FOOTER_BYTES].decode(errors="replace")] for line in rest)
        self.passed.add_rest(enumerate(cells, self.line), self.rows if self.further else None)
        self.leftovers.passed_over += self.passed.sentences(self.name, self.further)

    def _data_end(self, block: bytes) -> int:
        """Where the last line of data ends. The lines after it may be a footer."""
        newline, end = b"\n" if b"\n" in block else b"\r", len(block)
        for _ in range(_FOOTER_LINES):
            start = block.rfind(newline, 0, max(0, end - 1)) + 1
            if not end or self.extent.is_data(self.parser.dialect.fields(block[start:end])):
                return end
            end = start
        return len(block)

    def _table(self, block: bytes) -> pa.Table:
        """The quick way: Arrow's word is taken, unless its rows show a sign of something odd."""
        try:
            table = self.parser.parse(block)
        except pa.ArrowInvalid:
            return self._look_into(block, final=False)
        lines, quoted = count_lines(block), self.parser.dialect.is_quoted(block)
        header = dict(enumerate(self.extent.header[1 : table.num_columns], 1))
        if (
            _has_row(table, dict.fromkeys(range(table.num_columns), ""))
            or (header and _has_row(table, header))
            # After an empty line a section may start, but its names would not parse as numbers.
            or (lines > table.num_rows and pa.float64() not in table.schema.types)
            or (quoted and _ends_open(table, block))
            or (quoted and lines > table.num_rows and self._may_hold_records(table))
        ):
            return self._look_into(block, final=False)
        self.line += lines
        self.rows += table.num_rows
        return table

    def _may_hold_records(self, table: pa.Table) -> bool:
        """Whether a cell of several lines has a delimiter that is not plainly one of prose."""
        fields = rf"\x{{{ord(self.parser.dialect.delimiter):x}}}([^ ]| \PL| ?$)"
        texts = (column for column in table.columns if column.type == pa.string())
        cells = (each.filter(pc.match_substring_regex(each, r"[\r\n]")) for each in texts)
        return any(pc.any(pc.match_substring_regex(each, fields)).as_py() for each in cells)

    def _look_into(self, block: bytes, final: bool) -> pa.Table:
        dialect, width = self.parser.dialect, len(self.parser.names)
        mark = dialect.delimiter.encode()
        records = dialect.records(block, width, final)
        texts, rows = records.texts, _Rows(records, dialect)
        widths = np.array([*map(dialect.width, texts)], int)
        blank = np.array([not text.strip(_FILLER + mark) for text in texts], bool)
        ragged = ~blank & (widths != width) & (widths != self.extent.form.width)
        ragged[list(records.strays)] = True
        doubtful = ragged.copy()
        for position in (np.flatnonzero(blank[:-1] & ~blank[1:]) + 1).tolist():
            text = texts[position]
            doubtful[position] |= 2 * _digits_in(text) < len(text)
        if longest := max(self.extent.header, key=len, default="").encode():
            for position in (at for at, text in enumerate(texts) if longest in text):
                doubtful[position] |= rows[position][1:] == self.extent.header[1:]
        skipped, end, self.further = self.extent.sort_out(
            rows, np.flatnonzero(doubtful).tolist(), final
        )

        for position in np.flatnonzero(ragged[:end]).tolist():
            if position not in skipped:
                self._set_aside(records, position, widths[position])
        for position in sorted(at for at in skipped if at < end):
            self.passed.add(self.line + records.lines[position], rows[position])
        used = ~(blank | ragged)
        used[list(skipped)] = False
        self.waiting = b"".join([*texts[end:], records.rest])
        for position in np.flatnonzero(used & (widths < width)).tolist():  # Without the comment.
            texts[position] = texts[position].rstrip(b"\r\n") + mark + b"\n"
        table = self.parser.parse(b"".join([texts[at] for at in np.flatnonzero(used[:end])]))
        self.line += records.lines[end]
        self.rows += table.num_rows
        return table

    def _set_aside(self, records: Records, position: int, found: int) -> None:
        if position in records.strays:
            problem = "has a stray quote, which is never closed or would swallow the rows below"
            cure = (
                "If quotes are plain characters here, as ditto marks are, set input.quotes to "
                "false. If a cell really holds those lines, set it to true."
            )
        else:
            problem = (
                f"has {counted(found, 'field')} where the others have {self.extent.form.width:,}"
            )
            cure = (
                "The file may be cut short. If it is not, set input.delimiter, or "
                "input.last_line if the table ends above that line."
            )
        text = records.texts[position].decode().rstrip("\r\n")
        line = self.line + records.lines[position]
        self.leftovers.add_ragged(RaggedLine(self.name, line, text, problem), cure)


@dataclass(frozen=True)
class _Parser:
    names: Sequence[str]
    dialect: Dialect
    gaps: Sequence[str]
    numbers: Sequence[str] = ()
    mark: DecimalSeparator = "."

    def parse(self, block: bytes) -> pa.Table:
        if not block:
            return pa.schema(dict.fromkeys(self.names, pa.string())).empty_table()
        if self.numbers:
            try:
                return self._arrow(block, self.numbers)
            except pa.ArrowInvalid:
                pass  # Some cell is no plain number. As text it can be read, or reported.
        try:
            return self._arrow(block, ())
        except pa.ArrowInvalid:
            codecs.decode(block)  # Says more than Arrow does, if the encoding is the cause.
            raise

    def _arrow(self, block: bytes, numbers: Sequence[str]) -> pa.Table:
        quoted = self.dialect.is_quoted(block)
        kinds = dict.fromkeys(self.names, pa.string()) | dict.fromkeys(numbers, pa.float64())
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=self.names, block_size=self._stride(block)),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=kinds,
                null_values=[*numerals.GAPS, "nan", "n/a", "null", *self.gaps],
                decimal_point=self.mark,
            ),
        )
        if self.dialect.spaced:
            columns = [_without_first_blank(column) for column in table.columns]
            return pa.table(columns, names=self.names)
        return table

    def _stride(self, block: bytes) -> int:
        """Bytes for Arrow to parse at once: few enough to stay in cache, but at least a line."""
        stride = max(_LEAST_STRIDE, _STRIDE_PER_COLUMN * len(self.names))
        half = stride // 2
        starts = range(0, len(block) - half, half)
        lined = all(block.find(b"\n", start, start + half) >= 0 for start in starts)
        return stride if lined else len(block) + 1


def _without_first_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_ltrim(column, " ") if column.type == pa.string() else column


def _ends_open(table: pa.Table, block: bytes) -> bool:
    """Arrow lets a quote in the last column run to the end of the block."""
    last = table.columns[-1][-1].as_py() if table.num_rows else None
    return isinstance(last, str) and last.endswith(("\n", "\r", chr(block[-1])))


def _has_row(table: pa.Table, cells: dict[int, str]) -> bool:
    """Whether some row may have these cells in these columns. The first column mostly tells."""
    alike = np.ones(table.num_rows, bool)
    for position, cell in cells.items():
        column = table.column(position)
        if column.type == pa.string():
            alike &= np.asarray(pc.equal(pc.utf8_trim(column, _FILLER.decode()), cell))
        elif not cell:
            alike &= np.asarray(column.is_null())
        elif kind_of(cell) != "n":
            return False
        else:
            number = numerals.parse(pd.Series([cell], dtype="str"))[0]
            alike &= np.asarray(pc.equal(column, number).fill_null(False))
        if not alike.any():
            return False
    return True


def _transposed_grid(
    blocks: Iterable[bytes],
    skipped: int,
    dialect: Dialect,
    settings: InputSettings,
    name: str,
    leftovers: Leftovers,
) -> list[Row]:
    """The longest stretch of equally long lines. Around it there may be anything but numbers."""
    kept, cells = [], 0
    for block in map(dialect.tidy, blocks):
        cells += block.count(dialect.delimiter.encode())
        limits.require_at_most(limits.GRID_CELLS, cells, "cells or more", "Save it untransposed.")
        kept.append(block)
    records = dialect.records(b"".join(kept))
    lines = [
        (skipped + records.lines[at] + 1, row)
        for at, row in enumerate(_Rows(records, dialect))
        if any(row) and skipped + records.lines[at] + 1 >= (settings.first_line or 0)
    ]
    form = Form.of(
        (row for _, row in lines[-sample_rows(cells // max(1, len(lines))) :]),
        settings.missing_values,
    )
    runs = [list(run) for _, run in groupby(lines, lambda each: len(each[1]))]
    fitting = [at for at, run in enumerate(runs) if len(run[0][1]) == form.width]
    chosen = max(
        fitting, key=lambda at: sum(not form.is_comment(row) for _, row in runs[at]), default=0
    )
    table = runs.pop(chosen) if runs else []
    if chosen and len(runs[chosen - 1][-1][1]) == form.width - 1 > 1:
        line, row = runs[chosen - 1].pop()
        table.insert(0, (line, ["", *row]))  # R writes no name above its row names.
    passed = PassedOver()
    for line, row in chain.from_iterable(runs):
        if len(row) > 2 and form.is_data(row):
            raise DataError(
                f"Line {line:,} has numbers, but is not among the lines of {form.width:,} fields. "
                "The file may be cut short. If it is not, set input.skip_rows or input.last_line."
            )
        passed.add(line, row)
    leftovers.passed_over += passed.sentences(name, further=False)
    return [row for _, row in table]
