"""Find the abnormal rows that are scattered through a history, so that alarms do not learn them.

Rows are judged by the mean and covariance of the most central ones (the concentration steps of
Rousseeuw and Van Driessen, 1999). Even a long tail of such distances thins out. Strays lie past
a gap in it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from rankfold.core.fit.outliers import clean
from rankfold.core.fit.splits import Folds, MatrixFolds, RowFolds, moments_by_fold
from rankfold.core.fit.summarize import Statistics
from rankfold.core.model.cells import CACHE_CELLS, Array, is_sparse, row_blocks
from rankfold.core.model.monitor import Spikes
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.factor_analysis import (
    LEAST_NOISE,
    correlation_spectrum,
    correlation_weights,
    factors_of,
)
from rankfold.core.stats.quantiles import SortedColumns
from rankfold.core.stats.rough_fill import fill_on_all_cores
from rankfold.core.stats.sampling import spread_positions
from rankfold.core.stats.whitening import whitening_of

_LEAST_ROWS, _MOST_ROWS = 100, 1_000
"""Fewer cannot show a gap. The most are enough to show one before 2% of the rows."""
_MOST_COLUMNS, _ROWS_PER_COLUMN = 64, 6
"""The judge looks at so many columns, to stay quick and sure."""
_MOST_SHARE = 0.16
"""15% of the rows, and a little for chance. More than that is a class of its own."""
_CENTRAL, _STEPS = 0.75, 3
"""The share of the rows that the judge is fitted to, and how often they are chosen afresh."""
_BAND = 2.0
"""A gap reaches from some distance to this multiple of it."""
_PASSING = 0.5
"""Of the rows that enter a band, at most this share pass it in any tail that has a mean."""
_CHANCE = 1e-3
"""So many rows pass a gap that such a tail would give them this rarely."""
_FEWEST = np.log(_CHANCE) / np.log(_PASSING)
"""Ten: fewer far rows cannot show a gap, which ends the search in most tables at once."""
_DIP = 0.5
"""A gap holds at most this share of the rows of some later band. A tail may be so long that it has
no mean, but each of its bands still holds fewer rows than the one before."""
_LEAST_DISTINCT = 0.2
"""With a smaller share of distinct values a column is a flag or a setting, and full of gaps."""
_MIDDLE, _LOPSIDED = (0.2, 0.5, 0.8), 1.7
"""A column is skewed if one side of its middle is this many times as long as the other. Its own
tail then hides any gap. Strays alone make one side 1.4 times as long at most."""
_TOGETHER = 0.5
"""If this share of them follow one another they are a mode or a period, which `upsets` judges."""
_FAR = 100.0
"""Z-scores are cut off here, so that a gross error leaves the judge's matrix solvable."""


@dataclass(frozen=True)
class StrayJudge:
    statistics: Statistics
    spike: float
    columns: Array
    mean: Array
    whitening: Array
    edge: float

    def strays(self, values: Array) -> Array:
        """A truth value for each row."""

        def among(rows: slice) -> Array:
            z = _completed(values[rows], self.statistics, self.spike)[:, self.columns]
            return _distances(z, self.mean, self.whitening) > self.edge

        return np.hstack(on_all_cores(among, row_blocks(values, CACHE_CELLS), values.size))


