"""The distribution of normal rows: from all of them, and from those outside each fold."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.splits import Folds, Split, each_split, training_components
from rankfold.core.model.cells import Array
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.covariance import Covariance, matrix_of
from rankfold.core.stats.eigen import SMALL, Spectrum
from rankfold.core.stats.factor_analysis import (
    Factors,
    clear_count,
    correlation_weights,
    factors_of,
    fresh_row_inflation,
    full_factors,
    least_noise,
)
from rankfold.core.stats.whitening import whitening_of

_PLENTY = 10
"""From this many rows a column on, shrinkage changes too little to be worth its time."""
_SHRINKAGES = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1])
"""Fine near zero, where a little more would drown a nearly exact relation between columns."""
_CELLS_TRIED = 4_000
"""The likelihood is flat near its best, so folds with this many cells find a good shrinkage."""
_LEVEL_VARIANCE = 0.1
"""That of a level in one row of nine."""
_LEAST_ROWS = 30
"""Fewer cannot choose a shrinkage, and get the factor model."""


@dataclass(frozen=True)
class NormalModels:
    whole: Factors
    by_fold: dict[int, Factors]
    """Each has never seen its fold."""
    depth: float
    """How many directions were estimated, which tells how much further out new rows lie."""

    @classmethod
    def of(cls, folds: Folds, spectrum: Spectrum, depth: int, seed: int) -> "NormalModels":
        """`spectrum` and `depth` are as `correlation_spectrum` gives them."""
        weights = correlation_weights(folds.total)
        if depth == len(weights):
            by_fold = each_split(lambda split: full_factors(split.training, weights), folds)
        else:
            components = training_components(folds, weights, depth, seed, spectrum.hint(depth))
            by_fold = each_split(
                lambda split: factors_of(split.training, weights, components(split), depth), folds
            )
        return cls(factors_of(folds.total, weights, spectrum, depth), by_fold, depth)

    def shrunk(self, folds: Folds, spectrum: Spectrum, seed: int) -> "NormalModels":
        """The full covariance, drawn towards the factor model as far as held-out rows favour.

        A factor model misses relations between a few columns, and a full covariance of few rows
        sees some that are not there (Ledoit and Wolf, 2003; Hoffbeck and Landgrebe, 1996).
        """
        total = folds.total
        weights = correlation_weights(total)
        columns = len(weights)
        if not (1 < columns <= SMALL and _LEAST_ROWS <= total.rows < _PLENTY * columns):
            return self
        targets, splits = self, [folds.split(fold) for fold in folds.judged]
        if self.depth == columns:
            depth = clear_count(spectrum, weights, total.rows)
            targets = NormalModels.of(folds, spectrum, depth, seed)
        tried = [
            _likelihoods(split, targets.by_fold[split.fold], weights)
            for split in splits[: math.ceil(_CELLS_TRIED * len(splits) / (total.rows * columns))]
        ]
        if not tried:
            return self
        likelihoods, depths = np.mean(tried, axis=0)
        best = likelihoods.argmax()
        if (share := _SHRINKAGES[best]) == 1:
            return targets
        by_fold = {
            split.fold: _mixed(split.training, targets.by_fold[split.fold], weights, share)
            for split in splits
        }
        whole = _mixed(total, targets.whole, weights, share)
        return NormalModels(whole, by_fold, max(depths[best], targets.depth))

    def allowing(self, noise: Array) -> "NormalModels":
        """With this much more noise in each column."""
        if not noise.any():
            return self
        whole, *folds = (
            replace(each, noise=np.hypot(each.noise, noise))
            for each in (self.whole, *self.by_fold.values())
        )
        return NormalModels(whole, dict(zip(self.by_fold, folds, strict=True)), self.depth)

    def inflation(self, rows: float) -> float:
        return fresh_row_inflation(rows, self.depth, len(self.whole.mean))


def gap_optimism(observed: float, depth: int, rows: float) -> float:
    """By what factor a held-out row's distance is too small, where `observed` is under 1.

    The row helped to estimate the other rows' gaps, with a model of `depth` factors. That shortens
    its own residuals by its leverage times the share of gaps.
    """
    return float((1 + (1 - observed) * depth / (rows * observed)) ** 2)


def rare_level_noise(scaler: Scaler) -> Array:
    """Per z-score. A level of share p adds 1 / p to a row's distance, so rare ones would raise
    alarms all day, or set a limit that hides all else. With this noise none adds more than ten.
    """
    return np.where(np.arange(len(scaler.source)) < scaler.numbers, 0, np.sqrt(_LEVEL_VARIANCE))


def _likelihoods(split: Split, target: Factors, weights: Array) -> Array:
    """(2, shrinkages): of the held-out rows, and the effective number of directions estimated."""
    training, held_out = split.training, split.held_out
    prior = target.loadings @ target.loadings.T + np.diag(target.noise**2)
    whitening = whitening_of(prior)
    floor = least_noise(training, weights) ** 2
    sample = matrix_of(training) + np.diag(floor)
    values, vectors = np.linalg.eigh(whitening.T @ sample @ whitening)
    axes = whitening @ vectors
    found = np.einsum("ij,ij->j", axes, held_out.times(axes))
    found += ((held_out.mean - training.mean) @ axes) ** 2
    own = np.outer(1 - _SHRINKAGES, np.maximum(values, 0))
    expected = own + _SHRINKAGES[:, None]
    likelihoods = -(np.log(expected) + found / expected).sum(axis=1)
    # Along an exact relation, such as among a category's levels, nothing is left to estimate.
    estimated = own - np.outer(1 - _SHRINKAGES, floor @ np.square(axes))
    return np.stack([likelihoods, (estimated / expected).sum(axis=1)])


def _mixed(covariance: Covariance, target: Factors, weights: Array, share: float) -> Factors:
    shared = (1 - share) * matrix_of(covariance) + share * target.loadings @ target.loadings.T
    noise = (1 - share) * least_noise(covariance, weights) ** 2 + share * target.noise**2
    return Factors.of_matrix(target.mean, shared, noise)
