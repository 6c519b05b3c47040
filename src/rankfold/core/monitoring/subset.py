"""Some of a table's rows, whether it is in memory or not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from rankfold.core.model.cells import Array, Matrix, dense
from rankfold.core.stats.chunks import Chunk, Engine, Merge, Table


def as_slice(positions: Array) -> slice | Array:
    """If they are consecutive, which spares a copy."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions


def rows_at(table: Table, positions: Array) -> Matrix:
    """In the order given. A table that is not in memory is read once."""
    if table.resident is not None:
        return take(table.resident, positions)
    wanted, order = np.unique(positions, return_inverse=True)
    return np.concatenate(table.map_merge(partial(_picked, wanted), add, "Sampling"))[order]


def take(values: Matrix, positions: Array) -> Matrix:
    return values[as_slice(positions)]


def _picked(wanted: Array, chunk: Chunk) -> list[Array]:
    first, end = np.searchsorted(wanted, [chunk.start, chunk.start + chunk.values.shape[0]])
    return [dense(chunk.values[wanted[first:end] - chunk.start])]


@dataclass(frozen=True)
class Subset:
    """Some rows of a table, numbered afresh."""

    table: Table
    kept: Array
    resident: Matrix | None

    @classmethod
    def of(cls, table: Table, kept: Array) -> "Subset":
        """`kept` ascends."""
        return cls(table, kept, None if table.resident is None else take(table.resident, kept))

    @property
    def engine(self) -> Engine:
        return self.table.engine

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.kept), self.table.shape[1]

    @property
    def memory(self) -> int:
        return self.table.memory

    def map_merge[Merged](
        self, summarise: Callable[[Chunk], Merged], merge: Merge[Merged], label: str
    ) -> Merged:
        each = partial(_summarise_kept, self.kept, summarise)
        found: list[Merged] = self.table.map_merge(each, partial(_merge_if_both, merge), label)
        return found[0]


def _summarise_kept[Merged](
    kept: Array, summarise: Callable[[Chunk], Merged], chunk: Chunk
) -> list[Merged]:
    """A list of one summary, or of none if no row of the chunk is kept."""
    first, end = np.searchsorted(kept, [chunk.start, chunk.start + chunk.values.shape[0]])
    if first == end:
        return []
    return [summarise(Chunk(int(first), take(chunk.values, kept[first:end] - chunk.start)))]


def _merge_if_both[Merged](
    merge: Merge[Merged], first: list[Merged], later: list[Merged]
) -> list[Merged]:
    return [merge(first[0], later[0])] if first and later else first + later
