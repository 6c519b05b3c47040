"""A dataset's order in time, and the rows that training is told to leave out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rankfold.config.settings import Settings
from rankfold.core.model.cells import Array
from rankfold.core.model.inputs import names
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.monitor import Setup
from rankfold.core.monitoring import findings
from rankfold.core.monitoring.history import RowPlan
from rankfold.core.monitoring.time_order.timeline import Timeline, stamps_of
from rankfold.errors import ConfigError, DataError
from rankfold.tables.dataset import Dataset
from rankfold.tables.inference.times import dates_of, time_columns, times_of
from rankfold.tables.monitoring.conditions import stopped_rows

ROWS, NONE = "rows", "none"
"""What `time` may be, other than a column."""
_GLANCE = 1_000
"""The first rows, which show what kind of times a column holds."""


def plan_of(dataset: Dataset, settings: Settings) -> RowPlan:
    """For training."""
    columns = _named(dataset, settings.time) if settings.time else _detected(dataset)
    times, day_first = _times(dataset, columns, None, needed=bool(settings.time))
    timeline = None
    if times is not None or settings.time == ROWS:
        timeline = Timeline.of(dataset.rows, times, _groups(dataset, settings.groups))

    left_out: dict[findings.Grounds, Array] = {}
    if settings.exclude_periods:
        left_out["excluded"] = _within(dataset, settings.exclude_periods, timeline, day_first)
    if settings.running:
        left_out["not running"] = stopped_rows(dataset, settings.running)
    setup = Setup(running=settings.running)
    if timeline:
        columns = () if times is None else columns
        setup = Setup(columns, day_first, timeline.interval, settings.groups, settings.running)
    time_order = None if settings.time is None else settings.time != NONE
    return RowPlan(timeline, time_order, left_out, setup, seek_upsets=settings.time != NONE)


def plan_of_update(dataset: Dataset, settings: Settings, trained: Setup) -> RowPlan:
    """An update keeps what is known of order, so its plan only says which rows to leave out."""
    settings = settings.model_copy(update={"running": trained.running, "groups": None})
    plan = replace(plan_of(dataset, settings), time_order=False)
    return replace(plan, seek_upsets=False) if trained.groups else plan


def setup_for_batch(dataset: Dataset, settings: Settings, trained: Setup) -> Setup:
    """As in training, but for what the settings say."""
    groups, running = settings.groups or trained.groups, settings.running or trained.running
    columns = _named(dataset, settings.time) if settings.time else trained.time
    return replace(trained, time=columns, groups=groups, running=running)


def timeline_of(dataset: Dataset, setup: Setup) -> Timeline:
    """For scoring. A batch without the columns of times is taken in the order of the file."""
    if setup.groups and not names.matching(setup.groups, (*dataset.carried, *dataset.features)):
        raise DataError(
            f"The model follows each {setup.groups!r} on its own, but {dataset.name} has no such "
            "column. Add it, or pass `--time none` to judge each row alone."
        )
    is_timed = all(names.matching(name, dataset.carried) for name in setup.time)
    times = _times(dataset, setup.time if is_timed else (), setup.day_first, needed=True)[0]
    return Timeline.of(dataset.rows, times, _groups(dataset, setup.groups), setup.interval)


def _named(dataset: Dataset, time: str) -> tuple[str, ...]:
    if time in (ROWS, NONE):
        return ()
    is_one = names.matching(time, dataset.carried)
    return (time,) if is_one else tuple(name.strip() for name in time.split(","))


def _detected(dataset: Dataset) -> tuple[str, ...]:
    first = np.arange(min(dataset.rows, _GLANCE))
    dated = [name for name in dataset.carried if dataset.reasons[name] is Reason.TIME]
    return time_columns({name: _series(dataset.column(name, first), name) for name in dated})


def _series(column: pa.Array, name: str) -> Any:
    return column.to_pandas(date_as_object=False).rename(name)


def _times(
    dataset: Dataset, columns: Sequence[str], day_first: bool | None, needed: bool
) -> tuple[Any, bool]:
    if not columns:
        return None, False
    times, day_first = times_of(
        [_series(dataset.column(name), name) for name in columns], day_first
    )
    if times is None and needed:
        example = " ".join(str(dataset.column(name, np.array([0]))[0]) for name in columns)
        raise DataError(
            f"{' and '.join(columns)} in {dataset.name} cannot be read as times; the first row has "
            f"{example!r}. Write them as 2024-03-31 18:00:00, or pass `--time rows`."
        )
    return times, day_first


def _groups(dataset: Dataset, name: str | None) -> tuple[Array, list[str]] | None:
    if not name:
        return None
    encoded = pc.dictionary_encode(dataset.column(name), "encode")
    return np.asarray(encoded.indices), [str(each) for each in encoded.dictionary.to_pylist()]


def _within(
    dataset: Dataset, periods: Sequence[tuple[str, str]], timeline: Timeline | None, day_first: bool
) -> Array:
    """Both ends belong to a period, and a date without a time stands for its whole day."""
    inside = np.zeros(dataset.rows, bool)
    for ends in periods:
        times = timeline.times if timeline else None
        if _are_rows(ends, dataset) and not (timeline and timeline.is_counted):
            times, (first, last) = dataset.row_numbers(np.arange(dataset.rows)), map(int, ends)
        elif timeline is None or times is None:
            raise ConfigError(
                f"exclude_periods has {ends[0]} to {ends[1]}, but {dataset.name} has no times. "
                "Give row numbers, or name the column with --time."
            )
        else:
            first, last = (
                _moment(end, timeline, day_first, at == 1) for at, end in enumerate(ends)
            )
        if first > last:
            raise ConfigError(f"exclude_periods has {ends[0]} to {ends[1]}, which runs backwards.")
        inside |= (first <= times) & (times <= last)
    return inside


def _are_rows(ends: Sequence[str], dataset: Dataset) -> bool:
    """20240301 is a date, unless the table has such a row."""
    if not all(end.isdecimal() for end in ends):
        return False
    is_date = isinstance(dates_of(pd.Series(ends[:1]))[0], pd.DatetimeIndex)
    return not is_date or int(ends[0]) <= dataset.rows + len(dataset.dropped)


def _moment(text: str, timeline: Timeline, day_first: bool, is_end: bool) -> Any:
    moment = times_of([pd.Series([text])], day_first)[0]
    if moment is None or isinstance(moment, pd.DatetimeIndex) == timeline.is_counted:
        raise ConfigError(f"exclude_periods has {text!r}; expected a time like the table's own.")
    if not timeline.is_counted:
        has_clock = ":" in text or (text.isdecimal() and len(text) > len("YYYYMMDD"))
        if is_end and not has_clock and moment[0] == moment[0].normalize():
            moment += pd.Timedelta(days=1, microseconds=-1)
        if (moment.tz is None) != (timeline.zone is None):
            moment = moment.tz_localize(
                timeline.zone, ambiguous=[False], nonexistent="shift_forward"
            )
    return stamps_of(moment)[0]
