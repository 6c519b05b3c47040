"""Learn how to estimate gaps from rows that have gaps, by expectation-maximisation."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.outliers import Cleaned
from rankfold.core.model.cells import (
    BATCH_CELLS,
    CACHE_CELLS,
    Array,
    Matrix,
    count_by_row,
    dense,
    locate,
    stored,
)
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.stats.covariance import (
    Covariance,
    Moments,
    Prior,
    RowCovariance,
    column_squares,
    moments_in_parts,
    pool,
)
from rankfold.core.stats.eigen import ROUGH_STEPS, SMALL, iterate
from rankfold.core.stats.factor_analysis import (
    FIRST_COUNT,
    ROWS_PER_COLUMN,
    Factors,
    correlation_spectrum,
    correlation_weights,
    factors_of,
)
from rankfold.core.stats.rough_fill import fill_on_all_cores, for_fitting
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
_PROBE_ROWS = (1_000, 4_000)
"""The least and the most simulated rows. The most give each error variance to a few percent."""
_SPARE_ACCURACY = 30
"""Chance in the estimates adds to a covariance one part in this many of its own variance."""
_LEAST_ROWS = 2_000
"""Rounds on fewer rows would hardly be quicker."""
_EXCESS_NOISE = 0.005
"""Estimates err more by their model's columns over its rows. Times the share of gaps, that may add
this much to a column's noise."""
_FIRST_ROUNDS_SHARE = 0.2
"""Of the rows. Rounds settle on these first, and one more on all of them does the rest."""
_MATRIX_ROUNDS = 600
"""Up to this width, a round is quickest with the covariance formed."""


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

    @property
    def total_error(self) -> float:
        """Per row: the squared errors of its estimates."""
        return float(self.unseen.trace() if self.unseen.ndim == 2 else self.unseen.sum())

    def fill(self, rows: Cleaned) -> None:
        fill_on_all_cores(self.factor_model, rows.z, rows.gaps)
        rows.scaler.clip(rows.z, rows.gaps)

    def covariance(self, z: Matrix) -> Covariance:
        """Of rows that have been filled, to six digits."""
        if self.unseen.ndim == 1:
            return RowCovariance(z, self.unseen).rough()
        return self.restored(moments_in_parts(z, single=z.shape[1] > SMALL))

    def restored(self, moments: Moments) -> Moments:
        """Made in the moments' own matrix."""
        if not self.unseen.any():
            return moments
        return moments.absorb(Moments(0, 0 * moments.sums, moments.rows * self.unseen))


def learn_imputer(
    sample: Cleaned,
    is_wanted: bool,
    table_rows: int,
    as_matrix: bool,
    prior: Prior | None,
    seed: int,
) -> Imputer:
    """If the sample `is_wanted` afterwards, its gaps are filled in place."""
    rows, width = sample.z.shape
    if not len(sample.gaps):
        # Gaps that a whole sample missed are too few to matter, and the median does for them.
        return Imputer(_apart(width), np.zeros((width, width) if as_matrix else width))

    shares = _shares(sample)
    worst = shares.max()
    # The probe's errors reach a covariance where both cells are gaps; the model's, where either is.
    enough = int(_SPARE_ACCURACY * worst**2 * table_rows)
    probe = _Probe.of(sample, shares, enough, seed)
    per_column = np.clip(worst / _EXCESS_NOISE, ROWS_PER_COLUMN + 1, _ROWS_PER_PREDICTOR)
    wanted = max(2**2 * enough, _LEAST_ROWS, per_column * width / max(1 - worst, 1 / rows) ** 2)
    learned = _thinned(sample, wanted, seed)
    in_matrix = as_matrix and width <= _MATRIX_ROUNDS
    first = max(_FIRST_ROUNDS_SHARE * learned.z.shape[0], _LEAST_ROWS)
    # In a column that is largely gaps, one round would hardly mend what fewer rows had taught.
    is_worth = worst <= _HEAVY_SHARE and 2 * first < learned.z.shape[0]
    if is_worth and len((some := _thinned(learned, first, seed)).gaps):
        imputer, _ = _rounds(some, _Probe.of(some, shares, 0, seed), in_matrix, prior, seed)
        imputer.fill(learned)
        imputer, factors = _round(learned.z, imputer, probe, prior, seed)
    else:
        some = learned
        imputer, factors = _rounds(some, probe, in_matrix, prior, seed)
    if as_matrix and not in_matrix:
        imputer = replace(imputer, unseen=probe.imputer(factors, as_matrix).unseen)
    if some is not sample and is_wanted:
        imputer.fill(sample)
    return imputer


def _thinned(sample: Cleaned, wanted: float, seed: int) -> Cleaned:
    rows = sample.z.shape[0]
    return sample.only(spread_positions(rows, int(wanted), seed)) if wanted < rows else sample


