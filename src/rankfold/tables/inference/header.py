"""Where the table starts, and what its columns are called, from the first rows of a file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.errors import DataError
from rankfold.tables import names
from rankfold.tables.inference import numerals
from rankfold.tables.inference.extent import Extent, masked
from rankfold.tables.inference.form import Form, Row

_MOST_SECTIONS = 8
"""That are compared, each at the cost of a pass over the first rows."""
_MOST_LEVELS = 3
"""Rows that may be joined into names: two of groups, and the names themselves."""
_STACK = 4
"""Names come above their units, but below a stack of more rows than this."""
_OPTIONAL = re.compile(r"(comment|note|remark)s?", re.IGNORECASE)
"""A last column that LabVIEW and others name, but leave off the rows that have none."""
_APART = 3
"""A name that is a number lies this many of its column's ranges outside it; data hardly ever."""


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
    stated = (start, settings.skip_rows, settings.header_rows, settings.last_line) != (None,) * 4
    sections, top = [], 0
    while len(sections) < _MOST_SECTIONS:
        header = _header_from(top, rows, settings, keys, start)
        body = rows[header.start :]
        doubtful = (at for at, row in enumerate(body) if not any(row))
        _, length, further = header.extent.sort_out(body, doubtful, final=False)
        sections.append((length, header))
        top = header.start + length
        if stated or not further or not length or len(rows) - top <= length:
            break
    length, header = max(sections, key=lambda each: each[0])
    if further or len(sections) > 1:  # The other sections may have blurred its form.
        form = Form.of(rows[header.start : header.start + length], settings.missing_values)
        if form.width == header.extent.form.width:
            return replace(header, extent=replace(header.extent, form=form))
    return header


def _header_from(
    top: int, rows: Sequence[Row], settings: InputSettings, keys: set[str], start: int | None
) -> Header:
    filled = [at for at in range(top, start or len(rows)) if any(rows[at])]
    if settings.header_rows is not None:
        count = settings.header_rows
        chosen = (
            filled[:count] if start is None or settings.skip_rows else filled[len(filled) - count :]
        )
        named = range(chosen[0], chosen[-1] + 1) if chosen else range(top, top)
        form = Form.of(rows[start or named.stop :] or rows, settings.missing_values)
        start = named.stop if start is None else start
    else:
        worded = (at for at in filled if keys and 2 * _shared(rows[at], keys) > len(keys))
        expected = next(worded, None)
        lower = start if start is not None else top if expected is None else expected + 1
        form = Form.of(
            rows[lower:] if any(map(any, rows[lower:])) else rows, settings.missing_values
        )
        typical = (at for at in range(lower, len(rows)) if form.is_typical(rows[at]))
        first = next(typical, len(rows)) if start is None else start
        named = _named_rows(rows, range(top, first), form, keys, expected, start is None)
        if start is None:
            start = named.stop if named else _below_titles(rows, range(top, first), form)
            start += len(named) > 1 and _names_the_index(rows, named)
            start += form.margin(rows[start:first])
    header = rows[named[0]] if named else ()
    above = frozenset(map(masked, rows[top:start]))
    extent = Extent(form, header, above, settings.last_line is not None)
    return Header(_names(rows, named, start, form), named, start, extent)


def _shared(row: Row, keys: Collection[str]) -> int:
    return len({*map(names.key, row)}.intersection(keys)) if keys else 0


def _named_rows(
    rows: Sequence[Row], above: range, form: Form, keys: set[str], expected: int | None, guess: bool
) -> range:
    """The row, or the few rows together, that tell most of the columns apart."""
    rivals = [at for at in above if _could_name(rows[at], form, at == above[-1])]
    if expected is not None or not form.numeric:
        rivals = rivals[:1] if expected is None else [expected]
    else:
        for at in range(max(above.start, above.stop - 1), min(len(rows), above.stop + guess)):
            if form.is_full(rows[at]) and _is_header_of_numbers(rows[at:], form, rivals):
                return range(at, at + 1)
    if not rivals:
        return range(above.start, above.start)
    # A blank line, a title or a line of numbers parts the preamble from the header.
    breaks = [at for at in above if len({*rows[at], ""}) < 3 or form.is_full(rows[at])]

    def merit(span: range) -> tuple[int, ...]:
        joined = _joined([rows[at] for at in span], form)
        cells = [joined[column] for column in form.used]
        return (
            _shared(joined, keys),
            len(set(cells)),
            -len(span),
            not any(_unmarked(rows[span[-1]], form)[form.width :]),
            sum(kind in "wd" for kind in form.shape(cells)),
            not form.is_data(rows[span[-1]]),
            int(np.searchsorted(breaks, span[-1], "right")),
            span[0] if len(rivals) > _STACK else -span[0],
        )

    best = max((range(at, at + 1) for at in rivals), key=merit)[0]
    near = range(max(above.start, best + 1 - _MOST_LEVELS), min(above.stop, best + _MOST_LEVELS))
    usable = {at for at in near if at <= best or not form.is_data(rows[at])}
    usable &= {at for at in near if any(rows[at]) and not any(rows[at][form.width :])} | {best}
    spans = [range(low, high + 1) for low in near for high in near if low <= best <= high]
    return max((span for span in spans if usable.issuperset(span)), key=merit)


