"""What all figures share: their three kinds, colours, axes, and how numbers and text get in.

Column names never label a Plotly axis, where they would be cut or overlap. They stand in HTML
tables and keys, which wrap.
"""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankfold.core.model.cells import Array

Spec = dict[str, Any]

# Okabe and Ito's colours stay apart under every common colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PALETTE = (BLUE, ORANGE, GREEN, "#cc79a7", "#56b4e9", RED, "#000000", "#999999")
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross", "x", "star", "triangle-down")
INK, MUTED, FAINT, GRID = "#1c2530", "#5b6775", "#b9c3ce", "#e9edf1"
BAND, WARM, GREY = "rgba(0,114,178,0.16)", "rgba(230,159,0,0.14)", "rgba(91,103,117,0.25)"
ALARM = {"color": RED, "symbol": "x", "size": 6}

_MARKED_POINTS = 60
"""More marks than this run together on a phone, so a longer line has none."""
_LINEAR_MEDIANS, _LINEAR_LIMITS = 40, 8
"""Past these multiples of the median or the limit, a linear axis would squash either to zero."""
_LOG_DEPTH = 30
"""A log axis ends this many times below the median: how small a statistic gets is no news."""
_EVERY_TICK = 12
"""Up to this count each whole number gets a tick, where Plotly would put some at halves."""


@dataclass(frozen=True)
class Figure:
    """Drawn by Plotly. A user's text in a hover label has been through `text`."""

    title: str
    caption: str
    data: Sequence[Spec]
    layout: Spec
    height: int = 300
    key: Mapping[str, str] = field(default_factory=dict)
    """Terms and their meanings, listed below the chart."""
    linked: bool = False
    """Whether it zooms together with the page's other linked figures."""


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    said: str
    interval: tuple[float, float] | None = None
    flagged: bool = False


@dataclass(frozen=True)
class Ranking:
    """A table of named bars."""

    title: str
    caption: str
    bars: Sequence[Bar]
    rule: float | None = None
    most: float = 0
    """The scale reaches at least this far."""

    def place(self, value: float) -> float:
        """In percent of the bars' room."""
        ends = [end for bar in self.bars for end in (bar.value, *(bar.interval or ()))]
        low, high = min(0, *ends), max(self.most, self.rule or 0, *ends)
        return round(100 * (value - low) / ((high - low) or 1), 1)


@dataclass(frozen=True)
class HeatTable:
    """A table of numbers, each shaded by its size and sign."""

    title: str
    caption: str
    headings: Sequence[str]
    rows: Mapping[str, Sequence[float]]
    reach: float
    """The size that gets the deepest shade."""


def text(value: str) -> str:
    """Plotly reads its own subset of HTML in every label, links included."""
    return html.escape(value, quote=False)


def numbers(values: ArrayLike, digits: int = 4) -> list[Any]:
    """For JSON: no more digits than a figure shows, and null for what cannot be drawn."""
    array = np.asarray(values, dtype=float)
    if array.ndim > 1:
        return [numbers(row, digits) for row in array]
    pairs, form = zip(array.tolist(), np.isfinite(array).tolist(), strict=True), f".{digits}g"
    return [float(format(value, form)) if finite else None for value, finite in pairs]


def axis(title: str = "", **options: Any) -> Spec:
    return {"title": {"text": title}, **options}


def count_axis(title: str, most: int, **options: Any) -> Spec:
    """An axis whose ticks are whole numbers."""
    return axis(title, showgrid=False, **({"dtick": 1} if most <= _EVERY_TICK else {}), **options)


def share_axis(title: str, top: float) -> Spec:
    return axis(title, tickformat=".1~%", range=[0, 1.05 * top])


