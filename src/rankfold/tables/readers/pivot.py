"""Long format, with a row for each reading, turned into a column for each tag."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rankfold.config.input import InputSettings
from rankfold.core.model.cells import Array
from rankfold.core.model.inputs import names
from rankfold.core.monitoring.time_order.timeline import MICROSECONDS, stamps_of
from rankfold.errors import ConfigError, DataError
from rankfold.tables import limits
from rankfold.tables.blocks import decoded
from rankfold.tables.inference.form import STATUS, kind_of
from rankfold.tables.inference.times import dates_of, time_columns, times_of, times_of_day
from rankfold.tables.readers.clock_change import HOUR, elapsed
from rankfold.tables.readers.raw import RawTable, streamed
from rankfold.wording import COLUMNS_SHOWN

_TIME = re.compile(r".*(time|date|zeit|datum).*|ts|t|epoch")
_DATE = re.compile("date|datum")
"""Beside a time of day, such a column is its date even if it looks like a number: 20240301."""
_TAG = re.compile(
    r"(tag|point|pipoint|sensor|signal|channel|variable|parameter|metric|item|series|attribute)"
    r"(name|id|path)?|(var)?name|field|element"
)
_VALUE = re.compile(
    r"(v|var|data|obs|float|numeric)?value|val|v|reading|measurement|(mess)?wert|valeur"
)
_QUALITY = re.compile(
    r"(opc|data)?(quality|qualität|status)(code|flag)?|questionable|(is)?good|validity"
)
_BOOKKEEPING = re.compile(
    r".*(id|index|flags?|detail)|rowname|substituted|annotated|millitm|timems|table"
)
"""Numbers that a historian adds to a reading. Any others make the table a wide one."""

_GOOD_QUALITIES = (("good*", "ok", "valid"), ("19[2-9]", "2[01][0-9]"))
"""In words, and as OPC DA's codes."""
_OPC_UA_UNCERTAIN = 2**30
"""In OPC UA, 0 is good and every other quality is at least this."""
_SHARED_TIMES = 1.25
"""Tags are read together if there are at most this many times for each of the busiest tag's."""
_STEPS = np.array(
    [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800]
    + [3600 * hours for hours in (1, 2, 4, 6, 8, 12, 24, 168)]
)
"""Seconds between rows: those that people sample at, so that jitter does not choose."""
_HOLD_QUANTILE = 0.95
"""A reading stands as long as this share of its tag's intervals last. A longer one is an outage."""
_MOST_REPEATED = 0.05
"""Exports overlap by a few readings. More repeats mean that another column parts the rows."""
_BOTH_HOURS = "If the clocks went back, export the times with their offset to keep both hours."
_QUALITIES_SHOWN = 6
"""In a message: a historian has a few grades each of good, uncertain and bad."""


