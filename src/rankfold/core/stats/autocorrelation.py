"""How much a row resembles the rows next to it."""

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, dense
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.covariance import column_squares, column_sums

CLIP = 5.0
"""Z-scores are cut off here wherever a few far cells must not decide an average."""
MOST_AUTOCORRELATION = 0.999
"""Short of 1, at which a table would be worth no rows at all."""
_LEAST_ROWS = 200
"""These measure an autocorrelation to within 0.15."""
_CHANCE = 2.5
"""In standard errors: independent rows exceed it in one column in 160."""
_STILL = 1e-20
"""A variance of z-scores that is only rounding."""


def rows_compared(scaler: Scaler) -> int:
    return max(_LEAST_ROWS, CACHE_CELLS // len(scaler.columns))


def series_of(values: Matrix, scaler: Scaler) -> Array:
    """The first rows as clipped z-scores about their own mean, in float32. Gaps stay NaN."""
    z = scaler.z_scores(dense(values[: rows_compared(scaler)]))
    series: Array = z.clip(-CLIP, CLIP, out=z).astype(np.float32)
    series -= _mean_power(series, 1).astype(np.float32)
    return series


def step_sizes(series: Array, lag: int) -> Array:
    """Per column: the mean squared change over `lag` rows."""
    return _mean_power(series[lag:] - series[:-lag], 2)


def lagged_correlation(series: Array) -> Array:
    variances = _mean_power(series, 2)
    steps = step_sizes(series, 1)
    measurable = (variances > _STILL) & (steps > 0)
    return np.where(measurable, 1 - steps / (2 * np.maximum(variances, _STILL)), 0)


def autocorrelation_of(series: Array) -> Array:
    """Each column's correlation with its own previous row; zero where that may be chance."""
    autocorrelation = lagged_correlation(series)
    gaps = np.isnan(series)
    pairs = _observed(gaps[1:] | gaps[:-1])
    # An estimate from few pairs is too low, by about 2 / pairs.
    return np.where(
        autocorrelation > _CHANCE / np.sqrt(pairs),
        np.minimum(autocorrelation + 2 / pairs, MOST_AUTOCORRELATION),
        0,
    )


def _mean_power(values: Array, power: int) -> Array:
    """Of each column's observed cells."""
    if (gaps := np.isnan(values)).any():
        values = np.where(gaps, 0, values)
    sums = column_sums(values) if power == 1 else column_squares(values)
    return sums / _observed(gaps)


def _observed(gaps: Array) -> Array:
    """Each column's count of cells that are no gaps; one at least."""
    return np.asarray(np.maximum(len(gaps) - (gaps.sum(axis=0) if gaps.any() else 0), 1))
