"""Why this many features: the scree plot and the cross-validation curve."""

import numpy as np

from rankfold.core.training import Fit
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, Spec, axis, count_axis, hover, numbers
from rankfold.wording import percent

_RULE_NAMES = {
    "shared": "shared rank",
    "cv": "cross-validation",
    "kaiser": "Kaiser",
    "elbow": "scree elbow",
    "parallel": "parallel analysis",
}
_MARKED_POINTS = 40
_LOG_BELOW = 0.1
_OWN_SCALE_BELOW = 0.3
_HEIGHT = 400


def components_shown(fit: Fit) -> int:
    """Twice those kept, which shows what was dropped; and enough to give a small k a context."""
    return max(2 * fit.model.n_components, 15)


def error_ceiling(fit: Fit) -> float:
    """Far past the best k the error can explode, which would flatten the part that matters."""
    selection, k = fit.selection, fit.model.n_components
    highest = np.nanmax((selection.error + selection.error_se)[: components_shown(fit) + 1])
    return float(min(highest, 1.5 * max(selection.error[: k + 1].max(), 1))) or 1.0


def scree(fit: Fit) -> Figure:
    k = fit.model.n_components
    shares = (fit.eigenvalues / fit.total_variance)[: components_shown(fit)]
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
        "name": "cumulative (right axis)",
        "x": x,
        "y": numbers(total),
        "mode": "lines+markers" if len(x) <= _MARKED_POINTS else "lines",
        "line": {"color": chart.ORANGE},
        "yaxis": "y2",
        **hover(details),
    }
    top = 1 if shares[0] > _OWN_SCALE_BELOW else shares[0]
    return Figure(
        "Explained variance",
        "Each bar is one principal component's share of the variance of the scaled columns. "
        "The line adds them up.",
        [*bars, line],
        {
            "xaxis": count_axis("component", len(x), range=[0.4, len(x) + 0.6]),
            "yaxis": axis("share of variance", tickformat=".1~%", range=[0, 1.04 * top])
            | {"showgrid": False},
            "yaxis2": axis("cumulative", tickformat=".1~%", range=[0, 1.04])
            | {"overlaying": "y", "side": "right", "tickmode": "auto"},
        },
        _HEIGHT,
    )


def cross_validation(fit: Fit) -> Figure:
    selection, k = fit.selection, fit.model.n_components
    choices = [choice for choice in selection.rules.values() if choice is not None]
    shown = slice(max(2 * k, 15, min(max(choices) + 2, 4 * k)) + 1)
    error, doubt = selection.error[shown], selection.error_se[shown]
    x, last = list(range(len(error))), max(len(error) - 1, k)
    curve = {
        "x": x,
        "y": numbers(error),
        "mode": "lines+markers" if len(x) <= _MARKED_POINTS else "lines",
        "line": {"color": chart.BLUE},
        **hover(f"k = {at}: {error[at]:.3g} ± {doubt[at]:.2g}" for at in x),
    }
    top = error_ceiling(fit)
    least = max(float(np.nanmin(error)), 1e-6)
    y_axis = (
        chart.log_axis("held-out error", 0.8 * least, top)
        if least < _LOG_BELOW
        else axis("held-out error", range=[0, 1.05 * top])
    )
    rules = [_RULE_NAMES.get(rule, f"{rule} of variance") for rule in selection.rules]
    band = chart.band(x, np.maximum(error - doubt, least / 2), error + doubt, "")
    return Figure(
        "Cross-validation, and what each rule says",
        "The error in predicting held-out cells (1 is guessing the mean), give or take one "
        f"standard error. The dashed line is the k chosen, {k}.",
        [band, curve, _choices(fit, last)],
        {
            "xaxis": count_axis("features kept (k)", last, range=[-0.02 * last, 1.14 * last])
            | {"anchor": "y2", "zeroline": False},
            "yaxis": y_axis | {"domain": [0.42, 1]},
            "yaxis2": chart.ranking_axis(rules) | {"domain": [0, 0.38], "showgrid": True},
            "shapes": [chart.rule("x", k)],
            "showlegend": False,
        },
        _HEIGHT,
    )


def _choices(fit: Fit, last: int) -> Spec:
    """One line for each rule. A k past the end of the curve is an arrow at that end."""
    choices = list(fit.selection.rules.values())
    beyond = [choice is None or choice > last for choice in choices]
    symbols = ["triangle-right" if far else "circle" for far in beyond]
    return {
        "x": [last if far else choice for choice, far in zip(choices, beyond, strict=True)],
        "y": list(range(len(choices))),
        "yaxis": "y2",
        "mode": "markers+text",
        "text": [" more" if choice is None else f" {choice}" for choice in choices],
        "textposition": "middle right",
        "marker": {"color": chart.ORANGE, "size": 8, "symbol": symbols},
        "hoverinfo": "skip",
    }
