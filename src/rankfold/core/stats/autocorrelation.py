"""How much a row resembles the rows next to it."""

import numpy as np

from rankfold.core.fit.outliers import CLIP
from rankfold.core.model.cells import Array, Matrix, dense
from rankfold.core.model.scaler import Units

_CELLS = 200_000
_LEAST_ROWS = 200


def rows_compared(units: Units) -> int:
    return max(_LEAST_ROWS, _CELLS // len(units.columns))


def series_of(values: Matrix, units: Units) -> Array:
    """The first rows as clipped deviations about their own mean. Gaps stay NaN."""
    series: Array = units.deviations(dense(values[: rows_compared(units)]))
    series.clip(-CLIP, CLIP, out=series)
    series -= _mean(series)
    return series


def step_sizes(series: Array, lag: int) -> Array:
    """Per column: the mean squared change over `lag` rows."""
    return _mean(np.square(series[lag:] - series[:-lag]))


def lagged_correlation(series: Array) -> Array:
    variances = _mean(np.square(series))
    steps = step_sizes(series, 1)
    measurable = (variances > 1e-20) & (steps > 0)
    return np.where(measurable, 1 - steps / (2 * np.maximum(variances, 1e-20)), 0)


def likeness_of(series: Array) -> Array:
    """Each column's correlation with its own previous row; zero where that may be chance."""
    likeness = lagged_correlation(series)
    pairs = np.maximum(np.count_nonzero(~np.isnan(series[1:] + series[:-1]), axis=0), 1)
    return np.where(likeness > 2.5 / np.sqrt(pairs), np.minimum(likeness + 2 / pairs, 0.999), 0)


def _mean(values: Array) -> Array:
    seen = ~np.isnan(values)
    result: Array = values.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)
    return result
