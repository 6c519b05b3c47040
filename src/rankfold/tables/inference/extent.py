"""Where the table ends, and what is passed over on the way there."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rankfold.core.model.inputs.traits import CELL_SHOWN
from rankfold.errors import DataError
from rankfold.tables.inference.form import Form, Row, is_lone

_MOST_SPANS = 4
"""Stretches of lines that the note describes, before it counts the rest."""
_LARGER = 2
"""A later section with this many times the rows may be the table that the user means."""
_SLACK = 20
"""Lines by which a legend may outgrow a short table before it is taken for a section."""
_CELLS_QUOTED = 10
"""Enough to fill the quotation of a line, without joining all of a wide one."""


def masked(row: Row) -> str:
    """Equal for "Page 1" and "Page 2"."""
    return re.sub(r"\d+", "9", "\t".join(row).replace("\ufeff", "").rstrip())


@dataclass(frozen=True)
class Extent:
    form: Form
    header: Row = ()
    """The first row of names."""
    above: frozenset[str] = frozenset()
    """All rows above the data, masked. Joined or paged exports repeat them."""
    stated: bool = False
    """The user has said where the table ends."""

    def sort_out(
        self, rows: Sequence[Row], doubtful: Iterable[int], final: bool
    ) -> tuple[set[int], int, bool]:
        """The rows to skip, the position of the table's end, and whether a section follows.

        `doubtful` holds, in order, at least each ragged row, repeated header and row of words
        after a blank one. Unless these rows are `final`, the last of them is data.
        """
        skipped: set[int] = set()
        reached = 0
        for position in doubtful:
            if position < reached or self.is_data(rows[position]):
                continue
            start = stop = position
            while start > reached and not self.is_data(rows[start - 1]):
                start -= 1
            while stop < len(rows) and not self.is_data(rows[stop]):
                stop += 1
            reached, run = stop, range(start, stop)
            blank = next((at for at in run if not any(rows[at])), stop)
            if not self.stated and self._opens_section(rows, range(blank, stop)):
                return skipped, self._end(rows, blank), True
            again = any(self._is_header(rows[at]) for at in run)
            skipped.update(
                at
                for at in run
                if self.form.is_comment(rows[at]) or (again and masked(rows[at]) in self.above)
            )
        return (
            skipped,
            self._end(rows, len(rows)) if final and not self.stated else len(rows),
            False,
        )

    def is_data(self, row: Row) -> bool:
        return self.form.is_data(row) and not self._is_repeated(row) and not self._is_header(row)

    def _is_repeated(self, row: Row) -> bool:
        return "w" in self.form.shape(row) and masked(row) in self.above

    def _is_header(self, row: Row) -> bool:
        """Even a header of years, which looks like data, has its first word or all its numbers."""
        if not self.header or not any(row):
            return False
        named = self.form.shape(row[:1]) == "w" and row[0].lstrip("\ufeff") == self.header[0]
        return named or (self.header[0] == row[0] and [*row] == [*self.header])

    def _opens_section(self, rows: Sequence[Row], run: range) -> bool:
        """Whether these rows hold something new, and names for the columns of the next row."""
        below = rows[run.stop] if run.stop < len(rows) else None

        def names_columns(row: Row) -> bool:
            covers = below is None or (
                len(row) >= len(below)
                and not any(row[len(below) :])
                and all(name or not cell for name, cell in zip(row[1:], below[1:], strict=False))
            )
            distinct = not is_lone(row) and not self.form.is_comment(row)
            return self._is_header(row) or (covers and distinct and "n" not in self.form.shape(row))

        filled = [rows[at] for at in run if any(rows[at])]
        new = (row for row in filled if masked(row) not in self.above)
        return any(not self.form.is_comment(row) for row in new) and any(map(names_columns, filled))

    def _end(self, rows: Sequence[Row], end: int) -> int:
        last = (rows[at] for at in reversed(range(end)))
        fresh = (() if self._is_repeated(row) else row for row in last)
        return end - self.form.margin(fresh, below=True)


@dataclass
class PassedOver:
    """The lines of one file that lie outside its table."""

    spans: list[tuple[int, int, str]] = field(default_factory=list)
    """The first and the last line of each stretch, and how it begins."""
    _next: int = 0

    def add(self, line: int, row: Row) -> None:
        """Lines come in order. A blank one is not worth a word, but joins its neighbours."""
        joins, self._next = line == self._next, line + 1
        if not any(row):
            self._next *= joins
        elif joins:
            self.spans[-1] = (self.spans[-1][0], line, self.spans[-1][2])
        else:
            text = " ".join(" ".join(row[:_CELLS_QUOTED]).split())
            self.spans.append((line, line, text[:CELL_SHOWN]))

    def add_rest(self, lines: Iterable[tuple[int, Row]], table_rows: int | None) -> None:
        """What follows the table. If that is a section, it may not have far more rows."""
        run = 0
        for line, row in lines:
            self.add(line, row)
            run = run + 1 if any(row) else 0
            if table_rows is not None and run > _LARGER * table_rows + _SLACK:
                raise DataError(
                    f"Its first table is followed by a larger one, at line {line - run + 1:,}. "
                    "Choose with input.last_line, or with input.first_line."
                )

    def sentences(self, name: str, further: bool) -> list[str]:
        if not self.spans:
            return []
        shown = [*self.spans[:-1][: _MOST_SPANS - 1], self.spans[-1]]
        parts = [
            (f"line {first:,}" if first == last else f"lines {first:,}-{last:,}") + f" ({text!r})"
            for first, last, text in shown
        ]
        parts[-1] += ", where another section follows" * further
        parts += [f"and {len(self.spans) - len(shown):,} more"] * (len(self.spans) > len(shown))
        return [
            f"Passed over in {name}, as no part of the table: {', '.join(parts)}. "
            "If that is wrong, set input.first_line or input.last_line."
        ]
