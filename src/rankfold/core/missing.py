"""Learn how to estimate gaps from rows that have gaps, by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.covariance import Covariance, Earlier, Moments, Rows, column_squares, pool
from rankfold.core.dependence import Factors, correlation_spectrum, correlation_weights, factors_of
from rankfold.core.sample import spread_positions
from rankfold.core.scoring.cells import Array, Matrix, locate, stored
from rankfold.core.scoring.gaussian import Gaussian
from rankfold.core.taming import Tamed

_MOST_ROUNDS = 40
_SETTLED = 0.002
"""Rounds end once estimates move by this share of their own error variance."""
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
    unseen = column_squares(deviations) / np.maximum(rows - lacking, 1) * lacking / rows
    filler = Filler(apart, np.diag(unseen) if as_matrix else unseen)
    probe = _Probe.of(sample, seed)
    previous = cells[gaps]
    for rounds in range(_MOST_ROUNDS):
        covariance = pool(earlier, filler.covariance(deviations))
        spectrum, depth = correlation_spectrum(covariance, seed)
        factors = factors_of(covariance, correlation_weights(covariance), spectrum, depth)
        filler = probe.filler(factors, as_matrix)
        before = cells[gaps]
        filler.gaussian.fill(deviations, gaps)
        estimates = cells[gaps]
        error = rows * (filler.unseen.trace() if as_matrix else filler.unseen.sum())
        if np.square(estimates - before).sum() <= _SETTLED * error or rounds == _MOST_ROUNDS - 1:
            break
        # Momentum, because plain rounds crawl in a column that is mostly gaps.
        cells[gaps] = estimates + (estimates - previous) * rounds / (rounds + 3)
        previous = estimates
    return filler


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
