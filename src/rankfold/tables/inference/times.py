"""When each row was measured, from the columns that say so."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from datetime import date, timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rankfold.core.model.inputs.numerals import MONTHS, WEEKDAY

_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?"
)
_ZONE = r"(?P<zone>z|utc|gmt|[a-z]{2,3}t)?\s*(?:(?P<ahead>[+-]\d\d?):?(?P<and_minutes>\d\d)?)?"
_MOMENT = rf"(?P<date>.+?)(?:(?:[\s,:_t-]+| at ){_CLOCK}\s*{_ZONE}(?P<year> \d{{4}})?)?"
_UTC = ("z", "utc", "gmt")
"""Other names of zones, such as CST, mean several. Their times are read as the clock showed."""
_FILLER = re.compile(rf"{WEEKDAY}|st|nd|rd|th|de|[年月日년월일]")
_DATE_PARTS = ("year", "month", "day")
_PARTS = (*_DATE_PARTS, "hour", "minute", "second")
_READABLE = 0.9
"""A column is one of times if this share of its filled cells is. A footer or a typo is not."""
_EXAMPLES = 20
"""Cells spread over a column, which show what kind it is."""
_DIGITS = {
    "%Y%m%d": (1e7, 1e8),
    "%Y%m%d%H": (1.9e9, 2.1e9),  # Ten digits below these are seconds since 1970.
    "%Y%m%d%H%M": (1e11, 1e12),
    "%Y%m%d%H%M%S": (1e13, 1e14),
}
"""The sizes of a date that is written without separators."""
_EPOCHS = {"s": (1e9, 1e10), "ms": (1e11, 1e14), "us": (1e14, 1e17), "ns": (1e17, 1e19)}
"""The sizes of a count from 1970. Smaller numbers are more likely cycles or seconds elapsed."""
_FIRST_YEAR = 1969
"""A year of two digits is one of the hundred from here on, as in POSIX's `%y`."""
_DAY = pd.Timedelta(days=1)


def time_columns(candidates: dict[str, Any]) -> tuple[str, ...]:
    """Among columns of dates, times of day and their parts: those that give a row's time."""
    parts = {name.strip().lower(): name for name in candidates}
    if set(_DATE_PARTS) <= parts.keys():
        return tuple(parts[part] for part in _PARTS if part in parts)
    clocks = [name for name, cells in candidates.items() if times_of_day(cells) is not None]
    for name, cells in candidates.items():
        if isinstance(dates := _dates(cells)[0], pd.DatetimeIndex):
            known, others = dates.dropna(), [each for each in clocks if each != name]
            # Beside dates that never repeat, a time of day is that of something else, as of a peak.
            lacks_clock = known.has_duplicates and (known == known.normalize()).all()
            return (name, *others[:1]) if lacks_clock else (name,)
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
    # 20.12.24 may be a date or a time of day. It is the date if no other column has to be.
    (cells, alone), *rest = sorted(
        ((column, times_of_day(column)) for column in columns), key=lambda each: each[1] is not None
    )
    if len(rest) > 1 or any(clock is None for _, clock in rest):
        return None, False
    dates, day_first = _dates(cells, day_first)
    if dates is None and alone is not None:  # Each step back of over half a day is a midnight.
        seconds = pd.Series(alone).dt.total_seconds().ffill().bfill()
        return pd.Index(np.unwrap(seconds, period=_DAY.total_seconds())), False
    if rest:
        dates = dates + rest[0][1] if isinstance(dates, pd.DatetimeIndex) else None
    return dates, day_first


