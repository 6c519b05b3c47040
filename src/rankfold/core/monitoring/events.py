"""From the diagnoses of rows to findings. Every summary here merges, chunk after chunk."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from rankfold.core.model.cells import Array, Matrix
from rankfold.core.model.contributions import CAUSES
from rankfold.core.model.dynamics import WINDOW
from rankfold.core.model.monitor import BAD_READINGS, STATISTICS, Diagnosis, Monitor
from rankfold.core.monitoring.findings import BadReading, Change, Direction, Event
from rankfold.core.monitoring.time_order.timeline import Timeline

QUIET_ROWS = WINDOW
"""An event has ended after this many rows without an alarm: by then the averages have settled."""
_LEAST_ALARMS = 5
"""At a rate of 1%, chance brings this many alarms so close together once in 200,000 rows."""
_SEVERE = 3.0
"""In time order, one row this many times past a limit is an event by itself."""
_MINOR = 0.25
"""A column is named if it has this share of the blame that the worst one has."""
_ONE_WAY = 0.5
"""A column is high or low if its mean sign is this far from zero: three alarms in four."""


@dataclass(frozen=True)
class Burst:
    """Alarms with short gaps between them. Positions count along the timeline."""

    first: int
    last: int
    peak: int
    severity: float
    raised_by: Array
    """A count for each of `STATISTICS`."""
    blame: Counter[tuple[int, int]]
    """By column and sign. The first cause of an alarm counts most."""

    @classmethod
    def of(cls, positions: Array, alarms: Diagnosis) -> "Burst":
        blame = Counter[tuple[int, int]]()
        for place in range(CAUSES):
            named = alarms.causes[:, place] >= 0
            pairs = alarms.causes[named, place].tolist(), alarms.signs[named, place].tolist()
            counts = Counter(zip(*pairs, strict=True))
            blame.update({key: count * (CAUSES - place) for key, count in counts.items()})
        peak = int(alarms.severity.argmax())
        first, top, last = positions[[0, peak, -1]].tolist()
        raised_by = np.bincount(alarms.raised_by, minlength=len(STATISTICS))
        return cls(first, last, top, float(alarms.severity[peak]), raised_by, blame)

    def __add__(self, later: "Burst") -> "Burst":
        worse = max(self, later, key=lambda run: run.severity)
        raised_by, blame = self.raised_by + later.raised_by, self.blame + later.blame
        return Burst(self.first, later.last, worse.peak, worse.severity, raised_by, blame)

    @property
    def alarms(self) -> int:
        return int(self.raised_by.sum())

    def event(self, columns: tuple[str, ...], timeline: Timeline | None = None) -> Event:
        totals, signs = Counter[int](), Counter[int]()
        for (column, sign), count in sorted(self.blame.items()):
            totals[column] += count
            signs[column] += sign * count
        least = _MINOR * max(totals.values(), default=0)
        named = [column for column, count in totals.most_common(CAUSES) if count >= least]
        along = [self.first, self.last, self.peak]
        first, last, peak = timeline.order[along].tolist() if timeline else along
        event = Event(
            first_row=first,
            last_row=last,
            peak_row=peak,
            rows=self.last - self.first + 1,
            alarms=self.alarms,
            severity=self.severity,
            raised_by=STATISTICS[self.raised_by.argmax()],
            columns=tuple(columns[at] for at in named),
            directions=tuple(_direction(signs[at] / totals[at]) for at in named),
        )
        if not timeline:
            return event
        start, end, top = map(timeline.time_of, (first, last, peak))
        return replace(event, start=start, end=end, peak=top, group=timeline.group_of(first))


def events_in_order(
    monitor: Monitor, diagnosis: Diagnosis, timeline: Timeline, ongoing: Array | None = None
) -> list[Event]:
    """`ongoing` marks the table's rows that an earlier batch has reported as part of an event."""
    order = timeline.order
    positions = np.flatnonzero(
        (diagnosis.alarm if ongoing is None else diagnosis.alarm | ongoing)[order]
    )
    apart = np.diff(positions) > QUIET_ROWS
    apart |= np.diff(np.cumsum(timeline.starts)[positions]) > 0
    events = []
    for together in np.split(positions, np.flatnonzero(apart) + 1):
        own = together if ongoing is None else together[~ongoing[order[together]]]
        continues = len(own) < len(together)
        is_severe = monitor.dynamics and (diagnosis.severity[order[own]] >= _SEVERE).any()
        if len(own) and (continues or is_severe or len(own) >= _LEAST_ALARMS):
            event = Burst.of(own, diagnosis[order[own]]).event(monitor.scaler.columns, timeline)
            events.append(replace(event, continues=continues))
    return sorted(events, key=lambda event: event.start or "")


