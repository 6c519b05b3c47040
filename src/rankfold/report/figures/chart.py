"""What all figures share: colours, axes, and the way that numbers and text get in."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from numpy.typing import ArrayLike

from rankfold.core.model.cells import Array
from rankfold.core.model.monitor import Limits

Spec = dict[str, Any]

# Okabe and Ito's colours stay apart under every common colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PALETTE = (BLUE, ORANGE, GREEN, "#cc79a7", "#56b4e9", RED, "#000000", "#999999")
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross", "x", "star", "triangle-down")
INK, MUTED, FAINT, GRID = "#1c2530", "#5b6775", "#b9c3ce", "#e9edf1"
BAND = "rgba(0,114,178,0.18)"
ALARM = {"color": RED, "symbol": "x", "size": 6}
_LABEL_WIDTH = 26
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LINEAR_MEDIANS, _LINEAR_LIMITS = 40, 8
"""How far a linear axis reaches, in multiples of the median and of the limit."""


@dataclass(frozen=True)
class Figure:
    """`title` and `caption` are plain text. Any user's text in the rest has been through `text`."""

    title: str
    caption: str
    data: Sequence[Spec]
    layout: Spec
    height: int = 320


def text(value: str) -> str:
    """Plotly reads its own subset of HTML in every label, links included."""
    return html.escape(value, quote=False)


def label(name: str, width: int = _LABEL_WIDTH) -> str:
    """A name short enough for an axis. The middle goes, since names often differ at the end."""
    room = width * len(name) // max(sum(1 + (east_asian_width(c) == "W") for c in name), 1)
    return text(name if len(name) <= room else f"{name[: room // 2 - 1]}…{name[-(room // 2) :]}")


def numbers(values: ArrayLike, digits: int = 4) -> list[Any]:
    """For JSON: no more digits than a figure shows, and null for what cannot be drawn."""
    array = np.asarray(values, dtype=float)
    if array.ndim > 1:
        return [numbers(row, digits) for row in array]
    pairs = zip(array.tolist(), np.isfinite(array).tolist(), strict=True)
    return [float(f"{value:.{digits}g}") if finite else None for value, finite in pairs]


def axis(title: str = "", **options: Any) -> Spec:
    return {"title": {"text": title}, **options}


def count_axis(title: str, most: int, **options: Any) -> Spec:
    """An axis whose ticks are whole numbers."""
    return axis(title, showgrid=False, **({"dtick": 1} if most <= 12 else {}), **options)


def statistic_axis(title: str, values: Array, limit: float) -> Spec:
    """Shows every value and the limit: on a log scale, if a spike would flatten the rest."""
    positive = values[np.isfinite(values) & (values > 0)]
    top = float(positive.max(initial=limit))
    middle = float(np.median(positive)) if len(positive) else top
    if top <= min(_LINEAR_MEDIANS * middle, _LINEAR_LIMITS * (limit or top)):
        return axis(title, range=[0, 1.06 * top])
    return log_axis(title, min(max(positive.min(), middle / 1000), limit or top), top)


def log_axis(title: str, least: float, most: float) -> Spec:
    low, high = np.log10([least, most]).tolist()
    margin = 0.04 * (high - low)
    steps = [1, 2, 5] if high - low < 2 else [1]
    powers = range(int(np.floor(low)), int(high) + 2, int((high - low) // 6) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return axis(
        f"{title} (log)",
        type="log",
        range=[low - margin, high + margin],
        tickvals=ticks,
        ticktext=[_log_tick(tick) for tick in ticks],
    )


def _log_tick(value: float) -> str:
    if 1e-3 <= value <= 1e4:
        return f"{value:,g}"
    digit, power = f"{value:.0e}".split("e")
    return f"{digit}·10".removeprefix("1·") + str(int(power)).translate(_RAISED)


def name_axis(names: Sequence[str], step: int = 1, **options: Any) -> Spec:
    """Names at 0, 1, 2, ... A category axis would merge names that shorten to the same label."""
    return axis(
        tickvals=list(range(0, len(names), step)),
        ticktext=[label(name) for name in names[::step]],
        showgrid=False,
        zeroline=False,
        **options,
    )


def hover(lines: Iterable[str]) -> Spec:
    """Not `hovertemplate`, which would expand a `%{...}` in a user's text."""
    return {"hovertext": list(lines), "hoverinfo": "text"}


def band(x: Sequence[Any], low: ArrayLike, high: ArrayLike, name: str) -> Spec:
    return {
        "name": name,
        "x": [*x, *reversed(x)],
        "y": numbers(low) + numbers(high)[::-1],
        "fill": "toself",
        "fillcolor": BAND,
        "mode": "lines",
        "line": {"width": 0},
        "hoverinfo": "skip",
    }


def whiskers(value: ArrayLike, low: ArrayLike, high: ArrayLike) -> Spec:
    return {
        "array": numbers(np.subtract(high, value)),
        "arrayminus": numbers(np.subtract(value, low)),
        "color": INK,
        "thickness": 1,
        "width": 2,
    }


def rule(direction: str, at: float, name: str = "", dash: str = "dash") -> Spec:
    """A line across the plot where `direction` ("x" or "y") equals `at`, named in the legend."""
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
        "showlegend": bool(name),
    }


def residual_rule(limits: Limits) -> Spec:
    """Q's limit raises alarms only under textbook limits. Otherwise the distance does."""
    if np.isinf(limits.distance):
        return rule("y", limits.q, "Q limit")
    return rule("y", limits.q, "Q guide (raises no alarm)", "dot")


def ranking(
    names: Sequence[str], values: Array, details: Iterable[str], flagged: Array | None = None
) -> list[Spec]:
    """Horizontal bars for a `ranking_axis`. Those flagged are hatched as well as coloured."""
    flags = np.zeros(len(names), dtype=bool) if flagged is None else flagged
    said = [f"{text(name)}<br>{detail}" for name, detail in zip(names, details, strict=True)]
    hatching = {"shape": "/", "fillmode": "overlay", "fgcolor": "white", "size": 5}
    return [
        {
            "type": "bar",
            "orientation": "h",
            "x": numbers(values[chosen]),
            "y": chosen.tolist(),
            "width": 0.72,
            "marker": marker,
            "showlegend": False,
            **hover(said[at] for at in chosen),
        }
        for chosen, marker in [
            (np.flatnonzero(~flags), {"color": BLUE}),
            (np.flatnonzero(flags), {"color": RED, "pattern": hatching}),
        ]
        if len(chosen)
    ]


def ranking_axis(names: Sequence[str]) -> Spec:
    return name_axis(names, range=[len(names) - 0.4, -0.6], ticks="", showline=False)


def ranking_height(count: int) -> int:
    return 90 + 19 * max(count, 4)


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
        "title": {"standoff": 8, "font": {"size": 12}},
    }
    return {
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": MUTED},
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "xaxis": each_axis,
        "yaxis": each_axis,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT, "font": {"color": INK}},
        "bargap": 0.25,
        "barmode": "overlay",
    }
