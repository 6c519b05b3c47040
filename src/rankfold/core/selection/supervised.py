"""Features chosen for a target.

Partial least squares is run until held-out rows are predicted best. All its components then
predict an amount through one direction, and classes through at most one fewer than there are
classes. Those directions are the first features. SIMPLS (de Jong, 1993) needs only products with
the covariance, so each fold's moments give the held-out error of every count at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.splits import Folds, Split, each_split
from rankfold.core.fit.summarize import Statistics
from rankfold.core.fit.target import Labelled, Supervision
from rankfold.core.model.cells import Array
from rankfold.core.model.projection import ROUNDING, Projection
from rankfold.core.selection.cross_validation import Curve, held_out_moments, simplest
from rankfold.core.stats.covariance import MATRIX_COLUMNS, Covariance, Moments, RowCovariance
from rankfold.core.stats.eigen import Spectrum, with_fixed_signs
from rankfold.core.stats.factor_analysis import FIRST_COUNT
from rankfold.core.stats.rotation import varimax
from rankfold.core.stats.sketching import sketch
from rankfold.errors import DataError

_LEAST_FEATURES = 6
"""Further components fill up to this many. Trees gain from them, and linear models lose nothing."""
_PENALTIES = np.geomspace(1e-6, 10, 15)
"""Of the ridge regression on all columns: from none to ten times a scaled column's variance."""


@dataclass(frozen=True)
class TargetScores:
    """The held-out score of a linear model on k = 0, 1, ... features, and on all columns."""

    name: str
    metric: str
    supervised: Array = field(repr=False)
    unsupervised: Array = field(repr=False)
    all_columns: float


@dataclass(frozen=True)
class Supervised:
    k: int
    reason: str
    curve: Curve
    scores: TargetScores
    supervision: Supervision


def choose_supervised(statistics: Statistics, principal: Spectrum, asked: int | None) -> Supervised:
    """`asked` is the count of features, if that was not left to cross-validation."""
    labelled = statistics.labelled
    assert labelled
    extension, folds = labelled.extension, labelled.folds
    if not folds.judged:
        raise DataError(
            f"Too few rows, or groups, have a value of {extension.name!r} to learn from."
        )
    outputs = extension.outputs

    # Skewed columns go in as they are, all transformed, or each in the form that correlates more.
    raw = np.zeros(len(extension.arcsinh.columns), dtype=bool)
    forms = [raw, ~raw, _correlates_more(statistics, labelled)] if len(raw) else [raw]
    trials = [_pls_trial(statistics, labelled, form) for form in forms]
    best = int(np.argmin([trial.errors.mean(axis=0).min() for trial in trials]))
    depth = 1 + simplest(trials[best].errors[:, 1:])

    weights = _weights(statistics, labelled, forms[best])
    count = min(max(FIRST_COUNT, outputs, asked or 0), *statistics.shape)
    axes = np.pad(principal.vectors[:, :count], ((0, len(raw) + outputs), (0, 0)))
    unsupervised = _trial(
        folds, _weights(statistics, labelled, raw), outputs, count, lambda _: axes
    )
    axes[statistics.shape[1] + np.flatnonzero(forms[best])] = axes[
        extension.arcsinh.columns[forms[best]]
    ]

    def features(training: Covariance) -> Array:
        return np.hstack([_predictive(training, weights, outputs, depth), axes])[:, :count]

    errors = _trial(folds, weights, outputs, count, features).errors
    directions = min(max(outputs - 1, 1), depth)
    predictive = min(asked, directions) if asked else 1 + simplest(errors[:, 1 : directions + 1])
    k = asked or min(max(predictive, _LEAST_FEATURES), principal.rank)
    curve = Curve.of("target", errors)
    scores = TargetScores(
        name=extension.name,
        metric=extension.metric,
        supervised=1 - curve.error,
        unsupervised=1 - Curve.of("target", unsupervised.errors).error,
        all_columns=float(1 - trials[0].ridge.mean(axis=0).min() / errors[:, 0].mean()),
    )
    reason = f"held-out rows need {predictive} to predict {extension.name!r}"
    reason += f", and {k - predictive} more describe the rest of the table" * (k > predictive)
    supervision = Supervision(extension, _moments(statistics), forms[best], depth, predictive)
    return Supervised(k, reason, curve, scores, supervision)


