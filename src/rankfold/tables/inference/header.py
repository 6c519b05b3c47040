"""Where the table starts, and what its columns are called, from the first rows of a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

import numpy as np
import pandas as pd

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import names, numerals
from rankfold.errors import DataError
from rankfold.tables.inference.extent import Extent, masked
from rankfold.tables.inference.form import Form, Row, is_lone

_MOST_SECTIONS = 8
"""That are compared, each at the cost of a pass over the first rows."""
_MOST_LEVELS = 3
"""Rows that may be joined into names: two of groups, and the names themselves."""
_STACK = 4
"""Names come above their units, but below a stack of more rows than this."""
_UNITS_AS_NUMBERS = 2
"""A row of units may have this many numbers. One with more holds values, such as a station's."""
_OPTIONAL = re.compile(r"(comment|note|remark)s?", re.IGNORECASE)
"""A last column that LabVIEW and others name, but leave off the rows that have none."""
_APART, _MOST_NAMES = 3, 0.8
"""Most names that are numbers lie this many ranges outside their columns; data hardly ever."""
_FEW, _PLENTY = 5, 100
"""Rows or columns: fewer show no range and are in order by chance, and more show nothing new."""
_CELLS_SHOWN = 4
"""Of a row in doubt: enough for the user to tell names from data."""
_SPACING_LINES = 2
"""One blank line among the data may be chance, but not one after each of its first rows."""
_FRACTIONAL = 0.5
"""Where most of the data has decimals, a row of only whole numbers stands out."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    named: range
    """The positions of the rows that hold the names."""
    start: int
    """The position of the first row of data."""
    extent: Extent


def find_header(
    rows: Sequence[Row], settings: InputSettings, known: Sequence[str], start: int | None
) -> Header:
    """That of the longest section. `known` are a model's names, and `start` is the user's word."""
    if not any(map(any, rows)):
        raise DataError("It is empty.")
    keys = {names.key(name) for name in known if not names.is_unnamed(name)}
    stated = {start, settings.skip_rows, settings.header_rows, settings.last_line} != {None}
    sections: list[tuple[list[Row], Header]] = []
    top = 0
    while len(sections) < _MOST_SECTIONS:
        header = _header_from(top, rows, settings, keys, start)
        body = rows[header.start :]
        doubtful = (at for at, row in enumerate(body) if not any(row))
        _, length, further = header.extent.sort_out(body, doubtful, final=True)
        top = header.start + length
        sections.append(([*filter(any, body[:length])], header))
        if stated or not further or not length or len(rows) - top <= length:
            break
    body, header = max(sections, key=lambda each: len(each[0]))
    # The other sections may have blurred its form.
    form = Form.of(body if further or len(sections) > 1 else [], settings.missing_values)
    sharper = form.width == header.extent.form.width
    return replace(header, extent=replace(header.extent, form=form)) if sharper else header


def _header_from(
    top: int, rows: Sequence[Row], settings: InputSettings, keys: set[str], start: int | None
) -> Header:
    filled = [at for at in range(top, start or len(rows)) if any(rows[at])]
    if settings.header_rows is not None:
        count = settings.header_rows
        chosen = (filled if start is None or settings.skip_rows else filled[-count:])[:count]
        named = range(chosen[0], chosen[-1] + 1) if chosen else range(top, top)
        form = Form.of([*filter(any, rows[start or named.stop :])] or rows, settings.missing_values)
        start = named.stop if start is None else start
    else:
        worded = (at for at in filled if 2 * _shared(rows[at], keys) > len(keys))
        expected = next(worded, None)
        lower = start if start is not None else top if expected is None else expected + 1
        form = Form.of([*filter(any, rows[lower:])] or rows, settings.missing_values)
        typical = (at for at in range(lower, len(rows)) if form.is_typical(rows[at]))
        first = next(typical, len(rows)) if start is None else start
        named = _named_rows(rows, range(top, first), form, keys, expected, start is None)
        if start is None:
            titles = (at + 1 for at in range(top, first) if form.is_title(rows[at]))
            start = named.stop if named else max(titles, default=top)
            # Under several rows of names, pandas gives the index's name a line of its own.
            if len(named) > 1 and start < first and not any([rows[start - 1][0], *rows[start][1:]]):
                named, start = range(named.start, start + 1), start + 1
            start += _lead(rows[start:first], form)
    header = rows[named[0]] if named else ()
    above = frozenset(map(masked, rows[top:start]))
    extent = Extent(form, header, above, settings.last_line is not None)
    return Header(_names(rows, named, form), named, start, extent)


def _lead(rows: Sequence[Row], form: Form) -> int:
    """How many rows under the names are no data. A row without numbers is none above units."""
    bare = takewhile(lambda row: "n" not in form.shape(row), rows)
    units = [
        at for at, row in enumerate(bare) if not form.is_data(row) and "w" in form.measures(row)
    ]
    start = units[-1] if units and len(rows[units[-1]]) == form.width else 0
    return start + form.margin(rows[start:])


def _shared(row: Row, keys: set[str]) -> int:
    return len({*map(names.key, row)} & keys) if keys else 0


def _named_rows(
    rows: Sequence[Row], above: range, form: Form, keys: set[str], expected: int | None, guess: bool
) -> range:
    """The row, or the few rows together, that tell most of the columns apart."""
    rivals = [at for at in above if _could_name(rows, at, above.stop, form)]
    if expected is not None or not form.numeric:
        rivals = rivals[:1] if expected is None else [expected]
    else:
        for at in range(max(above.start, above.stop - 1), min(len(rows), above.stop + guess)):
            if form.is_full(rows[at]) and _is_header_of_numbers(rows[at:], form, bool(rivals)):
                return range(at, at + 1)
    if not rivals:
        return range(above.start, above.start)
    # A blank line, a title or a line of numbers parts the preamble from the header.
    double_spaced = not any(map(any, rows[above.stop + 1 :: 2][:_SPACING_LINES]))
    breaks = [
        at
        for at in above
        if form.shape(rows[at]).count("n") - rows[at].count("1") > _UNITS_AS_NUMBERS
        or (
            at not in rivals
            and (is_lone(rows[at]) or form.is_full(rows[at]))
            and (any(rows[at]) or not double_spaced)
        )
    ]

    @cache
    def merit(span: range) -> tuple[int, ...]:
        joined = _joined([rows[at] for at in span if any(rows[at])], form)
        cells = [joined[column] for column in form.used]
        return (
            _shared(joined, keys),
            len(set(cells)),
            -len(span),
            int(np.searchsorted(breaks, span[-1], "right")),
            sum(kind in "wd" for kind in form.shape(cells)),
            span[0] if len(rivals) > _STACK else -span[0],
        )

    best = max((range(at, at + 1) for at in rivals), key=merit)[0]
    near = range(max(above.start, best + 1 - _MOST_LEVELS), min(above.stop, best + _MOST_LEVELS))
    usable = {at for at in near if at <= best or not form.is_data(rows[at])}
    usable &= {at for at in near if rows[at][1:] and not any(rows[at][form.width :])} | {best}
    spans = [range(low, high + 1) for low in near for high in near if low <= best <= high]
    return max((span for span in spans if usable.issuperset(span)), key=merit)


def _could_name(rows: Sequence[Row], at: int, first: int, form: Form) -> bool:
    """A comment or a row of another length is a title, unless it stands where a header should."""
    row = rows[at]
    cells = _unmarked(row, form)
    if not any(row) or form.is_dated(row) or (any(cells[form.width + 1 :]) and at + 1 < first):
        return False
    if form.is_comment(row):
        is_prose = cells[0] == "#" and sum(each[0] == "#" for each in rows[:first] if each[1:]) > 1
        if is_prose or len(cells) != form.width:
            return False
    if form.is_comment(row) or len(row) < form.width - 1:
        between = (_unmarked(each, form) for each in rows[at + 1 : first] if any(each[1:]))
        if sum(len(each) not in (len(cells), form.width) for each in between) > 1:
            return False
    measures = form.measures(_joined([row], form))
    filled = [cell for cell in cells if cell]
    wordy = 2 * measures.count("n") < len(measures.replace(" ", ""))
    wordy |= form.numeric in ([], [0] * (not cells[0]))
    varied = len(set(filled)) > 1 or len(form.used) <= 1 + (not cells[0])
    return wordy and varied and 2 * len(filled) >= len(form.used)


def _is_header_of_numbers(rows: Sequence[Row], form: Form, has_rival: bool) -> bool:
    """Whether a row that looks like data holds names, such as years. That takes two signs."""
    first = _joined(rows[:1], form)
    below = [row for row in rows[1:_PLENTY] if len(row) == form.width and any(row)]
    cells = [row[column] for row in (first, *below) for column in form.numeric[:_PLENTY]]
    values = numerals.parse(pd.Series(cells, dtype="str")).reshape(1 + len(below), -1)
    values = np.where(np.isfinite(values), values, np.nan)[:, np.isfinite(values[0])]
    own, body = values[0], values[1:][~np.isnan(values[1:]).all(axis=1)]
    if len(own) < 2 or not len(body) or len(set(own)) < len(own):
        return False
    steps, others = np.diff(own), np.diff(body, axis=1)
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    apart = (
        len(body) >= _FEW
        and np.mean(np.maximum(low - own, own - high) > _APART * (high - low)) > _MOST_NAMES
    )
    whole = (own == own.round()).all()
    even = np.allclose(steps, steps[0]) and not np.allclose(others[0], others[0, 0])
    counts = (own == np.arange(len(own))).all() and not (body == own).all(axis=1).any()
    rises_alike = (np.sign(others) == np.sign(steps)).all(axis=1).any()
    ordered = abs(np.sign(steps).sum()) == len(steps) and (apart or not rises_alike)
    # Data is in order by chance as seldom as it is evenly spaced over half as many columns.
    run = len(own) * (2 if even else int(ordered))
    stands_out = len(rows[0]) < form.width or any(
        (kind == "w" or (at, kind) == (0, " "))  # Such as "Time", above cells that all have digits.
        and all(bool(re.search(r"\d", row[at])) == (row is not first) for row in (first, *below))
        for at, kind in enumerate(form.shape(first))
    )
    signs = [run >= _FEW or counts or (ordered and apart), run >= 2 * _FEW, stands_out]
    signs += [apart or (whole and np.mean(body % 1 > 0) > _FRACTIONAL), not form.is_data(rows[0])]
    if has_rival:
        return bool(apart and run >= 2 * _FEW)
    if sum(map(bool, signs)) == 1 and (counts or (apart and whole)):
        raise DataError(
            f"Its first row ({', '.join(first[:_CELLS_SHOWN])}, ...) could be names or data. "
            "Set input.header_rows to 1 or 0."
        )
    return sum(map(bool, signs)) > 1


def _unmarked(row: Row, form: Form) -> Row:
    """NumPy, network logs and many weather services write their header as a comment."""
    if len(row) == form.width + 1 and row[0].lower().rstrip(":") in ("#", "#fields"):
        return row[1:]
    return [*(cell.removeprefix("# ").strip() for cell in row[:1]), *row[1:]]


def _joined(rows: Sequence[Row], form: Form) -> list[str]:
    """A name for each column. In all rows but the last, a group reaches to the next one."""
    joined = [""] * form.width
    levels = sum(any(row[1:]) for row in rows)
    for level, row in enumerate(rows, 1):
        # R writes no name above its row names.
        lacks_first = len(row) == form.width - 1 and form.kinds[-1] != " "
        cells = [*[""] * lacks_first, *_unmarked(row, form), *[""] * form.width]
        group = ""
        for column, name in enumerate(joined):
            group = cells[column] or (group if level < levels else "")
            joined[column] = name if name == group else f"{name} {group}".strip()
    return joined


def _names(rows: Sequence[Row], named: range, form: Form) -> list[str]:
    found = _joined([rows[at] for at in named if any(rows[at])], form)
    for at in named:
        extra = [cell for cell in _unmarked(rows[at], form)[form.width :] if cell]
        if len(rows[at]) == form.width + 1 and extra and _OPTIONAL.fullmatch(extra[0]):
            found[form.width :] = extra
        elif extra:
            raise DataError(
                f"Its header has {len(rows[at])} fields but its rows have {form.width}. It may be "
                "cut short, or need input.delimiter, or input.skip_rows if that line is a title."
            )
    if named and not found[0]:
        found[0] = names.ROW_NAME
    return names.distinct(found)
