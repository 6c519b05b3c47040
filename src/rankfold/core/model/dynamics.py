"""What is known of how a row follows from the rows before it. It holds no state."""

from dataclasses import dataclass, replace

import numpy as np

from .cells import Array
from .factor_model import FactorModel

LAGS = 2
"""Two past values describe a lag and an oscillation. More gained nothing on real plants."""
WINDOW = 16
"""Rows in a moving average: it sees a shift of a quarter of the size that one row would need."""


@dataclass(frozen=True)
class Dynamics:
    """Arrays follow the z-scores."""

    coefficients: Array
    """(LAGS, columns): each column's autoregression."""
    innovations: FactorModel
    """Of what those do not predict."""
    sudden_limit: float
    """For the distance of a row's innovations."""
    usual_log: float
    """The mean logarithm of that distance."""
    lasting_limit: float
    """For the moving average of that logarithm, less `usual_log`."""
    shift_limits: Array
    """(2, columns): for moving averages of the columns, and of their leave-one-out residuals."""
    shift_clips: Array
    """(2, columns): no one cell counts for more in those averages."""
    frozen_after: Array
    """So many equal values in a row mean a frozen sensor; infinite where they are normal."""
    dead_after: Array
    """The same for gaps."""
    wander_loadings: Array
    """With `wander_noise`: the covariance that was added for levels that training has not seen."""
    wander_noise: Array

    @property
    def memory(self) -> int:
        """No row's verdict depends on more than this many rows before it."""
        runs = np.append(self.frozen_after, self.dead_after)
        return WINDOW + LAGS + int(runs[np.isfinite(runs)].max(initial=0))

    def converted(self, factor: Array, offset: Array) -> "Dynamics":
        """For z-scores that are z * factor + offset."""
        old = self.innovations
        mean = old.mean * factor + offset * (1 - self.coefficients.sum(axis=0))
        units = np.stack([factor, np.ones_like(factor)])  # residuals are standardized
        return replace(
            self,
            innovations=FactorModel(mean, old.noise * factor, old.factors),
            shift_limits=self.shift_limits * units,
            shift_clips=self.shift_clips * units,
            wander_loadings=self.wander_loadings * factor[:, None],
            wander_noise=self.wander_noise * factor,
        )
