"""What the features are made of, and what they leave out."""

from typing import Any

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.report.columns import SpectralAxis, names_of, shared_start, strongest
from rankfold.report.facts import TrainingFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, Spec, axis, hover, numbers, text
from rankfold.wording import percent

_MAP_COMPONENTS = 20
_MAP_COLUMNS = 52
_WRITTEN_COLUMNS = 20
_COMPONENTS = 6
_BARS = 10
_LISTED_COLUMNS = 15
_DIVERGING = [
    [0, "#b35806"],
    [0.25, "#f1a340"],
    [0.5, "#f7f7f7"],
    [0.75, "#67a9cf"],
    [1, "#175a9c"],
]


def heat_map(model: Model, spectrum: SpectralAxis | None) -> Figure:
    loadings = model.loadings("correlation")[:_MAP_COMPONENTS]
    shown = spectrum.columns if spectrum else np.sort(strongest(model, loadings, _MAP_COLUMNS))
    names, k, used = names_of(model, shown), len(loadings), int(model.used.sum())
    x, x_axis = _along(names, spectrum, ticks=8)
    reach = float(np.abs(loadings[:, shown]).max())
    cells = {
        "type": "heatmap",
        "x": x,
        "z": numbers(loadings[:, shown], 3),
        "zmin": -reach,
        "zmax": reach,
        "colorscale": _DIVERGING,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "ypad": 0},
        "text": [[chart.label(name) if spectrum else text(name) for name in names]] * k,
        "hovertemplate": "%{text}<br>%{y}: %{z}<extra></extra>",
        "y": model.feature_names[:k],
        **({} if spectrum else {"xgap": 1, "ygap": 1}),
        **({"texttemplate": "%{z:.2f}"} if len(shown) <= _WRITTEN_COLUMNS else {}),
    }
    caption = (
        "Correlation loadings: each direction times the square root of its eigenvalue. With "
        "standard scaling they are the correlations between columns and features."
    )
    if not spectrum and len(shown) < used:
        caption += f" These are the {len(shown)} of {used:,} columns that weigh most."
    if k < model.n_components:
        caption += f" The first {k} of {model.n_components:,} features are shown."
    slanted = not spectrum and len(shown) > 6
    label_room = (
        30 + 4 * max(len(chart.label(name)) for name in names)
        if slanted
        else 50
        if spectrum
        else 30
    )
    return Figure(
        "All loadings at a glance",
        caption,
        [cells],
        {
            "xaxis": x_axis | {"showline": False, "tickangle": -45 if slanted else "auto"},
            "yaxis": axis(autorange="reversed", showline=False, ticks="", dtick=1),
        },
        label_room + int(np.clip(34 * k, 90, 17 * _MAP_COMPONENTS)),
    )


def per_component(facts: TrainingFacts, spectrum: SpectralAxis | None) -> list[Figure]:
    model, stability = facts.fit.model, facts.stability
    figures = []
    for at, loadings in enumerate(model.components[:_COMPONENTS]):
        shown = spectrum.columns if spectrum else strongest(model, loadings[None], _BARS)
        names, values = names_of(model, shown), loadings[shown]
        details = [f"{value:.3f}" for value in values]
        interval = None
        if stability:
            interval = stability.loading_low[at, shown], stability.loading_high[at, shown]
            ends = zip(details, *interval, strict=True)
            details = [f"{value} ({low:.3f} to {high:.3f})" for value, low, high in ends]
        data, layout = (
            _curve(names, values, details, interval, spectrum)
            if spectrum
            else _bars(names, values, details, interval)
        )
        share = percent(model.explained_variance[at] / facts.fit.total_variance)
        title = f"{model.feature_names[at]} · {share} of the variance"
        verdict = stability.verdicts[at] if stability else ""
        height = 220 if spectrum else chart.ranking_height(len(shown)) - 20
        figures.append(Figure(title, verdict, data, layout, height))
    return figures


