"""When each row was measured, from the columns that say so."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_CLOCK = re.compile(
    r"^\s*(\d{1,2})[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?\s*(?:([AP])M)?\s*$", re.IGNORECASE
)
_DATE_PARTS = ("year", "month", "day")
_PARTS = (*_DATE_PARTS, "hour", "minute", "second")
_READABLE = 0.9
"""A column is one of times if this share of its filled cells is. A footer or a typo is not."""
_EXAMPLES = 20
"""Cells spread over a column, from which its format is guessed."""
_EPOCHS = {"s": 1e9, "ms": 1e12, "us": 1e15, "ns": 1e18}
"""A count from 1970 is at least so large since 2001, and under ten times that until 2286."""
_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""The format of a date that is written without separators, by its length."""
_CENTURIES = {"19": r"69|[7-9]\d", "20": r"\d\d"}
"""The first that matches a year of two digits is its century, as in POSIX's `%y`."""


def time_columns(candidates: dict[str, Any]) -> tuple[str, ...]:
    """Among columns of dates, times of day and their parts: those that give a row's time."""
    parts = {name.strip().lower(): name for name in candidates}
    if set(_DATE_PARTS) <= parts.keys():
        return tuple(parts[part] for part in _PARTS if part in parts)
    clocks = [name for name, cells in candidates.items() if _times_of_day(cells) is not None]
    for name, cells in candidates.items():
        if name not in clocks and isinstance(dates := _dates(cells, None)[0], pd.DatetimeIndex):
            known = dates.dropna()
            # Beside dates that never repeat, a time of day is that of something else, as of a peak.
            lacks_clock = known.has_duplicates and (known == known.normalize()).all()
            return (name, *clocks[:1]) if lacks_clock else (name,)
    return tuple(clocks[:1])


def times_of(columns: Sequence[Any], day_first: bool | None = None) -> tuple[Any, bool]:
    """A DatetimeIndex, or an Index of plain numbers; and whether the day came before the month.

    `columns` are named Series: one of times, dates and times of day, or a year, a month, a day and
    so on. The first result is None if they are none of these. `day_first` settles a doubt.
    """
    parts = {str(column.name).strip().lower(): column for column in columns}
    if set(_DATE_PARTS) <= parts.keys() <= set(_PARTS):
        numbers = pd.DataFrame(parts).apply(pd.to_numeric, errors="coerce")
        return pd.DatetimeIndex(pd.to_datetime(numbers, errors="coerce")), False
    clocks = [_times_of_day(column) for column in columns]
    dated = [column for column, clock in zip(columns, clocks, strict=True) if clock is None]
    clock = next((each for each in clocks if each is not None), None)
    if len(dated) > 1 or len(columns) > 2:
        return None, False
    if not dated:  # Each step back of over half a day is a midnight.
        seconds = pd.Series(clocks[0]).dt.total_seconds().ffill().bfill()
        return pd.Index(np.unwrap(seconds, period=pd.Timedelta(days=1).total_seconds())), False
    dates, day_first = _dates(dated[0], day_first)
    if clock is not None:
        dates = dates + clock if isinstance(dates, pd.DatetimeIndex) else None
    return dates, day_first


def _is_mostly_read(found: Any, cells: Any) -> bool:
    filled = cells.notna() & (cells.astype("str").str.strip() != "")
    return bool(found.notna().sum() >= max(_READABLE * filled.sum(), 1))


def _examples(cells: Any) -> list[str]:
    filled = cells.dropna()
    at = np.unique(np.linspace(0, len(filled) - 1, min(len(filled), _EXAMPLES)).astype(int))
    return [str(cell).strip() for cell in filled.iloc[at]]


