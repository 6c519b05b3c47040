"""From a reader's Arrow tables to numbers for the model and cells for the output."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rankfold.core.model.cells import Array, Matrix
from rankfold.core.model.inputs import InputSchema, lists, numerals
from rankfold.core.model.inputs.numerals import AmbiguousNumber, NumberReader
from rankfold.core.model.inputs.traits import Storage, Traits, traits_of
from rankfold.errors import DataError

_PARSED_AT_ONCE = 500_000
"""Cells of text: enough to make pandas' cost for each call negligible, in a few megabytes."""


@dataclass(frozen=True)
class Block:
    """Consecutive rows."""

    values: Matrix
    """Floats. NaN is a gap, and infinity is anything that is no finite number."""
    cells: Mapping[str, pa.ChunkedArray]
    """As in the source: the columns asked for, and any other with text among its numbers."""

    @property
    def rows(self) -> int:
        return int(self.values.shape[0])

    def take(self, rows: Array) -> "Block":
        cells = {name: column.take(rows) for name, column in self.cells.items()}
        return Block(self.values[rows], cells)

    def traits(self, numbers: Sequence[str], held: Sequence[str]) -> dict[str, Traits]:
        """Of the `held` columns, which the block has both as cells and among its `numbers`."""
        position = {name: index for index, name in enumerate(numbers)}
        cells = [self.cells[name] for name in held]
        storage = [storage_of(column.type) for column in cells]
        text = end_to_end(c for c, kind in zip(cells, storage, strict=True) if kind is Storage.TEXT)
        values = self.values.T[[position[name] for name in held]]
        return dict(zip(held, traits_of(values, storage, text), strict=True))