def dates_of(cells: Any, day_first: bool | None = None) -> tuple[Any, bool]:
    """As `times_of` for one Series of dates, however few are readable. The others are gaps."""
    if cells.dtype.kind == "M":
        return pd.DatetimeIndex(cells), bool(day_first)
    if pd.to_numeric(pd.Series(_examples(cells)), errors="coerce").notna().all():
        return _counted(pd.to_numeric(cells, errors="coerce")), bool(day_first)
    texts = cells.astype("str").str.strip().where(cells.notna())
    iso = _parsed(texts, "ISO8601")
    others, day_first = _written(texts[iso.isna()], day_first)
    if others.isna().all():
        return iso, day_first
    if iso.isna().all():
        return others, day_first
    if iso.tz != others.tz:
        iso, others = pd.to_datetime(iso, utc=True), pd.to_datetime(others, utc=True)
    both = pd.Series(iso.as_unit("us"))
    both[iso.isna()] = others
    return pd.DatetimeIndex(both), day_first


def times_of_day(cells: Any) -> Any:
    """A TimedeltaIndex, or None."""
    if cells.dtype.kind in "iufM" or _fields(pd.Series(_examples(cells)), _CLOCK).hour.isna().all():
        return None
    positions, texts = pd.factorize(cells.astype("str"), use_na_sentinel=False)
    if pd.to_numeric(pd.Series(texts), errors="coerce").notna().any():  # 12.50 is a number
        return None
    clock = _since_midnight(_fields(pd.Series(texts), _CLOCK))
    clock = clock.where((clock <= _DAY) | texts.str.contains(":")).take(positions)  # not 31.12.24
    return clock if _is_mostly_read(clock, cells) else None


def _dates(cells: Any, day_first: bool | None = None) -> tuple[Any, bool]:
    """None for a column of something else, such as 10.05.59 and then 10.06.00."""
    dates, day_first = dates_of(cells, day_first)
    clock = times_of_day(cells)
    is_clock = clock is not None and _is_in_order(clock) and not _is_in_order(dates)
    return dates if _is_mostly_read(dates, cells) and not is_clock else None, day_first


def _is_mostly_read(found: Any, cells: Any) -> bool:
    filled = cells.notna() & (cells.astype("str").str.strip() != "")
    return bool(found.notna().sum() >= max(_READABLE * filled.sum(), 1))


def _examples(cells: Any) -> list[str]:
    filled = cells.dropna()
    at = np.unique(np.linspace(0, len(filled) - 1, min(len(filled), _EXAMPLES)).astype(int))
    return [str(cell).strip() for cell in filled.iloc[at]]


def _is_in_order(times: Any) -> bool:
    known = times.dropna().unique()
    return bool(known.is_monotonic_increasing or known.is_monotonic_decreasing)


def _fields(texts: Any, pattern: str) -> Any:
    """A column for each named group, in lower case, with gaps where it matched nothing."""
    tidy = pc.utf8_normalize(pa.array(texts.astype("str"), pa.string()), "NFKC")
    found = pc.extract_regex(pc.utf8_lower(tidy), rf"^\s*{pattern}\s*$")
    fields = pa.table(found.flatten(), [each.name for each in found.type]).to_pandas()
    return fields.where(fields != "")


def _since_midnight(fields: Any) -> Any:
    hours, minutes = fields.hour.astype(float), fields.minute.astype(float)
    seconds = fields.second.fillna("0").str.replace(",", ".").astype(float)
    hours = hours.where(fields.half.isna(), hours % 12 + 12 * (fields.half == "p"))
    total = ((hours * 60 + minutes) * 60 + seconds).where((minutes < 60) & (seconds < 61))
    return pd.TimedeltaIndex(np.asarray((total * 1e6).round(), "timedelta64[us]"))


