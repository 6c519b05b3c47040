"""What the features are made of, and what they leave out."""

from typing import Any

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.model.scaler import MISSING_LEVEL
from rankfold.report.columns import SpectralAxis, largest, names_of, strongest
from rankfold.report.facts import TrainingFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Bar, Figure, HeatTable, Ranking, Spec, axis, numbers, text
from rankfold.wording import counted, percent

_MAP_FEATURES, _MAP_COLUMNS = 16, 30
"""As many as fit on a laptop's screen with their numbers written."""
_CARDS = 6
"""Features, or categories, that get a card of their own: two rows of three."""
_BARS = 10
"""In a ranking. The table of columns has the rest."""
_BINS = 20
"""Steps of five points, where the shares run from none to all."""
_DIVERGING = [
    [0, "#b35806"],
    [0.25, "#f1a340"],
    [0.5, "#f7f7f7"],
    [0.75, "#67a9cf"],
    [1, "#175a9c"],
]


def heat_map(model: Model, spectrum: SpectralAxis | None) -> Figure | HeatTable:
    loadings = model.loadings("correlation")[:_MAP_FEATURES]
    shown = spectrum.columns if spectrum else np.sort(strongest(model, loadings, _MAP_COLUMNS))
    names, k, used = names_of(model, shown), len(loadings), int(model.used.sum())
    features, reach = model.feature_names[:k], float(np.abs(loadings[:, shown]).max()) or 1.0
    title = "All loadings at a glance"
    caption = (
        "Correlation loadings: each direction times the square root of its eigenvalue. With "
        "standard scaling they are the correlations between columns and features."
        + " A category's has no sign." * bool(model.scaler.categories)
        + f" The first {k} of {model.n_components:,} features are shown." * (k < model.n_components)
    )
    if not spectrum:
        caption += f" These {len(shown)} of {used:,} columns weigh most." * (len(shown) < used)
        rows = dict(zip(names, loadings[:, shown].T.tolist(), strict=True))
        return HeatTable(title, caption, features, rows, reach)
    x, x_axis = _along(spectrum)
    cells = {
        "type": "heatmap",
        "x": x,
        "y": features,
        "z": numbers(loadings[:, shown], 3),
        "zmin": -reach,
        "zmax": reach,
        "colorscale": _DIVERGING,
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        "hoverinfo": "x+y+z",
    }
    y_axis = axis(autorange="reversed", showline=False, ticks="", dtick=1)
    return Figure(title, caption, [cells], {"xaxis": x_axis, "yaxis": y_axis}, 130 + 16 * k)


def per_component(facts: TrainingFacts, spectrum: SpectralAxis | None) -> list[Figure | Ranking]:
    model, stability = facts.fit.model, facts.stability
    figures: list[Figure | Ranking] = []
    for at, loadings in enumerate(model.components[:_CARDS]):
        shown = spectrum.columns if spectrum else strongest(model, loadings[None], _BARS)
        names, values = names_of(model, shown), loadings[shown]
        share = percent(facts.fit.explained_variance_ratio[at])
        title = f"{model.feature_names[at]} · {share} of the variance"
        caption, ends = "", None
        if stability:
            caption = f"On another sample: {stability.verdicts[at]}."
            ends = np.column_stack([stability.loading_low[at], stability.loading_high[at]])[shown]
        if spectrum:
            figures.append(Figure(title, caption, *_curve(names, values, ends, spectrum), 200))
            continue
        bars = [
            Bar(
                f"{name} (category)" if name in model.inputs.levels else name,
                values[place],
                f"{values[place]:z.2f}",
                None if ends is None else tuple(ends[place]),
            )
            for place, name in enumerate(names)
        ]
        figures.append(Ranking(title, caption, bars))
    return figures


