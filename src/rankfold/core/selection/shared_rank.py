"""How many components the columns share, and whether what those leave is only noise.

Each column is divided by its noise, the part of it that the other columns cannot predict. Then
everything that is not shared has unit variance, and the shared components come first. Their count
is the least at which held-out cells are predicted about as well as they can be.
"""

from dataclasses import dataclass

import numpy as np

from rankfold.core.fit.outliers import clean
from rankfold.core.fit.scaling import NO_EMBEDDING
from rankfold.core.fit.summarize import Statistics
from rankfold.core.model.cells import Array, count_by_row
from rankfold.core.model.projection import ROUNDING
from rankfold.core.selection.cross_validation import Curve, cell_errors, simplest
from rankfold.core.stats.autocorrelation import autocorrelation_of, series_of
from rankfold.core.stats.covariance import Covariance, Moments, RowCovariance
from rankfold.core.stats.eigen import SMALL
from rankfold.core.stats.factor_analysis import (
    FIRST_COUNT,
    LEAST_NOISE,
    NEAR_THE_END,
    clear_count,
    correlation_weights,
    factors_of,
    noise_edge,
)
from rankfold.core.stats.sketching import sketch
from rankfold.core.stats.whitening import inverse_of

_INVERTED_COLUMNS, _ROWS_PER_COLUMN = 1024, 3
"""Within these, each column is regressed on all others. Beyond, that is slow or overfits."""
_INTACT_ROWS_PER_COLUMN = 20
"""With these, chance takes no more than a twentieth off any column's noise."""
_DERIVED = 0.25
"""If the others predict all but this share of a column's noise, it was computed from them.

Rounding, and cells that were estimated, keep the share of a true total from being zero.
"""
_NEGLIGIBLE = 0.05
"""A term of a sum this small beside the largest, or such an autocorrelation, changes no count."""
_RIDGE = 1e-4
"""Keeps an exact total invertible, and is far below `_DERIVED`."""
_SHOWN_BEYOND = 6
"""The curve goes on this far past the last component that could count."""
_MISFIT = 1.4
"""Between planted tables, which reach 1.33 times chance, and real ones, which start at 1.5."""
_MISFIT_ERRORS = 3.0
"""In a narrow table chance itself varies, and gets this many standard errors."""
_PROBES = 16
"""Random vectors that measure a large matrix's sum of squares, to 3% at 256 columns."""
_NOISE_STEPS = 20
"""Enough to fit each column's noise to two digits, unless a factor rests on two columns."""
_WANDERING = 0.7
"""Noise this autocorrelated is alike on both sides of a fold's edge, and fools the folds."""
_UNCORRELATED = 0.02
"""A column shares nothing if the shared components hold less than this of its variance."""


@dataclass(frozen=True)
class SharedRank:
    k: int
    is_complete: bool
    """False if the search stopped at its bound, so that there may be more."""
    curve: Curve
    share: float
    """Of the columns' variance, on average, that the k components hold."""
    leaves_noise: bool
    """They are all, and what they leave is as uncorrelated as chance would make it."""
    uncorrelated: Array
    """Which z-scores the other columns cannot predict. An embedding's entries do not count."""


def find_shared_rank(statistics: Statistics, most: int) -> SharedRank:
    scaler = statistics.scaler
    weights = correlation_weights(statistics.folds.total)
    # One level of a category predicts the others, so a single indicator speaks for it.
    weights[scaler.numbers :][np.diff(scaler.source[scaler.numbers :], prepend=-1) == 0] = 0
    for candidate in _noise_weights(statistics, weights):
        found = _search(statistics, candidate, most)
        if found.k:
            break
    return found


