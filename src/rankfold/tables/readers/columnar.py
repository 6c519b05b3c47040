"""Parquet and Arrow files, read where they lie."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from rankfold.config.input import InputSettings
from rankfold.tables import limits, names
from rankfold.tables.readers.records import source_of
from rankfold.tables.readers.source import Source, sample_rows
from rankfold.tables.sources.files import File

_PAGE_BYTES = 3 * 2**20
"""What a column's reader holds, at the usual sizes: a page and a dictionary, packed and not."""
_READER_BYTES = 320 * 2**20
_BAND_COLUMNS = 64


def read_parquet(file: File, settings: InputSettings) -> Source:
    visit = uuid4().hex
    with _parquet(file, visit) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
    limits.check_columns(len(schema))
    columns = dict(zip(names.distinct(schema.names), schema.names, strict=True))
    step = max(1, settings.chunk_cells // max(1, len(columns)))

    runs: list[list[int]] = [[]]
    rows = largest = 0
    for index in range(footer.num_row_groups):
        group = footer.row_group(index)
        if rows and rows + group.num_rows > step:
            runs.append([])
            rows = 0
        runs[-1].append(index)
        rows += group.num_rows
        largest = max(largest, group.total_byte_size)
    reader_bytes = min(largest, len(columns) * _PAGE_BYTES)
    too_wide = reader_bytes > _READER_BYTES
    if not too_wide and 2 * reader_bytes > _READER_BYTES:
        step = 1 + step // 4  # The open columns take most of a worker's memory already.
    pieces = [_RowGroups(file, visit, run, columns, step) for run in runs if run]

    if not pieces:
        return source_of(iter([schema.empty_table().rename_columns(list(columns))]))
    if too_wide:
        return source_of(table for piece in pieces for table in piece.in_bands(settings.spool))
    first = _RowGroups(file, visit, runs[0], columns, sample_rows(len(columns)))
    sample = next(first(columns), schema.empty_table().rename_columns(list(columns)))
    return Source(
        sample, lambda *_: pieces, None if file.is_packed else footer.num_rows, len(pieces)
    )


@dataclass(frozen=True)
class _RowGroups:
    file: File
    visit: str
    groups: Sequence[int]
    columns: dict[str, str]
    """Each column's tidy name, and its name in the file."""
    step: int

    def __call__(self, needed: Collection[str]) -> Iterator[pa.Table]:
        repeated = len(set(self.columns.values())) < len(self.columns)
        chosen = [name for name in self.columns if repeated or name in needed]
        stored = None if repeated else [self.columns[name] for name in chosen]
        with _parquet(self.file, self.visit) as parquet:
            # Arrow's threads would help only where one long row group leaves workers idle.
            alone = len(self.groups) == parquet.num_row_groups
            for batch in parquet.iter_batches(self.step, self.groups, stored, use_threads=alone):
                yield pa.Table.from_batches([batch.rename_columns(chosen)])

    def in_bands(self, spool: Path | None) -> Iterator[pa.Table]:
        """The same rows by way of the disk, for a row group too long and wide to open at once."""
        columns = list(self.columns)
        with ExitStack() as stack:
            bands = []
            for start in range(0, len(columns), _BAND_COLUMNS):
                band = stack.enter_context(tempfile.TemporaryFile(dir=spool))
                writer = None
                for table in self(columns[start : start + _BAND_COLUMNS]):
                    writer = writer or pa.ipc.new_stream(band, table.schema)
                    writer.write_table(table)
                band.seek(0)
                bands.append(pa.ipc.open_stream(band))
            for batches in zip(*bands, strict=True):
                yield pa.table([each for batch in batches for each in batch.columns], names=columns)


@contextmanager
def _random_access(file: File) -> Iterator[Any]:
    native = not (file.is_packed or file.location.is_remote)
    with pa.OSFile(file.location.address) if native else file.open_seekable() as stream:
        yield stream


@contextmanager
def _parquet(file: File, visit: str) -> Iterator[pq.ParquetFile]:
    with _random_access(file) as stream:
        yield pq.ParquetFile(
            stream, metadata=_footer(file, visit), buffer_size=2**16, pre_buffer=False
        )


@lru_cache(maxsize=4)
def _footer(file: File, visit: str) -> pq.FileMetaData:
    """Parsed once for each `visit`: a footer grows with the rows, and so do the pieces."""
    with _random_access(file) as stream:
        return pq.read_metadata(stream)


def read_arrow(file: File, settings: InputSettings) -> Source:
    return source_of(_arrow_tables(file, settings.chunk_cells))


def _arrow_tables(file: File, cells: int) -> Iterator[pa.Table]:
    with _random_access(file) as stream:
        indexed = stream.read(6) == b"ARROW1"
        stream.seek(0)
        reader = pa.ipc.open_file(stream) if indexed else pa.ipc.open_stream(stream)
        limits.check_columns(len(reader.schema))
        columns = names.distinct(reader.schema.names)
        step = max(1, cells // max(1, len(columns)))
        empty = True
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if indexed else reader:
            for start in range(0, batch.num_rows, step):
                empty = False
                yield pa.Table.from_batches([batch.slice(start, step)]).rename_columns(columns)
        if empty:
            yield reader.schema.empty_table().rename_columns(columns)
