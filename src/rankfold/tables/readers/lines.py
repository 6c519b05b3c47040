"""A text file as blocks of whole lines in UTF-8, and those as records and fields."""

import codecs
import csv
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs.numerals import DATE_OR_TIME
from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.tables.inference.times import dates_of
from rankfold.tables.sources.files import File

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_OTHER_SCRIPTS = ("cp1251", "cp949", "cp932", "gb18030", "big5")
"""Their words are runs of high bytes. Offered without one, they turn "°C" into a character."""
_ENCODING_SAMPLE = 2**20
"""Bytes: the header and thousands of rows."""
_DIALECT_LINES, _DIALECT_SAMPLE = 20, 4000
"""Lines and characters from which the delimiter is found. The library is slow on more."""
_TOP_LINES = 300
"""Those are chosen among so many, which reach past all but the rarest preamble."""
_IN_CACHE = 2**18
"""Bytes that are compared at once, so that the results stay in the processor's cache."""
_REACH_AMONG_STRAYS = 2**16
"""How far a closing quote is sought once one has strayed, or each line could search them all."""
_BLANKS = " \t\xa0\x1a"
"""The last is the mark with which DOS ends a file."""
_NUMERAL = re.compile(rb"(?<![\w.])\d[\d.]*+(?!\w)")
_FIELD_NUMBER = re.compile(rb' *"*[-+]?[\d.,]*\d"* *')
_SPLIT_NUMBERS = re.compile(r"(^|,)[-\d.]+([ ;\t|]+[-\d.]+)+(,|$)")
"""As in `1,5 2,5`, where the commas may well be inside the numbers."""
_SPACE = ord(" ")
"""The ends of lines have lower codes, and all that is printed has higher ones."""


def find_encoding(file: File) -> str:
    with file.open() as stream:
        lines = stream.read(_ENCODING_SAMPLE).splitlines(keepends=True)
    sample = b"".join(line for line in lines if not line.isascii() or b"\0" in line)
    if not sample:
        return "utf-8"
    import chardet

    offered = _ENCODINGS + _OTHER_SCRIPTS * bool(re.search(rb"[\x80-\xff]{3}", sample))
    found = chardet.detect(sample, max_bytes=_ENCODING_SAMPLE, include_encodings=offered)
    if found["encoding"] is None:
        raise DataError(
            "It is not text. If it is Parquet, Excel or another kind of table, "
            "give it that extension or set input.format. If it is text, set input.encoding."
        )
    return codecs.lookup(found["encoding"]).name


def blocks_of(file: File, encoding: str, size: int, skip: int = 0) -> Generator[bytes]:
    """Blocks of whole lines and about `size` bytes, after the first `skip` bytes."""
    with file.open() as raw:
        stream = pa.transcoding_input_stream(
            pa.PythonFile(raw, "r"), encoding.removesuffix("-sig"), "utf-8"
        )
        rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        stream.read(max(0, skip - len(rest)))
        rest = rest[skip:]
        while fresh := stream.read(max(size, len(rest))):
            # A last carriage return may be half of a line's end.
            if end := fresh.rfind(b"\n") + 1 or fresh.rfind(b"\r", 0, -1) + 1:
                yield b"".join([rest, memoryview(fresh)[:end]])
            rest = fresh[end:] if end else rest + fresh
            if len(rest) > limits.LINE_BYTES:
                raise DataError(
                    f"It has a line of more than {limits.LINE_BYTES >> 20} MB, which is the limit."
                )
        if rest:
            yield rest


def count_lines(block: bytes) -> int:
    """As `splitlines` would, but at the speed of memory."""
    ends = 0
    for start in range(0, len(block), _IN_CACHE):
        codes = np.frombuffer(block, np.uint8)[start : start + _IN_CACHE + 1]
        feeds = codes == ord("\n")
        ends += int(np.count_nonzero(feeds[:_IN_CACHE]))
        if block.find(b"\r", start, start + _IN_CACHE) >= 0:
            ends += int(np.count_nonzero((codes[:-1] == ord("\r")) & ~feeds[1:]))
    return ends + (block[-1:] not in b"\n")


