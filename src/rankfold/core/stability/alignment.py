"""Makes a new model's features stand in for an old one's, and measures how well they do.

A refit may flip a feature, swap two, or turn a pair with nearly equal eigenvalues by any angle.
All three are one orthogonal matrix, found here from both models' features on the same rows.
"""

import numpy as np

from rankfold.core.model.cells import SAMPLE_CELLS, Array, Matrix, dense
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.model import Model
from rankfold.core.stats.autocorrelation import CLIP
from rankfold.core.stats.sampling import spread_positions

_MOST_ROWS = 10_000
"""These measure an agreement of 0.97 to within 0.001."""
_LEAST_ROWS, _ROWS_PER_FEATURE = 200, 5
"""With fewer, a rotation would fit the rows that it was found on and no others."""
_HIDDEN_ROWS, _HIDDEN_SHARE = 500, 0.1
"""Enough hidden cells to compare two errors, while most of each row is left to predict them."""


def ordinary_rows(model: Model, sample: Matrix) -> Array:
    """Rows to compare on: evenly spread, and without alarms, which would outweigh all the rest."""
    wanted = max(_fewest_rows(model), min(_MOST_ROWS, SAMPLE_CELLS // sample.shape[1]))
    chosen = spread_positions(sample.shape[0], min(sample.shape[0], wanted))
    rows = dense(sample[chosen]).astype(float)
    diagnosis = model.monitor.diagnose(rows)
    return rows[~diagnosis.alarm & np.isfinite(diagnosis.t2)]


def topped_up(model: Model, rows: Array) -> Array:
    """With rows that the model imagines, where there are too few real ones to compare on."""
    projection, lacking = model.projection, max(0, _fewest_rows(model) - len(rows))
    scores = np.random.default_rng(0).standard_normal((lacking, model.n_components))
    if not projection.whiten:
        scores *= np.sqrt(projection.variances)
    return np.vstack([rows, model.inverse_transform(scores @ projection.rotation)])


def features_of(model: Model, rows: Array, inputs: InputSchema) -> Array:
    """The model's features for rows that follow another schema."""
    return model.transform(translated(rows, inputs, model.inputs))


def translated(values: Matrix, present: InputSchema, wanted: InputSchema) -> Matrix:
    """With another schema's columns, and its codes for their levels. What is absent is a gap."""
    if (present.columns, present.levels) == (wanted.columns, wanted.levels):
        return values
    place = {
        name: at
        for at, name in enumerate(present.columns)
        if (name in present.levels) == (name in wanted.levels)
    }
    padded = np.column_stack([dense(values), np.full(values.shape[0], np.nan)])
    result = padded[:, [place.get(name, -1) for name in wanted.columns]]
    for at, name in enumerate(wanted.columns):
        if name in wanted.levels and name in place:
            code = {level: number for number, level in enumerate(wanted.levels[name])}
            codes = [code.get(level, len(code)) for level in present.levels[name]]
            recoded = np.array([*codes, len(code), np.nan])
            result[:, at] = recoded[np.nan_to_num(result[:, at], nan=-1).astype(int)]
    return result


def keep_axes(new: Model, old: Model, rows: Array | None = None) -> Model:
    """The new model, turned so that its features are as near to the old ones as they can be.

    An update has only its new rows at hand, so without `rows` the model imagines some.
    """
    rows = topped_up(new, np.empty((0, len(new.columns)))) if rows is None else rows
    ours, theirs = new.transform(rows), features_of(old, rows, new.inputs)
    both = np.isfinite(theirs).all(axis=1)
    return new.rotated(rotation_onto(ours[both], theirs[both]))


def rotation_onto(new: Array, old: Array) -> Array:
    """The orthogonal R that brings `new @ R` closest to `old` (Procrustes). Both are n x k."""
    left, _, right = np.linalg.svd(_centred(new).T @ _centred(old))
    return left @ right


def matching_onto(new: Array, old: Array) -> Array:
    """The R that only flips and reorders. Features with no counterpart keep their order, last."""
    from scipy.optimize import linear_sum_assignment

    correlation = _unit(old).T @ _unit(new)
    olds, news = linear_sum_assignment(np.abs(correlation), maximize=True)
    signs = np.ones(new.shape[1])
    signs[news] = np.where(correlation[olds, news] < 0, -1.0, 1.0)
    order = np.concatenate([news, np.setdiff1d(np.arange(new.shape[1]), news)])
    return np.diag(signs)[:, order]


def agreement(new: Array, old: Array) -> Array:
    """For each feature that both have: the share of the old one's variance that the new one hits.

    Unlike a correlation it falls with an offset or a change of scale, which mislead a downstream
    model just as much. 1 is identical, and 0 no better than a constant.
    """
    k = min(new.shape[1], old.shape[1])
    missed = np.square(new[:, :k] - old[:, :k]).sum(axis=0)
    spread = np.square(_centred(old[:, :k])).sum(axis=0)
    share = np.divide(missed, spread, out=np.ones(k), where=spread > 0)
    return np.clip(1 - share, 0, 1)


def held_out_errors(new: Model, old: Model, rows: Array) -> tuple[float, float, float]:
    """Each model's mean squared error on the same hidden cells, predicted from the rest of a row.

    `rows` has the new model's columns. Errors are in the old model's units, and capped so that a
    few wild cells do not decide. Last comes the standard error of their difference.
    """
    rows = rows[:: max(1, len(rows) // _HIDDEN_ROWS)]
    truth = translated(rows, new.inputs, old.inputs)
    numbers = old.scaler.source[: old.scaler.numbers]
    hidden = np.zeros(truth.shape, dtype=bool)
    hidden[:, numbers] = np.random.default_rng(0).random((len(truth), len(numbers))) < _HIDDEN_SHARE
    hidden &= np.isfinite(truth)
    rest = np.where(hidden, np.nan, truth)
    spread = np.broadcast_to(old.scaler.by_column(old.scaler.unit), truth.shape)[hidden]
    scale = np.broadcast_to(old.scale, truth.shape)[hidden]

    def misses(model: Model) -> Array:
        rebuilt = model.inverse_transform(features_of(model, rest, old.inputs))
        miss = np.abs(translated(rebuilt, model.inputs, old.inputs) - truth)[hidden]
        return np.minimum(miss, CLIP * spread) / scale

    both = np.stack([misses(new), misses(old)])
    both = both[:, np.isfinite(both).all(axis=0)]
    squared, cells = np.square(both), max(both.shape[1], 1)
    new_error, old_error = squared.sum(axis=1) / cells
    doubt = np.linalg.norm(squared[0] - squared[1] - new_error + old_error) / cells
    return float(new_error), float(old_error), float(doubt)


def _fewest_rows(model: Model) -> int:
    return max(_LEAST_ROWS, _ROWS_PER_FEATURE * model.n_components)


def _centred(features: Array) -> Array:
    return features - features.mean(axis=0)


def _unit(features: Array) -> Array:
    centred = _centred(features)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1)
