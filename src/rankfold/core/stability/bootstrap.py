"""How much the components would change on another sample of the same size.

Nothing is refitted. A resample reweights runs of rows, which changes the covariance and the scales.
Among the leading components that change is solved exactly, so they can mix and swap; towards all
other directions it is taken to first order.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from rankfold.core.fit.outliers import clean
from rankfold.core.model.cells import (
    BATCH_CELLS,
    SAMPLE_CELLS,
    Array,
    Matrix,
    dense,
    row_blocks,
    squares,
    stored_cells,
)
from rankfold.core.model.projection import ROUNDING
from rankfold.core.stats.autocorrelation import autocorrelation_of, series_of
from rankfold.core.stats.covariance import RowCovariance, column_squares
from rankfold.core.stats.eigen import ROUGH_STEPS, iterate
from rankfold.core.stats.quantiles import SortedColumns
from rankfold.core.stats.sampling import Sample, spread_positions
from rankfold.core.training import Fit

_RESAMPLES = 100
"""These give a standard error to within 7%."""
_RUNS = (20, 100)
"""Rows are resampled in runs: fewer would make the intervals rough, and more only slow."""
_RUN_IN_MEMORIES = 3
"""A run lasts this many times as long as rows remember each other."""
_WANDERING = 0.3
"""The largest autocorrelation of many independent columns may reach this by chance."""
_ROWS = (500, 20_000)
"""The least for quartiles to be resampled at all, and the most that still changes an interval."""
_MOST_COMPONENTS = 150
"""Each resample solves an eigenproblem of this size; later components are not assessed."""
_NEIGHBOURS = 6
"""Dropped components that the last kept ones may still mix with."""
_LEAST_GAP = 0.25
"""Of an eigenvalue: a nearer neighbour would make the first-order tilt explode."""
_DENSITY_SPAN, _DENSITY_RATE = 0.15, 0.6
"""The density at a quartile is measured over a span of ranks that shrinks as Bofinger's does."""
_LEAST_IQR = 0.1
"""In z-scores, where it is 1.35 unless the sample has fallen on a tie."""
_COLUMNS_AT_ONCE = 512
"""Bounds the memory for sparse columns that are made dense."""
_LEVEL = 0.95
"""Of the intervals and the verdicts."""
_MIXED = 0.15
"""A component is interchangeable if, one time in twenty, it loses this much to others."""


@dataclass(frozen=True)
class Stability:
    """95% intervals. Loadings are (k, columns). Components past the 150th get NaN."""

    loading_low: Array
    loading_high: Array
    variance_low: Array
    variance_high: Array
    verdicts: tuple[str, ...]


@dataclass(frozen=True)
class _Resamples:
    z: Matrix
    """The rows, ordered so that each run is consecutive."""
    runs: list[slice]
    weights: Array
    """(resamples, runs): the change in the weight of each of a run's rows."""

    def change_in_mean(self, values: Matrix) -> Array:
        sums = [np.ones(run.stop - run.start) @ values[run] for run in self.runs]
        return self.weights @ np.stack(sums)

    def change_in_product(self, left: Matrix, right: Array) -> Array:
        sums = np.stack([left[run].T @ right[run] for run in self.runs])
        return np.tensordot(self.weights, sums, axes=1)