def categories(model: Model) -> list[Ranking]:
    """For the categories that weigh most: their commonest levels, and the feature each moves."""
    scaler, projection = model.scaler, model.projection
    weights = np.square(model.loadings("correlation")).sum(axis=0)
    figures = []
    for column, block in sorted(scaler.categories, key=lambda each: -weights[each[0]])[:_CARDS]:
        name, shares = model.columns[column], scaler.median[block]
        codes = scaler.levels_of(block)
        labels = model.inputs.labels_of(name, np.where(codes == MISSING_LEVEL, np.nan, codes))
        effects = (projection.axes[block] * np.sqrt(projection.variances)) @ projection.rotation
        bars = []
        for at in largest(shares, _BARS):
            feature = np.abs(effects[at]).argmax()
            way = "raises" if effects[at, feature] > 0 else "lowers"
            said = f"{percent(shares[at])}, {way} {model.feature_names[feature]}"
            bars.append(Bar(labels[at] or "(empty)", shares[at], said))
        caption = f"{counted(len(shares), 'level')}."
        caption += f" These {len(bars)} are the most common." * (len(bars) < len(shares))
        figures.append(Ranking(name, caption, bars))
    return figures


def representation(facts: TrainingFacts) -> list[Figure | Ranking]:
    model, selection = facts.fit.model, facts.fit.selection
    used = np.flatnonzero(model.used)
    ranked = used[np.argsort(selection.represented[used], kind="stable")]
    shares, barely = selection.represented[ranked], set(selection.barely_represented)
    bars = [
        Bar(name, share, percent(share), flagged=name in barely)
        for name, share in zip(names_of(model, ranked[:_BARS]), shares, strict=False)
    ]
    whole = len(bars) == len(used)
    worst = Ranking(
        "How well each column is represented" if whole else "The least represented columns",
        "The share of each column's variance that the features keep."
        + " A hatched column is mostly lost: if it matters downstream, pass it along as well."
        * bool(barely),
        bars,
        most=1,
    )
    if whole:
        return [worst]
    counts, edges = np.histogram(shares, bins=_BINS, range=(0, 1))
    spread = {
        "type": "bar",
        "x": numbers(edges[:-1] + 0.5 / _BINS),
        "y": counts.tolist(),
        "width": 0.92 / _BINS,
        "marker": {"color": chart.BLUE},
        **chart.hover(
            f"{low:.0%} to {high:.0%}: {counted(count, 'column')}"
            for low, high, count in zip(edges, edges[1:], counts.tolist(), strict=False)
        ),
    }
    overview = Figure(
        "How well the columns are represented",
        f"All {len(used):,} columns. Half of them keep at least {percent(np.median(shares))}.",
        [spread],
        {
            "xaxis": chart.share_axis("variance kept", 1) | {"showgrid": False},
            "yaxis": chart.count_axis("columns", int(counts.max())) | {"showgrid": True},
        },
        230,
    )
    return [overview, worst]


def agreement(facts: TrainingFacts) -> Ranking | None:
    decision, names = facts.decision, facts.fit.model.feature_names
    if not decision.agreement:
        return None
    values, needed = decision.agreement, decision.min_agreement
    shown = np.sort(np.argsort(values, kind="stable")[:_BARS])
    return Ranking(
        f"Agreement with version {decision.champion}",
        "Both versions' features on the same rows. At 1 a downstream model would notice nothing."
        + f" The line is at {needed}, which promotion needs." * bool(needed)
        + f" These {len(shown)} agree least." * (len(shown) < len(values)),
        [
            Bar(names[at], values[at], f"{values[at]:.4f}", flagged=values[at] < (needed or 0))
            for at in shown
        ],
        needed,
        most=1,
    )


def _along(spectrum: SpectralAxis) -> tuple[list[Any], Spec]:
    """Where the columns lie on a horizontal axis, and that axis."""
    places, title = spectrum.places, "the number in the column's name"
    if places is None:
        places, title = spectrum.columns + 1, "the column's position"
    return numbers(places, 9), axis(title, showgrid=False, zeroline=False)


def _curve(
    names: list[str], values: Array, ends: Array | None, spectrum: SpectralAxis
) -> tuple[list[Spec], Spec]:
    x, x_axis = _along(spectrum)
    said = [f"{text(name)}<br>{value:.3f}" for name, value in zip(names, values, strict=True)]
    bands = []
    if ends is not None:
        bands = [chart.band(x, *ends.round(4).T)]
        said = [f"{each} ({a:.3f} to {b:.3f})" for each, (a, b) in zip(said, ends, strict=True)]
    line = chart.line("", x, values) | {"mode": "lines", **chart.hover(said)}
    return [*bands, line], {"xaxis": x_axis, "yaxis": axis("direction loading")}
