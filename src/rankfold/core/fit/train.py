"""From `Statistics` to principal components, and to what an update needs of them."""

import numpy as np

from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.summarize import Statistics, SufficientStatistics
from rankfold.core.fit.target import Supervision
from rankfold.core.model.cells import SAMPLE_CELLS
from rankfold.core.model.projection import Projection
from rankfold.core.stats.covariance import MATRIX_COLUMNS, LowRank, Moments, Prior, RowCovariance
from rankfold.core.stats.eigen import (
    ROUGH_STEPS,
    Spectrum,
    decompose,
    iterate,
    solver_for,
    with_fixed_signs,
)
from rankfold.core.stats.factor_analysis import MOST_FACTORS
from rankfold.core.stats.rotation import varimax

SPARE_COMPONENTS = 10
"""Computed beyond k, to show what was dropped and to give updates room."""


def most_components(statistics: Statistics) -> int:
    """How far a search goes. It is the full range unless the table is too large to decompose."""
    rows, columns = statistics.shape
    if solver_for(statistics.folds.total) != "randomized":
        return min(rows, columns)
    return min(rows, columns, max(MOST_FACTORS, 2 * SAMPLE_CELLS // columns))


def principal_components(statistics: Statistics, count: int, exact: int = 0) -> Spectrum:
    """At least `count` of them, if the table has that many, from the rows in the folds.

    If only the first `exact` will be kept, the others may be rough.
    """
    count, weights = min(count, *statistics.shape), statistics.weights
    wanted = statistics.guess(weights, exact) if 0 < exact <= statistics.depth else None
    return decompose(statistics.folds.total, weights, count, statistics.seed, wanted)


def of_every_row(statistics: Statistics, spectrum: Spectrum, k: int) -> Spectrum:
    """If the folds hold only a sample, a few passes bring the other rows into k components."""
    if statistics.covariance.rows <= statistics.folds.total.rows:
        return spectrum
    start = spectrum.vectors[:, : k + SPARE_COMPONENTS]
    return iterate(statistics.covariance, statistics.weights, start, ROUGH_STEPS)


def project(
    statistics: Statistics, spectrum: Spectrum, k: int, options: FitOptions | None = None
) -> Projection:
    """Onto the first k components; with `options`, rotated and whitened as they ask."""
    axes, variances = with_fixed_signs(spectrum.vectors[:, :k]), spectrum.values[:k]
    rotation = varimax(axes, variances) if options and options.rotation else np.eye(k)
    whiten = bool(options and options.whiten)
    mean = statistics.covariance.mean
    return Projection(mean, statistics.weights, axes, variances, rotation, whiten)


def sufficient(
    statistics: Statistics, spectrum: Spectrum, k: int, supervision: Supervision | None
) -> SufficientStatistics:
    covariance = statistics.covariance
    summary: Prior
    if isinstance(covariance, Moments) and statistics.shape[1] <= MATRIX_COLUMNS:
        summary = covariance
    elif isinstance(covariance, RowCovariance) and statistics.shape[1] <= MATRIX_COLUMNS:
        summary = covariance.moments()
    else:
        vectors = spectrum.vectors[:, : k + SPARE_COMPONENTS]
        loadings = vectors * np.sqrt(spectrum.values[: vectors.shape[1]])
        loadings /= statistics.weights[:, None]
        summary = LowRank(covariance.rows, covariance.mean, loadings, covariance.variances)
    return SufficientStatistics(
        statistics.scaler,
        statistics.flat,
        statistics.sketch,
        summary,
        supervision,
        statistics.embedding,
    )