def representation(facts: TrainingFacts) -> list[Figure]:
    model, selection = facts.fit.model, facts.fit.selection
    used = np.flatnonzero(model.used)
    ranked = used[np.argsort(selection.represented[used], kind="stable")]
    names, shares = names_of(model, ranked[:_LISTED_COLUMNS]), selection.represented[ranked]
    shares_axis = axis("variance kept", tickformat=".0%", range=[0, 1.12])
    barely = np.isin(names, selection.barely_represented)
    lowest = shares[: len(names)]
    bars = chart.ranking(names, lowest, map(percent, lowest), barely)
    for some in bars:
        some |= {"texttemplate": "%{x:.0%}", "textposition": "outside", "constraintext": "none"}
    whole = len(names) == len(used)
    worst = Figure(
        "How well each column is represented" if whole else "The least represented columns",
        "The share of each column's variance that the features keep."
        + " A hatched column is mostly lost: if it matters downstream, pass it along as well."
        * bool(barely.any()),
        bars,
        {"xaxis": shares_axis, "yaxis": chart.ranking_axis(names)},
        chart.ranking_height(len(names)),
    )
    if whole:
        return [worst]
    start = min(np.floor(5 * shares[0]) / 5, 0.8)
    counts, edges = np.histogram(shares, bins=20, range=(start, 1))
    width = float(edges[1] - edges[0])
    spread = {
        "type": "bar",
        "x": numbers(edges[:-1] + width / 2),
        "y": counts.tolist(),
        "width": 0.92 * width,
        "marker": {"color": chart.BLUE},
        **hover(
            f"{low:.0%} to {low + width:.0%}: {count:,}"
            for low, count in zip(edges[:-1], counts, strict=True)
        ),
    }
    overview = Figure(
        "How well the columns are represented",
        f"All {len(used):,} columns. Half of them keep at least {percent(np.median(shares))}.",
        [spread],
        {
            "xaxis": shares_axis | {"showgrid": False, "range": [float(start), 1.005]},
            "yaxis": chart.count_axis("columns", int(counts.max())) | {"showgrid": True},
        },
        worst.height,
    )
    return [overview, worst]


def agreement(facts: TrainingFacts) -> Figure | None:
    decision = facts.decision
    if not decision.agreement:
        return None
    values, needed = np.array(decision.agreement), decision.min_agreement
    shown = np.sort(np.argsort(values, kind="stable")[:_LISTED_COLUMNS])
    names = [facts.fit.model.feature_names[at] for at in shown]
    details = [f"{value:.4f}" for value in values[shown]]
    return Figure(
        f"Agreement with version {decision.champion}",
        "Both versions' features on the same rows. At 1 a downstream model would notice nothing."
        + f" These are the {len(shown)} that agree least." * (len(shown) < len(values)),
        chart.ranking(names, values[shown], details, values[shown] < (needed or 0)),
        {
            "xaxis": axis("agreement", range=[0, 1.02]),
            "yaxis": chart.ranking_axis(names),
            "shapes": [chart.rule("x", needed, f"needed: {needed:g}")] if needed else [],
            "showlegend": bool(needed),
        },
        chart.ranking_height(len(names)) + 20,
    )


def _along(names: list[str], spectrum: SpectralAxis | None, ticks: int) -> tuple[list[Any], Spec]:
    """Where the columns lie on a horizontal axis, and that axis."""
    if spectrum and spectrum.places is not None:
        title = f"{chart.label(names[0])} to {chart.label(names[-1])}"
        return numbers(spectrum.places, 9), axis(title, showgrid=False, zeroline=False)
    places = list(range(len(names)))
    if not spectrum:
        return places, chart.name_axis(names)
    shared = shared_start(names)
    stem = {"title": {"text": f"{chart.label(shared)}…" if shared else ""}}
    endings = [name.removeprefix(shared) for name in names]
    return places, chart.name_axis(endings, -(-len(names) // ticks)) | stem


_Interval = tuple[Array, Array] | None


def _bars(
    names: list[str], values: Array, details: list[str], interval: _Interval
) -> tuple[list[Spec], Spec]:
    colours = ["#67a9cf" if value >= 0 else "#f1a340" for value in values]
    (bars,) = chart.ranking(names, values, details)
    bars["marker"] = {"color": colours}
    if interval:
        bars["error_x"] = chart.whiskers(values, *interval)
    return [bars], {"xaxis": axis("direction loading"), "yaxis": chart.ranking_axis(names)}


def _curve(
    names: list[str], values: Array, details: list[str], interval: _Interval, spectrum: SpectralAxis
) -> tuple[list[Spec], Spec]:
    x, x_axis = _along(names, spectrum, ticks=4)
    line = {
        "x": x,
        "y": numbers(values),
        "mode": "lines",
        "line": {"color": chart.BLUE, "width": 1.5},
        **hover(f"{text(name)}<br>{detail}" for name, detail in zip(names, details, strict=True)),
    }
    data = [chart.band(x, *interval, ""), line] if interval else [line]
    return data, {"xaxis": x_axis, "yaxis": axis("direction loading"), "showlegend": False}
