"""The training rows as the features see them."""

from string import ascii_uppercase

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.training import Fit
from rankfold.report.carried import Gradient, Groups, colourings
from rankfold.report.columns import largest, names_of
from rankfold.report.facts import TrainingFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, Spec, axis, hover, numbers, text
from rankfold.report.figures.control import residual_rule, t2_rule
from rankfold.report.points import Points
from rankfold.wording import number, percent

_AXES = 30
"""Features that the reader can choose from. Each adds 10 KB to the page."""
_ARROWS = 8
"""More cannot be told apart."""
_ARROW_GAP = 0.22
"""Among many columns, the least distance between tips, as a share of the longest arrow."""
_LINE = 0.13
"""A label's height, as a share of the distance from a biplot's centre to its top."""
_IN_VIEW, _LEAST_REACH = 0.98, 2.5
"""A biplot shows this share of the rows, and at least the deviations that normal ones reach."""
_FEW_POINTS = 300
"""Up to this many can be large without hiding one another."""


def explorer(facts: TrainingFacts, points: Points) -> Spec:
    """What the reader can put on the axes and in the colour. page.js draws the choice."""
    model, scored = facts.fit.model, points.scored
    shares = facts.fit.explained_variance_ratio
    features = zip(model.feature_names[:_AXES], shares, points.features.T, strict=False)
    axes = [
        *(
            {"name": f"{name} ({percent(share)})", "values": numbers(values)}
            for name, share, values in features
        ),
        {"name": "row number", "values": points.row_numbers.tolist()},
        {"name": "T²", "values": numbers(scored.t2)},
        {"name": "Q", "values": numbers(scored.q)},
    ]
    alarms = Groups("alarms", {"normal": ~scored.alarm, "alarm": scored.alarm})
    colours = [*colourings(facts.checked.dataset, points.positions), alarms]
    return {
        "rows": points.row_numbers.tolist(),
        "axes": axes,
        "colours": [_colour(each) for each in colours],
        "marker": _dot(len(points.positions)),
        "palette": chart.PALETTE,
        "symbols": chart.SYMBOLS,
    }


def biplot(fit: Fit, points: Points) -> Figure | None:
    model = fit.model
    if model.n_components == 1:
        return None
    spread = np.ones(2) if fit.options.whiten else np.sqrt(model.explained_variance[:2])
    x, y = (points.features[:, :2] / np.where(spread > 0, spread, 1)).T
    extent = float(np.nanquantile(np.maximum(np.abs(x), np.abs(y)), _IN_VIEW))
    reach = max(1.15 * extent, _LEAST_REACH)
    tips = model.loadings("correlation")[:2].T.copy()
    tips[[column for column, _ in model.scaler.categories]] = 0  # a category points no one way
    shown = _spread_out(tips / (np.linalg.norm(tips, axis=1).max() or 1))
    if not len(shown):
        return None
    names = names_of(model, shown)
    tips = tips[shown] * 0.7 * reach / np.linalg.norm(tips, axis=1).max()
    pen = {"arrowcolor": chart.INK, "arrowwidth": 1.3, "arrowhead": 2, "axref": "x", "ayref": "y"}
    arrows = [
        {"x": tip_x, "y": tip_y, "ax": 0, "ay": 0, "text": "", **pen}
        for tip_x, tip_y in numbers(tips)
    ]
    handles = chart.marks("", numbers(tips[:, 0]), tips[:, 1], {"opacity": 0})
    cloud = chart.marks("", numbers(x), y, _dot(len(x)) | {"color": chart.BLUE, "opacity": 0.25})
    return Figure(
        "Biplot",
        "Rows along an arrow are high in that column."
        + " Only some columns are drawn." * (len(shown) < int(model.used.sum())),
        [
            handles | hover(map(text, names)),
            cloud | hover(f"row {n:,}" for n in points.row_numbers),
        ],
        {
            "xaxis": axis("pc1, in standard deviations", range=[-reach, reach], constrain="domain"),
            "yaxis": axis(
                "pc2, in standard deviations",
                range=[-reach, reach],
                constrain="domain",
                scaleanchor="x",
            ),
            "annotations": _letters(tips, reach) + arrows,
        },
        330,
        dict(zip(ascii_uppercase, names, strict=False)),
    )