def _times_of_day(cells: Any) -> Any:
    """A TimedeltaIndex, or None."""
    if cells.dtype.kind in "iufM" or not any(map(_CLOCK.match, _examples(cells))):
        return None
    positions, texts = pd.factorize(cells.astype("str"), use_na_sentinel=False)
    if pd.to_numeric(pd.Series(texts), errors="coerce").notna().any():  # 12.50 is a number
        return None
    if _are_dotted_dates(pd.Series(texts)):
        return None
    found = pd.Series(texts).str.extract(_CLOCK)
    hours, minutes, seconds = (found[at].str.replace(",", ".").astype(float) for at in range(3))
    hours = hours.where(found[3].isna(), hours % 12 + 12 * found[3].isin(["P", "p"]))
    total = (hours * 60 + minutes) * 60 + seconds.fillna(0)
    clock = pd.TimedeltaIndex(pd.to_timedelta(total, unit="s")).take(positions)
    return clock if _is_mostly_read(clock, cells) else None


def _are_dotted_dates(texts: Any) -> bool:
    """20.12.24 is also a time of day, but in dates the first part varies more than the last."""
    filled = texts.str.strip().replace("", None).dropna()
    dates = _parsed(filled, "%d.%m.%y")
    if not _is_mostly_read(dates, filled):
        return False
    on_the_minute = filled.str.endswith(".00").all()
    return bool(dates.day.nunique() > dates.year.nunique() and not on_the_minute)


def _dates(cells: Any, day_first: bool | None) -> tuple[Any, bool]:
    if cells.dtype.kind == "M":
        return pd.DatetimeIndex(cells), bool(day_first)
    if pd.to_numeric(pd.Series(_examples(cells)), errors="coerce").notna().all():
        numbers = pd.to_numeric(cells, errors="coerce")
        return _counted(numbers) if _is_mostly_read(numbers, cells) else None, bool(day_first)
    texts = cells.astype("str").str.strip()
    if _is_mostly_read(iso := _parsed(texts, "ISO8601"), cells):
        return iso, bool(day_first)
    readings = {first: _in_guessed_formats(texts, first) for first in (False, True)}

    def doubt(first: bool) -> tuple[int, bool, float, bool]:
        """With day and month swapped, a table that is in order jumps to and fro."""
        steps = np.abs(np.diff(readings[first].dropna().as_unit("s").asi8))
        is_dotted = texts.str.match(r"\d+\.\d+\.").any()  # as only day-first countries write
        unlike_training = day_first is not None and first != day_first
        return readings[first].isna().sum(), unlike_training, steps.sum(), first != is_dotted

    first = min(readings, key=doubt)
    return readings[first] if _is_mostly_read(readings[first], cells) else None, first


def _in_guessed_formats(texts: Any, day_first: bool) -> Any:
    """A spreadsheet leaves out the time at midnight, so there may be several."""
    for century, years in _CENTURIES.items():  # pandas cannot guess a year of two digits.
        short = rf"^(\d\d?[./-]\d\d?[./-])({years})\b"
        texts = texts.str.replace(short, rf"\g<1>{century}\2", regex=True)
    shortest = texts.dropna().str.len().nsmallest(1).index
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [
            guess_datetime_format(each, day_first) for each in (*_examples(texts), *texts[shortest])
        ]
    found = None
    for form in dict.fromkeys(filter(None, guesses)):
        if form.startswith("%Y"):  # Nobody writes the year, then the day.
            form = re.sub(r"%d(.)%m", r"%m\1%d", form)
        elif "%m" in form and "%d" in form and (form.index("%d") < form.index("%m")) != day_first:
            continue
        read = _parsed(texts, form)
        found = read if found is None else found.where(found.notna() | (read.tz != found.tz), read)
    return pd.DatetimeIndex([pd.NaT] * len(texts)) if found is None else found


def _parsed(texts: Any, form: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce"))
    except ValueError:  # Offsets differ, as in summer and winter. pandas 2 also warns of it.
        return pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce", utc=True))


def _counted(numbers: Any) -> Any:
    """Dates written as digits, a count since 1970, or else plain numbers such as cycles."""
    typical = abs(numbers.median())
    if form := _DIGITS.get(len(f"{typical:.0f}")):
        dates = _parsed(numbers.map("{:.0f}".format), form)
        if _is_mostly_read(dates, numbers):
            return dates
    for unit, least in _EPOCHS.items():
        if least <= typical < 10 * least:
            return pd.DatetimeIndex(pd.to_datetime(numbers, unit=unit, errors="coerce", utc=True))
    return pd.Index(numbers, dtype=float)
