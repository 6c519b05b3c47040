"""A table as the numerics see it: a re-readable sequence of chunks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from rankfold.core.scoring.cells import Matrix

Summary = TypeVar("Summary")


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows: floats in either memory order (NaN is a gap), or a CSR array."""

    start: int
    values: Matrix


class Table(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def resident(self) -> Matrix | None:
        """All the values, if they are in memory already."""

    @property
    def memory(self) -> int:
        """Bytes of rows that may be gathered in one place, if the table is not resident."""

    def map_merge(
        self,
        summarise: Callable[[Chunk], Summary],
        merge: Callable[[Summary, Summary], Summary],
        label: str,
    ) -> Summary:
        """Summarise every chunk and merge the summaries in row order.

        `merge` may reuse its first argument. `label` names the pass in progress messages.
        """
