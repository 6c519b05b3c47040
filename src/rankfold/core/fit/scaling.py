"""Each column's unit and tails, from a sample; and the scale that PCA sees it in."""

from dataclasses import replace

import numpy as np

from rankfold.core.fit.options import Scaling
from rankfold.core.model.cells import Array, Matrix, dense, is_sparse
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.monitor import SAME_VALUE
from rankfold.core.model.scaler import MISSING_LEVEL, NO_CLIP, NOWHERE, Scaler, infinity_message
from rankfold.core.stats.chunks import Table
from rankfold.core.stats.covariance import Covariance
from rankfold.core.stats.quantile_sketch import QuantileSketch
from rankfold.core.stats.quantiles import SortedColumns
from rankfold.core.stats.sampling import Sample, extent_of
from rankfold.errors import DataError

IQR_IN_DEVIATIONS = 1.349
"""Of a normal distribution, as are the next two."""
_MEDIAN_IN_DEVIATIONS = 0.6745
_NORMAL_TAIL = 1.645
_TAIL = 0.05
"""A larger group of rows lies within its own tail, so it is never taken for errors."""
_IQR_REACH = 7.5
"""An IQR is no measure of a column if an eighth of its cells lie this many of them away."""
_IQR_DOUBT = 3.0
"""Over the root of the rows: three standard errors of a normal column's IQR, as a share of it."""
_COLLAPSE = 0.1
"""An IQR under this share of what was expected has fallen on a tie, and measures nothing."""
_LARGEST_MOVE = 4.0
"""A column that seldom moves is scaled so that its usual move is at most this many deviations."""
_LEAST_LEVEL_SHARE = 0.2
"""A rarer level weighs as one of this share, or else each would claim a component of its own."""
NO_EMBEDDING = -1
"""The number of the embedding, for a column that is part of none."""
_LEAST_ENTRIES = 16
"""This many rows of this many numbers do not all have unit length by chance."""
_UNIT_LENGTH = 0.01
"""Vectors that were stored as float16, or with three decimals, are still this close to it."""


def fit_scaler(
    table: Table, sample: Sample, ordered: SortedColumns, inputs: InputSchema
) -> tuple[Scaler, Array]:
    """A scaler that clips nothing, and which of its z-scores are flat.

    A column is flat if its IQR is zero, or misses most of its spread.
    """
    names = inputs.columns
    octile1, first, median, third, octile7 = ordered.quantiles(np.array([1, 2, 4, 6, 7]) / 8)
    least, greatest = _whole_extent(table, sample, ordered.extent())
    for column in np.flatnonzero(np.isinf(least) | np.isinf(greatest))[:1].tolist():
        raise DataError(infinity_message(names[column]))
    is_category = np.array([name in inputs.levels for name in names])
    varies = _differ(least, greatest) & ~is_category
    categories, levels, shares = _indicators(sample.values, np.flatnonzero(is_category))
    source = np.append(np.flatnonzero(varies), categories)
    if not len(source):
        raise DataError(
            f"None of the {len(names)} numeric columns varies: each is constant or empty. "
            "There is nothing to reduce."
        )

    median = np.where(np.isnan(median), least, median)
    reach = np.maximum(octile7 - median, median - octile1)
    flat = varies & ~(_differ(first, third) & (reach <= _IQR_REACH * (third - first)))
    unit = (third - first) / IQR_IN_DEVIATIONS
    low, high = _tails(ordered) - median
    if flat.any():
        seldom = sample.values[:, np.flatnonzero(flat)]
        typical, tail = _departures(seldom, median[flat], reach[flat])
        span = (greatest - least)[flat]  # for a column that moves only outside the sample
        unit[flat] = np.where(np.isnan(typical), span, typical) / _MEDIAN_IN_DEVIATIONS
        low[flat], high[flat] = -tail, tail
    unit[is_category], low[is_category], high[is_category] = 1, 0, 0

    constants = least.copy()
    constants[source] = np.nan
    constants[ordered.observed < 2] = np.nan  # One value does not show that a column is constant.
    scaler = Scaler(
        columns=names,
        constants=constants,
        source=source,
        levels=levels,
        median=np.append(median[varies], shares),
        unit=unit[source],
        tail_low=np.fmin(low[source] / unit[source], -_NORMAL_TAIL),
        tail_high=np.fmax(high[source] / unit[source], _NORMAL_TAIL),
        clip_low=np.full(len(source), -NO_CLIP),
        clip_high=np.full(len(source), NO_CLIP),
    )
    return scaler, (flat | is_category)[source]