def _noise_weights(statistics: Statistics, weights: Array) -> list[Array]:
    """One over each column's noise: without derived columns, and then with them if there are any.

    Through a total or a copy a held-out cell would predict itself, so such a column is set aside,
    unless it is all that the columns share.
    """
    total, rows, active = statistics.folds.total, statistics.paired_rows, np.flatnonzero(weights)
    if not isinstance(total, Moments) or len(active) > min(
        _INVERTED_COLUMNS, rows / _ROWS_PER_COLUMN
    ):
        with_copies = (weights > 0) / statistics.factor_model.cell_noise
        once = _originals(total, weights)
        return [with_copies] if once[active].all() else [with_copies * once, with_copies]
    every = correlation_weights(total)
    depth = clear_count(statistics.correlations, every, rows)
    rough = factors_of(total, every, statistics.correlations, depth).noise

    def precision_of(moments: Moments, columns: Array) -> Array:
        whitened = moments.matrix(1 / rough)[np.ix_(columns, columns)]
        return inverse_of(whitened + _RIDGE * np.eye(len(columns)))

    def by_noise(columns: Array, precision: Array) -> Array:
        noise = rough[columns] ** 2 * rows / (rows - len(columns)) / precision.diagonal()
        result = np.zeros(len(weights))
        result[columns] = 1 / np.sqrt(noise + LEAST_NOISE / weights[columns] ** 2)
        return result

    precision = among = precision_of(total, active)
    judged = active
    if intact := _intact_rows(statistics):
        # A rare flag may stand still in those rows, which would make it look derived.
        judged = active[~statistics.flat[active]]
        among = precision_of(intact, judged)
    kept = np.setdiff1d(active, judged[~_underived(among, depth)])
    with_derived = by_noise(active, precision)
    if len(kept) == len(active):
        return [with_derived]
    return [by_noise(kept, precision_of(total, kept)), with_derived]


def _originals(total: Covariance, weights: Array) -> Array:
    """False for a column that is another in other units: those correlate alike with everything."""
    probe = np.random.default_rng(0).standard_normal((len(weights), 2)) * weights[:, None]
    keys = np.abs(total.times(probe)) * weights[:, None]
    order = np.argsort(keys[:, 0], kind="stable")
    steps = np.abs(np.diff(keys[order], axis=0, prepend=-np.inf)).max(axis=1)
    is_original = np.empty(len(weights), dtype=bool)
    is_original[order] = steps > np.sqrt(ROUNDING) * keys.mean()
    return is_original


