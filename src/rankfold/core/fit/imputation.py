"""Learn how to estimate gaps from rows that have gaps, by expectation-maximisation."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.outliers import Cleaned
from rankfold.core.model.cells import BATCH_CELLS, Array, Matrix, dense, locate, stored
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.stats.covariance import (
    Covariance,
    Moments,
    Prior,
    RowCovariance,
    column_squares,
    pool,
)
from rankfold.core.stats.eigen import ROUGH_STEPS, iterate
from rankfold.core.stats.factor_analysis import (
    FIRST_COUNT,
    Factors,
    correlation_spectrum,
    correlation_weights,
    factors_of,
)
from rankfold.core.stats.sampling import spread_positions

_MOST_ROUNDS = 25
"""Rounds settle within ten on every benchmark table; this only bounds the time."""
_SETTLED = 0.03
"""Rounds end once estimates move, and improve, by less than this share of their error variance."""
_HEAVY_SHARE = 0.25
"""With more gaps than this, each round closes too little of a column's distance to its limit."""
_ROWS_PER_PREDICTOR = 20
"""With fewer observed rows, a regression for first estimates would fit their noise."""
_RIDGE = 1e-3
"""Only keeps that regression solvable."""
_PROBE_ROWS = 4_000
"""This many simulated rows give each error variance to a few percent."""


@dataclass(frozen=True)
class Imputer:
    factor_model: FactorModel
    unseen: Array
    """Covariance per row that estimates lack, being smoother than the values they stand for.

    A matrix, or only its diagonal for a table that is held as rows.
    """
    error: float = 0.0
    """The variance of an entry of `unseen`, which is simulated, in units of the noise."""
    hint: Array | None = None
    """The components behind the factor model, which spare the next search for them."""

    def fill(self, rows: Cleaned) -> None:
        self.factor_model.fill(rows.z, rows.gaps)
        rows.scaler.clip(rows.z, rows.gaps)

    def covariance(self, z: Matrix) -> Covariance:
        """Of rows that have been filled."""
        if self.unseen.ndim == 1:
            return RowCovariance(z, self.unseen)
        return self.restored(Moments.of(z))

    def restored(self, moments: Moments) -> Moments:
        if not self.unseen.any():
            return moments
        return Moments(moments.rows, moments.sums, moments.products + moments.rows * self.unseen)


def learn_imputer(sample: Cleaned, as_matrix: bool, prior: Prior | None, seed: int) -> Imputer:
    """Fills the sample's gaps in place."""
    z, gaps = sample.z, sample.gaps
    rows, width = z.shape
    apart = FactorModel(np.zeros(width), np.ones(width), np.zeros((width, 0)))
    if not len(gaps):
        # Gaps that a whole sample missed are too few to matter, and the median does for them.
        return Imputer(apart, np.zeros((width, width) if as_matrix else width))

    cells = stored(z)
    lacking = np.bincount(locate(z, gaps)[1], minlength=width)
    observed = 1 - lacking.mean() / rows
    imputer = Imputer(apart, _first_estimates(sample, lacking / rows, as_matrix, seed))
    probe = _Probe.of(sample, seed)
    previous, last_error = cells[gaps], np.inf
    for rounds in range(_MOST_ROUNDS):
        covariance = pool(prior, imputer.covariance(z))
        spectrum, depth = correlation_spectrum(covariance, observed, seed, imputer.hint)
        factors = factors_of(covariance, correlation_weights(covariance), spectrum, depth)
        imputer = replace(probe.imputer(factors, as_matrix), hint=spectrum.vectors[:, :depth])
        before = cells[gaps]
        imputer.fill(sample)
        estimates = cells[gaps]
        error = rows * (imputer.unseen.trace() if as_matrix else imputer.unseen.sum())
        moved = np.square(estimates - before).sum()
        if max(moved, last_error - error) <= _SETTLED * error or rounds == _MOST_ROUNDS - 1:
            break
        # Momentum, because plain rounds crawl in a column that is mostly gaps.
        cells[gaps] = estimates + (estimates - previous) * rounds / (rounds + 3)
        previous, last_error = estimates, error
    return imputer