def outliers(fit: Fit, points: Points) -> Figure | None:
    monitor, scored = fit.model.monitor, points.scored
    if not np.nanmax(scored.q) > 0:
        return None
    causes = monitor.name_causes(scored.causes)
    data = [
        chart.marks(name, numbers(scored.t2[rows]), scored.q[rows], marker)
        | hover(
            f"row {points.row_numbers[at]:,}<br>T² {number(scored.t2[at])}, "
            f"Q {number(scored.q[at])}<br>{text(causes[at])}"
            for at in np.flatnonzero(rows)
        )
        for name, rows, marker in [
            ("normal", ~scored.alarm, {"color": chart.BLUE, **_dot(len(causes))}),
            ("alarm", scored.alarm, chart.ALARM),
        ]
        if rows.any()
    ]
    return Figure(
        "T² against Q",
        "Rows far to the right are extreme in the usual way. Rows high up break the usual "
        "relations between columns. Distance or a spike raised any alarm inside both lines.",
        data,
        {
            "xaxis": chart.statistic_axis("T²", scored.t2, monitor.limits.t2),
            "yaxis": chart.statistic_axis("Q", scored.q, monitor.limits.q),
            "shapes": [
                t2_rule(monitor, in_time_order=False, direction="x"),
                residual_rule(monitor),
            ],
        },
        330,
    )


def _dot(count: int) -> Spec:
    return {"size": 7, "opacity": 0.8} if count <= _FEW_POINTS else {"size": 5, "opacity": 0.65}


def _colour(colouring: Groups | Gradient) -> Spec:
    if isinstance(colouring, Gradient):
        return {"name": colouring.column, "values": numbers(colouring.values, 6)}
    groups = [
        [name, np.flatnonzero(rows).tolist()]
        for name, rows in colouring.members.items()
        if rows.any()
    ]
    return {"name": colouring.column, "groups": groups}


def _spread_out(tips: Array) -> Array:
    """The longest arrows, passing over those that would lie on top of one already taken."""
    candidates = largest(np.linalg.norm(tips, axis=1), len(tips))
    if len(candidates) <= _ARROWS:
        return candidates
    taken: list[int] = []
    while len(candidates) and len(taken) < _ARROWS:
        taken.append(int(candidates[0]))
        apart = np.linalg.norm(tips[candidates] - tips[candidates[0]], axis=1) > _ARROW_GAP
        candidates = candidates[apart & (np.linalg.norm(tips[candidates], axis=1) > _ARROW_GAP)]
    return np.array(taken)


def _letters(tips: Array, reach: float) -> list[Spec]:
    """In a column on each side, clear of the arrows and of one another, with lines to the tips."""
    letters = []
    for right in (True, False):
        side = np.flatnonzero((tips[:, 0] >= 0) == right)
        side = side[np.argsort(tips[side, 1])]
        room = _LINE * reach * np.arange(len(side))
        wanted = tips[side, 1] - room
        raised, lowered = np.maximum.accumulate(wanted), np.minimum.accumulate(wanted[::-1])[::-1]
        top = (1 - _LINE) * reach
        heights = ((raised + lowered) / 2).clip(-top, top - room.max(initial=0)) + room
        edge = np.abs(tips[side, 0]).max(initial=0) + _LINE * reach
        letters += [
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
                "text": f"<b>{ascii_uppercase[at]}</b>",
                "font": {"color": chart.INK, "size": 11},
                "bgcolor": "rgba(255,255,255,0.75)",
                "borderpad": 0,
            }
            for at, height in zip(side, heights, strict=True)
        ]
    return letters
