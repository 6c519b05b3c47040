"""Fit the factor model that estimates gaps and judges cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.projection import ROUNDING
from rankfold.core.stats.covariance import Covariance, matrix_of
from rankfold.core.stats.eigen import SMALL, Spectrum, decompose
from rankfold.core.stats.sketching import sketch
from rankfold.core.stats.whitening import whitening_of

FIRST_COUNT = 24
"""A search for components starts with this many, which is enough for most tables."""
MOST_FACTORS = 128
"""More would slow the filling of gaps, for little gain in its error."""
NEAR_THE_END = 0.8
"""An answer past this share of the components computed may be an artefact of stopping there."""
ROWS_PER_COLUMN = 5
"""With fewer, a full covariance fills gaps worse than its clear components do."""
_ROWS_PER_FACTOR = 3
"""With fewer, or under two columns, too little is left to measure the noise in."""
LEAST_NOISE = 1e-4
"""No cell counts as predictable to better than 1% of its column's standard deviation."""
_LEAST_OUTSIDE = 1e-3
"""The share of a column that counts as outside the components, however little is."""
_MARGIN = 1.1
"""Above the edge that noise reaches in the limit: finite tables, and rough noise, overshoot it."""
_STILL = 10 * ROUNDING
"""A variance below this share of the squared mean is what subtracting a fold leaves behind."""
_UNSEEN_MOVES = 0.25
"""With less than this of its variance in some rows, a column moves mostly in others."""


@dataclass(frozen=True)
class Factors:
    """A covariance of loadings @ loadings.T + diag(noise**2)."""

    mean: Array
    loadings: Array
    noise: Array

    @classmethod
    def of_matrix(cls, mean: Array, shared: Array, own: Array) -> "Factors":
        """For the covariance shared + diag(own). Half of `own` makes `shared` safe to factorize."""
        return cls(mean, np.linalg.cholesky(shared + np.diag(own / 2)), np.sqrt(own / 2))

    def factor_model(self) -> FactorModel:
        return self._model

    @cached_property
    def _model(self) -> FactorModel:
        signal = self.loadings / self.noise[:, None]
        whitening = whitening_of(np.eye(signal.shape[1]) + signal.T @ signal)
        return FactorModel(self.mean, self.noise, signal @ whitening)


def correlation_weights(covariance: Covariance) -> Array:
    """One over each standard deviation; zero for a column that does not vary in these rows."""
    variances = covariance.variances
    varies = variances > _STILL * covariance.mean**2
    return np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=varies)


def correlation_spectrum(
    covariance: Covariance, observed: float, seed: int, hint: Array | None = None
) -> tuple[Spectrum, int]:
    """Leading eigenpairs of the correlations, and how many of them the factor model should use.

    With rows to spare it uses all. Otherwise it uses those that stand clear of the noise left.
    `observed` is the share of cells that are not gaps.
    """
    weights = correlation_weights(covariance)
    rows, columns = covariance.rows * observed**2, len(weights)
    if columns <= SMALL and rows >= ROWS_PER_COLUMN * columns:
        return decompose(covariance, weights, columns, seed), columns
    most = _most_factors(rows, columns)
    known = 0 if hint is None else hint.shape[1]
    count = min(max(FIRST_COUNT, int(known / NEAR_THE_END) + 1), most)
    while True:
        spectrum = sketch(covariance, weights, count, seed, hint if 1 < known <= count else None)
        depth = clear_count(spectrum, weights, rows)
        if depth <= NEAR_THE_END * spectrum.vectors.shape[1] or spectrum.vectors.shape[1] >= most:
            return spectrum, depth
        # If the rest could hold as many again like the last, small steps would be wasted.
        are_many = columns - spectrum.values[:count].sum() > count * spectrum.values[count - 1]
        count = most if are_many and depth >= count else min(2 * count, most)
        known = 0


def noise_edge(rows: float, columns: int) -> float:
    """The largest eigenvalue that independent noise of unit variance gives (Marchenko, Pastur)."""
    return float(_MARGIN * (1 + np.sqrt(columns / rows)) ** 2)


def clear_count(spectrum: Spectrum, weights: Array, rows: float) -> int:
    """How many components of the correlations stand clear of the noise; one at least."""
    values = spectrum.values[: min(_most_factors(rows, len(weights)), spectrum.vectors.shape[1])]
    # Columns differ in noise, so each component is held against what its own columns have left.
    shares = np.square(spectrum.vectors[:, : len(values)])
    taken = shares * values
    left = (weights > 0)[:, None] - np.cumsum(taken, axis=1) + taken
    left /= np.maximum(1 - np.cumsum(shares, axis=1) + shares, _LEAST_OUTSIDE)
    noise = np.maximum(np.einsum("ij,ij->j", shares, left), LEAST_NOISE)
    return int(np.flatnonzero(values > noise * noise_edge(rows, len(weights))).max(initial=0)) + 1


def _most_factors(rows: float, columns: int) -> int:
    return int(max(1, min(rows / _ROWS_PER_FACTOR, columns / 2, MOST_FACTORS)))


def factors_of(covariance: Covariance, weights: Array, spectrum: Spectrum, depth: int) -> Factors:
    """`spectrum` is that of the columns times `weights`, which bring them near unit variance."""
    vectors = spectrum.vectors[:, :depth]
    values = spectrum.values[: vectors.shape[1]]
    variances = covariance.variances * weights**2
    noise = np.zeros(len(weights))
    if vectors.shape[1] < len(weights):
        # The components also carry the noise that lies along them. It goes back to the columns.
        shares = np.square(vectors)
        noise = (variances - shares @ values) / np.maximum(1 - shares.sum(axis=1), _LEAST_OUTSIDE)
        values = np.maximum(values - noise @ shares, 0)
    deviations = 1 / np.where(weights > 0, weights, 1)
    loadings = vectors * np.sqrt(values) * deviations[:, None]
    noise = np.maximum(np.sqrt(np.maximum(noise, 0)) * deviations, least_noise(covariance, weights))
    return Factors(covariance.mean, loadings, noise)


def full_factors(covariance: Covariance, weights: Array) -> Factors:
    """As `factors_of` with every component, for which a triangular root does as well."""
    noise = least_noise(covariance, weights)
    return Factors.of_matrix(covariance.mean, matrix_of(covariance), noise**2)


def least_noise(covariance: Covariance, weights: Array) -> Array:
    """A column that moves only in other rows than these is unknown here, not constant."""
    variances = covariance.variances * weights**2
    floor = np.where(variances < _UNSEEN_MOVES, 1 - variances, LEAST_NOISE)
    return np.sqrt(floor) / np.where(weights > 0, weights, 1)


def fresh_row_inflation(rows: float, depth: float, columns: int) -> float:
    """How much larger a new row's distance is than it would be under the true distribution."""
    estimated_axes = min(depth, columns - depth)  # all of them together are known in advance
    return (rows + 1 + estimated_axes) / max(rows - depth - 2, 1)
