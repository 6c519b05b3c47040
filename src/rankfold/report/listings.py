"""The rows of the pages' tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rankfold.core.training import Fit
from rankfold.report import carried
from rankfold.report.columns import largest, names_of
from rankfold.report.facts import ScoringFacts, TrainingFacts

if TYPE_CHECKING:
    from rankfold.registry.records import BatchRecord

_COMPONENTS = 12
_TOP_COLUMNS = 3
_TREATED_COLUMNS = 8
_BATCHES = 30


@dataclass(frozen=True)
class Component:
    name: str
    share: float
    interval: tuple[float, float] | None
    verdict: str
    top_columns: list[str]


@dataclass(frozen=True)
class Treated:
    column: str
    tamed: int
    missing: int


@dataclass(frozen=True)
class Cause:
    column: str
    value: float
    usual: float


@dataclass(frozen=True)
class WorstRow:
    number: int
    labels: dict[str, str]
    t2: float
    q: float
    severity: float
    causes: list[Cause]


def components(facts: TrainingFacts) -> list[Component]:
    model, total, stability = facts.fit.model, facts.fit.total_variance, facts.stability
    return [
        Component(
            model.feature_names[at],
            model.explained_variance[at] / total,
            (stability.variance_low[at] / total, stability.variance_high[at] / total)
            if stability
            else None,
            stability.verdicts[at] if stability else "",
            names_of(model, largest(np.abs(loadings), _TOP_COLUMNS)),
        )
        for at, loadings in enumerate(model.components[:_COMPONENTS])
    ]


def treated(fit: Fit) -> list[Treated]:
    """The columns with the most tamed cells, then those with the most gaps."""
    half, missing = _TREATED_COLUMNS // 2, fit.missing * fit.model.used
    tamed, gapped = largest(fit.tamed, _TREATED_COLUMNS), largest(missing, _TREATED_COLUMNS)
    chosen = list(dict.fromkeys([*tamed[:half], *gapped[:half], *tamed, *gapped]))
    return [
        Treated(fit.model.columns[at], int(fit.tamed[at]), int(missing[at]))
        for at in chosen[:_TREATED_COLUMNS]
    ]


def worst_rows(facts: ScoringFacts) -> list[WorstRow]:
    model, rows = facts.model, facts.trace.worst()
    labels = carried.labels(facts.checked.dataset, rows.positions)
    return [
        WorstRow(
            int(position) + 1,
            {name: cells[at] for name, cells in labels.items()},
            rows.statistics[at, 0],
            rows.statistics[at, 1],
            rows.severity[at],
            [
                Cause(model.columns[column], value, model.center[column])
                for column, value in zip(rows.causes[at], rows.cells[at], strict=True)
                if column >= 0
            ],
        )
        for at, position in enumerate(rows.positions)
    ]


def earlier_batches(facts: ScoringFacts) -> list["BatchRecord"]:
    """Oldest first."""
    return sorted(facts.history, key=lambda batch: batch.when)[-_BATCHES:]
