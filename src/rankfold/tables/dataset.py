"""An opened table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import accumulate
from operator import add
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from rankfold.core.model.cells import Array, Matrix, is_sparse
from rankfold.core.model.inputs import InputSchema, names, targets
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.inputs.traits import Storage
from rankfold.core.stats.chunks import Chunk, Merge, Table
from rankfold.engines import ArrayTable, Cluster, Threads
from rankfold.errors import ConfigError, DataError
from rankfold.tables import row_sketch
from rankfold.tables.blocks import Block, as_series
from rankfold.tables.digests import Digest, DigestingTable, cells_checksum
from rankfold.tables.layout import Layout
from rankfold.tables.parts import Blanked, Filtered, Part, blanked
from rankfold.tables.profile import Profile
from rankfold.tables.readers.raw import RaggedLine
from rankfold.tables.row_sketch import RowSketch
from rankfold.tables.scratch import Scratch


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    """The source, without its password."""
    columns: tuple[str, ...] = field(repr=False)
    """All those of the source, in its order."""
    layout: Layout
    reasons: Mapping[str, Reason]
    """Why each column that is not a feature is not."""
    notes: tuple[str, ...]
    """What was found out about the file, in sentences."""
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
    ragged: tuple[RaggedLine, ...] = field(repr=False, default=())
    """Lines with the wrong number of fields, which are no rows and await the quarantine."""
    dropped: Array = field(repr=False, default_factory=lambda: np.empty(0, int))
    """The positions in the source of the rows that were left out, ascending."""
    withheld: frozenset[str] = field(repr=False, default=frozenset())
    """Those of `absent` that the user has excluded from a batch."""
    is_single_precision: bool = False
    """Whether the source holds most of the features as 32-bit floats, as it does an embedding."""
    likely_labels: tuple[str, ...] = ()
    """Columns of a training table that look like its label, though none was named."""
    advice: tuple[str, ...] = ()
    """What the user may have overlooked, in sentences."""

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def features(self) -> tuple[str, ...]:
        return self.layout.features

    @property
    def inputs(self) -> InputSchema:
        return self.layout.inputs

    @property
    def carried(self) -> tuple[str, ...]:
        return tuple(self.types)

    @property
    def is_sparse(self) -> bool:
        return self.resident is not None and is_sparse(self.resident)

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
        return DigestingTable(partitions, shape, self.engine, self.memory, weights=self._weights)

    @property
    def row_sketch(self) -> RowSketch:
        """Of the features, whatever the chunks, the order of rows and columns, and the format."""
        return self._digest.sketch

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a fit depends on: the features and the columns asked for, in their order."""
        asked = {
            name: kind
            for name, kind in self.types.items()
            if self.reasons[name] in (Reason.KEPT, Reason.TARGET) and not pa.types.is_nested(kind)
        }
        checksum = partial(cells_checksum, asked)
        cells = self.map_merge(checksum, add, "Hashing", (), [*asked]) if asked else 0
        sums = self._digest.in_order, cells % row_sketch.MODULUS
        described = repr((self.features, dict(self.inputs.levels), sums))
        return xxhash.xxh3_128_hexdigest(described.encode())

    def row_hashes(self) -> Array:
        """Those that `row_sketch` is made of, one for each row."""
        hashed = partial(_row_hashes, self._weights)
        return np.concatenate(self.map_merge(hashed, add, "Hashing", self.features))

    @cached_property
    def _digest(self) -> Digest:
        if isinstance(table := self.numbers, DigestingTable) and table.found:
            return table.found[0]
        return table.map_merge(partial(Digest.of, self._weights), Digest.merge, "Hashing")

    @property
    def _weights(self) -> Array:
        return row_sketch.column_weights(self.features)

    def map_merge[Merged](
        self,
        function: Callable[[int, Block], Merged],
        merge: Merge[Merged],
        label: str,
        numbers: Sequence[str] = (),
        cells: Sequence[str] = (),
    ) -> Merged:
        """Summarise each block of these columns, given also the position of its first row."""
        summarise = partial(_summarise_part, function, merge, numbers, cells)
        return self.engine.map_merge(summarise, self.placed_parts, merge, label)

    def column(self, name: str, positions: Array | None = None) -> pa.Array:
        """A carried column or a category, as it was read: whole, or at these row positions."""
        found = names.matching(name, (*self.carried, *self.inputs.levels.keys() - self.absent))
        if len(found) != 1:
            hint = names.suggestion(name, self.carried) or "; add it to input.keep"
            raise ConfigError(f"{self.name} carries no column {name!r}{hint}.")
        kind = self.types.get(found[0], pa.string())
        chosen, order = (None, None) if positions is None else np.unique(positions, False, True)
        parts = self.parts if chosen is None else self._filtered(chosen, only=True)
        blocks = (block for part in parts for block in part.read((), found))
        chunks = [chunk for block in blocks for chunk in block.cells[found[0]].cast(kind).chunks]
        column = pa.chunked_array(chunks, kind).combine_chunks()
        return column if order is None else column.take(order)

    def codes(self, name: str) -> Array:
        """One integer for each row, equal where a carried column is."""
        column = self.column(name)
        return np.asarray(pc.dictionary_encode(column, "encode").indices)

    def target(self, name: str) -> Array:
        """Amounts as floats with NaN for no label, or class codes as integers with -1 for none."""
        is_stored = self.layout.target and names.key(name) == names.key(self.layout.target)
        classes = self.layout.classes if is_stored else self.classes(name)
        with _as_bad_data(self.name):
            return targets.target_of(name, self._series(name), classes, self.inputs)

    def classes(self, name: str) -> tuple[str, ...] | None:
        """Of a carried column as a target. None if it holds amounts."""
        column = self._series(name)
        if self.layout.types.get(name) is Storage.CATEGORY:
            column = column.astype("category")
        with _as_bad_data(self.name):
            return targets.classes_of(name, column, self.inputs)

    def _series(self, name: str) -> Any:
        return as_series(pa.chunked_array([self.column(name)]))

    def profile_of(self, features: Sequence[str]) -> Profile:
        """Of these features, from a pass of its own."""
        profile = partial(_profile, tuple(features))
        return self.map_merge(profile, Profile.merge, "Profiling", features)

    def row_numbers(self, positions: Array) -> Array:
        """From 1, and as in the source, where the rows that were left out still are."""
        kept_above = self.dropped - np.arange(len(self.dropped))
        return positions + np.searchsorted(kept_above, positions, "right") + 1

    def only(self, rows: Array) -> "Dataset":
        """Just these rows (ascending positions), to be written out. The profile is not redone."""
        return replace(self, parts=self._filtered(rows, only=True), resident=None)

    def without(self, rows: Array) -> "Dataset":
        """All but these rows (ascending positions)."""
        dropped = np.union1d(self.dropped, self.row_numbers(rows) - 1)
        rest = replace(self, parts=self._filtered(rows, only=False), resident=None, dropped=dropped)
        resident = self.resident
        if resident is not None:
            resident = resident[np.delete(np.arange(self.rows), rows)]
        return replace(rest, profile=rest.profile_of(self.features), resident=resident)

    def with_gaps_for_text(self, features: Sequence[str]) -> "Dataset":
        parts: list[Part] = [Blanked(part, frozenset(features)) for part in self.parts]
        chosen = np.isin(self.features, features)
        resident = None if self.resident is None else blanked(self.resident, chosen)
        rest = replace(self, parts=parts, resident=resident)
        return replace(rest, profile=rest.profile_of(self.features))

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


def _summarise_part[Merged](
    function: Callable[[int, Block], Merged],
    merge: Merge[Merged],
    numbers: Sequence[str],
    cells: Sequence[str],
    placed: tuple[int, Part],
) -> Merged:
    return reduce(merge, (function(*each) for each in placed_blocks(*placed, numbers, cells)))


def _profile(features: tuple[str, ...], _: int, block: Block) -> Profile:
    return Profile.of(block, features)


def _row_hashes(weights: Array, _: int, block: Block) -> list[Array]:
    return [row_sketch.row_hashes(block.values, weights)]


@contextmanager
def _as_bad_data(table: str) -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except ValueError as error:
        raise DataError(f"{table}: {error}") from None
