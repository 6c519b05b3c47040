"""A simple figure laid out for an SVG image, since MLflow's gallery runs no script."""

from dataclasses import dataclass

import numpy as np

from rankfold.report.figures.chart import Figure, Spec

LEFT, RIGHT, TOP, BOTTOM = 70, 560, 50, 350


@dataclass(frozen=True)
class Layer:
    kind: str
    """One of "bar", "band", "line", "mark" and "rule"."""
    name: str
    colour: str
    points: list[tuple[float, float]]
    """In pixels."""


@dataclass(frozen=True)
class Still:
    figure: Figure
    layers: list[Layer]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    bar_width: float


def still(figure: Figure) -> Still:
    """For bars, lines, bands, marks and upright rules, on linear axes with a given range."""
    x_range, y_range = figure.layout["xaxis"]["range"], figure.layout["yaxis"]["range"]

    def across(x: float) -> float:
        return round(float(np.interp(x, x_range, [LEFT, RIGHT])), 1)

    def down(y: float) -> float:
        return round(float(np.interp(y, y_range, [BOTTOM, TOP])), 1)

    layers = []
    for trace in figure.data:
        pairs = zip(trace["x"], trace["y"], strict=True)
        points = [(across(x), down(y)) for x, y in pairs if y is not None]
        kind, colour = _look(trace)
        layers.append(Layer(kind, trace["name"], colour, points))
    for shape in figure.layout.get("shapes", []):
        points = [(across(shape["x0"]), y) for y in (TOP, BOTTOM)]
        layers.append(Layer("rule", shape["name"], shape["line"]["color"], points))
    y_format = figure.layout["yaxis"].get("tickformat", "g")
    return Still(
        figure,
        layers,
        {f"{x:g}": across(x) for x in _ticks(x_range, least_step=1)},
        {format(y, y_format): down(y) for y in _ticks(y_range)},
        0.75 * (RIGHT - LEFT) / (x_range[1] - x_range[0]),
    )


def _look(trace: Spec) -> tuple[str, str]:
    if "fill" in trace:
        return "band", trace["fillcolor"]
    if "line" in trace:
        return "line", trace["line"]["color"]
    return trace.get("type", "mark"), trace["marker"]["color"]


def _ticks(span: list[float], least_step: float = 0) -> list[float]:
    rough = (span[1] - span[0]) / 8
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = max(steps[steps >= rough][0], least_step)
    return [float(at * step) for at in range(int(np.ceil(span[0] / step)), int(span[1] / step) + 1)]