def count_numbers(line: bytes) -> int:
    """Roughly, before the delimiter is known."""
    return len(_NUMERAL.findall(line, 0, _DIALECT_SAMPLE))


@dataclass(frozen=True)
class Records:
    """Lines, of which those that a quoted cell spans are joined."""

    texts: list[bytes]
    lines: Sequence[int]
    """For each record and for the end, how many lines come before it."""
    strays: set[int]
    """The positions of the lines with a quote that cannot be believed."""
    rest: bytes = b""
    """From a quote that is still open, to the end."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    spaced: bool
    """A blank follows each delimiter."""
    quotes: bool | None

    @classmethod
    def of(cls, lines: Sequence[bytes], settings: InputSettings) -> Self:
        sample = _table_lines(lines)
        delimiter = settings.delimiter or _find_delimiter(sample)
        text = "\n".join(sample)
        spaced = delimiter != " " and 2 * text.count(f"{delimiter} ") > text.count(delimiter)
        return cls(delimiter, spaced, settings.quotes)

    def tidy(self, block: bytes) -> bytes:
        """The same lines, without the blanks that Arrow would take for text."""
        if self.delimiter == " " and block:
            codes = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
            codes = codes[(codes != _SPACE) | np.append(False, codes[:-1] > _SPACE)]
            return bytes(codes[(codes != _SPACE) | np.append(codes[1:] > _SPACE, False)].data)
        mark = self.delimiter.encode()
        return block.replace(mark + b' "', mark + b'"') if self.spaced else block

    def is_quoted(self, text: bytes) -> bool:
        return self.quotes is not False and b'"' in text

    def fields(self, record: bytes, stray: bool = False) -> list[str]:
        text = record.decode().rstrip("\r\n")
        if stray or not self.is_quoted(record):
            cells = text.split(self.delimiter)
            padded = any(blank in text for blank in _BLANKS if blank != self.delimiter)
            return [cell.strip(_BLANKS) for cell in cells] if padded else cells
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        try:
            return [cell.strip() for cell in next(csv.reader([text], delimiter=self.delimiter))]
        except csv.Error:
            return self.fields(record, stray=True)

    def width(self, record: bytes) -> int:
        bare = self._quoted.sub(b"", record) if self.is_quoted(record) else record
        return bare.count(self.delimiter.encode()) + 1

    def is_open(self, line: bytes) -> bool:
        """Whether a quoted cell goes on past its end."""
        return self.is_quoted(line) and not self._closed.fullmatch(line)

    def records(self, block: bytes, width: int | None = None, final: bool = True) -> Records:
        lines = block.splitlines(keepends=True)
        if not any(map(self.is_open, lines)):
            return Records(lines, range(len(lines) + 1), set())
        texts: list[bytes] = []
        strays: set[int] = set()
        starts, offset = [0], 0
        while starts[-1] < len(lines):
            text = lines[starts[-1]]
            if self.is_open(text):
                reach = _REACH_AMONG_STRAYS if strays else limits.LINE_BYTES
                whole = self._closed.match(block, offset, offset + reach)
                whole = whole if whole and len(whole[0]) < reach else None
                if not whole and not final and len(block) - offset < reach:
                    break
                if whole and (self.quotes or self._is_one_record(whole[0], width)):
                    text = whole[0]
                else:
                    strays.add(len(texts))
            texts.append(text)
            starts.append(starts[-1] + len(text.splitlines()))
            offset += len(text)
        return Records(texts, starts, strays, block[offset:])

    def _is_one_record(self, record: bytes, width: int | None) -> bool:
        """Or else two stray quotes, such as ditto marks, have swallowed the lines between them."""
        mark, found = self.delimiter.encode(), self.width(record)
        found = min(found, width or found)
        for cell in self._quoted.finditer(record):
            if len(cell[0].splitlines()) == 1:
                continue
            fields = re.split(rb"\r\n|[\r\n%s]" % re.escape(mark), inside := cell[0][1:-1])
            in_prose = len(re.findall(re.escape(mark.strip()) + rb" [^\d\s+-]", inside))
            count, breaks = inside.count(mark), len(cell[0].splitlines()) - 1
            # Where the file has no blank after its delimiters, those with one are punctuation.
            is_prose = 2 * in_prose > count and not (self.spaced or mark.isspace())
            has_number = not is_prose and any(map(_FIELD_NUMBER.fullmatch, fields))
            is_regular = count == breaks * (found - 1) > 1 and not in_prose
            holds_record = is_regular or (has_number and count >= found - 1)
            opens_cell = has_number and mark in inside and not fields[-1]
            ends_cell = record[cell.end() :].lstrip(b" " * (mark != b" "))[:1] in mark + b"\r\n"
            if holds_record or opens_cell or not ends_cell:
                return False
        return True

    @cached_property
    def _quoted(self) -> re.Pattern[bytes]:
        """A quote counts only at the start of a field, so that 5" is a length."""
        return re.compile(rb'(?<![^%s])"(?:[^"]++|"")*+"' % re.escape(self.delimiter.encode()))

    @cached_property
    def _closed(self) -> re.Pattern[bytes]:
        mark = re.escape(self.delimiter.encode())
        field = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^%s\r\n]*+' % mark
        return re.compile(rb"%s(?:%s%s)*+(?:\r\n?|\n|\Z)" % (field, mark, field))


