"""The few training rows that scatter plots draw."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array, stored_cells
from rankfold.core.model.monitor import Diagnosis
from rankfold.core.stats.sampling import spread_positions
from rankfold.report.carried import Gradient, Groups, colouring
from rankfold.report.facts import TrainingFacts

_ROWS = (100, 2_000)
_CELLS = 2_000_000


@dataclass(frozen=True)
class Points:
    positions: Array
    features: Array
    scored: Diagnosis
    colouring: Groups | Gradient


def points_of(facts: TrainingFacts) -> Points:
    sample, drawn = facts.sample, len(facts.sample.positions)
    affordable = _CELLS * drawn // max(stored_cells(sample.values), 1)
    chosen = spread_positions(drawn, min(drawn, int(np.clip(affordable, *_ROWS))))
    positions = sample.positions[chosen]
    scored = facts.fit.model.monitor.diagnose(sample.values[chosen])
    return Points(
        positions,
        facts.fit.model.transform(sample.values[chosen]),
        scored,
        colouring(facts.checked.dataset, positions),
    )