def find_strays(statistics: Statistics, sound: Array, spike: float) -> StrayJudge | None:
    """None if the rows at `sound` in the sample hold no strays."""
    values, scaler = statistics.sample.values, statistics.scaler
    if len(sound) < _LEAST_ROWS or is_sparse(values):
        return None
    rows = min(len(sound), _MOST_ROWS, max(CACHE_CELLS // values.shape[1], _LEAST_ROWS))
    columns = np.flatnonzero(~statistics.flat[: scaler.numbers])
    count = min(len(columns), _MOST_COLUMNS, rows // _ROWS_PER_COLUMN)
    if not count:
        return None
    columns = columns[spread_positions(len(columns), count)]
    chosen = sound[spread_positions(len(sound), rows)]
    columns = columns[_can_show_a_gap(values[np.ix_(chosen, scaler.source[columns])])]
    if not len(columns):
        return None
    z = _completed(values[chosen], statistics, spike)[:, columns]

    distances = np.einsum("ij,ij->i", z, z)
    for _ in range(_STEPS):
        central = z[np.argsort(distances)[: round(_CENTRAL * rows)]]
        mean = central.mean(axis=0)
        central -= mean
        covariance = central.T @ central / len(central) + LEAST_NOISE * np.eye(len(columns))
        whitening = whitening_of(covariance)
        distances = _distances(z, mean, whitening)
        if np.count_nonzero(distances > _BAND * np.quantile(distances, _CENTRAL)) < _FEWEST:
            return None
    edge = _gap(distances)
    beyond = distances > edge
    if (beyond[1:] & beyond[:-1]).sum() >= _TOGETHER * beyond.sum():
        return None
    if (groups := statistics.sample.groups) is not None and _fill_a_group(beyond, groups[chosen]):
        return None
    return StrayJudge(statistics, spike, columns, mean, whitening, edge)


def only(statistics: Statistics, kept: Array) -> Statistics:
    """With the covariance of these rows of the sample alone, in the same units."""
    cleaned = clean(statistics.sample.values[kept], statistics.scaler)
    fill_on_all_cores(statistics.factor_model, cleaned.z, cleaned.gaps)
    labels = statistics.sample_folds[kept][cleaned.kept]
    rows, width = cleaned.z.shape
    folds: Folds = RowFolds(cleaned.z, labels, np.zeros(width))
    if isinstance(statistics.folds, MatrixFolds) and width <= rows:
        folds = MatrixFolds(moments_by_fold(cleaned.z, labels))
    total, observed = folds.total, float(statistics.observed.mean())
    correlations, depth = correlation_spectrum(folds.rough, observed, statistics.seed, None)
    factors = factors_of(total, correlation_weights(total), correlations, depth)
    return replace(
        statistics,
        variances=total.variances * statistics.weights**2,
        covariance=total,
        folds=folds,
        correlations=correlations,
        depth=depth,
        factor_model=factors.factor_model(),
    )


def _can_show_a_gap(values: Array) -> Array:
    """Which columns are neither flags nor skewed, by their cells as read and not as estimated."""
    some = np.sort(values[:: len(values) // _LEAST_ROWS], axis=0)
    sides = np.diff(SortedColumns.of(values).quantiles(np.array(_MIDDLE)), axis=0)
    is_varied = (some[1:] > some[:-1]).mean(axis=0) >= _LEAST_DISTINCT
    return np.asarray(is_varied & (sides.max(axis=0) <= _LOPSIDED * sides.min(axis=0)))


def _completed(values: Array, statistics: Statistics, spike: float) -> Array:
    """Z-scores, with gaps estimated. So is a lone spike: a bad reading makes no stray."""
    scaler = statistics.scaler
    z = np.ascontiguousarray(scaler.z_scores(values))
    spikes = Spikes.among(z, scaler.beyond(z, spike), scaler, spike)
    z.flat[spikes.positions[spikes.alone]] = np.nan
    z.clip(-_FAR, _FAR, out=z)
    statistics.factor_model.fill(z, np.flatnonzero(np.isnan(z)))
    return z


def _fill_a_group(beyond: Array, groups: Array) -> bool:
    """A machine that is unlike the others in most of its rows has not strayed."""
    group = np.unique(groups, return_inverse=True)[1]
    far = np.bincount(group, beyond)
    return bool(((far >= _FEWEST) & (2 * far > np.bincount(group))).any())


def _distances(z: Array, mean: Array, whitening: Array) -> Array:
    white = (z - mean) @ whitening
    return np.einsum("ij,ij->i", white, white)


def _gap(distances: Array) -> float:
    """The distance that parts the strays from the rest, or infinity."""
    far = np.sort(distances)[-round(_MOST_SHARE * len(distances)) - 1 :]
    entering = np.arange(len(far))[::-1]
    passing = len(far) - np.searchsorted(far, _BAND * far, side="right")
    is_gap = bdtrc(passing - 1, entering, _PASSING) < _CHANCE
    inside = entering - passing
    fullest = np.maximum.accumulate(np.append(0, inside[::-1] + 1))  # by how many rows are left
    is_gap &= inside <= _DIP * fullest[passing]
    # The first band that will do still begins among the last normal rows.
    return float(far[is_gap.argmax()] * np.sqrt(_BAND)) if is_gap.any() else np.inf
