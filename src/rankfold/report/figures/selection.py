"""Why this many features: the scree plot and the cross-validation curve."""

from collections import defaultdict

import numpy as np

from rankfold.core.training import Fit
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, axis, count_axis, hover, numbers
from rankfold.report.wording import percent

_RULE_NAMES = {
    "cv": "cross-validation",
    "kaiser": "Kaiser",
    "elbow": "scree elbow",
    "parallel": "parallel analysis",
}
_MARKED_POINTS = 40


def rule_choices(fit: Fit) -> dict[str, int | None]:
    rules = fit.selection.rules
    return {_RULE_NAMES.get(rule, f"{rule} of variance"): k for rule, k in rules.items()}


def scree(fit: Fit) -> Figure:
    k = fit.model.n_components
    shares = (fit.eigenvalues / fit.total_variance)[: max(2 * k, 15)]
    x, total = list(range(1, len(shares) + 1)), np.cumsum(shares)
    details = [
        f"component {at}: {percent(share)}<br>the first {at}: {percent(reached)}"
        for at, share, reached in zip(x, shares, total, strict=True)
    ]
    bars = [
        {"type": "bar", "name": name, "x": x[part], "y": numbers(shares[part])}
        | {"marker": {"color": colour}, **hover(details[part])}
        for name, part, colour in [
            ("kept", slice(k), chart.BLUE),
            ("dropped", slice(k, None), chart.FAINT),
        ]
        if x[part]
    ]
    line = {
        "name": "cumulative",
        "x": x,
        "y": numbers(total),
        "mode": "lines+markers" if len(x) <= _MARKED_POINTS else "lines",
        "line": {"color": chart.ORANGE},
        **hover(details),
    }
    return Figure(
        "Explained variance",
        "Each bar is one principal component's share of the variance of the scaled columns. "
        "The line adds them up.",
        [*bars, line],
        {
            "xaxis": count_axis("component", len(x), range=[0.4, len(x) + 0.6]),
            "yaxis": axis("share of variance", tickformat=".0%", range=[0, 1.04]),
            "barmode": "overlay",
        },
        360,
    )


def cross_validation(fit: Fit) -> Figure:
    selection, k = fit.selection, fit.model.n_components
    by_choice = defaultdict(list)
    for name, choice in rule_choices(fit).items():
        if choice is not None:
            by_choice[choice].append(name)
    shown = slice(max(2 * k, 15, *(choice + 2 for choice in by_choice)) + 1)
    error, doubt = selection.error[shown], selection.error_se[shown]
    x = list(range(len(error)))
    curve = {
        "name": "held-out error",
        "x": x,
        "y": numbers(error),
        "mode": "lines",
        "line": {"color": chart.BLUE},
        "showlegend": False,
        **hover(f"k = {at}: {error[at]:.3g} ± {doubt[at]:.2g}" for at in x),
    }
    marks = []
    for index, (choice, names) in enumerate(sorted(by_choice.items())):
        name = f"{choice}: {', '.join(names)}".replace(" of variance,", ",")
        # A choice past the end of the curve sits on the axis.
        height = error[choice] if choice < len(error) else np.nan
        marker = {"symbol": chart.SYMBOLS[index], "color": chart.PALETTE[index], "size": 10}
        marks.append(
            {"name": name, "x": [choice], "y": numbers([height]), "mode": "markers"}
            | {"marker": marker | {"line": {"color": "white", "width": 1}}, **hover([name])}
        )
    # Far past the best k the error can explode, which would flatten the part that matters.
    top = 1.08 * min(np.nanmax(error + doubt), 1.5 * max(error[: k + 1].max(), 1))
    for mark in marks:
        (height,) = mark["y"]
        mark["y"] = [0 if height is None else min(height, top)]
        mark["cliponaxis"] = False
    last = max(len(error) - 1, k, *by_choice)
    return Figure(
        "Cross-validation",
        "The error in predicting held-out cells from the rest of their row, where 1 is guessing "
        "the mean. The band is one standard error, and the marks are each rule's k.",
        [chart.band(x, error - doubt, error + doubt, "") | {"showlegend": False}, curve, *marks],
        {
            "xaxis": count_axis("features kept (k)", last, range=[-0.02 * last, 1.03 * last]),
            "yaxis": axis("held-out error", range=[0, float(top)]),
            "shapes": [chart.rule("x", k, f"chosen: {k}")],
        },
        360,
    )
