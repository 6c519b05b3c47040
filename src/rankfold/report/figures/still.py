"""A simple figure laid out for an SVG image, since MLflow's gallery runs no script."""

from dataclasses import dataclass

import numpy as np

from rankfold.report.figures.chart import Figure, Spec

_LEFT, _RIGHT, _TOP, _BOTTOM = 140, 730, 70, 440


@dataclass(frozen=True)
class Layer:
    kind: str
    """One of "bar", "band", "line", "mark" and "rule"."""
    name: str
    colour: str
    points: list[tuple[float, float]]
    texts: list[str]


@dataclass(frozen=True)
class Scale:
    """An axis of the figure, between two pixels."""

    axis: Spec
    start: float
    end: float

    def __call__(self, value: float) -> float:
        low, high = self.axis["range"]
        place = np.log10(max(value, 1e-300)) if self.axis.get("type") == "log" else value
        share = np.clip((place - low) / (high - low), 0, 100)  # the image cuts off the top
        return round(float(self.start + share * (self.end - self.start)), 1)

    def ticks(self, least_step: float = 0) -> dict[str, float]:
        if "tickvals" in self.axis:
            given = zip(self.axis["ticktext"], map(self, self.axis["tickvals"]), strict=True)
            return {text: at for text, at in given if self.end < at < self.start}
        low, high = self.axis["range"]
        rough = (high - low) / 8
        steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
        step = max(steps[steps >= rough][0], least_step)
        values = step * np.arange(int(np.ceil(low / step)), int(high / step) + 1)
        in_percent = "%" in self.axis.get("tickformat", "")
        return {f"{100 * at:g}%" if in_percent else f"{at:g}": self(at) for at in values}


@dataclass(frozen=True)
class Still:
    title: str
    x: Scale
    ys: list[Scale]
    layers: list[Layer]


def still(figure: Figure) -> Still:
    """For bars, lines, bands, marks and upright rules, on two y axes with given ranges."""
    x = Scale(figure.layout["xaxis"], _LEFT, _RIGHT)
    ys = {"y": _upright(figure.layout["yaxis"]), "y2": _upright(figure.layout["yaxis2"])}
    layers = []
    for trace in figure.data:
        y, (kind, colour) = ys[trace.get("yaxis", "y")], _look(trace)
        pairs = zip(trace["x"], trace["y"], strict=True)
        points = [(x(across), y(up)) for across, up in pairs if up is not None]
        layers.append(Layer(kind, trace.get("name", ""), colour, points, trace.get("text", [])))
    for shape in figure.layout.get("shapes", []):
        ends = [(x(shape["x0"]), float(end)) for end in (_TOP, _BOTTOM)]
        layers.append(Layer("rule", f"chosen: {shape['x0']}", shape["line"]["color"], ends, []))
    return Still(figure.title, x, list(ys.values()), layers)


def _upright(axis: Spec) -> Scale:
    start, end = (_BOTTOM + share * (_TOP - _BOTTOM) for share in axis.get("domain", (0, 1)))
    return Scale(axis, start, end)


def _look(trace: Spec) -> tuple[str, str]:
    if "fill" in trace:
        return "band", trace["fillcolor"]
    if "line" in trace:
        return "line", trace["line"]["color"]
    return trace.get("type", "mark"), trace["marker"]["color"]
