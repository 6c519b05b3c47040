"""Which columns are correlated with any other, beyond what chance would give."""

import numpy as np
from scipy.special import chdtri

from rankfold.core.fit.summarize import Measured
from rankfold.core.model.cells import Array
from rankfold.core.stats.autocorrelation import lagged_correlation, series_of
from rankfold.core.stats.covariance import MATRIX_COLUMNS, Covariance, Moments, Rows
from rankfold.core.stats.factor_analysis import correlation_weights

_FALSE_LINK = 0.001
_PLAIN_CORRELATION = 0.8
_RARE_MOVE = 1.5
_SLOW = 0.5


def copied_columns(whole: Covariance, weights: Array) -> Array:
    """A label per column, shared by columns that are one another in other units."""
    probe = np.random.default_rng(0).standard_normal((len(weights), 2)) * weights[:, None]
    # Copies correlate alike with everything, so they have one key and others do not.
    keys = np.abs(whole.times(probe)) * weights[:, None]
    order = np.argsort(keys[:, 0], kind="stable")
    apart = np.abs(np.diff(keys[order], axis=0)).max(axis=1, initial=0) > 1e-7 * keys.mean()
    labels = np.empty(len(weights), dtype=np.intp)
    labels[order] = np.append(0, np.cumsum(apart))
    return labels


def linked_columns(measured: Measured, weights: Array) -> Array | None:
    """A flag per column; None for a table whose correlation matrix is out of reach."""
    whole, redundancy = measured.folds.whole, measured.redundancy
    if isinstance(whole, Rows) and len(weights) <= MATRIX_COLUMNS:
        whole = Moments.of(whole.deviations)
    if not isinstance(whole, Moments) or len(weights) < 2:
        return None
    squared = _squared_correlations(whole, weights)
    plain = squared.max(axis=1) > _PLAIN_CORRELATION**2
    _discount_coincidences(squared, weights)

    independent = redundancy.inflation(np.zeros(()))
    squared *= measured.observed_share * (whole.rows / independent)
    squared *= measured.observed_share[:, None]
    alike = np.flatnonzero(redundancy.likeness)
    likeness = np.outer(redundancy.likeness[alike], redundancy.likeness[alike])
    squared[np.ix_(alike, alike)] *= independent / redundancy.inflation(likeness)
    linked = _significant(squared)

    slow = np.flatnonzero(redundancy.likeness > _SLOW)
    if redundancy.group_size is not None or whole.rows < 30:
        linked |= plain  # too few independent rows for any test to pass
    elif len(slow) > 1 and not linked[slow].all():
        linked[slow] |= _linked_in_time(measured, slow, plain[slow])
    return linked


def _discount_coincidences(squared: Array, weights: Array) -> None:
    """Two columns that seldom move correlate strongly if they happen to move together once.

    Such meetings are Poisson and not normal, so Bennett's bound stands in for the chi-square. A
    column's unit is about the size of its moves, which makes `weights` that size in deviations.
    """
    rare = np.flatnonzero(weights > _RARE_MOVE)
    pairs = np.ix_(rare, rare)
    excess = np.maximum(np.sqrt(squared[pairs]) * np.outer(weights[rare], weights[rare]), 1e-3)
    squared[pairs] *= 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2


def _linked_in_time(measured: Measured, slow: Array, plain: Array) -> Array:
    """Slow series correlate by chance however long they are, but their steps do not."""
    series = series_of(measured.sample.stretch, measured.units)[:, slow]
    steps = series[1:] - measured.redundancy.likeness[slow] * series[:-1]
    moments = Moments.of(np.nan_to_num(steps))
    linked = _significant(_squared_correlations(moments, correlation_weights(moments)) * len(steps))
    # Steps that undo each other are noise around a slower signal, and say nothing about it.
    noisy = lagged_correlation(steps - moments.mean) < -0.15 - 3 / np.sqrt(len(steps))
    still = np.mean(series[1:] == series[:-1], axis=0) > 0.5
    result: Array = linked | (plain & (noisy | still))
    return result


def _squared_correlations(moments: Moments, weights: Array) -> Array:
    squared = moments.matrix(weights)
    np.square(squared, out=squared)
    np.fill_diagonal(squared, 0)
    return squared


def _significant(chi_squares: Array) -> Array:
    """With one other column, or with all the others in sum."""
    width = len(chi_squares)
    pair = chi_squares.max(axis=1) > chdtri(1, 2 * _FALSE_LINK / width**2)
    result: Array = pair | (chi_squares.sum(axis=1) > chdtri(width - 1, _FALSE_LINK / width))
    return result
