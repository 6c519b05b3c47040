"""What every reader returns: Arrow tables, in pieces that can be read side by side."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from rankfold.core.model.inputs.numerals import DecimalSeparator
from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.wording import LINE_SHOWN

Piece = Callable[[Collection[str]], Iterable[pa.Table]]
"""Given the names of the columns needed, yields consecutive rows with at least those columns."""

_SAMPLE_CELLS = 40_000
"""Enough to tell what each column holds, and parsed in a few milliseconds."""
_SAMPLE_ROWS = (20, 1000)
"""The fewest and the most, whatever the width."""


@dataclass(frozen=True)
class RawTable:
    sample: pa.Table
    """The first rows."""
    pieces: Callable[[Sequence[str], DecimalSeparator], Iterable[Piece]]
    """Told which columns seem to be plain numbers, and their mark, which speeds up parsing."""
    rows_in_place: int | None = None
    """The row count, if the pieces pickle and are cheap to read again, and so need no spool."""
    expected_pieces: int = 1
    delimiter: str | None = None
    notes: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """The columns that the file declares to be no measurements, each with what it is."""


@dataclass(frozen=True)
class RaggedLine:
    """A line of the table that cannot be split into its columns."""

    file: str
    line: int
    text: str
    problem: str
    """Completes "Line 7 ..."."""


@dataclass
class Leftovers:
    """What a source holds besides its rows. It is complete once every piece has been drawn."""

    keep_ragged: bool = False
    ragged: list[RaggedLine] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """A sentence for each file that has lines outside its table."""

    def add_ragged(self, line: RaggedLine, cure: str) -> None:
        if not self.keep_ragged:
            raise DataError(
                f"Line {line.line:,} {line.problem}: {line.text[:LINE_SHOWN]!r}. {cure} "
                "With --quarantine FILE, such lines are set aside."
            )
        if len(self.ragged) >= limits.RAGGED_LINES:
            raise DataError(
                f"More than {limits.RAGGED_LINES:,} lines do not fit the table, which is the "
                f"limit. Line {line.line:,} {line.problem}. {cure}"
            )
        self.ragged.append(line)


def sample_rows(columns: int) -> int:
    fewest, most = _SAMPLE_ROWS
    return max(fewest, min(most, _SAMPLE_CELLS // max(columns, 1)))


def cells_per_row(table: pa.Table) -> int:
    """A list counts for its entries, since each becomes a column."""
    cells = 0
    for column in table.columns:
        chunks = column.chunks if hasattr(column.type, "value_field") else ()
        cells += max(1, sum(len(chunk.flatten()) for chunk in chunks) // max(1, table.num_rows))
    return max(1, cells)


def piece_of(table: pa.Table) -> Piece:
    return lambda _: [table]


def streamed(
    tables: Iterator[pa.Table], notes: Iterable[str] = (), labels: Mapping[str, str] | None = None
) -> RawTable:
    """A table that is read once, from Arrow tables of which there is at least one."""
    first = next(tables)
    return RawTable(
        first.slice(0, sample_rows(cells_per_row(first))),
        lambda *_: map(piece_of, chain([first], tables)),
        notes=tuple(notes),
        labels=labels or {},
    )