@dataclass(frozen=True)
class Pivot:
    """The rule that training settled, by which every batch is pivoted too."""

    time: str
    tag: str
    value: str
    quality: str | None = None
    good: tuple[str, ...] = ()
    """Patterns for the quality of a good reading."""
    seconds: float | None = None
    """Between rows. With 0, each time in the file has a row."""
    holds: Mapping[str, float] | None = None
    """For each tag, the age in seconds at which a reading stops standing in for the next."""
    time_of_day: str | None = None
    """Its column, where `time` holds only the date."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "good": tuple(stored["good"])})

    @property
    def required(self) -> list[str]:
        return [self.time, self.tag, self.value]

    @property
    def columns(self) -> list[str]:
        return [*self.required, *filter(None, [self.quality, self.time_of_day])]


def find_pivot(sample: pa.Table, settings: InputSettings, trained: Pivot | None) -> Pivot | None:
    """The rule for a table with these first rows, if it is in long format."""
    columns = sample.column_names
    if settings.pivot is False:
        return None
    if settings.pivot_columns:
        for name in settings.pivot_columns:
            if len(names.matching(name, columns)) != 1:
                shown = ", ".join(columns[:COLUMNS_SHOWN])
                raise ConfigError(f"input.pivot_columns names {name!r}; the columns are {shown}.")
        time, tag, value, *rest = (names.matching(x, columns)[0] for x in settings.pivot_columns)
        found = Pivot(time, tag, value, next(iter(rest), None))
        return (
            replace(found, seconds=trained.seconds, holds=trained.holds, good=trained.good)
            if trained
            else found
        )
    if trained:  # A batch may also come wide already.
        is_long = all(names.matching(name, columns) for name in trained.required)
        return trained if is_long else None
    guessed = _guess(sample)
    if settings.pivot and not guessed:
        raise DataError("Name its time, tag and value columns with input.pivot_columns.")
    return guessed


def _guess(sample: pa.Table) -> Pivot | None:
    def named(pattern: re.Pattern[str], among: Iterable[str]) -> list[str]:
        return [name for name in among if pattern.fullmatch(names.key(name))]

    columns = sample.column_names
    if not sample.num_rows or not (named(_TAG, columns) or named(_VALUE, columns)):
        return None
    quality = named(_QUALITY, columns)
    kinds = {name: _usual_kind(sample[name]) for name in columns if name not in quality}
    spelled = [name for name in kinds if kinds[name] == "d"]
    times = [*dict.fromkeys(spelled + named(_DATE if spelled else _TIME, kinds))]
    others = [name for name in kinds if name not in times]
    tags = named(_TAG, others) or [name for name in others if kinds[name] == "w"]
    tags.sort(key=lambda name: kinds[name] != "w")
    numbers = [name for name in others if kinds[name] == "n" and name not in tags]
    numbers = [name for name in numbers if name not in named(_BOOKKEEPING, numbers)]
    values = numbers or named(_VALUE, others)
    if not times or not tags or len(values) != 1:
        return None
    # With one name to go by, only the bare shape is evidence enough.
    sure = named(_TAG, tags) and named(_VALUE, values)
    if not sure and (len(others) > 2 or kinds[tags[0]] != "w"):
        return None
    is_vague = names.key(tags[0]) in ("name", "item") or not sure
    if is_vague and all(2 * len(sample[each].unique()) > len(sample) for each in (*times, tags[0])):
        return None  # A list of entries, each with a name and a time of its own.
    times.sort(key=lambda name: len(sample[name].unique()) == 1)  # Not the export's own range.
    cells = {name: sample[name].to_pandas(date_as_object=False) for name in times}
    time, *clock = time_columns(cells) or times[:1]
    quality_column, time_of_day = next(iter(quality), None), next(iter(clock), None)
    return Pivot(time, tags[0], values[0], quality_column, time_of_day=time_of_day)


def _usual_kind(column: pa.ChunkedArray) -> str:
    kinds = [kind_of(str(cell).strip()) for cell in column.drop_null().to_pylist()]
    return max("dnw ", key=kinds.count) if any(kind in "dnw" for kind in kinds) else " "


def readings_of(raw: RawTable, rule: Pivot, count: int) -> Iterator[pa.Table]:
    """One file's rows as time, tag, value and quality, after `count` from earlier files."""
    found = [names.matching(name, raw.sample.column_names) for name in rule.columns]
    if not all(found[: len(rule.required)]):
        raise DataError(f"It lacks one of the columns {', '.join(rule.required)}.")
    own = {name: each[0] for name, each in zip(rule.columns, found, strict=True) if each}
    for piece in raw.pieces((), "."):
        for table in piece([*own.values()]):
            count += table.num_rows
            limits.require_at_most(
                limits.GRID_CELLS, count, "readings or more", "Split it by time."
            )
            cells = {name: table[at].cast(decoded(table[at].type)) for name, at in own.items()}
            time, tag, value = cells[rule.time], cells[rule.tag], cells[rule.value]
            if rule.time_of_day in cells:
                halves = _as_text(time), _as_text(cells[rule.time_of_day])
                time = pc.binary_join_element_wise(*halves, " ")
            codes = _as_text(cells.get(rule.quality or "", pa.repeat("", len(tag))))
            yield pa.table(
                [time, _as_text(tag).dictionary_encode(), value, codes.dictionary_encode()],
                ["time", "tag", "value", "quality"],
            )


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def pivoted(
    readings: Iterable[pa.Table], rule: Pivot, settings: InputSettings
) -> tuple[RawTable, Pivot]:
    """The wide table, and the rule with whatever it left open settled from these readings."""
    time, tag, value, quality = _gathered(readings)
    tags, codes = _tags(tag)
    written = _microseconds(time, rule.time)
    clock = elapsed(written, codes, value)
    limits.check_columns(len(tags))
    rule = replace(rule, good=settings.good_quality or rule.good or _good(quality, rule))
    bad = _is_bad(value, quality, rule.good)

    order = np.lexsort((clock, codes))
    series = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    intervals = [np.diff(clock[each]) / MICROSECONDS for each in series]
    repeated = sum(np.count_nonzero(each == 0) for each in intervals)
    if repeated > _MOST_REPEATED * len(order):
        raise DataError(
            f"It has several readings of one {rule.tag!r} at one {rule.time!r}. Keep one source's "
            "rows, name other columns with input.pivot_columns, or set input.pivot to false. "
            + _BOTH_HOURS
        )
    intervals = [each[each > 0] for each in intervals]
    seconds = rule.seconds if settings.pivot_seconds is None else settings.pivot_seconds
    if seconds is None:
        together = len(np.unique(clock)) <= _SHARED_TIMES * max(map(len, series))
        seconds = 0 if together else _usual_step(intervals)
    holds = {
        name: float(np.quantile(each, _HOLD_QUANTILE, method="lower")) if len(each) else 0
        for name, each in zip(tags, intervals, strict=True)
    }
    rule = replace(rule, seconds=seconds, holds=rule.holds or holds)
    holds |= rule.holds or {}

    length = max(1, round(seconds * MICROSECONDS))
    follows_the_wall_clock = length > HOUR and not length % HOUR  # as shifts and days do
    slots = (written if follows_the_wall_clock else clock) // length * length
    latest_first = np.argsort(-clock, kind="stable")
    rows, latest = np.unique(slots[latest_first], return_index=True)
    own_slots = [slots[each] for each in series]
    columns = names.distinct([rule.time, *tags])

    def tables() -> Iterator[pa.Table]:
        step = max(1, settings.chunk_cells // len(columns))
        for start in range(0, len(rows), step):
            wanted = rows[start : start + step]
            cells = [time.take(latest_first[latest[start : start + step]])]
            for name, own, at in zip(tags, series, own_slots, strict=True):
                last = np.searchsorted(at, wanted, "right") - 1
                stale = wanted - at[last] >= max(1, round(holds[name] * MICROSECONDS))
                cells.append(
                    value.take(pa.array(own[last], mask=(last < 0) | stale | bad[own[last]]))
                )
            yield pa.table(cells, columns)

    each_row = f"each {seconds:g} s" if seconds else "each time"
    note = (
        f"The table is in long format, so each {rule.tag!r} became a column, with a row for "
        f"{each_row} that holds its latest reading. Readings: {len(order):,}; "
        f"of bad quality, and so gaps: {bad.sum():,}."
    )
    if repeated:
        note += f" Passed over for a later reading of the same tag and time: {repeated:,}. "
        note += _BOTH_HOURS
    return streamed(tables(), [note], {columns[0]: "date or time"}), rule


def _gathered(readings: Iterable[pa.Table]) -> list[pa.Array]:
    tables = [table for table in readings if table.num_rows]
    if not tables:
        raise DataError("It has no rows of data.")
    columns = []
    for parts in zip(*(table.columns for table in tables), strict=True):
        kinds = {part.type for part in parts} - {pa.null()}
        numbers = all(pa.types.is_integer(each) or pa.types.is_floating(each) for each in kinds)
        kind = kinds.pop() if len(kinds) == 1 else pa.float64() if numbers else pa.string()
        chunks = [chunk for part in parts for chunk in part.cast(kind).chunks]
        columns.append(pa.chunked_array(chunks, kind).combine_chunks())
    return columns


def _tags(tag: pa.DictionaryArray) -> tuple[list[str], Array]:
    """Their names, and each reading's position among them. A historian ignores letter case."""
    written = tag.dictionary.to_pylist()
    keys = [normalize("NFKC", names.tidy(name)).casefold() for name in written]
    encoded = pa.array(keys).dictionary_encode()
    spellings = dict(zip(reversed(keys), reversed(written), strict=True))
    tags = names.distinct(spellings[key] for key in encoded.dictionary.to_pylist())
    return tags, np.asarray(encoded.indices.take(tag.indices))


def _microseconds(time: pa.Array, name: str) -> Array:
    encoded = time.dictionary_encode("encode")
    cells = encoded.dictionary.to_pandas(date_as_object=False)
    times = times_of([cells])[0]
    if not isinstance(times, pd.DatetimeIndex) and (clock := times_of_day(cells)) is not None:
        times = pd.Index(clock.total_seconds())  # In any order, so a step back is no midnight.
    if times is None or times.hasnans:
        unread = cells[np.asarray((dates_of(cells)[0] if times is None else times).isna())]
        raise DataError(
            f"Its column {name!r} holds {str(unread.iloc[0])!r}, which is no time. "
            "Name the time with input.pivot_columns, or set input.pivot to false."
        )
    return stamps_of(times).astype(np.int64)[np.asarray(encoded.indices)]


def _good(quality: pa.Array, rule: Pivot) -> tuple[str, ...]:
    found = {each.lower() for each in quality.dictionary.to_pylist()} - {""}
    for patterns in _GOOD_QUALITIES:
        if any(fnmatchcase(each, pattern) for each in found for pattern in patterns):
            return patterns
    if not found or not rule.quality:
        return ()
    if found <= {"true", "false"}:
        return ("false",) if names.key(rule.quality) == "questionable" else ("true",)
    if names.key(rule.quality) == "validity" and "1" in found:
        return ("1",)
    if all(each == "0" or (each.isdecimal() and int(each) >= _OPC_UA_UNCERTAIN) for each in found):
        return ("0",)
    if len(found) == 1 and not STATUS.match(*found):
        return tuple(found)
    raise DataError(
        f"Its column {rule.quality!r} holds {', '.join(sorted(found)[:_QUALITIES_SHOWN])}. "
        "Say which of these mean a good reading with input.good_quality."
    )


def _is_bad(value: pa.Array, quality: pa.Array, good: Sequence[str]) -> Array:
    passes = [
        not each or not good or any(fnmatchcase(each.lower(), one.lower()) for one in good)
        for each in quality.dictionary.to_pylist()
    ]
    bad: Array = ~np.array(passes)[np.asarray(quality.indices)]
    if value.type in (pa.string(), pa.large_string()):  # PI writes "I/O Timeout" for the value.
        states = pc.match_substring_regex(value, f"^ *({STATUS.pattern})", ignore_case=True)
        bad |= np.asarray(states.fill_null(False))
    return bad


def _usual_step(intervals: Sequence[Array]) -> float:
    usual = np.median([float(np.median(each)) for each in intervals if len(each)] or [1.0])
    return float(_STEPS[np.abs(np.log(_STEPS / usual)).argmin()])
