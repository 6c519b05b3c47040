"""What arrives as a stream of Arrow batches: Arrow files, Delta Lake tables and frames."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pandas.core.arrays.arrow.extension_types
import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import names
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.tables import limits
from rankfold.tables.readers.raw import RawTable, cells_per_row, streamed
from rankfold.tables.readers.records import column_of
from rankfold.tables.sources.files import File
from rankfold.tables.sources.locations import expand, explain

INDEX = "the pandas index"
_FILE_MAGIC = b"ARROW1"
"""Begins Arrow's file format, and not its stream format."""


@dataclass(frozen=True)
class PandasIndex:
    """pandas stores an index as columns, except that a range is only described in metadata."""

    labels: Mapping[str, str]
    counted: tuple[str, range] | None = None

    @classmethod
    def of(cls, schema: pa.Schema, rows: int | None) -> Self:
        stored, counted = [], None
        for level in (schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(level, str):
                stored += [names.tidy(level)] * (level in schema.names)
            elif level["name"] is not None:  # Without a name, a range only numbers the rows.
                name = names.distinct([*schema.names, str(level["name"])])[-1]
                values = range(level["start"], level["stop"], level["step"])
                # A tool that filters rows keeps the metadata, which is then wrong.
                if rows in (None, len(values)):
                    stored, counted = [name], (name, values)
        return cls(dict.fromkeys(stored, INDEX), counted)

    def restored(self, tables: Iterable[pa.Table], start: int = 0) -> Iterator[pa.Table]:
        for table in tables:
            if self.counted:
                name, values = self.counted
                positions = np.arange(start, start + table.num_rows)
                table = table.add_column(0, name, pa.array(values.start + values.step * positions))
            start += table.num_rows
            yield table


@contextmanager
def random_access(file: File) -> Iterator[Any]:
    native = file.path and not file.is_packed
    with pa.OSFile(str(file.path)) if native else file.open_seekable() as stream:
        yield stream


def read_arrow(file: File, settings: InputSettings) -> RawTable:
    with ExitStack() as stack:
        stack.enter_context(file.unchanged(file.version()))
        stream = stack.enter_context(random_access(file))
        indexed = stream.read(len(_FILE_MAGIC)) == _FILE_MAGIC
        stream.seek(0)
        reader = pa.ipc.open_file(stream) if indexed else pa.ipc.open_stream(stream)
        opened = stack.pop_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with opened:
            yield from (
                map(reader.get_batch, range(reader.num_record_batches)) if indexed else reader
            )

    return _read_batches(reader.schema, batches(), settings)


def read_delta(file: File, settings: InputSettings) -> RawTable:
    try:
        import deltalake
    except ImportError:
        raise ConfigError("It is a Delta Lake table: pip install 'rankfold[delta]'.") from None
    address = file.location.address

    @contextmanager
    def reaching() -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            if not file.location.is_remote:
                raise
            raise RankfoldError(f"It cannot be read: {explain(error, address)}.") from None

    with reaching():
        table = deltalake.DeltaTable(expand(address) if file.location.is_remote else address)
        # One partition, so that the rows come in the same order each time.
        scan = table.scan(session_config={"datafusion.execution.target_partitions": 1})
        reader = pa.RecordBatchReader.from_stream(scan)

    def batches() -> Iterator[pa.RecordBatch]:
        with reaching():
            yield from reader

    labels = dict.fromkeys(table.metadata().partition_columns, "a partition of the table")
    note = f"Version {table.version()} of the Delta Lake table was read."
    return _read_batches(reader.schema, batches(), settings, labels, [note])


def read_frame(frame: Any, settings: InputSettings) -> RawTable:
    if hasattr(frame, "collect"):  # Polars' lazy frame.
        frame = frame.collect()
    if hasattr(frame, "iloc"):
        frame = from_pandas(frame)
    try:
        reader = pa.RecordBatchReader.from_stream(frame)
    except (TypeError, pa.ArrowInvalid):
        raise DataError(f"A {type(frame).__name__} is not a table of rows and columns.") from None
    return _read_batches(reader.schema, reader, settings)


def from_pandas(frame: Any) -> pa.Table:
    """Arrow itself refuses repeated names, sparse columns, and numbers mixed with words."""
    frame = pd.DataFrame(frame)
    levels = (name if isinstance(name, tuple) else (name,) for name in frame.columns)
    frame = frame.set_axis(names.distinct(" ".join(map(str, each)) for each in levels), axis=1)
    for name, kind in frame.dtypes.items():
        if isinstance(kind, pd.SparseDtype):
            frame[name] = frame[name].sparse.to_dense()
        elif pd.api.types.is_object_dtype(kind) or isinstance(kind, pd.CategoricalDtype):
            try:
                pa.array(frame[name], from_pandas=True)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
                cells = frame[name].astype(object).where(frame[name].notna(), None)
                frame[name] = pd.arrays.ArrowExtensionArray(column_of(cells.tolist()))
    return pa.Table.from_pandas(frame)


def _read_batches(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    settings: InputSettings,
    labels: Mapping[str, str] | None = None,
    notes: Iterable[str] = (),
) -> RawTable:
    limits.check_columns(len(schema))
    columns = names.distinct(schema.names)
    index = PandasIndex.of(schema, None)
    # Few of Arrow's functions take the string views that Polars and Delta Lake give.
    plain = pa.schema(zip(columns, map(_without_views, schema.types), strict=True))

    def tables() -> Iterator[pa.Table]:
        empty = True
        for batch in batches:
            table = pa.Table.from_batches([batch]).rename_columns(columns)
            step = max(1, settings.chunk_cells // cells_per_row(table))
            for start in range(0, table.num_rows, step):
                empty = False
                part = table.slice(start, step)
                yield part if part.schema.types == plain.types else part.cast(plain)
        if empty:
            yield plain.empty_table()

    return streamed(index.restored(tables()), notes, {**index.labels, **(labels or {})})


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return pa.dictionary(pa.int32(), pa.string())
    return pa.string() if kind == pa.string_view() else kind
