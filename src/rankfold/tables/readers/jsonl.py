"""JSON: one object for each row, on lines of their own or in an array."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import names
from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.tables.readers.lines import blocks_of
from rankfold.tables.readers.raw import RawTable, streamed
from rankfold.tables.readers.records import table_of
from rankfold.tables.sources.files import File
from rankfold.wording import LINE_SHOWN

_BYTES_PER_CELL = 2
"""Text to parse at once for each cell of a chunk. As Python values it grows about eightfold."""
_LEAST_BYTES = 2**16
"""The first block must show every key, however small the chunks."""


def read_jsonl(file: File, settings: InputSettings) -> RawTable:
    size = max(_LEAST_BYTES, _BYTES_PER_CELL * settings.chunk_cells)
    encoding = settings.encoding or "utf-8"
    with file.open() as stream:
        start = stream.read(_LEAST_BYTES)
        if start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n").startswith("["):
            content = start + stream.read(limits.JSON_BYTES)
            limits.require_at_most(
                limits.JSON_BYTES, len(content), "bytes or more", "Save it as JSON Lines."
            )
            return streamed(_tables(_array(content.decode(encoding), size)))
    lines = (block.splitlines() for block in blocks_of(file, encoding, size))
    return streamed(_tables([_record(line) for line in each if line.strip()] for each in lines))


def _array(text: str, size: int) -> Iterator[list[dict[str, Any]]]:
    rows = json.loads(text.removeprefix("\ufeff"))
    if rows and all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows):
        named = all(isinstance(cell, str) for cell in rows[0])
        header = names.distinct(rows.pop(0)) if named else names.numbered(len(rows[0]))
        rows = [dict(zip(header, row, strict=True)) for row in rows]
    if not all(isinstance(row, dict) for row in rows):
        raise DataError("Its JSON array must hold one object, or one equally long array, a row.")
    if rows:
        rows[0] = dict.fromkeys(chain.from_iterable(rows)) | rows[0]
    step = max(1, len(rows) * size // len(text))
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _tables(chunks: Iterable[list[dict[str, Any]]]) -> Iterator[pa.Table]:
    # Arrow's own reader refuses a column that mixes numbers and text, and rewrites dates.
    keys: dict[str, None] = {}
    for records in chunks:
        found = {key: None for record in records for key in record}
        keys = keys or found
        limits.check_columns(len(keys))
        if late := found.keys() - keys:
            raise DataError(
                f"The key {min(late)!r} first appears far down. Give the first row every key."
            )
        if keys:
            rows = [[*map(record.get, keys)] for record in records]
            yield table_of(rows, names.distinct(keys))
    if not keys:
        raise DataError("It is empty.")


def _record(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError:
        record = None
    if not isinstance(record, dict):
        raise DataError(
            f"The line {line[:LINE_SHOWN].decode(errors='replace')!r} is not a whole JSON object. "
            "Expected one object on each line, or an array of objects."
        )
    return record
