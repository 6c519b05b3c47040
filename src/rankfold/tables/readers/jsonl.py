"""JSON Lines: one object for each row."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.errors import DataError
from rankfold.tables import limits, names
from rankfold.tables.readers.lines import blocks_of
from rankfold.tables.readers.records import source_of, table_of
from rankfold.tables.readers.source import Source
from rankfold.tables.sources.files import File


def read_jsonl(file: File, settings: InputSettings) -> Source:
    return source_of(_tables(file, settings))


def _tables(file: File, settings: InputSettings) -> Iterator[pa.Table]:
    # Arrow's own reader refuses a column that mixes numbers and text, and rewrites dates.
    keys: dict[str, None] = {}
    size = max(2**16, 2 * settings.chunk_cells)
    for block in blocks_of(file, settings.encoding or "utf-8", size):
        records = [_record(line) for line in block.splitlines() if line.strip()]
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
            f"The line {line[:60].decode(errors='replace')!r} is not a whole JSON object. "
            "Expected JSON Lines: one object on each line."
        )
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for key, value in record.items()
    }