def bootstrap(fit: Fit, sample: Sample) -> Stability:
    """`sample` is drawn from the rows that `fit` was trained on."""
    model, projection = fit.model, fit.model.projection
    rng = np.random.default_rng(fit.options.random_state)
    resamples = _resample(fit, sample, rng)
    k = min(model.n_components, _MOST_COMPONENTS)
    basis, values = _leading(fit, resamples.z, k, rng)
    weighted = basis * projection.weights[:, None]
    scores = resamples.z @ weighted - projection.mean @ weighted
    stretch = np.exp(-_change_in_log_scale(fit, resamples))

    # New scales stretch the basis. `root` squared is the Gram matrix of the stretched basis.
    inner = resamples.change_in_product(scores, scores)
    sizes, turns = np.linalg.eigh(np.stack([(basis.T * each**2) @ basis for each in stretch]))
    root = turns * np.sqrt(sizes)[:, None] @ turns.mT
    found = np.linalg.eigh(root @ (np.diag(values) + inner) @ root)
    new_values, mixing = _matched(found.eigenvalues, found.eigenvectors, k)
    in_basis = np.linalg.solve(root, mixing)
    rest = max(fit.total_variance - values.sum(), 0) / max(len(basis) - len(values), 1)
    lead = np.maximum(values - rest, np.maximum(_LEAST_GAP * values, ROUNDING * values[0]))
    tilting = in_basis / lead[:, None]
    within = in_basis - (inner + 2 * rest * (root - np.eye(len(values)))) @ tilting

    rotation = np.broadcast_to(projection.rotation[:k, :k], (_RESAMPLES, k, k))
    if fit.options.rotation:  # varimax looks at the subspace, and not at the axes that span it
        left, _, right = np.linalg.svd(mixing[:, :k].mT)
        rotation = left @ right @ rotation
    mean_change = resamples.change_in_mean(scores)
    spreads = np.empty((len(basis), k))
    for columns in row_blocks(basis, 2 * BATCH_CELLS // _RESAMPLES):
        image = resamples.change_in_product(resamples.z[:, columns], scores)
        image -= projection.mean[columns, None] * mean_change[:, None]
        image *= projection.weights[columns, None]
        image += (stretch[:, columns, None] - 1) * (2 * rest * basis[columns])
        axes = stretch[:, columns, None] * (basis[columns] @ within + image @ tilting)
        spreads[columns] = (axes @ rotation).std(axis=0)

    reach = stdtrit(max(len(resamples.runs) - 1, 1), (1 + _LEVEL) / 2)
    variances = np.einsum("ra,rab->rb", new_values, np.square(rotation))
    estimate = model.explained_variance
    factor = np.exp(reach * variances.std(axis=0) / (variances.mean(axis=0) + ROUNDING * values[0]))
    padding = (0, model.n_components - k)
    factor = np.pad(factor, padding, constant_values=np.nan)
    direction = model.scaler.by_column(reach * spreads.T, np.hypot)
    direction = np.pad(direction, (padding, (0, 0)), constant_values=np.nan)
    overlaps = mixing @ rotation
    overlaps[:, :k] = projection.rotation[:k, :k].T @ overlaps[:, :k]
    return Stability(
        (model.components - direction).clip(-1, 1),
        (model.components + direction).clip(-1, 1),
        estimate / factor,
        estimate * factor,
        _verdicts(overlaps, model.n_components) + ("not assessed",) * padding[1],
    )


def _resample(fit: Fit, sample: Sample, rng: np.random.Generator) -> _Resamples:
    drawn = len(sample.positions)
    affordable = max(_ROWS[0], 2 * SAMPLE_CELLS * drawn // max(stored_cells(sample.values), 1))
    chosen = spread_positions(drawn, min(drawn, _ROWS[1], affordable))
    labels = np.arange(drawn) if sample.groups is None else sample.groups
    _, first, labels = np.unique(labels[chosen], return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(first))[labels]  # numbered in order of appearance
    order = np.argsort(labels, kind="stable")
    cleaned = clean(sample.values[chosen[order]], fit.model.scaler)
    fit.model.factor_model.fill(cleaned.z, cleaned.gaps)

    # Rows that resemble their neighbours are drawn in runs long enough to hold the resemblance.
    autocorrelation = float(autocorrelation_of(series_of(sample.stretch, fit.model.scaler)).max())
    alike = (1 + autocorrelation) / (1 - autocorrelation) if autocorrelation > _WANDERING else 0
    count = min(
        int(np.clip(sample.table_rows / max(_RUN_IN_MEMORIES * alike, 1), *_RUNS)), len(first)
    )
    sizes = np.bincount(labels[order][cleaned.kept] * count // len(first))
    sizes = sizes[sizes > 0]
    ends = np.cumsum(sizes)
    draws = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), _RESAMPLES)
    weights = draws / (draws @ sizes)[:, None] - 1 / ends[-1]
    # The table varies less than its sample does, unless its rows repeat one another.
    repeats = max(alike, 1) if sample.groups is None else sample.table_rows
    weights *= np.sqrt(min(1, len(chosen) * repeats / fit.calibration.baseline.rows))
    runs = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
    return _Resamples(cleaned.z, runs, weights)


def _leading(fit: Fit, z: Matrix, k: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The model's axes, then the next few from the sample, and their eigenvalues."""
    projection = fit.model.projection
    axes, width = projection.axes[:, : k + _NEIGHBOURS], len(projection.axes)
    count = min(k + _NEIGHBOURS, len(fit.eigenvalues), width)
    if count > (known := axes.shape[1]):
        start = np.hstack([axes, rng.standard_normal((width, count - known))])
        found = iterate(
            RowCovariance(z, np.zeros(width)), projection.weights, start, ROUGH_STEPS
        ).vectors
        axes = np.hstack([axes, np.linalg.qr(np.hstack([axes, found[:, known:]]))[0][:, known:]])
    return axes, fit.eigenvalues[:count]


def _change_in_log_scale(fit: Fit, resamples: _Resamples) -> Array:
    z, mean = resamples.z, fit.model.projection.mean
    rows = z.shape[0]
    if fit.options.scaling == "none":
        return np.zeros((_RESAMPLES, len(mean)))
    change = resamples.change_in_mean(squares(z))
    change -= 2 * mean * resamples.change_in_mean(z)
    change /= 2 * np.maximum(column_squares(z) / rows - mean**2, ROUNDING)
    by_quartiles = np.flatnonzero(~fit.sufficient.flat & (fit.options.scaling == "robust"))
    step = min(_DENSITY_SPAN, _DENSITY_RATE * rows ** (-1 / 3))
    shares = np.add.outer([0.25, 0.75], [-step, 0, step]).ravel()
    for start in range(0, len(by_quartiles), _COLUMNS_AT_ONCE):
        columns = by_quartiles[start : start + _COLUMNS_AT_ONCE]
        cells = dense(z[:, columns])
        first, third = SortedColumns.of(cells).quantiles(shares).reshape(2, 3, -1)
        # More weight below a quartile moves it down, by that weight over the density there.
        influence = (cells <= first[1]) * (first[2] - first[0])
        influence -= (cells <= third[1]) * (third[2] - third[0])
        influence /= 2 * step * np.maximum(third[1] - first[1], _LEAST_IQR)
        change[:, columns] = resamples.change_in_mean(influence)
    return change.clip(-1, 1)


def _matched(values: Array, vectors: Array, k: int) -> tuple[Array, Array]:
    """For each resample, the eigenpair that matches each of the first k, in order and in sign."""
    each = np.arange(len(values))
    overlap = np.abs(vectors[:, :k])
    match = np.empty((len(values), k), dtype=np.intp)
    for _ in range(k):  # the clearest pair first
        original = overlap.max(axis=2).argmax(axis=1)
        match[each, original] = found = overlap[each, original].argmax(axis=1)
        overlap[each, original] = overlap[each, :, found] = -1
    vectors = np.take_along_axis(vectors, match[:, None], axis=2)
    signs = np.where(np.diagonal(vectors, axis1=1, axis2=2) < 0, -1, 1)
    return np.maximum(np.take_along_axis(values, match, axis=1), 0), vectors * signs[:, None]


def _verdicts(overlaps: Array, kept: int) -> tuple[str, ...]:
    lost = np.quantile(np.square(overlaps), _LEVEL, axis=0)
    np.fill_diagonal(lost, 0)
    retained = np.quantile(np.square(np.diagonal(overlaps, axis1=1, axis2=2)), 1 - _LEVEL, axis=0)
    return tuple(
        "stable"
        if retained[own] >= 1 - _MIXED
        else f"interchangeable with {f'pc{other + 1}' if other < kept else 'a dropped component'}"
        for own, other in enumerate(lost.argmax(axis=0))
    )
