"""Parquet files, read where they lie."""

import math
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import names
from rankfold.tables import limits
from rankfold.tables.readers.arrow import PandasIndex, random_access
from rankfold.tables.readers.raw import RawTable, sample_rows, streamed
from rankfold.tables.sources.files import File

_PAGE_BYTES = 3 * 2**20
"""What a column's reader holds, at the usual sizes: a page and a dictionary, packed and not."""
_READER_BYTES = 320 * 2**20
"""The most that one worker's open columns may take."""
_BAND_COLUMNS = 64
"""As many columns as stay well under `_READER_BYTES`."""
_SMALLER_CHUNKS = 4
"""Times smaller, where the open columns take most of a worker's memory already."""
_BUFFER_BYTES = 2**14
"""For each open column: enough for a page's header. Without a buffer, Arrow reads a column's whole
row group at once."""
_FOOTERS = 4
"""Files are read in order, so workers are in only a few at a time."""


def read_parquet(file: File, settings: InputSettings) -> RawTable:
    version = file.version()
    with _parquet(file, version) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
    limits.check_columns(len(schema))
    columns = dict(zip(names.distinct(schema.names), schema.names, strict=True))
    index = PandasIndex.of(schema, footer.num_rows)
    if not footer.num_rows:
        return streamed(iter([schema.empty_table().rename_columns(list(columns))]))
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    width = _cells_per_row(max(groups, key=lambda group: group.num_rows))
    step = max(1, settings.chunk_cells // width)

    runs: dict[int, list[int]] = {}  # Of row groups, by the position of their first row.
    start = end = 0
    for number, group in enumerate(groups):
        if end + group.num_rows - start > step:
            start = end
        runs.setdefault(start, []).append(number)
        end += group.num_rows
    largest = max(group.total_byte_size for group in groups)
    reader_bytes = min(largest, len(columns) * _PAGE_BYTES)
    too_wide = reader_bytes > _READER_BYTES
    if not too_wide and 2 * reader_bytes > _READER_BYTES:
        step = 1 + step // _SMALLER_CHUNKS
    pieces = [
        _RowGroups(file, version, run, columns, step, index, start) for start, run in runs.items()
    ]
    if too_wide:
        tables = (table for piece in pieces for table in piece.in_bands(settings.spool))
        return streamed(tables, labels=index.labels)
    sample = next(replace(pieces[0], step=sample_rows(width))(columns))
    rows = None if file.is_packed or file.download else footer.num_rows
    return RawTable(sample, lambda *_: pieces, rows, len(pieces), labels=index.labels)


def _cells_per_row(group: pq.RowGroupMetaData) -> int:
    """A list counts for its entries, since each becomes a column."""
    cells = sum(group.column(number).num_values for number in range(group.num_columns))
    return int(max(1, cells // group.num_rows))


@dataclass(frozen=True)
class _RowGroups:
    file: File
    version: object
    groups: Sequence[int]
    columns: dict[str, str]
    """Each column's tidy name, and its name in the file."""
    step: int
    index: PandasIndex
    start: int

    def __call__(self, needed: Collection[str]) -> Iterator[pa.Table]:
        return self.index.restored(self._stored(needed), self.start)

    def _stored(self, needed: Collection[str]) -> Iterator[pa.Table]:
        repeated = len(set(self.columns.values())) < len(self.columns)
        chosen = [name for name in self.columns if repeated or name in needed]
        chosen = chosen or list(self.columns)[:1]  # A table without columns forgets its length.
        stored = None if repeated else [self.columns[name] for name in chosen]
        with _parquet(self.file, self.version) as parquet:
            # Arrow's threads would help only where one long row group leaves workers idle.
            alone = len(self.groups) == parquet.num_row_groups
            rows = sum(parquet.metadata.row_group(each).num_rows for each in self.groups)
            step = math.ceil(rows / math.ceil(rows / self.step)) if rows else 1  # no short last one
            for batch in parquet.iter_batches(step, self.groups, stored, use_threads=alone):
                yield pa.Table.from_batches([batch.rename_columns(chosen)])

    def in_bands(self, spool: Path | None) -> Iterator[pa.Table]:
        """The same rows by way of the disk, for a row group too long and wide to open at once."""
        columns = list(self.columns)
        with ExitStack() as stack:
            bands = []
            for start in range(0, len(columns), _BAND_COLUMNS):
                band = stack.enter_context(tempfile.TemporaryFile(dir=spool))
                writer = None
                for table in self._stored(columns[start : start + _BAND_COLUMNS]):
                    writer = writer or pa.ipc.new_stream(band, table.schema)
                    writer.write_table(table)
                band.seek(0)
                bands.append(pa.ipc.open_stream(band))
            tables = (
                pa.table([each for batch in batches for each in batch.columns], names=columns)
                for batches in zip(*bands, strict=True)
            )
            yield from self.index.restored(tables, self.start)


@contextmanager
def _parquet(file: File, version: object) -> Iterator[pq.ParquetFile]:
    with file.unchanged(version), random_access(file) as stream:
        yield pq.ParquetFile(
            stream,
            metadata=_footer(file, version),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's year 9999 overflows.
        )


@lru_cache(maxsize=_FOOTERS)
def _footer(file: File, version: object) -> pq.FileMetaData:
    """Parsed once for each `version`: a footer grows with the rows, and so do the pieces."""
    with random_access(file) as stream:
        return pq.read_metadata(stream)
