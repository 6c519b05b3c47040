"""What every reader returns: Arrow tables, in pieces that can be read side by side."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from rankfold.config.input import DecimalMark

Piece = Callable[[Collection[str]], Iterable[pa.Table]]
"""Given the names of the columns needed, yields consecutive rows with at least those columns."""

_SAMPLE_CELLS = 40_000


@dataclass(frozen=True)
class Source:
    sample: pa.Table
    """The first rows."""
    pieces: Callable[[Sequence[str], DecimalMark], Iterable[Piece]]
    """Told which columns seem to be plain numbers, and their mark, which speeds up parsing."""
    rows_in_place: int | None = None
    """The row count, if the pieces pickle and are cheap to read again, and so need no spool."""
    expected_pieces: int = 1
    delimiter: str | None = None
    notes: tuple[str, ...] = ()


def sample_rows(columns: int) -> int:
    return max(20, min(1000, _SAMPLE_CELLS // max(columns, 1)))


def piece_of(table: pa.Table) -> Piece:
    return lambda _: [table]