def statistic_axis(title: str, values: Array, limit: float) -> Spec:
    """Shows the highest value and the limit: on a log scale, if a spike would flatten the rest."""
    positive = values[np.isfinite(values) & (values > 0)]
    top = float(positive.max(initial=limit)) or 1.0
    middle = float(np.median(positive)) if len(positive) else top
    if top <= min(_LINEAR_MEDIANS * middle, _LINEAR_LIMITS * (limit or top)):
        return axis(title, range=[0, 1.06 * top])
    floor = min(middle, limit or top) / _LOG_DEPTH
    return log_axis(title, min(max(positive.min(), floor), limit or top), top)


def log_axis(title: str, least: float, most: float) -> Spec:
    low, high = np.log10([least, most]).tolist()
    margin = 0.04 * (high - low)
    span = [low - margin, high + margin]
    # Asked for more ticks, Plotly numbers each of 1 to 9, and those run together.
    ticks = {"nticks": 3, "tickformat": ",~g", "minorloglabels": "complete"}
    return axis(f"{title} (log)", type="log", range=span, **ticks)


def hover(lines: Iterable[str]) -> Spec:
    """Not `hovertemplate`, which would expand a `%{...}` in a user's text."""
    return {"hovertext": list(lines), "hoverinfo": "text"}


def line(name: str, x: Sequence[Any], y: ArrayLike, colour: str = BLUE, digits: int = 4) -> Spec:
    """A trace with a name is in the legend. A NaN breaks the line."""
    short = len(x) <= _MARKED_POINTS
    return {
        "name": name,
        "x": list(x),
        "y": numbers(y, digits),
        "mode": "lines+markers" if short else "lines",
        "line": {"color": colour, "width": 1.8 if short else 1.1},
        "hoverinfo": "x+y",
    }


def marks(name: str, x: Sequence[Any], y: ArrayLike, marker: Spec) -> Spec:
    return {"name": name, "x": list(x), "y": numbers(y), "mode": "markers", "marker": marker}


def band(x: Sequence[Any], low: ArrayLike, high: ArrayLike, name: str = "") -> Spec:
    return _area(name, [*x, *reversed(x)], numbers(low, 15) + numbers(high, 15)[::-1], BAND, 0)


def shading(name: str, spans: Sequence[tuple[Any, Any]], colour: str) -> list[Spec]:
    """Upright stripes, in one trace or none. The layout needs `SHADING_AXIS`."""
    x = [corner for start, end in spans for corner in (start, start, end, end, None)]
    stripes = _area(name, x, [-1, 2, 2, -1, None] * len(spans), colour, 1.5)
    return [stripes | {"yaxis": "y2"}] if spans else []


SHADING_AXIS = {
    "yaxis2": {"overlaying": "y", "range": [0, 1], "fixedrange": True, "visible": False}
}


def _area(name: str, x: list[Any], y: list[Any], colour: str, outline: float) -> Spec:
    edge = {"width": outline, "color": colour}
    filled = {"fill": "toself", "fillcolor": colour, "mode": "lines", "line": edge}
    return {"name": name, "x": x, "y": y, "hoverinfo": "skip", **filled}


def rule(direction: str, at: Any, name: str = "", dash: str = "dash") -> Spec:
    """A line across the plot where `direction` ("x" or "y") equals `at`."""
    across = "y" if direction == "x" else "x"
    return {
        "type": "line",
        f"{direction}0": at,
        f"{direction}1": at,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
        "line": {"color": INK, "width": 1.2, "dash": dash},
        "name": name,
    }


def theme() -> Spec:
    each_axis = {
        "automargin": True,
        "gridcolor": GRID,
        "zerolinecolor": FAINT,
        "linecolor": FAINT,
        "showline": True,
        "ticks": "outside",
        "ticklen": 3,
        "ticklabelstandoff": 3,
        "tickcolor": FAINT,
        "exponentformat": "power",
        "title": {"standoff": 8, "font": {"size": 12}},
    }
    return {
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": MUTED},
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "xaxis": each_axis | {"tickangle": 0},
        "yaxis": each_axis,
        "showlegend": False,  # page.js writes one in HTML
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT, "font": {"color": INK}},
        "bargap": 0.25,
        "barmode": "overlay",
    }