def continued(supervision: Supervision, statistics: Statistics) -> Supervision:
    """After an update, whose further labels may bear more components than the first did."""
    assert statistics.labelled
    labelled, depth = statistics.labelled, supervision.depth
    if labelled.folds.judged:
        errors = _pls_trial(statistics, labelled, supervision.transformed).errors
        depth = max(depth, simplest(errors))
    return replace(
        supervision, extension=labelled.extension, depth=depth, moments=_moments(statistics)
    )


def project_supervised(
    statistics: Statistics, supervision: Supervision, k: int, options: FitOptions
) -> tuple[Projection, Array]:
    """The projection, and how much of each scaled column's variance each of its axes keeps."""
    labelled, width = statistics.labelled, statistics.shape[1]
    assert labelled
    total, arcsinh = labelled.folds.total, labelled.extension.arcsinh
    weights = _weights(statistics, labelled, supervision.transformed)
    axes = _predictive(total, weights, labelled.extension.outputs, supervision.depth)
    axes = axes[:, : min(supervision.predictive, k)]
    # The components behind the prediction come next, less what it explains of them.
    count = min(supervision.depth, k // 2 + axes.shape[1], k) - axes.shape[1]
    for axis in _simpls(total, weights, labelled.extension.outputs, count).T:
        axes = np.column_stack([axes, _Remainder(total, weights, axes).uncorrelated(axis)])
    if axes.shape[1] < k:
        rest = _Remainder(total, weights, axes)
        more = sketch(rest, np.ones(len(weights)), k - axes.shape[1], statistics.seed).vectors
        axes = np.hstack([axes, rest.uncorrelated(more[:, : k - axes.shape[1]])])
    axes = with_fixed_signs(axes)
    image = _times(total, weights, axes)
    variances = np.maximum(np.einsum("ij,ij->j", axes, image), ROUNDING)
    # A prediction may lie along a quiet direction, which a penalised model would then ignore.
    stretch = np.ones(k)
    stretch[: supervision.predictive] = np.sqrt(
        variances.max() / variances[: supervision.predictive]
    )
    axes, image, variances = axes * stretch, image * stretch, variances * stretch**2

    taken = np.arange(width)
    chosen = np.flatnonzero(supervision.transformed)
    taken[arcsinh.columns[chosen]] = width + chosen
    projection = Projection(
        mean=total.mean[taken],
        weights=weights[taken],
        axes=axes[taken],
        variances=variances,
        rotation=varimax(axes[taken], variances) if options.rotation else np.eye(k),
        whiten=options.whiten,
        arcsinh=arcsinh.only(chosen),
    )
    return projection, np.square(image[taken]) / variances


def _weights(statistics: Statistics, labelled: Labelled, transformed: Array) -> Array:
    """Per extended column, and zero for one not in use. An arcsinh varies as its column does."""
    variances, width = labelled.folds.total.variances, statistics.shape[1]
    weights = np.pad(statistics.weights, (0, len(variances) - width))
    plain, own = (
        labelled.extension.arcsinh.columns[transformed],
        width + np.flatnonzero(transformed),
    )
    weights[own] = weights[plain] * np.sqrt(
        (variances[plain] + ROUNDING) / (variances[own] + ROUNDING)
    )
    weights[plain] = 0
    return weights


def _correlates_more(statistics: Statistics, labelled: Labelled) -> Array:
    total, skewed = labelled.folds.total, labelled.extension.arcsinh.columns
    with_target = total.times(_target_axes(len(total.mean), labelled.extension.outputs))
    explained = np.square(with_target).sum(axis=1) / (total.variances + ROUNDING)
    return explained[statistics.shape[1] + np.arange(len(skewed))] > explained[skewed]


def _predictive(covariance: Covariance, weights: Array, outputs: int, depth: int) -> Array:
    """Unit axes that span the predictions of `depth` components, the most telling first."""
    axes = _simpls(covariance, weights, outputs, depth)
    with_target = axes.T @ (
        covariance.times(_target_axes(len(weights), outputs)) * weights[:, None]
    )
    slopes = np.linalg.lstsq(axes.T @ _times(covariance, weights, axes), with_target)[0]
    sizes, turns = np.linalg.eigh(slopes.T @ with_target)
    found = (axes @ slopes @ turns)[:, sizes > np.sqrt(ROUNDING) * sizes[-1]][:, ::-1]
    return found / np.linalg.norm(found, axis=0)


def _simpls(covariance: Covariance, weights: Array, outputs: int, count: int) -> Array:
    """Unit axes with uncorrelated scores. There are fewer once the target is fully explained."""
    left = covariance.times(_target_axes(len(weights), outputs)) * weights[:, None]
    axes = patterns = np.empty((len(weights), 0))
    negligible = ROUNDING * np.square(left).sum()
    while axes.shape[1] < count and np.square(left).sum() > negligible:
        axis = left @ np.linalg.eigh(left.T @ left)[1][:, -1:]
        axis /= np.linalg.norm(axis)
        pattern = _times(covariance, weights, axis)
        pattern -= patterns @ (patterns.T @ pattern)
        pattern /= np.linalg.norm(pattern)
        left -= pattern @ (pattern.T @ left)
        axes, patterns = np.hstack([axes, axis]), np.hstack([patterns, pattern])
    return axes


@dataclass(frozen=True)
class _Trial:
    """Held-out squared errors of the target, one row per fold."""

    errors: Array
    """Of least squares on the first k = 0, 1, ... axes."""
    ridge: Array
    """For each penalty. The axes of partial least squares span all but a trace of its solution."""


def _pls_trial(statistics: Statistics, labelled: Labelled, transformed: Array) -> _Trial:
    weights, outputs = _weights(statistics, labelled, transformed), labelled.extension.outputs
    count = min(FIRST_COUNT + outputs, *statistics.shape)
    axes_of = partial(_simpls, weights=weights, outputs=outputs, count=count)
    return _trial(labelled.folds, weights, outputs, count, axes_of)


def _trial(
    folds: Folds, weights: Array, outputs: int, count: int, axes_of: Callable[[Covariance], Array]
) -> _Trial:
    """`axes_of` gives up to `count` axes from a fold's training rows."""
    with_target = np.append(weights[:-outputs], np.ones(outputs))

    def errors_of(split: Split) -> tuple[Array, list[float]]:
        own = axes_of(split.training) * (weights > 0)[:, None]
        k = own.shape[1]
        basis = np.hstack(
            [np.linalg.qr(own)[0] * (weights > 0)[:, None], _target_axes(len(weights), outputs)]
        )
        fitted = basis.T @ _times(split.training, with_target, basis)
        held_out = basis.T @ held_out_moments(split, with_target, basis)[0]
        floor = ROUNDING * fitted.trace()
        curve = [_error(fitted, held_out, used, outputs, floor) for used in range(k + 1)]
        ridge = [_error(fitted, held_out, k, outputs, penalty) for penalty in _PENALTIES]
        return np.pad(curve, (0, count - k), mode="edge"), ridge

    errors, ridge = zip(*each_split(errors_of, folds).values(), strict=True)
    return _Trial(np.array(errors), np.array(ridge))


def _error(fitted: Array, held_out: Array, k: int, outputs: int, penalty: float) -> float:
    residual = _target_axes(len(fitted), outputs)
    residual[:k] = -np.linalg.solve(fitted[:k, :k] + penalty * np.eye(k), fitted[:k, -outputs:])
    return float(np.einsum("ij,ij->", residual, held_out @ residual))


class _Remainder:
    """The covariance of the weighted columns, less what some features explain of them."""

    def __init__(self, covariance: Covariance, weights: Array, axes: Array) -> None:
        self._covariance, self._weights, self._axes = covariance, weights, axes
        self._image = _times(covariance, weights, axes)
        self._slopes = np.linalg.solve(axes.T @ self._image, self._image.T)
        self.rows, self.mean = covariance.rows, covariance.mean * weights
        self.variances = covariance.variances * weights**2 - (self._image * self._slopes.T).sum(1)

    def times(self, vectors: Array) -> Array:
        return _times(self._covariance, self._weights, self.uncorrelated(vectors))

    def uncorrelated(self, vectors: Array) -> Array:
        return vectors - self._axes @ (self._slopes @ vectors)


def _times(covariance: Covariance, weights: Array, vectors: Array) -> Array:
    return covariance.times(vectors * weights[:, None]) * weights[:, None]


def _target_axes(width: int, outputs: int) -> Array:
    return np.eye(width, outputs, outputs - width)


def _moments(statistics: Statistics) -> Moments | None:
    total = statistics.labelled and statistics.labelled.folds.total
    if statistics.shape[1] > MATRIX_COLUMNS:
        return None
    if isinstance(total, RowCovariance):
        return total.moments()
    return total if isinstance(total, Moments) else None
