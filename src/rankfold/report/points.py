"""The few training rows that the charts draw."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array, stored_cells
from rankfold.core.model.monitor import Diagnosis
from rankfold.core.stats.sampling import spread_positions
from rankfold.report.facts import TrainingFacts

_ROWS = (100, 2_000)
"""Fewer show no shape. More cover one another, and make a browser slow."""
_CELLS = 2_000_000
"""A wide table gets fewer rows, so that scoring them stays well under a second."""


@dataclass(frozen=True)
class Points:
    positions: Array
    row_numbers: Array
    """As in the input."""
    features: Array
    scored: Diagnosis


def points_of(facts: TrainingFacts) -> Points:
    sample, drawn, model = facts.sample, len(facts.sample.positions), facts.fit.model
    affordable = _CELLS * drawn // max(stored_cells(sample.values), 1)
    chosen = spread_positions(drawn, min(drawn, int(np.clip(affordable, *_ROWS))))
    positions, values = sample.positions[chosen], sample.values[chosen]
    numbers = facts.checked.dataset.row_numbers(positions)
    return Points(positions, numbers, model.transform(values), model.monitor.diagnose(values))
