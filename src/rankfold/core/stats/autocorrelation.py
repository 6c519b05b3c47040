"""How much a row resembles the rows next to it."""

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, dense
from rankfold.core.model.scaler import Scaler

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
    """The first rows as clipped z-scores about their own mean. Gaps stay NaN."""
    series: Array = scaler.z_scores(dense(values[: rows_compared(scaler)]))
    series.clip(-CLIP, CLIP, out=series)
    series -= _mean(series)
    return series


def step_sizes(series: Array, lag: int) -> Array:
    """Per column: the mean squared change over `lag` rows."""
    return _mean(np.square(series[lag:] - series[:-lag]))


def lagged_correlation(series: Array) -> Array:
    variances = _mean(np.square(series))
    steps = step_sizes(series, 1)
    measurable = (variances > _STILL) & (steps > 0)
    return np.where(measurable, 1 - steps / (2 * np.maximum(variances, _STILL)), 0)


def autocorrelation_of(series: Array) -> Array:
    """Each column's correlation with its own previous row; zero where that may be chance."""
    autocorrelation = lagged_correlation(series)
    pairs = np.maximum(np.count_nonzero(~np.isnan(series[1:] + series[:-1]), axis=0), 1)
    # An estimate from few pairs is too low, by about 2 / pairs.
    return np.where(
        autocorrelation > _CHANCE / np.sqrt(pairs),
        np.minimum(autocorrelation + 2 / pairs, MOST_AUTOCORRELATION),
        0,
    )


def _mean(values: Array) -> Array:
    seen = ~np.isnan(values)
    result: Array = values.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)
    return result
