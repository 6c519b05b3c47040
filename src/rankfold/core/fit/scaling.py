"""What a sample says about each column: whether it is usable, its unit, and its tails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.model.cells import Array, Matrix, is_sparse
from rankfold.core.model.model import SAME_VALUE
from rankfold.core.model.scaler import Units, infinity_message
from rankfold.core.stats.chunks import Table
from rankfold.core.stats.quantile_sketch import Outline
from rankfold.core.stats.quantiles import SortedColumns
from rankfold.core.stats.sampling import Sample, extent_of
from rankfold.errors import DataError

IQR_IN_DEVIATIONS = 1.349
MEDIAN_IN_DEVIATIONS = 0.6745
_TAIL = 0.05
_NORMAL_TAIL = 1.645
_IQR_REACH = 7.5
"""An IQR is no measure of a column if an eighth of its cells lie this many of them away."""


@dataclass(frozen=True)
class Survey:
    units: Units
    constants: Array
    """Per column: its one value, or NaN."""
    flat: Array
    """Per used column: its IQR is zero, or misses most of its spread."""
    left_out: dict[str, str]


def survey(table: Table, sample: Sample, ordered: SortedColumns, names: Sequence[str]) -> Survey:
    octile1, first, median, third, octile7 = ordered.quantiles(np.array([1, 2, 4, 6, 7]) / 8)
    least, greatest = _whole_extent(table, sample, ordered.extent())
    for column in np.flatnonzero(np.isinf(least) | np.isinf(greatest))[:1].tolist():
        raise DataError(infinity_message(names[column]))
    used = _differ(least, greatest)
    left_out = {
        names[column]: "empty" if np.isnan(least[column]) else "constant"
        for column in np.flatnonzero(~used).tolist()
    }
    if not used.any():
        raise DataError(
            f"None of the {len(names)} numeric columns varies: each is constant or empty. "
            "There is nothing to reduce."
        )

    median = np.where(np.isnan(median), least, median)
    reach = np.maximum(octile7 - median, median - octile1)
    flat = used & ~(_differ(first, third) & (reach <= _IQR_REACH * (third - first)))
    unit = (third - first) / IQR_IN_DEVIATIONS
    low, high = _tails(ordered) - median
    if flat.any():
        typical, tail = _departures(
            sample.values[:, np.flatnonzero(flat)], median[flat], reach[flat]
        )
        span = (greatest - least)[flat]  # for a column that moves only outside the sample
        unit[flat] = np.where(np.isnan(typical), span, typical) / MEDIAN_IN_DEVIATIONS
        low[flat], high[flat] = -tail, tail
    unit = unit[used]
    units = Units(
        columns=tuple(names),
        used=used,
        median=median[used],
        unit=unit,
        tail_low=np.fmin(low[used] / unit, -_NORMAL_TAIL),
        tail_high=np.fmax(high[used] / unit, _NORMAL_TAIL),
    )
    return Survey(units, np.where(used, np.nan, least), flat[used], left_out)


def refreshed_units(units: Units, flat: Array, outline: Outline) -> Units:
    """The units that an outline gives, in the columns whose IQR is a fair measure."""
    shares = np.array([_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL])
    low, first, median, third, high = outline.quantiles(shares)[:, units.used]
    stays = flat | ~_differ(first, third) | (third - first < units.unit / 10)
    unit = np.where(stays, units.unit, (third - first) / IQR_IN_DEVIATIONS)
    return replace(
        units,
        median=np.where(stays, units.median, median),
        unit=unit,
        tail_low=np.where(stays, units.tail_low, np.fmin((low - median) / unit, -_NORMAL_TAIL)),
        tail_high=np.where(stays, units.tail_high, np.fmax((high - median) / unit, _NORMAL_TAIL)),
    )


def _differ(low: Array, high: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = high - low > SAME_VALUE * np.maximum(np.abs(low), np.abs(high))
    return result


def _whole_extent(table: Table, sample: Sample, extent: Array) -> Array:
    """The sample's extent, made sure of in the columns that look constant or empty."""
    if sample.extent is not None:
        return sample.extent.astype(np.float64)
    doubtful = np.flatnonzero(~_differ(*extent))
    if len(doubtful) and table.resident is not None and not sample.is_whole:
        extent[:, doubtful] = table.map_merge(
            lambda chunk: extent_of(chunk.values[:, doubtful]),
            lambda first, second: extent_of(np.vstack([first, second])),
            "Checking constants",
        )
    return extent


def _tails(ordered: SortedColumns) -> Array:
    # Never past the second value from an end, or one spike in a short column would be its tail.
    share = np.clip(1 / np.maximum(ordered.observed - 1, 1), _TAIL, 0.5)
    return ordered.quantiles(np.stack([share, 1 - share]))


def _departures(values: Matrix, median: Array, reach: Array) -> tuple[Array, Array]:
    """The median and the tail of the distances from the median, among cells that leave it."""
    from scipy.sparse import csr_array

    ones = np.ones(len(median))
    centred = Units(("",) * len(median), ones > 0, median, ones, ones, ones).deviations(values)
    distances = abs(centred if is_sparse(centred) else csr_array(centred))
    # Jitter about the median is no departure.
    jitter = np.fmax(reach / _IQR_REACH, SAME_VALUE * np.abs(median))
    distances.data[~(distances.data > jitter[distances.indices])] = 0
    distances.eliminate_zeros()
    ordered = SortedColumns.of(distances).without_zeros()
    return ordered.quantiles(np.array([0.5]))[0], _tails(ordered)[1]