def _written(texts: Any, day_first: bool | None) -> tuple[Any, bool]:
    """Dates as people write them, each with or without a time of day and a zone."""
    if texts.isna().all():
        return pd.DatetimeIndex([pd.NaT] * len(texts)), bool(day_first)
    fields = _fields(texts.fillna(""), _MOMENT)
    positions, distinct = pd.factorize(fields.date.fillna("") + fields.year.fillna(""))
    # Older Arrow leaves accents apart from their letters.
    days, day_first = _days([unicodedata.normalize("NFC", each) for each in distinct], day_first)
    # A spreadsheet leaves out the time at midnight.
    clock = _since_midnight(fields.fillna({"hour": "0", "minute": "0"}))
    times = days.take(positions) + clock.where(clock <= _DAY)
    if not (fields.ahead.notna() | fields.zone.isin(_UTC)).any():
        return times, day_first
    hours, minutes = (fields[each].astype(float).fillna(0) for each in ("ahead", "and_minutes"))
    ahead = 60 * hours + np.copysign(minutes, hours)
    utc = (times - pd.to_timedelta(ahead.to_numpy(), unit="min")).tz_localize("UTC")
    offsets = ahead[times.notna()].unique()
    is_fixed = len(offsets) == 1 and abs(offset := timedelta(minutes=offsets[0])) < _DAY
    return utc.tz_convert(timezone(offset)) if is_fixed else utc, day_first


def _days(texts: Sequence[str], day_first: bool | None) -> tuple[Any, bool]:
    """Distinct dates, in the one order of day, month and year that suits them best."""
    days = {
        order: pd.DatetimeIndex(np.array([_day(text, order) for text in texts], "datetime64[us]"))
        for order in ("mdy", "dmy", "ymd")
    }
    is_dotted = any(re.match(r"\d\d?\. ?\d+\.", text) for text in texts)

    def longest_gap(order: str) -> float:
        return float(np.diff(days[order].dropna().sort_values().asi8).max(initial=0))

    def doubt(order: str) -> tuple[float, ...]:
        """With day and month swapped, a table jumps to and fro, or over most of each year."""
        return (
            days[order].isna().sum(),
            is_dotted and order != "dmy",  # Only day-first countries write points.
            day_first is not None and day_first != (order == "dmy"),
            not _is_in_order(days[order]),
            longest_gap(order),
        )

    best = min("mdy", "dmy", key=doubt)
    # Nearly any date of three pairs can be read year first, so that needs every sign in its favour.
    if (
        _is_in_order(days["ymd"])
        and not _is_in_order(days[best])
        and days["ymd"].isna().sum() <= days[best].isna().sum()
        and longest_gap("ymd") < longest_gap(best)
    ):
        best = "ymd"
    return days[best], best == "dmy"


def _day(text: str, order: str) -> date | None:
    """`order` counts only where a month's name or a leading year of four digits does not tell."""
    numbers = re.findall("[0-9]+", text)
    words = [word for word in re.findall(r"[^\W\d_]+", text) if not _FILLER.fullmatch(word)]
    if words:
        months = [at for at, names in enumerate(MONTHS, 1) if re.fullmatch(names, " ".join(words))]
        if not months or (len(numbers) == 1 and not re.search(r"\d{4}|-\d\d$", text)):
            return None
        numbers.insert(len(numbers) - 1, str(months[0]))
        order = "dmy"
    if len(numbers) == 2 and (words or len(numbers[1]) == 4):  # a month and its year
        numbers, order = ["1", *numbers], "dmy"
    if len(numbers) != len(order):
        return None
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    try:
        year = {2: _FIRST_YEAR + (int(parts["y"]) - _FIRST_YEAR) % 100, 4: int(parts["y"])}
        return date(year[len(parts["y"])], int(parts["m"]), int(parts["d"]))
    except (KeyError, ValueError, OverflowError):
        return None


def _parsed(texts: Any, form: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce"))
    except ValueError:  # Offsets differ, as in summer and winter. pandas 2 also warns of it.
        return pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce", utc=True))


def _counted(numbers: Any) -> Any:
    """Dates written as digits, a count since 1970, or else plain numbers such as cycles."""
    typical = abs(numbers.median())
    for form, (least, most) in _DIGITS.items():
        if least <= typical < most:
            dates = _parsed(numbers.map("{:.0f}".format), form)
            if _is_mostly_read(dates, numbers):
                return dates
    for unit, (least, most) in _EPOCHS.items():
        if least <= typical < most:
            return pd.DatetimeIndex(pd.to_datetime(numbers, unit=unit, errors="coerce", utc=True))
    return pd.Index(numbers, dtype=float)
