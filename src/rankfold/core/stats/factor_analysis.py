"""Fit the Gaussian that estimates gaps and measures surprise."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import Gaussian
from rankfold.core.stats.covariance import Covariance
from rankfold.core.stats.eigen import SMALL, Spectrum, decompose, sketch

FIRST_COUNT = 24
_MOST_FACTORS = 128
_ROWS_PER_COLUMN = 5
_LEAST_NOISE = 1e-4
"""No cell counts as predictable to better than 1% of its column's standard deviation."""


@dataclass(frozen=True)
class Factors:
    """A covariance of loadings @ loadings.T + diag(noise**2)."""

    mean: Array
    loadings: Array
    noise: Array

    def gaussian(self) -> Gaussian:
        return Gaussian.from_loadings(self.mean, self.loadings, self.noise)


def correlation_weights(covariance: Covariance) -> Array:
    """One over each standard deviation; zero for a column that does not vary in these rows."""
    variances = covariance.variances
    varies = variances > 1e-12 * covariance.mean**2
    return np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=varies)


def correlation_spectrum(
    covariance: Covariance, observed: float, seed: int
) -> tuple[Spectrum, int]:
    """Leading eigenpairs of the correlations, and how many of them the Gaussian should use.

    With rows to spare it uses all. Otherwise it uses those that stand clear of the noise left.
    `observed` is the share of cells that are not gaps.
    """
    weights = correlation_weights(covariance)
    rows, columns = covariance.rows * observed**2, len(weights)
    if columns <= SMALL and rows >= _ROWS_PER_COLUMN * columns:
        return decompose(covariance, weights, columns, seed), columns
    most = int(max(1, min(rows / 3, columns / 2, _MOST_FACTORS)))
    count = min(FIRST_COUNT, most)
    while True:
        spectrum = sketch(covariance, weights, count, seed)
        values = spectrum.values[: min(most, spectrum.vectors.shape[1])]
        # Columns differ in noise, so each component is held against what its own columns have left.
        shares = np.square(spectrum.vectors[:, : len(values)])
        taken = shares * values
        left = (weights > 0)[:, None] - np.cumsum(taken, axis=1) + taken
        left /= np.maximum(1 - np.cumsum(shares, axis=1) + shares, 1e-3)
        noise = np.einsum("ij,ij->j", shares, left)
        clear = values > 1.1 * np.maximum(noise, _LEAST_NOISE) * (1 + np.sqrt(columns / rows)) ** 2
        depth = int(np.flatnonzero(clear).max(initial=0)) + 1
        if depth <= 0.8 * len(values) or len(values) == most:
            return spectrum, depth
        count = min(2 * count, most)


def factors_of(covariance: Covariance, weights: Array, spectrum: Spectrum, depth: int) -> Factors:
    """`spectrum` is that of the columns times `weights`, which bring them near unit variance."""
    vectors = spectrum.vectors[:, :depth]
    values = spectrum.values[: vectors.shape[1]]
    variances = covariance.variances * weights**2
    noise = np.zeros(len(weights))
    if vectors.shape[1] < len(weights):
        # The components also carry the noise that lies along them. It goes back to the columns.
        shares = np.square(vectors)
        noise = (variances - shares @ values) / np.maximum(1 - shares.sum(axis=1), 1e-3)
        values = np.maximum(values - noise @ shares, 0)
    # A column that moves only in other rows than these is unknown here, not constant.
    noise = np.maximum(noise, np.where(variances < 0.25, 1 - variances, _LEAST_NOISE))
    deviations = 1 / np.where(weights > 0, weights, 1)
    loadings = vectors * np.sqrt(values) * deviations[:, None]
    return Factors(covariance.mean, loadings, np.sqrt(noise) * deviations)


def fresh_row_inflation(rows: float, depth: int, columns: int) -> float:
    """How much larger a new row's distance is than it would be under the true distribution."""
    estimated_axes = 0 if depth == columns else depth
    return (rows + 1 + estimated_axes) / max(rows - depth - 2, 1)