def refreshed(scaler: Scaler, flat: Array, sketch: QuantileSketch) -> Scaler:
    """With the medians, units and tails of a sketch, in the columns whose IQR is a fair measure."""
    shares = np.array([_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL])
    low, first, median, third, high = sketch.quantiles(shares)[:, scaler.source]
    stays = flat | ~_differ(first, third) | (third - first < scaler.unit * _COLLAPSE)
    unit = np.where(stays, scaler.unit, (third - first) / IQR_IN_DEVIATIONS)
    return replace(
        scaler,
        median=np.where(stays, scaler.median, median),
        unit=unit,
        tail_low=np.where(stays, scaler.tail_low, np.fmin((low - median) / unit, -_NORMAL_TAIL)),
        tail_high=np.where(stays, scaler.tail_high, np.fmax((high - median) / unit, _NORMAL_TAIL)),
    )


def center_and_scale(
    scaling: Scaling,
    scaler: Scaler,
    flat: Array,
    embedding: Array,
    covariance: Covariance,
    quartiles: Array,
) -> tuple[Array, Array]:
    """Per z-score, in its column's own units. `quartiles` follow the values."""
    deviation = np.sqrt(covariance.variances)
    center = scaler.median + covariance.mean * scaler.unit
    scale = deviation * scaler.unit if scaling == "standard" else np.ones(len(center))
    if scaling == "robust":
        first, center, third = quartiles[:, scaler.source]
        deviation = np.maximum(deviation, _MEDIAN_IN_DEVIATIONS / _LARGEST_MOVE)
        normal = IQR_IN_DEVIATIONS * scaler.unit * deviation
        # A peaked column has a small IQR, and would own a component if it were divided by that.
        least = normal * max(1 - _IQR_DOUBT / np.sqrt(covariance.rows), _COLLAPSE)
        scale = np.where(flat, normal, np.fmax(third - first, least))
        # The entries of an embedding share one scale, or its distances would be distorted.
        for number in range(embedding.max(initial=NO_EMBEDDING) + 1):
            scale[embedding == number] = np.sqrt(np.mean(scale[embedding == number] ** 2))
    # Indicators are weighted as in factor analysis of mixed data, to match a scaled number.
    indicators = slice(scaler.numbers, None)
    shares = np.maximum(scaler.median[indicators], _LEAST_LEVEL_SHARE)
    scale[indicators] = np.sqrt(shares)
    scale[indicators] *= IQR_IN_DEVIATIONS if scaling == "robust" else 1
    return center, scale


def find_embeddings(values: Matrix, scaler: Scaler, inputs: InputSchema) -> Array:
    """Per z-score: the number of its embedding. That is a list column, or all the numbers of a
    table whose rows have unit length.
    """
    embedding = np.full(len(scaler.source), NO_EMBEDDING)
    if inputs.lengths:
        owners = np.array(inputs.sources)[scaler.source]
        for number, name in enumerate(name for name in inputs.lengths if name in owners):
            embedding[owners == name] = number
    elif min(scaler.numbers, values.shape[0]) >= _LEAST_ENTRIES:
        with np.errstate(over="ignore", invalid="ignore"):
            rows = values[:: values.shape[0] // _LEAST_ENTRIES][:, scaler.source[: scaler.numbers]]
            lengths = np.square(dense(rows)).sum(axis=1)
        if np.isfinite(lengths).all() and np.abs(lengths - 1).max() < _UNIT_LENGTH:
            embedding[: scaler.numbers] = 0
    return embedding


def _indicators(values: Array, categories: Array) -> tuple[Array, Array, Array]:
    """The column, code and share of each level that occurs, in the categories that vary."""
    columns, levels, shares = [NOWHERE], [NOWHERE], [np.empty(0)]
    for column in categories:
        codes = np.fmax(values[:, column], MISSING_LEVEL).astype(np.intp)
        counts = np.bincount(codes - MISSING_LEVEL)
        if len(seen := np.flatnonzero(counts)) > 1:
            columns.append(np.full(len(seen), column))
            levels.append(seen + MISSING_LEVEL)
            shares.append(counts[seen] / len(codes))
    return np.concatenate(columns), np.concatenate(levels), np.concatenate(shares)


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

    one = np.ones(len(median))
    bare = Scaler(("",) * len(one), one, np.arange(len(one)), NOWHERE, median, *[one] * 5)
    centred = bare.z_scores(values)
    distances = abs(centred if is_sparse(centred) else csr_array(centred))
    # Jitter about the median is no departure.
    jitter = np.fmax(reach / _IQR_REACH, SAME_VALUE * np.abs(median))
    distances.data[~(distances.data > jitter[distances.indices])] = 0
    distances.eliminate_zeros()
    ordered = SortedColumns.of(distances).without_zeros()
    return ordered.quantiles(np.array([0.5]))[0], _tails(ordered)[1]
