"""How much further a slow quantity may go than training saw it go."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.stats.factor_analysis import MOST_FACTORS, Factors

_SPANS = 10
"""A series is cut into this many. If their means differ much, it has not shown its whole range."""
_ROOM, _STEEPNESS = 1.4, 4
"""With odds r of variance between the spans to variance within them, (_ROOM * r) ** _STEEPNESS
times the variance is added: 2% if a fifth is between spans, a quarter for a third, and a thousand
times for a random walk, which is then judged by its steps.
Chosen on Tennessee Eastman, SKAB and simulated drivers.
"""
_RESOLUTION = 1e-5
"""No column's noise is a smaller share of its room, or the model could not be solved."""
_MOST_BETWEEN = 0.99
"""Short of 1, at which the odds would be infinite."""


@dataclass(frozen=True)
class Wander:
    """A covariance of levels that training has not seen: loadings @ loadings.T + diag(noise**2)."""

    loadings: Array
    noise: Array

    @classmethod
    def of(cls, rows: Array, residuals: Array) -> "Wander":
        """`rows` are complete and in time order. `residuals` are each cell less its estimate.

        Columns that wander together are given room only along the direction that they share, so
        that the relation between them is watched as closely as ever.
        """
        deviations = np.maximum(rows.std(axis=0), np.finfo(float).eps)
        scaled = (rows - rows.mean(axis=0)) / deviations
        directions = np.linalg.svd(_span_means(scaled), full_matrices=False)[2].T
        loadings = directions * np.sqrt(unseen_variance(scaled @ directions))
        return cls(loadings * deviations[:, None], np.sqrt(unseen_variance(residuals)))

    @property
    def variances(self) -> Array:
        return np.square(self.loadings).sum(axis=1) + self.noise**2

    def in_residuals(self, model: FactorModel) -> Array:
        """The variance that it adds to each column's standardized leave-one-out residual."""
        most = np.argsort(-self.noise / model.cell_noise)[:MOST_FACTORS]
        own = np.zeros((len(most), len(self.noise)))
        own[np.arange(len(most)), most] = self.noise[most]
        moves = model.cell_residuals(model.mean + np.vstack([self.loadings.T, own]))
        return np.square(moves).sum(axis=0)

    def times(self, gains: Array | float) -> "Wander":
        return Wander((self.loadings.T * gains).T, self.noise * np.abs(gains))

    def widen(self, factors: Factors) -> Factors:
        loadings = np.hstack([factors.loadings, self.loadings])
        if loadings.shape[1] > len(loadings):  # the same covariance, cheaper to apply
            loadings = np.asarray(np.linalg.qr(loadings.T, mode="r")).T
        noise = np.maximum(
            np.hypot(factors.noise, self.noise), _RESOLUTION * np.sqrt(self.variances)
        )
        return Factors(factors.mean, loadings, noise)


def unseen_variance(series: Array) -> Array:
    """Per column of complete rows in time order."""
    variances = series.var(axis=0)
    between = _span_means(series).var(axis=0) / np.maximum(variances, np.finfo(float).tiny)
    between = np.minimum(between, _MOST_BETWEEN)
    return variances * (_ROOM * between / (1 - between)) ** _STEEPNESS


def _span_means(series: Array) -> Array:
    return np.array([span.mean(axis=0) for span in np.array_split(series, _SPANS)])
