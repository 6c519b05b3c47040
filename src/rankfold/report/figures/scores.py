"""The training rows as the features see them."""

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.training import Fit
from rankfold.report.carried import Gradient, Groups
from rankfold.report.columns import largest
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, Spec, axis, hover, label, numbers, text
from rankfold.report.points import Points
from rankfold.wording import number, percent

_HEIGHT = 400
_ARROWS = 8
_ARROW_GAP = 0.22
"""Among many columns, the least distance between tips, as a share of the longest arrow."""
_LINE = 0.1
"""A label's height, as a share of the distance from a biplot's centre to its top."""


def scores(fit: Fit, points: Points) -> Figure:
    features, colouring = points.features, points.colouring
    if fit.model.n_components == 1:
        x, y, titles = points.positions + 1, features[:, 0], ["row", _title(fit, 0)]
    else:
        x, y, titles = features[:, 0], features[:, 1], [_title(fit, 0), _title(fit, 1)]
    return Figure(
        "Scores",
        f"Each point is a row, coloured by {colouring.column}. Close rows are alike.",
        _cloud(x, y, points),
        {"xaxis": axis(titles[0]), "yaxis": axis(titles[1])},
        _HEIGHT,
    )


def biplot(fit: Fit, points: Points) -> Figure | None:
    model = fit.model
    if model.n_components == 1:
        return None
    features = points.features[:, :2]
    spread = np.ones(2) if fit.options.whiten else np.sqrt(model.explained_variance[:2])
    x, y = (features / np.where(spread > 0, spread, 1)).T
    reach = max(float(np.nanquantile(np.maximum(np.abs(x), np.abs(y)), 0.98)) * 1.15, 2.5)
    tips = model.loadings("correlation")[:2].T
    tips = tips / np.linalg.norm(tips, axis=1).max()
    shown = _spread_out(tips)
    names = [model.columns[at] for at in shown]
    tips = tips[shown] * 0.55 * reach
    pen = {"arrowcolor": chart.INK, "arrowwidth": 1.3, "arrowhead": 2, "axref": "x", "ayref": "y"}
    arrows = [
        {"x": tip_x, "y": tip_y, "ax": 0, "ay": 0, "text": "", **pen}
        for tip_x, tip_y in numbers(tips)
    ]
    handles = {"x": numbers(tips[:, 0]), "y": numbers(tips[:, 1]), "mode": "markers", "opacity": 0}
    cloud = [each | {"opacity": 0.4, "showlegend": False} for each in _cloud(x, y, points, False)]
    chosen = " Only some are drawn." * (len(shown) < int(model.used.sum()))
    return Figure(
        "Biplot",
        f"Rows along an arrow are high in that column.{chosen}",
        [*cloud, handles | hover(map(text, names))],
        {
            "xaxis": axis("pc1, in standard deviations", range=[-reach, reach]),
            "yaxis": axis("pc2, in standard deviations", range=[-reach, reach], scaleanchor="x"),
            "annotations": _labels(names, tips, reach) + arrows,
            "showlegend": False,
        },
        _HEIGHT,
    )


def outliers(fit: Fit, points: Points) -> Figure:
    model, scored = fit.model, points.scored
    has_residual = bool(np.nanmax(scored.q) > 0)
    x, y = (scored.t2, scored.q) if has_residual else (points.positions + 1, scored.t2)
    causes = model.monitor.name_causes(scored.causes)
    data = [
        {
            "name": name,
            "x": numbers(x[rows], 4 if has_residual else 12),
            "y": numbers(y[rows]),
            "mode": "markers",
            "marker": marker,
            **hover(
                f"row {points.positions[at] + 1:,}<br>T² {number(scored.t2[at])}, "
                f"Q {number(scored.q[at])}<br>{text(causes[at])}"
                for at in np.flatnonzero(rows)
            ),
        }
        for name, rows, marker in [
            ("normal", ~scored.alarm, {"color": chart.BLUE, **_dot(len(x))}),
            ("alarm", scored.alarm, chart.ALARM),
        ]
        if rows.any()
    ]
    t2_title = "T²: distance from the centre, within the features"
    if not has_residual:
        return Figure(
            "T² of each row",
            "The features keep everything, so no row has a residual Q.",
            data,
            {
                "xaxis": axis("row"),
                "yaxis": chart.statistic_axis("T²", y, model.monitor.limits.t2),
                "shapes": [chart.rule("y", model.monitor.limits.t2, "T² limit")],
            },
        )
    return Figure(
        "T² against Q",
        "Rows far to the right are extreme in the usual way. Rows high up break the usual "
        "relations between columns. Hover over an alarm for the columns to blame.",
        data,
        {
            "xaxis": chart.statistic_axis(t2_title, x, model.monitor.limits.t2),
            "yaxis": chart.statistic_axis("Q: what the features miss", y, model.monitor.limits.q),
            "shapes": [
                chart.rule("x", model.monitor.limits.t2, "T² limit"),
                chart.residual_rule(model.monitor.limits),
            ],
        },
        360,
    )


