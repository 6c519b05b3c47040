"""How far a batch's means may lie from training's by chance alone."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.monitoring.baseline import READ_ROWS, SHIFT, Baseline
from rankfold.core.stats.autocorrelation import autocorrelation_of, series_of
from rankfold.core.stats.sampling import Sample

CHANCE = 0.002
"""The most that chance alone may trip each signal."""
SLOWER = 0.75
"""A whole row changes as slowly as its columns at this quantile do."""
_LEAST_TRAINING_WORTH = 5
"""Student's correction is a series that fails with fewer independent rows than this."""
_SORTED, _SHUFFLED, _SHUFFLED_ROWS = 0.1, 0.2, 100
"""An autocorrelation in training, the share of it left in a batch, and the rows that show that."""


@dataclass(frozen=True)
class Chance:
    """The variance of a batch mean less a training mean, as a share of one row's variance."""

    batch: Array
    training: Array

    @classmethod
    def of(cls, model: Model, baseline: Baseline, sample: Sample, observed: Array) -> "Chance":
        inflation, uncertainty = baseline.columns.inflation, baseline.columns.uncertainty
        if _is_shuffled(model, baseline, sample):
            inflation = np.ones_like(inflation)
            uncertainty = np.minimum(uncertainty, 1 / min(baseline.rows, READ_ROWS))
        batch = np.maximum(1 / np.maximum(observed, 1), inflation / sample.table_rows)
        return cls(batch.clip(0, 1), uncertainty)

    def bound(self, deviation: Array | float, jump: Array | float, tests: int) -> Array:
        """A normal bound, widened as Bernstein's is for rare departures in small batches."""
        normal = -ndtri(CHANCE / 2 / tests)
        # Student's correction: `deviation` is itself known from only so many independent rows.
        doubt = np.minimum(self.training, 1 / _LEAST_TRAINING_WORTH)
        normal = normal * (1 + (normal**2 + 1) * doubt / 4)
        share = self.batch + self.training
        skew = jump * normal**2 * share / 2 / 3  # half of the linear term in his inequality
        return skew + np.sqrt(skew**2 + normal**2 * share * np.square(deviation))

    def typical(self, quantile: float = SLOWER) -> "Chance":
        """For quantities of a whole row."""
        return Chance(*np.quantile([self.batch[SHIFT], self.training[SHIFT]], quantile, axis=1))


def _is_shuffled(model: Model, baseline: Baseline, sample: Sample) -> bool:
    """Training rows resembled their neighbours, and these do not: that order was only a sorting."""
    if baseline.autocorrelation < _SORTED or sample.stretch.shape[0] < _SHUFFLED_ROWS:
        return False
    found = autocorrelation_of(series_of(sample.stretch, model.scaler)).mean()
    return bool(found < _SHUFFLED * baseline.autocorrelation)
