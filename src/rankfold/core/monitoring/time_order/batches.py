"""A batch in time order, which may follow on from batches that were scored before."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.model.cells import Array, dense
from rankfold.core.model.monitor import Diagnosis, Monitor
from rankfold.core.monitoring.events import events_in_order
from rankfold.core.monitoring.findings import Event
from rankfold.core.monitoring.time_order import sequence
from rankfold.core.monitoring.time_order.timeline import Timeline


@dataclass(frozen=True)
class LastRows:
    """Those of each group in a batch, earliest first: all that the next batch needs of it."""

    columns: tuple[str, ...]
    values: Array
    times: Array
    groups: Array
    """Each row's group by name, or empty text."""
    ends_event: Array
    """Whether the row is the last alarm of an event, which the next batch may continue."""

    def __getitem__(self, rows: Array) -> "LastRows":
        parts = self.values, self.times, self.groups, self.ends_event
        return LastRows(self.columns, *(part[rows] for part in parts))


@dataclass(frozen=True)
class Followed:
    diagnosis: Diagnosis
    """In the order of the file."""
    events: list[Event]
    before: Array
    """The rows of earlier batches that were looked back at."""
    last_rows: LastRows | None
    """None without times, since nothing could then be known to follow on."""


def follow(
    monitor: Monitor,
    read: sequence.Reader,
    timeline: Timeline,
    stopped: Array | None = None,
    earlier: Iterable[LastRows] = (),
) -> Followed:
    """`timeline` has every row of the batch. Those that are `stopped` are not judged."""
    rows, width = len(timeline.order), len(monitor.scaler.columns)
    before, ongoing = np.empty((0, width)), np.zeros(rows, bool)
    if leading := _leading(monitor, timeline, earlier):
        before = np.concatenate([part.values for part in leading.values()])
        ongoing = np.concatenate([ongoing, *(part.ends_event for part in leading.values())])
        timeline = _after(leading, timeline)

    def read_both(positions: Array) -> Array:
        own = positions < rows
        if own.all():
            return dense(read(positions))
        values = np.empty((len(positions), width))
        values[~own] = before[positions[~own] - rows]
        if own.any():
            values[own] = dense(read(positions[own]))
        return values

    running = timeline
    if stopped is not None:
        running = timeline.without(np.append(stopped, np.zeros(len(before), bool)))
    diagnosis = Diagnosis.blank(len(ongoing))
    sequence.diagnose(monitor, read_both, running, diagnosis)
    diagnosis.raised_by[rows:] = -1
    events = events_in_order(monitor, diagnosis, running, ongoing)
    ongoing[[event.last_row for event in events]] = True

    last_rows = None
    if timeline.times is not None and len(last := _last_positions(monitor, timeline, running)):
        names = np.array([timeline.group_of(row) or "" for row in last])
        columns = monitor.scaler.columns
        last_rows = LastRows(columns, read_both(last), timeline.times[last], names, ongoing[last])
    return Followed(diagnosis[:rows], events, before, last_rows)


def _by_group(timeline: Timeline) -> dict[int, Array]:
    if timeline.groups is None:
        return {0: timeline.order} if len(timeline.order) else {}
    cuts = np.flatnonzero(np.diff(timeline.groups[timeline.order])) + 1
    return {timeline.groups[rows[0]]: rows for rows in np.split(timeline.order, cuts) if len(rows)}


def _leading(
    monitor: Monitor, timeline: Timeline, earlier: Iterable[LastRows]
) -> dict[int, LastRows]:
    """For each group, the rows that end last before its own begin.

    They are chosen by time, not by when they were scored, so scoring a batch again changes nothing.
    """
    if timeline.times is None:
        return {}
    found: dict[int, LastRows] = {}
    groups = _by_group(timeline)
    for candidate in (each for each in earlier if each.columns == monitor.scaler.columns):
        for code, rows in groups.items():
            part = candidate[candidate.groups == (timeline.group_of(rows[0]) or "")]
            first, last = timeline.times[rows[[0, -1]]]
            if len(part.times) and first >= part.times[-1] < last:
                found[code] = max(found.get(code, part), part, key=lambda each: each.times[-1])
    return found


def _after(leading: dict[int, LastRows], timeline: Timeline) -> Timeline:
    """The earlier rows get the positions after the batch's own. A pause still parts the two."""
    assert timeline.times is not None
    times = np.concatenate([timeline.times, *(part.times for part in leading.values())])
    order = np.append(np.arange(len(timeline.order), len(times)), timeline.order)
    groups = timeline.groups
    if groups is not None:
        sizes = [len(part.times) for part in leading.values()]
        groups = np.append(groups, np.repeat(list(leading), sizes))
        order = order[np.argsort(groups[order], kind="stable")]
    return replace(timeline, order=order, times=times, groups=groups)


def _last_positions(monitor: Monitor, timeline: Timeline, running: Timeline) -> Array:
    """The end of each group's last sequence, unless the group has stopped since."""
    assert monitor.dynamics
    memory, everything = monitor.dynamics.memory, _by_group(timeline)
    is_start = np.zeros(len(timeline.order), bool)
    is_start[running.order[running.starts]] = True
    found = [np.empty(0, int)]
    for code, rows in _by_group(running).items():
        if rows[-1] == everything[code][-1]:
            rows = rows[-memory:]
            found.append(rows[np.flatnonzero(is_start[rows]).max(initial=0) :])
    return np.concatenate(found)
