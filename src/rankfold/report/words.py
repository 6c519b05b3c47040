"""How the pages and the summaries name signals, events and measured values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rankfold.core.monitoring.drift import SignalKind
from rankfold.core.monitoring.findings import Change, Event, Period, row_range, span
from rankfold.tables import Dataset
from rankfold.wording import listed, number

NAMED = 3
"""Things that a sentence names before it says "and more": what fits on a line."""
_DIGITS = range(3, 16)
"""From as few as a reader wants, to as many as a float has."""
_RESOLUTION = 0.05
"""Rounding may move a value by this share of the difference that is to be seen."""


class SignalWords(NamedTuple):
    title: str
    unit: str
    form: str


_DEVIATIONS = "in standard deviations"
SIGNALS = {
    SignalKind.ALARM_RATE: SignalWords("alarm rate", "share of rows", "{:.1%}"),
    SignalKind.RECONSTRUCTION: SignalWords(
        "reconstruction error", "times that in training", "{:,.2f}"
    ),
    SignalKind.SCORE_SHIFT: SignalWords("shift of a component", _DEVIATIONS, "{:,.2f}"),
    SignalKind.ROTATION: SignalWords("turn of a component", "in degrees", "{:.1f}°"),
    SignalKind.COLUMN_SHIFT: SignalWords("change of level", _DEVIATIONS, "{:,.2f}"),
    SignalKind.COLUMN_SPREAD: SignalWords("change of spread", _DEVIATIONS, "{:,.2f}"),
    SignalKind.COLUMN_RELATION: SignalWords(
        "out of step with other columns", _DEVIATIONS, "{:,.2f}"
    ),
    SignalKind.SHARE_MISSING: SignalWords("more gaps", "share of a column's cells", "{:.1%}"),
    SignalKind.CONSTANT_MOVED: SignalWords("a constant changed", "share of rows", "{:.1%}"),
    SignalKind.UNSEEN_LEVELS: SignalWords("new levels in a category", "share of rows", "{:.1%}"),
}


def column(name: str) -> str:
    """In a sentence, a name that is a number would be read as a count."""
    return f"column {name}" if name.replace(".", "").isdigit() else name


def columns(names: Sequence[str]) -> str:
    return listed([*map(column, names[:NAMED]), *names[NAMED:]], NAMED)


def precise(value: float, difference: float) -> str:
    """With the digits that it takes to see a difference of this size."""
    error = _RESOLUTION * abs(difference)
    enough = (n for n in _DIGITS if abs(float(f"{value:.{n}g}") - value) <= error)
    return number(value, next(enough, _DIGITS[-1]))


def rows_of(part: Event | Period, dataset: Dataset | None) -> str:
    """As the input numbers them. Without the table, they are such numbers already."""
    ends = np.sort([part.first_row, part.last_row])
    return row_range(*(dataset.row_numbers(ends) if dataset else ends))


def when(part: Event | Period, dataset: Dataset | None = None) -> str:
    return span(part, rows_of(part, dataset))


def cause(event: Event) -> str:
    pairs = zip(event.columns, event.directions, strict=True)
    return ", ".join(f"{column(name)} {way}" for name, way in pairs) or "no one column stands out"


def why_set_aside(period: Period) -> str:
    reasons = {
        "upset": "an upset" + f" in {columns(period.columns)}" * bool(period.columns),
        "excluded": "excluded by the settings",
        "not running": "not running",
    }
    return reasons[period.reason]


def change(changed: Change) -> str:
    step = changed.after - changed.before
    return f"from {precise(changed.before, step)} to {precise(changed.after, step)}"