def _title(fit: Fit, at: int) -> str:
    share = fit.model.explained_variance[at] / fit.total_variance
    return f"{fit.model.feature_names[at]} ({percent(share)})"


def _dot(count: int) -> Spec:
    return {"size": 7, "opacity": 0.8} if count <= 300 else {"size": 5, "opacity": 0.65}


def _cloud(x: Array, y: Array, points: Points, keyed: bool = True) -> list[Spec]:
    def part(rows: Array, said: list[str], marker: Spec) -> Spec:
        pairs = zip(points.positions[rows], said, strict=True)
        return {
            "x": numbers(x[rows]),
            "y": numbers(y[rows]),
            "mode": "markers",
            "marker": _dot(len(x)) | marker,
            **hover(f"row {position + 1:,}<br>{text(each)}" for position, each in pairs),
        }

    colouring = points.colouring
    if isinstance(colouring, Groups):
        # Large groups go first, or they would cover the small ones.
        groups = sorted(enumerate(colouring.members.items()), key=lambda each: -each[1][1].sum())
        return [
            part(
                rows,
                [name] * rows.sum(),
                {"color": chart.PALETTE[at], "symbol": chart.SYMBOLS[at]},
            )
            | {"name": label(name), "legendrank": at}
            for at, (name, rows) in groups
        ]
    said, marker = _gradient(colouring)
    return [part(np.arange(len(x)), said, marker | {"showscale": keyed})]


def _gradient(colouring: Gradient) -> tuple[list[str], Spec]:
    values = colouring.values
    bar: Spec = {"thickness": 10, "outlinewidth": 0}
    bar["title"] = {"text": label(colouring.column), "side": "right"}
    if values.dtype.kind == "M":
        said = np.datetime_as_string(values, "s").tolist()
        first, last = np.nanmin(values), np.nanmax(values)
        values = (values - first) / (last - first + np.timedelta64(1, "ms"))
        ends = np.datetime_as_string([first, last], "D").tolist()
        marker = {"cmin": 0, "cmax": 1, "colorbar": bar | {"tickvals": [0, 1], "ticktext": ends}}
    else:
        said = [f"{colouring.column}: {number(value, 6)}" for value in values]
        marker = {"colorbar": bar}
    return said, marker | {"color": numbers(values, 9), "colorscale": "Viridis"}


def _spread_out(tips: Array) -> list[int]:
    """The longest arrows, passing over those that would lie on top of one already taken."""
    candidates = largest(np.linalg.norm(tips, axis=1), len(tips))
    if len(candidates) <= _ARROWS:
        return [int(at) for at in candidates]
    taken: list[int] = []
    while len(candidates) and len(taken) < _ARROWS:
        taken.append(int(candidates[0]))
        apart = np.linalg.norm(tips[candidates] - tips[candidates[0]], axis=1) > _ARROW_GAP
        candidates = candidates[apart & (np.linalg.norm(tips[candidates], axis=1) > _ARROW_GAP)]
    return taken


def _labels(names: list[str], tips: Array, reach: float) -> list[Spec]:
    """In a column on each side, clear of the arrows and of one another, with lines to the tips."""
    labels = []
    for right in (True, False):
        side = np.flatnonzero((tips[:, 0] >= 0) == right)
        side = side[np.argsort(tips[side, 1])]
        room = _LINE * reach * np.arange(len(side))
        wanted = tips[side, 1] - room
        raised, lowered = np.maximum.accumulate(wanted), np.minimum.accumulate(wanted[::-1])[::-1]
        edge = np.abs(tips[side, 0]).max(initial=0) + _LINE * reach
        labels += [
            {
                "x": float(tips[at, 0]),
                "y": float(tips[at, 1]),
                "ax": float(edge if right else -edge),
                "ay": float(height),
                "axref": "x",
                "ayref": "y",
                "arrowcolor": chart.FAINT,
                "arrowwidth": 1,
                "arrowhead": 0,
                "text": label(names[at], 23),
                "xanchor": "left" if right else "right",
                "font": {"color": chart.INK, "size": 10},
                "bgcolor": "rgba(255,255,255,0.75)",
                "borderpad": 0,
            }
            for at, height in zip(side, (raised + lowered) / 2 + room, strict=True)
        ]
    return labels