@dataclass(frozen=True)
class Notes:
    """What is worth telling about some consecutive rows of a file."""

    runs: list[Burst] = field(default_factory=list)
    """The long ones, and the first and the last, which the rows beyond may lengthen."""
    bad: dict[tuple[int, int], BadReading] = field(default_factory=dict)
    changes: dict[int, Change] = field(default_factory=dict)

    @classmethod
    def of(cls, monitor: Monitor, start: int, values: Matrix, diagnosis: Diagnosis) -> "Notes":
        alarms = np.flatnonzero(diagnosis.alarm)
        cuts = np.flatnonzero(np.diff(alarms, prepend=-np.inf, append=np.inf) > QUIET_ROWS)
        kept = np.diff(cuts) >= _LEAST_ALARMS
        kept[:1] = kept[-1:] = True
        runs = [alarms[cuts[at] : cuts[at + 1]] for at in np.flatnonzero(kept)]
        return cls(
            [Burst.of(start + rows, diagnosis[rows]) for rows in runs],
            _bad_readings(monitor, start, diagnosis.bad),
            _changes(monitor, start, values, diagnosis.judged),
        )

    def merged(self, later: "Notes") -> "Notes":
        runs = self.runs + later.runs
        if self.runs and later.runs and later.runs[0].first - self.runs[-1].last <= QUIET_ROWS:
            runs = [*self.runs[:-1], self.runs[-1] + later.runs[0], *later.runs[1:]]
        bad = later.bad | self.bad
        for key in self.bad.keys() & later.bad.keys():
            bad[key] = replace(bad[key], rows=self.bad[key].rows + later.bad[key].rows)
        return Notes(runs, bad, later.changes | self.changes)

    def events(self, columns: tuple[str, ...]) -> list[Event]:
        """With the rows taken in the order of the file."""
        return [run.event(columns) for run in self.runs if run.alarms >= _LEAST_ALARMS]


def _direction(mean_sign: float) -> Direction:
    return "high" if mean_sign >= _ONE_WAY else "low" if mean_sign <= -_ONE_WAY else "erratic"


def _bad_readings(monitor: Monitor, start: int, bad: Array) -> dict[tuple[int, int], BadReading]:
    rows = np.flatnonzero(bad)
    firsts = dict(zip(bad[rows[::-1]], (start + rows[::-1]).tolist(), strict=True))
    found: dict[tuple[int, int], BadReading] = {}
    for cells, count in Counter(bad[rows]).items():  # in the order in which they first occur
        for column, kind in cells:
            fresh = BadReading(monitor.scaler.columns[column], BAD_READINGS[kind], 0, firsts[cells])
            known = found.get((column, kind), fresh)
            found[column, kind] = replace(known, rows=known.rows + count)
    return found


def _changes(monitor: Monitor, start: int, values: Matrix, judged: Array) -> dict[int, Change]:
    moved, scaler = monitor.moved_constants(values) & judged[:, None], monitor.scaler
    changes = {}
    for at in np.flatnonzero(moved.any(axis=0)):
        column, row = int(monitor.constant_columns[at]), int(moved[:, at].argmax())
        before, after = float(scaler.constants[column]), float(values[row, column])
        changes[column] = Change(scaler.columns[column], before, after, start + row)
    return changes
