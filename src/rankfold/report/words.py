"""How the pages and the summaries name signals, events and measured values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rankfold.core.monitoring.findings import Change, Event, Period
from rankfold.tables import Dataset
from rankfold.wording import listed, number

_DIGITS = range(3, 16)
"""From as few as a reader wants, to as many as a float has."""
_RESOLUTION = 0.05
"""Rounding may move a value by this share of the difference that is to be seen."""


class _Wording(NamedTuple):
    title: str
    unit: str
    form: str


_DEVIATIONS = "in standard deviations"
_SIGNALS = {
    "alarm rate": _Wording("alarm rate", "share of rows", "{:.1%}"),
    "reconstruction error": _Wording("reconstruction error", "times that in training", "{:,.2f}"),
    "score shift": _Wording("shift of a component", _DEVIATIONS, "{:,.2f}"),
    "rotation": _Wording("turn of a component", "in degrees", "{:.1f}°"),
    "column shift": _Wording("change of level", _DEVIATIONS, "{:,.2f}"),
    "column spread": _Wording("change of spread", _DEVIATIONS, "{:,.2f}"),
    "column relation": _Wording("out of step with other columns", _DEVIATIONS, "{:,.2f}"),
    "share missing": _Wording("more gaps", "share of a column's cells", "{:.1%}"),
    "constant moved": _Wording("a constant changed", "share of rows", "{:.1%}"),
    "unseen levels": _Wording("new levels in a category", "share of rows", "{:.1%}"),
}
"""By each drift signal's key, which is also its metric in MLflow."""


def signal(key: str) -> _Wording:
    return _SIGNALS[key]


def raised_by(rows: Any, at: int) -> str:
    if not hasattr(rows, "raised_by"):
        return "distance"
    from rankfold.core.model.monitor import STATISTICS

    return STATISTICS[rows.raised_by[at]]


def column(name: str) -> str:
    """In a sentence, a name that is a number would be read as a count."""
    return f"column {name}" if name.replace(".", "").isdigit() else name


def columns(names: Sequence[str], most: int = 3) -> str:
    return listed([*map(column, names[:most]), *names[most:]], most)


def precise(value: float, difference: float) -> str:
    """With the digits that it takes to see a difference of this size."""
    error = _RESOLUTION * abs(difference)
    enough = (n for n in _DIGITS if abs(float(f"{value:.{n}g}") - value) <= error)
    return number(value, next(enough, _DIGITS[-1]))


def rows_of(part: Event | Period, dataset: Dataset | None) -> str:
    """As the input numbers them. Without the table, as the scored file does."""
    ends = np.sort([part.first_row, part.last_row])
    first, last = dataset.row_numbers(ends) if dataset else ends + 1
    return f"row {first:,}" if first == last else f"rows {first:,} to {last:,}"


def times(start: str, end: str) -> str:
    """ISO times, without the T."""
    return " to ".join(time.replace("T", " ") for time in dict.fromkeys((start, end)))


def when(part: Event | Period, dataset: Dataset | None = None) -> str:
    span = times(part.start, part.end) if part.start and part.end else rows_of(part, dataset)
    return f"{part.group}, {span}" if part.group else span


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
