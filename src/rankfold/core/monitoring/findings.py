"""What monitoring tells a person. Rows count from 0, in the order of the file."""

from dataclasses import dataclass
from typing import Literal

from rankfold.wording import counted, listed

Direction = Literal["high", "low", "erratic"]
Grounds = Literal["upset", "excluded", "not running"]


@dataclass(frozen=True)
class Period:
    """Consecutive rows of a training table that were not learned from."""

    first_row: int
    last_row: int
    """In time, so in a newest-first file it is the smaller number."""
    rows: int
    reason: Grounds
    columns: tuple[str, ...] = ()
    """Those that an upset shows in most."""
    start: str | None = None
    """ISO 8601, as is `end`. None if the table has no times."""
    end: str | None = None
    group: str | None = None

    def __str__(self) -> str:
        where = f" in {listed(self.columns)}" if self.columns else ""
        return f"{span(self)} ({self.reason}{where})"


@dataclass(frozen=True)
class Event:
    """Alarms that follow one another closely."""

    first_row: int
    last_row: int
    peak_row: int
    rows: int
    """From the first alarm to the last."""
    alarms: int
    severity: float
    """At the peak: the statistic as a multiple of its limit."""
    raised_by: str
    """The statistic that raised most of the alarms."""
    columns: tuple[str, ...]
    directions: tuple[Direction, ...]
    """One for each of `columns`."""
    start: str | None = None
    """ISO 8601, as are `end` and `peak`. None if the table has no times."""
    end: str | None = None
    peak: str | None = None
    group: str | None = None
    continues: bool = False
    """It began in the batch before."""

    @property
    def causes(self) -> str:
        return ", ".join(map(" ".join, zip(self.columns, self.directions, strict=True)))

    def __str__(self) -> str:
        return f"{span(self)}: {self.causes or 'no one column stands out'}"


@dataclass(frozen=True)
class BadReading:
    """A sensor that gave values which say nothing about the process."""

    column: str
    kind: str
    """Spike, frozen or dead."""
    rows: int
    first_row: int

    def __str__(self) -> str:
        return f"{self.column} ({self.kind}, {counted(self.rows, 'row')})"


@dataclass(frozen=True)
class Change:
    """A column that was constant in training has another value."""

    column: str
    before: float
    after: float
    first_row: int

    def __str__(self) -> str:
        values = f"from {self.before:.10g} to {self.after:.10g}"
        return f"{self.column} changed {values} in row {self.first_row + 1:,}"


type Finding = Event | Period | BadReading | Change


@dataclass(frozen=True)
class Findings:
    """Of one batch."""

    events: tuple[Event, ...] = ()
    bad_readings: tuple[BadReading, ...] = ()
    changes: tuple[Change, ...] = ()
    not_running: int = 0
    """Rows that were not judged, because the condition for running did not hold."""


def span(part: Period | Event, rows: str | None = None) -> str:
    """Its group and its times. Without times, `rows`, or else its rows counted from 1."""
    times = " to ".join(dict.fromkeys(filter(None, (part.start, part.end))))
    when = times or rows or row_range(part.first_row + 1, part.last_row + 1)
    return f"{part.group}, {when}" if part.group else when


def row_range(*ends: int) -> str:
    first, last = sorted(ends)
    return f"row {first:,}" if first == last else f"rows {first:,} to {last:,}"
