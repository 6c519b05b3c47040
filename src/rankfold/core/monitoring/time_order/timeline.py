"""The order in which a table's rows happened, and where that order is broken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Array

PAUSE = 5
"""After this many usual intervals without a row, a sequence starts afresh. A weekend is none."""
SECOND = np.timedelta64(1, "s")
MICROSECONDS = 1e6
"""In a second. Times are held in this unit, which spans any year that a table may have."""
CLOCK_CHANGE = np.timedelta64(1, "h")
"""A clock without a zone goes back by up to this much in autumn, though the rows go on."""
_RARELY = 0.01
"""If more of the steps than this go back, the rows are out of order, and it is not the clock."""


@dataclass(frozen=True)
class Timeline:
    """`times` and `groups` follow the table's rows."""

    order: Array
    """Row positions: group by group, and earliest first."""
    times: Array | None = None
    """As datetime64 without gaps, in UTC if there is a `zone`."""
    zone: tzinfo | None = None
    groups: Array | None = None
    """Positions in `names`."""
    names: Sequence[str] = ()
    interval: float | None = None
    """The usual number of seconds from one row to the next."""
    is_counted: bool = False
    """The times are plain numbers, such as cycles, held as so many seconds."""
    breaks: Array | None = None
    """Along `order`: where rows before this one were taken out."""

    @classmethod
    def of(
        cls,
        rows: int,
        times: Any = None,
        groups: tuple[Array, Sequence[str]] | None = None,
        interval: float | None = None,
    ) -> "Timeline":
        """`times` is a pandas Index. A row without a time stays beside its neighbour."""
        codes, names = groups or (None, ())
        order = np.arange(rows) if codes is None else np.argsort(codes, kind="stable")
        if times is None or times.isna().all():
            return cls(order, groups=codes, names=names)
        stamps, is_counted = stamps_of(times), not isinstance(times, pd.DatetimeIndex)
        if times.hasnans:
            stamps[order] = pd.Series(stamps[order]).ffill().bfill().to_numpy()
        order = _by_time(order, stamps, codes)
        if interval is None:
            steps = _steps(order, stamps, codes) / SECOND
            interval = float(np.median(steps[steps > 0])) if (steps > 0).any() else None
        return cls(
            order, stamps, None if is_counted else times.tz, codes, names, interval, is_counted
        )

    @cached_property
    def starts(self) -> Array:
        """Along `order`: whether the row follows on from no other."""
        starts = np.zeros(len(self.order), bool) if self.breaks is None else self.breaks.copy()
        starts[:1] = True
        if self.groups is not None:
            starts[1:] |= np.diff(self.groups[self.order]) != 0
        if self.times is not None and self.interval:
            starts[1:] |= np.diff(self.times[self.order]) / SECOND > PAUSE * self.interval
        return starts

    def without(self, rows: Array) -> "Timeline":
        """`rows` has a truth value for each of the table's rows."""
        kept = ~rows[self.order]
        breaks = self.starts | np.append(True, ~kept[:-1])
        return replace(self, order=self.order[kept], breaks=breaks[kept])

    def time_of(self, row: int) -> str | None:
        if self.times is None:
            return None
        if self.is_counted:
            return f"{self.times[row].astype(np.int64) / MICROSECONDS:.15g}"
        moment = pd.Timestamp(self.times[row])
        local = moment.tz_localize("UTC").tz_convert(self.zone) if self.zone else moment
        return str(local.isoformat(" "))

    def group_of(self, row: int) -> str | None:
        return None if self.groups is None else self.names[self.groups[row]]


def stamps_of(times: Any) -> Array:
    """A pandas Index as datetime64, in UTC if it has a zone."""
    if not isinstance(times, pd.DatetimeIndex):
        return np.asarray((times.to_numpy() * MICROSECONDS).round(), "datetime64[us]")
    return np.array((times.tz_convert(None) if times.tz else times).as_unit("us"))


def ages(starts: Array) -> Array:
    """How many rows of its sequence come before each row."""
    positions = np.arange(len(starts))
    return positions - np.maximum.accumulate(np.where(starts, positions, 0))


def spans(mask: Array, starts: Array | None = None) -> list[tuple[int, int]]:
    """The first position and the end of each run of true values."""
    joined = mask[1:] & mask[:-1] & (True if starts is None else ~starts[1:])
    firsts = np.flatnonzero(mask & ~np.append(False, joined))
    ends = np.flatnonzero(mask & ~np.append(joined, False)) + 1
    return list(zip(firsts.tolist(), ends.tolist(), strict=True))


def _steps(order: Array, times: Array, groups: Array | None) -> Array:
    steps: Array = np.diff(times[order])
    return steps if groups is None else steps[np.diff(groups[order]) == 0]


def _by_time(order: Array, times: Array, groups: Array | None) -> Array:
    steps = _steps(order, times, groups)
    none = np.timedelta64(0, "s")
    if (steps < none).sum() > (steps > none).sum():  # newest first, also among equal times
        order, steps = order[::-1], -steps
    # A step that is as usual but for the hour is a change of the clocks, however short the table.
    usual = np.median(steps) if len(steps) else none
    back = (steps < none) & (abs(steps + CLOCK_CHANGE - usual) >= usual / 2)
    if back.sum() <= _RARELY * len(steps) and not (steps <= -CLOCK_CHANGE).any():
        return order
    keys = [times[order]] if groups is None else [times[order], groups[order]]
    return order[np.lexsort(keys)]
