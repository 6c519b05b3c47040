"""A table as the numerics see it: a re-readable sequence of chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from rankfold.core.model.cells import Matrix

MOST_COLUMNS = 200_000
"""Past this, the vectors of a hundred components alone take gigabytes."""

type Merge[Merged] = Callable[[Merged, Merged], Merged]
"""Joins two summaries, the earlier rows first. It may reuse its first argument."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows: floats in either memory order (NaN is a gap), or a CSR array."""

    start: int
    values: Matrix


class Engine(Protocol):
    def map_merge[Item, Merged](
        self,
        function: Callable[[Item], Merged],
        items: Sequence[Item],
        merge: Merge[Merged],
        label: str,
    ) -> Merged:
        """Apply `function` to each item and merge the results in order."""


class Table(Protocol):
    @property
    def engine(self) -> Engine: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def resident(self) -> Matrix | None:
        """All the values, if they are in memory already."""

    @property
    def memory(self) -> int:
        """Bytes of rows that may be gathered in one place, if the table is not resident."""

    def map_merge[Merged](
        self, summarise: Callable[[Chunk], Merged], merge: Merge[Merged], label: str
    ) -> Merged:
        """Summarise every chunk and merge the results. `label` names the pass for progress."""
