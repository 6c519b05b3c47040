"""The hour that a clock without a zone repeats in autumn, told by the order of each tag's rows."""

import numpy as np
import pandas as pd
import pyarrow as pa

from rankfold.core.model.cells import Array

HOUR = 3_600_000_000
"""In microseconds."""
_JITTER = 1.5
"""But for the hour, the step over a change is at most this many times those beside it."""
_OUT_OF_ORDER = 0.01
"""If more of the steps than this go back to an earlier hour, the rows' order says nothing."""


def elapsed(clock: Array, tags: Array, values: pa.Array) -> Array:
    """Each reading's time in microseconds, as if the clocks had never gone back."""
    order = np.argsort(tags, kind="stable")
    if np.sign(_steps(clock[order], tags[order])).sum() < 0:  # newest first
        order = order[::-1]
    times, tags = clock[order], tags[order]
    steps, hours = _steps(times, tags), times // HOUR
    if (_steps(hours, tags) < 0).mean() > _OUT_OF_ORDER:
        return clock
    is_back = (steps <= 0) & _follows(tags) & _follows(hours)
    beside = np.maximum(np.roll(steps, 1), np.roll(steps, -1))
    is_change = is_back & (steps + HOUR < _JITTER * beside) & (beside < _JITTER * HOUR)
    result = clock.copy()
    for hour in np.unique(hours[is_change]):
        at = np.flatnonzero(hours == hour)
        again = pd.Series(is_back[at]).groupby(tags[at]).cummax().to_numpy()
        readings = pd.DataFrame({0: tags[at], 1: times[at], 2: values.take(order[at])})
        # Exports that overlap repeat the values too.
        is_copy = readings.duplicated()[again].all()
        if 2 * is_change[at].sum() > len(np.unique(tags[at])) and not is_copy:
            repeated = order.take(at[again])
            result[repeated] += HOUR
            result[clock >= (hour + 1) * HOUR] += HOUR
    return result


def _follows(labels: Array) -> Array:
    """Whether each is the same as the one before."""
    return np.append(False, labels[1:] == labels[:-1])


def _steps(times: Array, tags: Array) -> Array:
    """From the reading before; zero for a tag's first."""
    return np.diff(times, prepend=0) * _follows(tags)