def _table_lines(lines: Sequence[bytes]) -> list[str]:
    """The last lines of the stretch that has the numbers, so neither titles nor footnotes."""
    filled = [line for line in lines[:_TOP_LINES] if line.strip()]
    filled = [line for line in filled if not line.startswith((b"#", b"!"))] or filled
    if not filled:
        raise DataError("It is empty.")
    counts = np.array([*map(count_numbers, filled)])
    usual = np.median(np.repeat(counts, counts)) if counts.any() else 0
    first, last = np.flatnonzero(2 * counts > usual - (usual == 0))[[0, -1]]
    # The header helps where there are few rows.
    chosen = filled[max(0, first - (last - first < 2)) : last + 1][-_DIALECT_LINES:]
    return [line.decode().strip(" \r\n") for line in chosen]


def _spaces_are_in_dates(sample: str, delimiter: str) -> bool:
    """Those of "28. 2. 2024 8:00 PM" outnumber the delimiters of a narrow table."""
    cells = {cell for line in sample.splitlines() for cell in line.split(delimiter) if " " in cell}
    return all(map(DATE_OR_TIME.match, cells)) and not dates_of(pd.Series([*cells]))[0].hasnans


def _find_delimiter(lines: Sequence[str]) -> str:
    sample = ""
    # Half of a quoted cell would turn the quotes below it inside out.
    for line in reversed([line for line in lines if line.count('"') % 2 == 0] or lines):
        sample = f"{line[:_DIALECT_SAMPLE]}\n{sample}"
        if len(sample) > _DIALECT_SAMPLE:
            break
    candidates = [each for each in ",;\t| " if each in sample]
    if " " in candidates and any(_spaces_are_in_dates(sample, each) for each in candidates[:-1]):
        candidates.remove(" ")
    if len(candidates) < 2:  # Nothing to choose, and the library takes 0.2 s to import.
        return "".join(candidates) or ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=candidates)
    doubtful = all(map(_SPLIT_NUMBERS.search, lines))
    if dialect is None or (dialect.delimiter == "," and doubtful):
        raise DataError("What separates its fields is unclear. Set input.delimiter.")
    return str(dialect.delimiter or ",")