@dataclass(frozen=True)
class Converter:
    """Hands the columns of one file's tables to the input step, and copies plain numbers."""

    spelling: Mapping[str, str]
    """For each of our columns that the file has, its name there."""
    inputs: InputSchema
    """For its missing codes and list columns. In training the rest is not known yet."""
    reader: NumberReader
    labels: Collection[str]
    """Columns that are no amounts whatever they hold, and so have no say in the notation."""

    def after(self, sample: pa.Table) -> "Converter":
        """The converter that has learnt from a file's first rows how it writes numbers."""
        texts = {
            name: column
            for name, column in self._found(sample).items()
            if is_text(column.type) and name not in self.labels
        }
        if not texts or not sample.num_rows:
            return self
        with _asking_for_the_separator():
            return replace(self, reader=self.reader.after(end_to_end(texts.values()), [*texts]))

    def needed(self, names: Iterable[str]) -> set[str]:
        """The file's columns that hold these."""
        sources = (name if name in self.spelling else self._source(name) for name in names)
        return {self.spelling[name] for name in sources if name in self.spelling}

    def convert(self, table: pa.Table, numbers: Sequence[str], cells: Sequence[str]) -> Block:
        """A column that the file lacks is all gaps."""
        if (floats := self._as_floats(table, numbers)) is not None:
            return Block(self.inputs.with_gaps(floats), self._cells(table, cells))
        found = self._found(table)
        values = np.empty((table.num_rows, len(numbers)), order="F")
        texts: dict[str, int] = {}
        listed: dict[str, dict[int, int]] = {}
        untyped = {}
        for position, name in enumerate(numbers):
            if (column := found.get(name)) is None:
                if (source := self._source(name)) in found:
                    listed.setdefault(source, {})[position] = self._entries[name][1]
                else:
                    values[:, position] = np.nan
            elif is_number(column.type):
                _copy(column, values[:, position])
            else:
                untyped[name] = position
                if is_text(column.type):
                    texts[name] = position
                else:
                    values[:, position] = np.where(column.is_null(), np.nan, np.inf)
        for source, places in listed.items():
            entries = lists.entries_of(as_series(found[source]), self.inputs.lengths[source])
            values[:, [*places]] = entries[:, [*places.values()]]
        if table.num_rows:
            self._parse(found, texts, values)
        values = self.inputs.with_gaps(values)
        strays = [name for name, position in untyped.items() if np.isinf(values[:, position]).any()]
        return Block(values, self._cells(table, (*cells, *strays)))

    def _as_floats(self, table: pa.Table, numbers: Sequence[str]) -> Array | None:
        """In one call, if all are floats. A call for each column makes the threads queue."""
        places = {name: at for at, name in enumerate(table.schema.names)}
        chosen = [places.get(self.spelling.get(name), -1) for name in numbers]
        if not chosen or -1 in chosen or len(batches := table.select(chosen).to_batches()) != 1:
            return None
        if not set(batches[0].schema.types) <= {pa.float64(), pa.float32()}:
            return None
        return np.asarray(batches[0].to_tensor(null_to_nan=True, row_major=False), np.float64)

    def _cells(self, table: pa.Table, names: Iterable[str]) -> dict[str, pa.ChunkedArray]:
        absent, stored = pa.chunked_array([pa.nulls(table.num_rows)]), set(table.schema.names)
        own = {name: self.spelling.get(name) for name in names}
        return {name: table[each] if each in stored else absent for name, each in own.items()}

    @cached_property
    def _entries(self) -> dict[str, tuple[str, int]]:
        return {
            entry: (name, position)
            for name, length in self.inputs.lengths.items()
            for position, entry in enumerate(lists.entry_names(name, length))
        }

    def _source(self, name: str) -> str:
        return self._entries.get(name, (name,))[0]

    def _found(self, table: pa.Table) -> dict[str, pa.ChunkedArray]:
        stored = dict(zip(table.column_names, table.columns, strict=True))
        return {name: stored[own] for name, own in self.spelling.items() if own in stored}

    def _parse(
        self, found: Mapping[str, pa.ChunkedArray], positions: Mapping[str, int], values: Array
    ) -> None:
        step = max(1, _PARSED_AT_ONCE // len(values))
        for are_labels in (False, True):
            reader = NumberReader(self.reader.gaps, stated=".") if are_labels else self.reader
            alike = [name for name in positions if (name in self.labels) == are_labels]
            for start in range(0, len(alike), step):
                band = alike[start : start + step]
                with _asking_for_the_separator():
                    parsed = reader.read(end_to_end(found[name] for name in band), band)
                values[:, [positions[name] for name in band]] = parsed.T


@contextmanager
def _asking_for_the_separator() -> Iterator[None]:
    try:
        yield
    except AmbiguousNumber as error:
        raise DataError(f"{error} Set input.decimal to the decimal one, '.' or ','.") from None


def storage_of(kind: pa.DataType) -> Storage:
    if pa.types.is_dictionary(kind) or pa.types.is_boolean(kind):
        return Storage.CATEGORY
    if is_number(kind):
        return Storage.INTEGER if pa.types.is_integer(kind) else Storage.FLOAT
    if is_text(kind):
        return Storage.TEXT
    if pa.types.is_temporal(kind) or "period" in getattr(kind, "extension_name", ""):
        return Storage.TIME
    return Storage.NOTHING if pa.types.is_null(kind) else Storage.OTHER


def is_text(kind: pa.DataType) -> bool:
    return decoded(kind) in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    """True and false count, as 1 and 0."""
    kind, types = decoded(kind), pa.types
    return bool(
        types.is_floating(kind)
        or types.is_integer(kind)
        or types.is_decimal(kind)
        or types.is_boolean(kind)
    )


def decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def end_to_end(columns: Iterable[Any]) -> Any:
    """Every cell as one Series of strings, column after column."""
    text = pa.large_string()  # What pandas keeps its strings in.
    runs = groupby((chunk for column in columns for chunk in column.chunks), attrgetter("type"))
    chunks = [each for kind, run in runs for each in pa.chunked_array(run, kind).cast(text).chunks]
    return pd.Series(pa.concat_arrays(chunks or [pa.array([], text)]), dtype="str")


def as_series(column: pa.ChunkedArray) -> Any:
    """Without a Python object for each cell, and without making floats of integers."""
    if pa.types.is_dictionary(column.type) or is_text(column.type):
        return column.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def as_type(cells: Any, kind: pa.DataType) -> Any:
    """Carried cells as `kind`, which for text is text or the numbers that it plainly spells."""
    if is_text(cells.type) and kind != pa.string():
        values = numerals.parse(cells.cast(pa.string()).to_pandas())
        return pa.array(values, mask=~np.isfinite(values)).cast(kind)
    if pa.types.is_floating(cells.type) and pa.types.is_integer(kind):
        return pa.array(np.asarray(cells), from_pandas=True).cast(kind)
    return cells.cast(kind)


def _copy(column: pa.ChunkedArray, into: Array) -> None:
    if not pa.types.is_floating(column.type) and not pa.types.is_integer(column.type):
        column = column.cast(decoded(column.type))
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.string())  # The direct cast can be an ulp off.
        column = column.cast(pa.float64(), safe=False)
    if len(into):
        np.concatenate([part.to_numpy(zero_copy_only=False) for part in column.chunks], out=into)
