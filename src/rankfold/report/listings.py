"""The rows of the pages' tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.model.monitor import STATISTICS
from rankfold.core.monitoring.findings import Event, Findings
from rankfold.report import carried, words
from rankfold.report.columns import largest, names_of, normal_bands
from rankfold.report.facts import ScoringFacts, TimelineFacts, TrainingFacts
from rankfold.wording import listed, number, percent

_COMPONENTS = 12
"""Later ones are seldom read one by one. MLflow's tables hold them all."""
_HEAVIEST = 3
"""Columns named for a feature, and features for a column: what fits on a line."""
_MOST_COLUMNS = 20_000
"""In the table of columns, which is then about 1 MB of the page's 5, and a third of its second."""
FAR_PAST = 10
"""Times the limit. Normal rows pass it now and then, but not by this much."""
_EVENTS = 20
"""More are no longer read one by one. The run's events.json has them all."""


@dataclass(frozen=True)
class ListedFeature:
    name: str
    share: float
    interval: tuple[float, float] | None
    verdict: str
    top_columns: list[str]


@dataclass(frozen=True)
class WorstRow:
    number: int
    labels: dict[str, str]
    severity: float
    raised_by: str
    causes: list[tuple[str, str, str]]
    """Each column to blame, its value, and what is normal in it."""


def features(facts: TrainingFacts) -> list[ListedFeature]:
    model, total, stability = facts.fit.model, facts.fit.total_variance, facts.stability
    return [
        ListedFeature(
            model.feature_names[at],
            facts.fit.explained_variance_ratio[at],
            (stability.variance_low[at] / total, stability.variance_high[at] / total)
            if stability
            else None,
            stability.verdicts[at] if stability else "",
            names_of(model, largest(np.abs(loadings), _HEAVIEST)),
        )
        for at, loadings in enumerate(model.components[:_COMPONENTS])
    ]


def all_columns(facts: TrainingFacts) -> dict[str, Any]:
    """A row of text for each column of the table, and the other orders that they can be put in."""
    fit, model, dataset = facts.fit, facts.fit.model, facts.checked.dataset
    shown, left_out = slice(_MOST_COLUMNS), fit.left_out
    loadings, names = model.loadings("correlation")[:, shown], model.feature_names
    heaviest = np.argsort(-np.abs(loadings), axis=0)[:_HEAVIEST]
    weights = np.take_along_axis(loadings, heaviest, axis=0).T.tolist()
    missing = dataset.profile.gaps.count  # with those in periods that the fit set aside
    rows = []
    for at, name in enumerate(model.columns[shown]):
        gaps, extreme = (f"{int(n):,}" if n else "" for n in (missing[at], fit.tamed[at]))
        if name in left_out:
            value = (
                "" if np.isnan(model.scaler.constants[at]) else words.precise(model.center[at], 0)
            )
            rows.append([name, f"not used: {left_out[name]}", value, "", gaps, "", "", ""])
            continue
        role, scale = "used", float(model.scale[at])
        units = [words.precise(float(model.center[at]), scale), number(scale)]
        if levels := model.inputs.levels.get(name):
            role, units = f"used as a category: {listed(levels, _HEAVIEST)}", ["", ""]
        pairs = zip(heaviest[:, at].tolist(), weights[at], strict=True)
        weighs = ", ".join(f"{names[feature]}\N{NBSP}{weight:+z.2f}" for feature, weight in pairs)
        kept = percent(float(fit.selection.represented[at]))
        rows.append([name, role, *units, gaps, extreme, kept, weighs])
    shares = np.where(model.used, fit.selection.represented, np.inf)
    keys = [shares[shown], -1.0 * missing[shown], -1.0 * fit.tamed[shown]]
    others = list(dataset.reasons.items())[:_MOST_COLUMNS]
    last = list(range(len(rows), len(rows) + len(others)))
    rows += [[name, f"not used: {reason}", *[""] * 6] for name, reason in others]
    return {
        "rows": rows,
        "orders": [np.argsort(key, kind="stable").tolist() + last for key in keys],
        "total": len(model.columns) + len(dataset.reasons),
        "unlisted": len(model.columns) + len(dataset.reasons) - len(rows),
    }


def main_events(findings: Findings) -> list[Event]:
    """The longest and strongest first."""
    return sorted(findings.events, key=lambda each: -each.alarms * np.log1p(each.severity))[
        :_EVENTS
    ]


def worst_rows(facts: ScoringFacts) -> list[WorstRow]:
    model, dataset, rows = facts.model, facts.checked.dataset, facts.trace.worst()
    labels, bands = carried.labels(dataset, rows.positions), normal_bands(model)
    return [
        WorstRow(
            int(row_number),
            {name: cells[at] for name, cells in labels.items()},
            rows.severity[at],
            STATISTICS[rows.raised_by[at]],
            [
                _cause(model, column, value, bands[column])
                for column, value in zip(rows.causes[at], rows.cells[at], strict=True)
                if column >= 0
            ],
        )
        for at, row_number in enumerate(dataset.row_numbers(rows.positions))
    ]


def _cause(model: Model, column: int, value: float, band: Array) -> tuple[str, str, str]:
    name = model.columns[column]
    if levels := model.inputs.levels.get(name):
        label = model.inputs.labels_of(name, np.array([value]))[0]
        return name, label or "empty", f"most often {levels[0]}"
    # The band is at least as wide as a normal column's, so a skewed one's far edge says nothing.
    (low, high), distance = band, np.abs(band - value).min()
    if low <= value <= high:
        return name, words.precise(value, high - low), "odd beside the other columns"
    side, edge = ("at least", low) if value < low else ("up to", high)
    normal = words.precise(edge, min(high - low, distance))
    return name, words.precise(value, distance), f"normally {side} {normal}"


def logged_events(facts: TimelineFacts) -> list[tuple[str, Event]]:
    """Each with its batch, the latest first. Their rows are numbered as in the input already."""
    return [
        (batch.batch, Event(**logged))
        for batch in reversed(facts.batches)
        for logged in reversed(batch.events)
    ]
