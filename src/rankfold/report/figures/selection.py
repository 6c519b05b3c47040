"""Why this many features: the scree plot, and the curve that chose k."""

import numpy as np

from rankfold.core.training import Fit
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, axis, count_axis, hover, numbers
from rankfold.wording import percent

_RULE_NAMES = {
    "shared": "shared components",
    "cv": "cross-validation",
    "kaiser": "Kaiser",
    "elbow": "scree elbow",
    "parallel": "parallel analysis",
}
_CURVES = {
    "cells": (
        "held-out error",
        "The error in predicting hidden cells from the rest of their rows, where 1 is guessing "
        "the mean. The band is one standard error.",
    ),
    "rows": ("share of variance lost", "The share of a new row's variance that the features lose."),
    "target": (
        "held-out error",
        "The error in predicting the target on held-out rows, where 1 is guessing. The band is "
        "one standard error.",
    ),
}
"""The axis and the caption, by what the curve predicts."""
_LEAST_SHOWN = 15
"""Components drawn however small k is, to give it a context."""
_CEILING = 1.5
"""Times the error of guessing. Far past the best k it can explode, and flatten what matters."""
_LOG_BELOW, _LOG_FLOOR = 0.1, 1e-3
"""An error below the first needs a log axis to be seen. Below the second it is as good as none."""
_OWN_SCALE_BELOW = 0.3
"""Bars lower than this would be stubs on the cumulative line's scale."""


def components_shown(fit: Fit) -> int:
    """Twice those kept, which shows what was dropped."""
    return max(2 * fit.model.n_components, _LEAST_SHOWN)


def error_ceiling(fit: Fit) -> float:
    selection, k = fit.selection, fit.model.n_components
    highest = np.nanmax((selection.error + selection.error_se)[: components_shown(fit) + 1])
    return float(min(highest, _CEILING * max(selection.error[: k + 1].max(), 1))) or 1.0


def scree(fit: Fit) -> Figure:
    k = fit.model.n_components
    shares = (fit.eigenvalues / fit.total_variance)[: components_shown(fit)]
    x, total = list(range(1, len(shares) + 1)), np.cumsum(shares)
    details = [
        f"component {at}: {percent(share)}<br>the first {at}: {percent(reached)}"
        for at, share, reached in zip(x, shares, total, strict=True)
    ]
    parts = [("kept", slice(k), chart.BLUE), ("dropped", slice(k, None), chart.FAINT)]
    caption = "Each bar is a principal component's share of the variance. The line adds them up."
    if fit.selection.target or fit.inherits:
        parts = [("each component", slice(None), chart.FAINT)]
        caption += " They are for comparison: this version's features are not these components."
    bars = [
        {"type": "bar", "name": name, "x": x[part], "y": numbers(shares[part])}
        | {"marker": {"color": colour}, **hover(details[part])}
        for name, part, colour in parts
        if x[part]
    ]
    line = chart.line("cumulative (right axis)", x, total, chart.ORANGE) | {"yaxis": "y2"}
    top = 1 if shares[0] > _OWN_SCALE_BELOW else shares[0]
    return Figure(
        "Explained variance",
        caption,
        [*bars, line | hover(details)],
        {
            "xaxis": count_axis("component", len(x), range=[0.4, len(x) + 0.6]),
            "yaxis": chart.share_axis("share of variance", top) | {"showgrid": False},
            "yaxis2": chart.share_axis("cumulative", 1)
            | {"overlaying": "y", "side": "right", "tickmode": "auto"},
        },
        330,
    )


def cross_validation(fit: Fit) -> Figure:
    selection, k = fit.selection, fit.model.n_components
    shown = slice(components_shown(fit) + 1)
    error, doubt = selection.error[shown], selection.error_se[shown]
    x, last = list(range(len(error))), max(len(error) - 1, k)
    measure, caption = _CURVES[selection.predicted]
    details = [
        f"k = {at}: {error[at]:.3g}" + f" ± {doubt[at]:.2g}" * bool(doubt[at] > 0) for at in x
    ]
    top, least = error_ceiling(fit), max(float(np.nanmin(error)), _LOG_FLOOR)
    y_axis = axis(measure, range=[0, 1.05 * top])
    if least < _LOG_BELOW and not selection.goal:
        y_axis = chart.log_axis(measure, 0.8 * least, top)
    band = chart.band(x, np.maximum(error - doubt, least / 2), error + doubt)
    rules = [chart.rule("x", k, f"chosen: {k}")]
    if selection.goal is not None:
        rules.append(chart.rule("y", selection.goal, "low enough", "dot"))
    return Figure(
        "Cross-validation, and what each rule says",
        caption,
        [*[band] * bool(doubt.any()), chart.line("", x, error) | hover(details)],
        {
            "xaxis": _k_axis(last),
            "yaxis": y_axis,
            "shapes": rules,
        },
        270,
        {
            _RULE_NAMES.get(rule, f"{rule} of variance"): "unknown"
            if count is None
            else f"{count:,}"
            for rule, count in selection.rules.items()
        },
    )


def target(fit: Fit) -> Figure | None:
    if not (scores := fit.selection.target):
        return None
    k, shown = fit.model.n_components, slice(components_shown(fit) + 1)
    curves = [
        chart.line(name, range(len(values)), values, colour)
        for name, values, colour in [
            ("features chosen for the target", scores.supervised[shown], chart.BLUE),
            ("principal components", scores.unsupervised[shown], chart.ORANGE),
        ]
    ]
    curves[1] |= {"marker": {"symbol": "diamond"}}
    last = max(k, *(curve["x"][-1] for curve in curves))
    top = max(scores.supervised.max(), scores.unsupervised.max(), scores.all_columns, _LOG_BELOW)
    return Figure(
        f"How well the features predict {scores.name}",
        "The score of a linear model on held-out rows, where 0 is guessing and 1 is perfect.",
        curves,
        {
            "xaxis": _k_axis(last),
            "yaxis": axis(scores.metric, range=[-0.1 * top, 1.08 * top]),
            "shapes": [
                chart.rule("x", k, f"chosen: {k}"),
                chart.rule(
                    "y", scores.all_columns, f"all columns: {scores.all_columns:z.2f}", "dot"
                ),
            ],
        },
        260,
    )


def _k_axis(last: int) -> chart.Spec:
    span = [-0.02 * last, 1.04 * last]
    return count_axis("features kept (k)", last, range=span, zeroline=False)
