"""An old model's features, carried over into a new fit, where they still serve.

Weak components never come out the same twice. So a retrain keeps the old linear map and its
bounds, written in its own z-scores, and renews the rest: gap estimates, limits and the baseline.
"""

from dataclasses import replace

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.model.projection import Arcsinh, Projection
from rankfold.core.model.scaler import Scaler
from rankfold.core.selection.rules import CLOSE
from rankfold.core.stability.alignment import features_of, translated
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit

_TOLERATED = 0.05
"""Old features serve while they explain no less than this below what new ones would."""
_ERRORS = 2
"""A held-out score is itself only known to within this many standard errors."""


def inherit(new: Fit, old: Fit, version: int, sample: Sample) -> Fit | None:
    """None if other features were asked for, or if new ones would serve clearly better."""
    if not _asks_the_same(new, old):
        return None
    projection, scaler = carried_over(old.model, new.model), _bounded_as(old.model, new.model)
    model = replace(new.model, scaler=scaler, projection=projection)
    kept = _kept_variance(new, model.projection)
    if new.selection.target:
        serves = _predicts(new, model, sample)
    else:
        # Each model's features are tried on the other's rows, so neither is flattered.
        rival = _kept_variance(old, carried_over(new.model, old.model)).sum() / old.total_variance
        serves = kept.sum() / new.total_variance >= min(rival, 1 - CLOSE) - _TOLERATED
    if not serves:
        return None
    k = model.n_components
    reason = f"k = {k}: the features of version {version} still serve, so they are kept."
    variances = new.sufficient.covariance.variances * new.model.monitor.projection.weights**2
    selection = replace(new.selection, k=k, reason=reason).representing(
        kept, variances, model.scaler
    )
    before = old.model.projection.variances if old.explained is None else old.explained
    explained = before * (kept.sum() / before.sum())
    return replace(new, model=model, selection=selection, explained=explained, inherits=True)


def carried_over(old: Model, new: Model) -> Projection:
    """The projection that gives `old`'s features from `new`'s z-scores."""
    scaler, theirs = new.scaler, old.scaler
    loadings = old.projection.axes * old.projection.weights[:, None]
    matrix = np.zeros((len(scaler.source), old.n_components))
    place, factor, offset = _conversion(theirs, scaler)
    before = np.flatnonzero(place >= 0)

    weights, arcsinh = new.monitor.projection.weights, old.projection.arcsinh
    mean = new.monitor.projection.mean.copy()
    if arcsinh := arcsinh and arcsinh.only(np.flatnonzero(place[arcsinh.columns] >= 0)):
        at = arcsinh.columns
        shift = arcsinh.shift + arcsinh.slope * offset[at]
        arcsinh = Arcsinh(place[at], arcsinh.slope * factor[at], shift)
        factor[at], mean[place[at]] = 1, old.projection.mean[at]
    matrix[place[before]] = loadings[before] * factor[before, None]

    # A level adds what it added before: try each in an otherwise ordinary row.
    row = scaler.values_of(np.zeros((1, len(matrix))))
    for column, block in scaler.categories:
        rows = np.repeat(row, block.stop - block.start, axis=0)
        codes = scaler.levels_of(block)
        rows[:, column] = np.where(codes < 0, np.nan, codes)
        z = np.nan_to_num(theirs.z_scores(translated(rows, new.inputs, old.inputs)))
        matrix[block] = (z - scaler.median[block] @ z) @ loadings

    axes = matrix / weights[:, None]
    projection = replace(old.projection, mean=mean, weights=weights, axes=axes, arcsinh=arcsinh)
    excess = replace(new, projection=projection).transform(row) - features_of(old, row, new.inputs)
    return projection.shifted(-np.nan_to_num(excess[0]))


def _conversion(old: Scaler, new: Scaler) -> tuple[Array, Array, Array]:
    """For each old number: its place among the new z-scores (or -1), and its factor and offset."""
    own = {new.columns[column]: at for at, column in enumerate(new.source[: new.numbers])}
    place = np.array([own.get(old.columns[column], -1) for column in old.source])
    place[old.numbers :] = -1
    return place, new.unit[place] / old.unit, (new.median[place] - old.median) / old.unit


def _bounded_as(old: Model, new: Model) -> Scaler:
    place, factor, offset = _conversion(old.scaler, new.scaler)
    low, high, both = new.scaler.clip_low.copy(), new.scaler.clip_high.copy(), place >= 0
    for bounds, before in ((low, old.scaler.clip_low), (high, old.scaler.clip_high)):
        bounds[place[both]] = ((before - offset) / factor)[both]
    return replace(new.scaler, clip_low=low, clip_high=high)


def _asks_the_same(new: Fit, old: Fit) -> bool:
    """Whoever changes an option that shapes the features is asking for others."""
    shapes = [
        (
            fit.options.scaling,
            fit.options.rotation,
            fit.options.whiten,
            fit.selection.target and fit.selection.target.name,
        )
        for fit in (new, old)
    ]
    counts = [
        (each.n_components, each.max_components, each.min_variance)
        for each in (new.options, old.options)
    ]
    return shapes[0] == shapes[1] and (counts[0] == counts[1] or new.selection.k == old.selection.k)


def _kept_variance(fit: Fit, projection: Projection) -> Array:
    """Of each scaled column, by its regression on the features."""
    weights = projection.weights[:, None]
    image = fit.sufficient.covariance.times(projection.axes * weights) * weights
    inverse = np.linalg.pinv(projection.axes.T @ image, hermitian=True)
    return np.einsum("ij,ij->i", image @ inverse, image)


def _predicts(new: Fit, model: Model, sample: Sample) -> bool:
    """Whether a linear model on these features does about as well as on the new fit's own."""
    if sample.labels is None:
        return True
    features = model.transform(sample.values)
    known = np.isfinite(features).all(axis=1) & np.isfinite(sample.labels).all(axis=1)
    spare = known.sum() - features.shape[1] - 1
    if spare < 1:
        return True  # too few labels to say otherwise
    features, labels = (
        each[known] - each[known].mean(axis=0) for each in (features, sample.labels)
    )
    missed = np.square(labels - features @ np.linalg.lstsq(features, labels)[0]).sum() / spare
    best = new.selection.error.argmin()
    allowed = new.selection.error[best] + _ERRORS * new.selection.error_se[best] + _TOLERATED
    return bool(missed <= allowed * np.square(labels).sum() / (len(labels) - 1))
