"""Learn how to estimate gaps from rows that have gaps, by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.fit.outliers import Tamed
from rankfold.core.model.cells import Array, Matrix, dense, locate, stored
from rankfold.core.model.factor_model import Gaussian
from rankfold.core.stats.covariance import Covariance, Earlier, Moments, Rows, column_squares, pool
from rankfold.core.stats.eigen import iterate
from rankfold.core.stats.factor_analysis import (
    Factors,
    correlation_spectrum,
    correlation_weights,
    factors_of,
)
from rankfold.core.stats.sampling import spread_positions

_MOST_ROUNDS = 25
_SETTLED = 0.03
"""Rounds end once estimates move, and improve, by less than this share of their error variance."""
_HEAVY_SHARE = 0.25
_PREDICTORS = 24
_ROWS_PER_PREDICTOR = 20
_PROBE_CELLS = 2_000_000
_PROBE_ROWS = 4_000


@dataclass(frozen=True)
class Filler:
    gaussian: Gaussian
    unseen: Array
    """Covariance per row that estimates lack, being smoother than the values they stand for.

    A matrix, or only its diagonal for a table that is held as rows.
    """

    def covariance(self, deviations: Matrix) -> Covariance:
        """Of rows that have been filled."""
        if self.unseen.ndim == 1:
            return Rows(deviations, self.unseen)
        return self.restored(Moments.of(deviations))

    def restored(self, moments: Moments) -> Moments:
        if not self.unseen.any():
            return moments
        return Moments(moments.rows, moments.sums, moments.products + moments.rows * self.unseen)


def learn_filler(sample: Tamed, as_matrix: bool, earlier: Earlier | None, seed: int) -> Filler:
    """Fills the sample's gaps in place."""
    deviations, gaps = sample.deviations, sample.gaps
    rows, width = deviations.shape
    apart = Gaussian(np.zeros(width), np.ones(width), np.zeros((width, 0)))
    if not len(gaps):
        # Gaps that a whole sample missed are too few to matter, and the median does for them.
        return Filler(apart, np.zeros((width, width) if as_matrix else width))

    cells = stored(deviations)
    lacking = np.bincount(locate(deviations, gaps)[1], minlength=width)
    observed = 1 - lacking.mean() / rows
    filler = Filler(apart, _first_estimates(sample, lacking / rows, as_matrix, seed))
    probe = _Probe.of(sample, seed)
    previous, last_error = cells[gaps], np.inf
    for rounds in range(_MOST_ROUNDS):
        covariance = pool(earlier, filler.covariance(deviations))
        spectrum, depth = correlation_spectrum(covariance, observed, seed)
        factors = factors_of(covariance, correlation_weights(covariance), spectrum, depth)
        filler = probe.filler(factors, as_matrix)
        before = cells[gaps]
        filler.gaussian.fill(deviations, gaps, sample.clip)
        estimates = cells[gaps]
        error = rows * (filler.unseen.trace() if as_matrix else filler.unseen.sum())
        moved = np.square(estimates - before).sum()
        if max(moved, last_error - error) <= _SETTLED * error or rounds == _MOST_ROUNDS - 1:
            break
        # Momentum, because plain rounds crawl in a column that is mostly gaps.
        ahead = estimates + (estimates - previous) * rounds / (rounds + 3)
        cells[gaps] = ahead.clip(-sample.clip, sample.clip)
        previous, last_error = estimates, error
    return filler


def _first_estimates(sample: Tamed, shares: Array, as_matrix: bool, seed: int) -> Array:
    """Fill the gaps for a start, and return the covariance that those estimates lack.

    Most start at the median. A column that is largely gaps would need hundreds of rounds from
    there, so it starts from a regression on the rows where it is observed.
    """
    rows = sample.deviations.shape[0]
    weights = shares / np.maximum(rows * (1 - shares), 1)
    unseen: Array = column_squares(sample.deviations) * weights
    heavy = shares > max(_HEAVY_SHARE, 2 * np.median(shares))
    residuals = _regress(sample, heavy, seed) * np.sqrt(weights[heavy])
    unseen[heavy] = column_squares(residuals)
    if not as_matrix:
        return unseen
    matrix = np.diag(unseen)
    matrix[np.ix_(heavy, heavy)] = residuals.T @ residuals
    return matrix


def _regress(sample: Tamed, heavy: Array, seed: int) -> Array:
    """Fills the `heavy` columns from the others' leading components, and returns the residuals."""
    deviations, width = sample.deviations, len(heavy)
    residuals = np.array(dense(deviations[:, np.flatnonzero(heavy)]), order="F")
    if not heavy.any():
        return residuals
    others = Rows(deviations, np.zeros(width))
    weights = correlation_weights(others) * ~heavy
    start = np.random.default_rng(seed).standard_normal((width, min(width, _PREDICTORS)))
    spectrum = iterate(others, weights, start, 3)
    axes = spectrum.vectors[:, : spectrum.rank] * weights[:, None]
    predictors = np.column_stack([np.ones(deviations.shape[0]), deviations @ axes])
    rows, columns = locate(deviations, sample.gaps)
    order = np.argsort(columns, kind="stable")
    ends = np.searchsorted(columns[order], np.arange(width + 1))
    for column, residual in zip(np.flatnonzero(heavy), residuals.T, strict=True):
        at = order[ends[column] : ends[column + 1]]
        seen = np.ones(len(predictors), dtype=bool)
        seen[rows[at]] = False
        count = min(predictors.shape[1], seen.sum() // _ROWS_PER_PREDICTOR)
        if count > 1:
            known, target = predictors[seen, :count], residual[seen]
            slopes = np.linalg.solve(known.T @ known + 1e-3 * np.eye(count), known.T @ target)
            estimates = predictors[rows[at], :count] @ slopes
            stored(deviations)[sample.gaps[at]] = estimates.clip(-sample.clip, sample.clip)
            residual[seen] -= known @ slopes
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
    def of(cls, sample: Tamed, seed: int) -> "_Probe":
        rows, width = sample.deviations.shape
        at_row, at_column = locate(sample.deviations, sample.gaps)
        gapped = np.unique(at_row)
        size = int(np.clip(_PROBE_CELLS // width, 1, _PROBE_ROWS))
        chosen = gapped[spread_positions(len(gapped), min(size, len(gapped)), seed)]
        pattern = np.zeros((len(chosen), width), dtype=bool)
        among = np.isin(at_row, chosen)
        pattern[np.searchsorted(chosen, at_row[among]), at_column[among]] = True
        # A few patterns are tried several times each, to average out the simulation.
        pattern = np.tile(pattern, (max(1, size // 4 // len(chosen)), 1))
        noise = np.random.default_rng(seed).standard_normal(pattern.shape)
        return cls(np.flatnonzero(pattern), noise, len(gapped) / len(pattern) / rows, seed)

    def filler(self, factors: Factors, as_matrix: bool) -> Filler:
        gaussian = factors.gaussian()
        shape = factors.loadings.shape[1], len(self.noise)
        scores = np.random.default_rng([self.seed, 1]).standard_normal(shape).T
        truth = scores @ factors.loadings.T + self.noise * factors.noise + factors.mean
        errors = truth.copy()
        gaussian.fill(errors, self.gaps)
        errors -= truth
        unseen = errors.T @ errors if as_matrix else column_squares(errors)
        return Filler(gaussian, unseen * self.weight)
