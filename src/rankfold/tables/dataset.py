"""An opened table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankfold.core.model.cells import Array, Matrix
from rankfold.core.model.inputs import InputSchema
from rankfold.core.stats.chunks import Chunk, Merge, Summary, Table
from rankfold.engines import ArrayTable, Cluster, PartitionedTable, Threads
from rankfold.errors import ConfigError
from rankfold.tables import names
from rankfold.tables.blocks import Block, missing_codes
from rankfold.tables.inference.roles import Layout
from rankfold.tables.parts import Filtered, Part
from rankfold.tables.profile import Profile
from rankfold.tables.scratch import Scratch


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    """The source, without its password."""
    columns: tuple[str, ...] = field(repr=False)
    """All those of the source, in its order."""
    layout: Layout
    reasons: Mapping[str, str]
    """Why each column that is not a feature is not."""
    notes: tuple[str, ...]
    """What was found out about the file, in sentences."""
    fingerprint: str
    profile: Profile = field(repr=False)
    types: Mapping[str, pa.DataType] = field(repr=False)
    """Of the carried columns, as they were read."""
    output_types: Mapping[str, pa.DataType] = field(repr=False)
    absent: frozenset[str] = field(repr=False)
    """Features of the model that this batch lacks."""
    parts: Sequence[Part] = field(repr=False)
    resident: Matrix | None = field(repr=False)
    engine: Threads | Cluster = field(repr=False)
    memory: int = field(repr=False)
    protected: tuple[Path, ...] = field(repr=False)
    """Files that no output may replace."""
    spool: Scratch | None = field(repr=False, default=None)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def features(self) -> tuple[str, ...]:
        return self.layout.features

    @property
    def inputs(self) -> InputSchema:
        codes = tuple(sorted(missing_codes(self.layout.missing_values)))
        return InputSchema(self.features, missing_codes=codes)

    @property
    def carried(self) -> tuple[str, ...]:
        return tuple(self.types)

    @property
    def placed_parts(self) -> list[tuple[int, Part]]:
        """Each part, after the position of its first row."""
        starts = accumulate((part.rows for part in self.parts), initial=0)
        return list(zip(starts, self.parts, strict=False))

    @cached_property
    def numbers(self) -> Table:
        if self.resident is not None and isinstance(self.engine, Threads):
            return ArrayTable(self.resident, self.engine)
        partitions = [partial(_chunks, self.features, *placed) for placed in self.placed_parts]
        shape = self.rows, len(self.features)
        return PartitionedTable(partitions, shape, self.engine, self.memory)

    def map_merge(
        self,
        function: Callable[[int, Block], Summary],
        merge: Merge[Summary],
        label: str,
        numbers: Sequence[str] = (),
        cells: Sequence[str] = (),
    ) -> Summary:
        """Summarise each block of these columns, given also the position of its first row."""
        summarise = partial(_summarise_part, function, merge, numbers, cells)
        return self.engine.map_merge(summarise, self.placed_parts, merge, label)

    def column(self, name: str, positions: Array | None = None) -> pa.Array:
        """A carried column: whole, or at these row positions."""
        found = names.matching(name, self.carried)
        if len(found) != 1:
            hint = names.suggestion(name, self.carried) or "; add it to input.keep"
            raise ConfigError(f"{self.name} carries no column {name!r}{hint}.")
        kind = self.types[found[0]]
        chosen, order = (None, None) if positions is None else np.unique(positions, False, True)
        parts = self.parts if chosen is None else self._filtered(chosen, only=True)
        blocks = (block for part in parts for block in part.read((), found))
        chunks = [chunk for block in blocks for chunk in block.cells[found[0]].cast(kind).chunks]
        column = pa.chunked_array(chunks, kind).combine_chunks()
        return column if order is None else column.take(order)

    def codes(self, name: str) -> Array:
        """One integer for each row, equal where a carried column is."""
        column = self.column(name)
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        return np.asarray(pc.dictionary_encode(column, "encode").indices)

    def only(self, rows: Array) -> "Dataset":
        """Just these rows (ascending positions), to be written out. The profile is not redone."""
        return replace(self, parts=self._filtered(rows, only=True), resident=None)

    def without(self, rows: Array) -> "Dataset":
        """All but these rows (ascending positions)."""
        rest = replace(self, parts=self._filtered(rows, only=False), resident=None)
        profile = rest.map_merge(
            partial(_profile, self.features), Profile.merge, "Profiling", self.features
        )
        left = np.delete(np.arange(self.rows), rows) if self.resident is not None else None
        resident = None if self.resident is None else self.resident[left]
        return replace(rest, profile=profile, resident=resident)

    def _filtered(self, rows: Array, only: bool) -> list[Part]:
        parts: list[Part] = []
        for start, part in self.placed_parts:
            first, end = np.searchsorted(rows, [start, start + part.rows])
            parts.append(Filtered(part, rows[first:end] - start, only))
        return [part for part in parts if part.rows]

    def close(self) -> None:
        if self.spool:
            self.spool.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def placed_blocks(
    start: int, part: Part, numbers: Sequence[str], cells: Sequence[str]
) -> Iterator[tuple[int, Block]]:
    for block in part.read(numbers, cells):
        yield start, block
        start += block.rows


def _chunks(features: Sequence[str], start: int, part: Part) -> Iterator[Chunk]:
    return (Chunk(first, block.values) for first, block in placed_blocks(start, part, features, ()))


def _summarise_part(
    function: Callable[[int, Block], Summary],
    merge: Merge[Summary],
    numbers: Sequence[str],
    cells: Sequence[str],
    placed: tuple[int, Part],
) -> Summary:
    return reduce(merge, (function(*each) for each in placed_blocks(*placed, numbers, cells)))


def _profile(features: tuple[str, ...], _: int, block: Block) -> Profile:
    return Profile.of(block, features)