def _first_estimates(sample: Cleaned, shares: Array, as_matrix: bool, seed: int) -> Array:
    """Fill the gaps for a start, and return the covariance that those estimates lack.

    Most start at the median. A column that is largely gaps would need hundreds of rounds from
    there, so it starts from a regression on the rows where it is observed.
    """
    rows = sample.z.shape[0]
    weights = shares / np.maximum(rows * (1 - shares), 1)
    unseen: Array = column_squares(sample.z) * weights
    heavy = shares > max(_HEAVY_SHARE, 2 * np.median(shares))
    residuals = _regress(sample, heavy, seed) * np.sqrt(weights[heavy])
    unseen[heavy] = column_squares(residuals)
    if not as_matrix:
        return unseen
    matrix = np.diag(unseen)
    matrix[np.ix_(heavy, heavy)] = residuals.T @ residuals
    return matrix


def _regress(sample: Cleaned, heavy: Array, seed: int) -> Array:
    """Fills the `heavy` columns from the others' leading components, and returns the residuals."""
    z, width = sample.z, len(heavy)
    residuals = np.array(dense(z[:, np.flatnonzero(heavy)]), order="F")
    if not heavy.any():
        return residuals
    others = RowCovariance(z, np.zeros(width))
    weights = correlation_weights(others) * ~heavy
    start = np.random.default_rng(seed).standard_normal((width, min(width, FIRST_COUNT)))
    spectrum = iterate(others, weights, start, ROUGH_STEPS)
    axes = spectrum.vectors[:, : spectrum.rank] * weights[:, None]
    predictors = np.column_stack([np.ones(z.shape[0]), z @ axes])
    rows, columns = locate(z, sample.gaps)
    order = np.argsort(columns, kind="stable")
    ends = np.searchsorted(columns[order], np.arange(width + 1))
    for column, residual in zip(np.flatnonzero(heavy), residuals.T, strict=True):
        at = order[ends[column] : ends[column + 1]]
        seen = np.ones(len(predictors), dtype=bool)
        seen[rows[at]] = False
        count = min(predictors.shape[1], seen.sum() // _ROWS_PER_PREDICTOR)
        if count > 1:
            known, target = predictors[seen, :count], residual[seen]
            slopes = np.linalg.solve(known.T @ known + _RIDGE * np.eye(count), known.T @ target)
            stored(z)[sample.gaps[at]] = predictors[rows[at], :count] @ slopes
            residual[seen] -= known @ slopes
    sample.scaler.clip(z, sample.gaps)
    return residuals


@dataclass(frozen=True)
class _Probe:
    """Measures the error of estimates on simulated rows with the sample's own patterns of gaps.

    That takes the same solve as filling, where the exact error takes an inverse for each row.
    """

    gaps: Array
    noise: Array
    weight: float
    seed: int

    @classmethod
    def of(cls, sample: Cleaned, seed: int) -> "_Probe":
        rows, width = sample.z.shape
        at_row, at_column = locate(sample.z, sample.gaps)
        gapped = np.unique(at_row)
        size = int(np.clip(BATCH_CELLS // width, 1, _PROBE_ROWS))
        chosen = gapped[spread_positions(len(gapped), min(size, len(gapped)), seed)]
        pattern = np.zeros((len(chosen), width), dtype=bool)
        among = np.isin(at_row, chosen)
        pattern[np.searchsorted(chosen, at_row[among]), at_column[among]] = True
        # A few patterns are tried several times each, to average out the simulation.
        pattern = np.tile(pattern, (max(1, size // 4 // len(chosen)), 1))
        noise = np.random.default_rng(seed).standard_normal(pattern.shape)
        return cls(np.flatnonzero(pattern), noise, len(gapped) / len(pattern) / rows, seed)

    def imputer(self, factors: Factors, as_matrix: bool) -> Imputer:
        factor_model = factors.factor_model()
        shape = factors.loadings.shape[1], len(self.noise)
        scores = np.random.default_rng([self.seed, 1]).standard_normal(shape).T
        truth = scores @ factors.loadings.T + self.noise * factors.noise + factors.mean
        errors = truth.copy()
        factor_model.fill(errors, self.gaps)
        errors -= truth
        unseen = errors.T @ errors if as_matrix else column_squares(errors)
        # Both cells of a pair must be gaps. The model itself came from a sample, and errs as much.
        error = 2 * (len(self.gaps) / self.noise.size * self.weight) ** 2 * len(self.noise)
        return Imputer(factor_model, unseen * self.weight, error)