def _round(
    z: Matrix, imputer: Imputer, probe: "_Probe", prior: Prior | None, seed: int
) -> tuple[Imputer, Factors]:
    """The next imputer, from rows that this one has filled."""
    covariance = pool(prior, imputer.covariance(z))
    spectrum, depth = correlation_spectrum(covariance, 1 - probe.shares.mean(), seed, imputer.hint)
    factors = factors_of(covariance, correlation_weights(covariance), spectrum, depth)
    imputer = probe.imputer(factors, as_matrix=imputer.unseen.ndim == 2)
    return replace(imputer, hint=spectrum.vectors[:, :depth]), factors


def _rounds(
    sample: Cleaned, probe: "_Probe", as_matrix: bool, prior: Prior | None, seed: int
) -> tuple[Imputer, Factors]:
    """Until the estimates settle. They are left in the sample."""
    z, gaps, cells, shares = sample.z, sample.gaps, stored(sample.z), _shares(sample)
    imputer = Imputer(_apart(len(shares)), _first_estimates(sample, shares, as_matrix, seed))
    previous, last_error = cells[gaps], imputer.total_error * z.shape[0]
    # A round can change no more, beside the one before, than the share of rows that have gaps.
    rate = np.count_nonzero(count_by_row(z, gaps)) / z.shape[0]
    for rounds in range(_MOST_ROUNDS):
        imputer, factors = _round(z, imputer, probe, prior, seed)
        before = cells[gaps]
        imputer.fill(sample)
        estimates, error = cells[gaps], imputer.total_error * z.shape[0]
        change = max(np.square(estimates - before).sum(), last_error - error)
        if rate * change <= _SETTLED * error or rounds == _MOST_ROUNDS - 1:
            break
        # Nesterov's momentum, because plain rounds crawl in a column that is mostly gaps.
        cells[gaps] = estimates + (estimates - previous) * rounds / (rounds + 3)
        previous, last_error = estimates, error
    return imputer, factors


def _apart(width: int) -> FactorModel:
    return FactorModel(np.zeros(width), np.ones(width), np.zeros((width, 0)))


def _shares(sample: Cleaned) -> Array:
    """Of gaps, in each column."""
    rows, width = sample.z.shape
    return np.bincount(locate(sample.z, sample.gaps)[1], minlength=width) / rows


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
    shares: Array
    seed: int

    @classmethod
    def of(cls, sample: Cleaned, shares: Array, enough: int, seed: int) -> "_Probe":
        rows, width = sample.z.shape
        at_row, at_column = locate(sample.z, sample.gaps)
        gapped = np.flatnonzero(np.bincount(at_row))
        least, most = np.minimum(_PROBE_ROWS, np.array([CACHE_CELLS, BATCH_CELLS]) // width + 1)
        size = int(np.clip(enough, least, most))
        chosen = gapped[spread_positions(len(gapped), min(size, len(gapped)), seed)]
        place = np.full(rows, len(chosen))  # the other rows all go to one that is dropped
        place[chosen] = np.arange(len(chosen))
        pattern = np.zeros((len(chosen) + 1, width), dtype=bool)
        pattern[place[at_row], at_column] = True
        # A few patterns are tried several times each, to average out the simulation.
        pattern = np.tile(pattern[:-1], (size // len(chosen), 1))
        noise = _signs(pattern.shape, [seed])
        return cls(np.flatnonzero(pattern), noise, len(gapped) / len(pattern) / rows, shares, seed)

    def imputer(self, factors: Factors, as_matrix: bool) -> Imputer:
        factor_model = for_fitting(factors.factor_model(), self.shares)
        scores = _signs((factors.loadings.shape[1], len(self.noise)), [self.seed, 1]).T
        rows = scores @ factors.loadings.T
        rows += self.noise * factors.noise
        rows += factors.mean
        truth = rows.take(self.gaps)
        fill_on_all_cores(factor_model, rows, self.gaps)
        errors = np.zeros(rows.shape)
        errors.put(self.gaps, (rows.take(self.gaps) - truth) * np.sqrt(self.weight))
        single = errors.shape[1] > SMALL
        unseen = moments_in_parts(errors, single).products if as_matrix else column_squares(errors)
        # Both cells of a pair must be gaps. The model itself came from a sample, and errs as much.
        error = 2 * (len(self.gaps) / self.noise.size * self.weight) ** 2 * len(self.noise)
        return Imputer(factor_model, unseen, error)


def _signs(shape: tuple[int, ...], seed: list[int]) -> Array:
    """Only second moments count, and random signs are drawn far sooner than normal numbers."""
    return np.random.default_rng(seed).integers(2, size=shape, dtype=bool) * 2.0 - 1