def _intact_rows(statistics: Statistics) -> Moments | None:
    """Where there are gross errors, some rows that have none: only in those does a total add up."""
    if not statistics.gross.any():
        return None
    values, width = statistics.sample.values, statistics.shape[1]
    step = max(values.shape[0] // (_INTACT_ROWS_PER_COLUMN * width), 1)
    cleaned = clean(values[::step], statistics.scaler)
    z = cleaned.z[np.flatnonzero(count_by_row(cleaned.z, cleaned.gaps) == 0)]
    return Moments.of(z) if z.shape[0] >= _ROWS_PER_COLUMN * width else None


def _underived(precision: Array, least: int) -> Array:
    """Which columns stay, once those that the others predict almost exactly are taken out."""
    kept = np.ones(len(precision), dtype=bool)
    for _ in range(len(kept) - least):
        nearest = (precision.diagonal() * kept).argmax()
        if precision[nearest, nearest] < 1 / _DERIVED:
            break
        column = _total_among(precision[nearest] * kept)
        precision = precision - np.outer(
            precision[column], precision[column] / precision[column, column]
        )
        kept[column] = False
    return kept


def _total_among(relation: Array) -> int:
    """Of columns whose weighted sum is zero, the total is the one alone on its side."""
    sides = np.stack([relation, -relation])
    sides *= sides > _NEGLIGIBLE * sides.max()
    alone = sides.max(axis=1) / np.maximum(sides.sum(axis=1), np.finfo(float).tiny)
    return int(sides[alone.argmax()].argmax())


def _search(statistics: Statistics, weights: Array, most: int) -> SharedRank:
    total, rows, seed = statistics.folds.rough, statistics.paired_rows, statistics.seed
    active = int(np.count_nonzero(weights))
    possible = max(1, min(active, statistics.shape[0]) - 1)
    most, edge = min(most, possible), noise_edge(rows / statistics.observed.mean(), active)
    count = min(most, max(FIRST_COUNT, int(statistics.depth / NEAR_THE_END) + 1))
    hint: Array | None = statistics.guess(weights, min(statistics.depth, count))
    while True:
        spectrum = sketch(total, weights, count, seed, hint)
        # Estimated gaps and copied rows carry noise into the held-out rows, which would confirm it.
        above = min(int(np.count_nonzero(spectrum.values > edge)), most)
        if above <= NEAR_THE_END * spectrum.vectors.shape[1] or count == most:
            break
        count, hint = min(2 * count, most), None

    shown = min(above + _SHOWN_BEYOND, most)
    errors = cell_errors(statistics.folds, weights, shown, seed, spectrum.hint(above))
    k = simplest(errors[:, : above + 1])
    slowness = _autocorrelation_of_noise(statistics, weights, spectrum.vectors[:, :k])
    if k and slowness > _WANDERING and not _steps_correlate(statistics, weights):
        k = 0
    independent_rows = total.rows * statistics.observed.mean() ** 2
    independent_rows = 1 / (1 / independent_rows + statistics.imputation_error)
    independent_rows /= statistics.effective.inflation(np.array(slowness**2))
    shared = spectrum.first(k)
    variances = np.maximum(total.variances * weights**2, np.finfo(float).tiny)
    common = np.square(shared.vectors) @ (shared.values - 1) / variances - (k - 1) / rows
    is_complete = k <= NEAR_THE_END * most or most == possible
    return SharedRank(
        k=k,
        is_complete=is_complete,
        curve=Curve.of("cells", errors),
        share=float(common[weights > 0].sum() / max(active, 1)),
        leaves_noise=is_complete
        and _leaves_noise(total, weights, shared.vectors, independent_rows, seed),
        uncorrelated=(weights > 0)
        & (common < _UNCORRELATED)
        & (statistics.embedding == NO_EMBEDDING),
    )


def _autocorrelation_of_noise(statistics: Statistics, weights: Array, axes: Array) -> float:
    """Of what the components leave, which can be white however slowly the columns move."""
    own = statistics.effective.autocorrelation[weights > 0]
    if statistics.effective.group_size is not None or own.sum() <= _NEGLIGIBLE * len(own):
        return float(own.mean()) if len(own) else 0.0
    series = np.nan_to_num(series_of(statistics.sample.stretch, statistics.scaler)) * weights
    return float(autocorrelation_of(series - series @ axes @ axes.T)[weights > 0].mean())


def _steps_correlate(statistics: Statistics, weights: Array) -> bool:
    """Random walks correlate by chance however long they are, but their steps do not."""
    if statistics.effective.group_size is not None:
        return True
    series = series_of(statistics.sample.stretch, statistics.scaler)[:, weights > 0]
    steps = RowCovariance(np.nan_to_num(np.diff(series, axis=0)), np.zeros(series.shape[1]))
    largest = sketch(steps, correlation_weights(steps), 1, statistics.seed).values[0]
    return bool(largest > noise_edge(steps.rows, series.shape[1]))


def _leaves_noise(total: Covariance, weights: Array, axes: Array, rows: float, seed: int) -> bool:
    """Take from the residual covariance its best fit by independent noise, and weigh the rest."""
    active = weights > 0
    left = int(active.sum()) - axes.shape[1]
    freedom = left * (left + 1) / 2 - active.sum()
    if freedom <= 0:
        return False  # any residuals would fit, so nothing shows that they are noise

    def outside(vectors: Array) -> Array:
        return vectors - axes @ (axes.T @ vectors)

    def times(vectors: Array) -> Array:
        return total.times(vectors * weights[:, None]) * weights[:, None]

    # The diagonal of (I - P) S (I - P), with P the projection onto the axes; then for S = noise.
    image, leverage = times(axes), np.vecdot(axes, axes)
    residual = total.variances * weights**2 + np.vecdot(axes, axes @ (axes.T @ image) - 2 * image)
    noise, reach = np.zeros(len(weights)), np.maximum(1 - leverage, _RIDGE)
    for _ in range(_NOISE_STEPS):
        lacking = (
            residual - noise * (1 - 2 * leverage) - np.vecdot(axes, axes @ (axes.T * noise @ axes))
        )
        noise += lacking / reach
        if np.abs(lacking).max() < LEAST_NOISE:
            break

    if len(weights) <= SMALL:
        probes = np.eye(len(weights))
    else:
        probes = np.random.default_rng(seed).choice([-1, 1], (len(weights), _PROBES)) / _PROBES**0.5
    probes = outside(probes * active[:, None])
    misfit = np.square(outside(times(probes) - noise[:, None] * probes)).sum()
    chance = (
        2
        * freedom
        * (residual.sum() / left) ** 2
        / max(rows * (1 - (axes.shape[1] + 1) / total.rows), 1)
    )
    return bool(misfit <= chance * max(_MISFIT, 1 + _MISFIT_ERRORS * np.sqrt(2 / freedom)))