def _could_name(row: Row, form: Form, is_nearest: bool) -> bool:
    cells = _unmarked(row, form)
    if form.is_comment(row) and len(cells) != form.width:
        return False
    measures = form.measures(_joined([row], form))
    wordy = measures.count("w") + measures.count("d") > measures.count("n") or not form.numeric
    wide = 2 * sum(map(bool, cells)) >= len(form.used) and len({*cells} - {""}) >= min(
        2, len(form.used) - (not any(cells[:1]))
    )
    return (
        wordy
        and wide
        and not form.is_dated(row)
        and (is_nearest or not any(cells[form.width + 1 :]))
    )


def _below_titles(rows: Sequence[Row], above: range, form: Form) -> int:
    def is_title(row: Row) -> bool:
        lone = len({*row, ""}) < 3 and "w" in form.shape(row) and form.width > 1
        ragged = len(row) != form.width and ("w" in form.measures(row) or not form.is_full(row))
        return lone or (ragged and any(row))

    return max((at + 1 for at in above if is_title(rows[at])), default=above.start)


def _names_the_index(rows: Sequence[Row], named: range) -> bool:
    """Under several rows of names, pandas gives the name of the index a line of its own."""
    below = rows[named.stop] if named.stop < len(rows) else ()
    return any(below[:1]) and not any(below[1:]) and not rows[named[-1]][0]


def _is_header_of_numbers(rows: Sequence[Row], form: Form, rivals: Sequence[int]) -> bool:
    """Whether a first row that looks like data holds names: 0, 1, 2, or years, or wavelengths."""
    first = _joined(rows[:1], form)
    lines = [first, *(row for row in rows[1:100] if len(row) == form.width and any(row))]
    cells = pa.array([row[column] for row in lines for column in form.numeric], pa.string())
    values = numerals.parse(cells).reshape(len(lines), -1)
    values = np.where(np.isfinite(values), values, np.nan)[:, np.isfinite(values[0])]
    own, body = values[0], values[1:][~np.isnan(values[1:]).all(axis=1)]
    if len(own) < 2 or not len(body) or len(set(own)) < len(own):
        return False
    steps, body_steps = np.diff(own), np.diff(body, axis=1)
    ordered = (steps > 0).all() or (steps < 0).all()
    ordered_alone = ordered and not (np.sign(body_steps) == np.sign(steps)).all(axis=1).any()
    even = np.allclose(steps, steps[0]) and not np.allclose(body_steps[0], body_steps[0, 0])
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    outside = np.maximum(low - own, own - high) > _APART * (high - low)
    apart = len(body) >= 5 and outside.mean() > 0.8
    whole = (own == own.round()).all()
    written_apart = whole and np.mean(body % 1 > 0) > 0.5
    # Each count is where data would show the sign by chance in well under one file of ten.
    if rivals:
        return bool(even and apart and len(own) >= 5)
    if len(rows[0]) == form.width - 1 or _label_stands_out(first, lines[1:], form):
        in_order = (ordered_alone and len(own) >= 4) or (even and len(own) >= 3)
        return bool(in_order or apart or written_apart or not form.is_data(rows[0]))
    if even and (len(own) >= 5 or (written_apart and (len(own) >= 3 or own[0] == 0))):
        return True
    if (ordered and apart) or (ordered_alone and len(own) >= 10):
        return True
    if (apart and whole) or (even and own[0] == 0 and steps[0] == 1):
        raise DataError(
            f"Its first row ({', '.join(first[:4])}, ...) could be names or data. "
            "Set input.header_rows to 1 or 0."
        )
    return False


def _label_stands_out(first: Row, below: Sequence[Row], form: Form) -> bool:
    """Whether a cell is blank or a word, such as "Time", where all below it have digits."""
    shape = form.shape(first)
    return any(
        not re.search(r"\d", first[column]) and all(re.search(r"\d", row[column]) for row in below)
        for column, kind in enumerate(shape)
        if kind == "w" or (column, kind) == (0, " ")
    )


def _unmarked(row: Row, form: Form) -> Row:
    """NumPy and many weather services write their header as a comment."""
    if row and row[0] == "#" and len(row) == form.width + 1:
        return row[1:]
    return [*(cell.removeprefix("# ").strip() for cell in row[:1]), *row[1:]]


def _joined(rows: Sequence[Row], form: Form) -> list[str]:
    """A name for each column. In all rows but the last, a group reaches to the next one."""
    joined = [""] * form.width
    for level, row in enumerate(rows, 1):
        # R writes no name above its row names.
        lacks_first = len(row) == form.width - 1 and form.kinds[-1] != " "
        cells = [*[""] * lacks_first, *_unmarked(row, form), *[""] * form.width]
        group = ""
        for column, name in enumerate(joined):
            group = cells[column] or (group if level < len(rows) else "")
            joined[column] = name if name == group else f"{name} {group}".strip()
    return joined


def _names(rows: Sequence[Row], named: range, start: int, form: Form) -> list[str]:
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
    if len(named) > 1 and start > named.stop and _names_the_index(rows, named):
        found[0] = rows[named.stop][0]
    if named and not found[0]:
        found[0] = names.ROW_NAME
    return names.distinct(found)
