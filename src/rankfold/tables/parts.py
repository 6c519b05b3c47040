"""Where the rows of an opened table wait: in memory, in a spool, or in their own file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from rankfold.core.model.cells import Array, Matrix, is_sparse
from rankfold.core.model.inputs import InputSchema
from rankfold.errors import DataError
from rankfold.tables.blocks import Block, Converter, as_series
from rankfold.tables.readers.raw import Piece
from rankfold.tables.sources.files import File


class Part(Protocol):
    """Consecutive rows. A part pickles, so that a cluster's worker can read it."""

    @property
    def rows(self) -> int: ...

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        """Blocks, none of them empty, with these columns as numbers and these as cells."""


@dataclass(frozen=True)
class InMemory:
    block: Block
    positions: Mapping[str, int]

    @property
    def rows(self) -> int:
        return self.block.rows

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        wanted = [self.positions[name] for name in numbers]
        yield Block(_columns(self.block.values, wanted), self.block.cells)

    def spill(self, path: Path) -> "Spooled":
        self.block.values.T.tofile(path)
        cells = pa.table(self.block.cells)
        with pa.ipc.new_stream(f"{path}.arrow", cells.schema) as writer:
            writer.write_table(cells)
        return Spooled(path, self.rows, self.positions)


def _columns(values: Matrix, wanted: Sequence[int]) -> Matrix:
    start = wanted[0] if wanted else 0
    if wanted == list(range(start, start + len(wanted))):
        return values if len(wanted) == values.shape[1] else values[:, start : start + len(wanted)]
    return values[:, wanted] if is_sparse(values) else values.T[wanted].T


@dataclass(frozen=True)
class Spooled:
    """Raw floats, column after column, and the cells in an Arrow file beside them."""

    path: Path
    rows: int
    positions: Mapping[str, int]

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        if not self.path.exists():
            raise DataError(
                f"A worker cannot see {self.path.parent}. "
                "Set input.spool to a folder that all the machines share."
            )
        # Mapped, so that only the wanted columns are read. Writes stay in this process.
        stored = np.memmap(self.path, np.float64, "c", shape=(len(self.positions), self.rows))
        values = _columns(np.asarray(stored).T, [self.positions[name] for name in numbers])
        table = pa.ipc.open_stream(pa.memory_map(f"{self.path}.arrow")).read_all()
        yield Block(values, dict(zip(table.column_names, table.columns, strict=True)))


@dataclass(frozen=True)
class InPlace:
    file: File
    piece: Piece
    converter: Converter
    rows: int = 0

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        needed = self.converter.needed((*numbers, *cells))
        with self.file.blamed():
            for table in self.piece(needed):
                if table.num_rows:
                    yield self.converter.convert(table, numbers, cells)


@dataclass(frozen=True)
class Filtered:
    """A part without the `marked` rows, or with only those."""

    part: Part
    marked: Array
    only: bool

    @property
    def rows(self) -> int:
        return len(self.marked) if self.only else self.part.rows - len(self.marked)

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        start = 0
        for block in self.part.read(numbers, cells):
            chosen = np.isin(np.arange(start, start + block.rows), self.marked) == self.only
            start += block.rows
            if chosen.any():
                yield block if chosen.all() else block.take(np.flatnonzero(chosen))


@dataclass(frozen=True)
class Blanked:
    """A part in which text among the numbers of these columns is a gap."""

    part: Part
    columns: frozenset[str]

    @property
    def rows(self) -> int:
        return self.part.rows

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        chosen = np.array([name in self.columns for name in numbers], bool)
        for block in self.part.read(numbers, cells):
            yield Block(blanked(block.values, chosen), block.cells)


def blanked(values: Array, columns: Array) -> Array:
    return np.where(np.isinf(values) & columns, np.nan, values)


@dataclass(frozen=True)
class Encoded:
    """A part whose categories are read as their codes, which are known only after the scan."""

    part: Part
    inputs: InputSchema
    categories: frozenset[str]

    @property
    def rows(self) -> int:
        return self.part.rows

    def read(self, numbers: Sequence[str], cells: Sequence[str]) -> Iterator[Block]:
        is_category = np.array([name in self.categories for name in numbers], bool)
        labelled = [name for name in numbers if name in self.categories]
        plain = [name for name in numbers if name not in self.categories]
        for block in self.part.read(plain, (*cells, *labelled)):
            values = np.empty((block.rows, len(numbers)), order="F")
            values[:, ~is_category] = block.values
            for position, name in zip(np.flatnonzero(is_category), labelled, strict=True):
                values[:, position] = self.inputs.codes_of(name, as_series(block.cells[name]))
            yield Block(values, block.cells)
