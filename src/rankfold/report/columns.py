"""Which of a model's columns a figure shows, what is normal in each, and if they are a spectrum."""

import re
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model

_SPECTRUM_COLUMNS = (20, 1_000)
"""Fewer read better as bars, and more are thinned, since a chart has no more pixels."""
_ROUGHNESS = 0.2
"""Neighbours' squared difference in loadings, over that of any two columns. 1 is no order."""
_IN_ORDER = 0.9
"""The share of names whose numbers must go one way. A few restart, as where detectors join."""
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


@dataclass(frozen=True)
class SpectralAxis:
    columns: Array
    """Indices into the model's columns, thinned evenly where there are more than pixels."""
    places: Array | None
    """The wavelength, or the like, that each one's name gives."""


def names_of(model: Model, columns: Array) -> list[str]:
    return [model.columns[at] for at in columns]


def normal_bands(model: Model) -> Array:
    """(columns, 2): what at least nine training values in ten lie between. NaN for a category."""
    scaler, numbers = model.scaler, slice(model.scaler.numbers)
    bands = np.column_stack([scaler.constants] * 2)
    tails = np.stack([scaler.tail_low, scaler.tail_high])
    bands[scaler.source[numbers]] = (scaler.median + scaler.unit * tails).T[numbers]
    return bands


def spectrum_of(model: Model) -> SpectralAxis | None:
    """Columns are a spectrum if they are numbered, and each behaves much like the next."""
    used, (least, most) = np.flatnonzero(model.used), _SPECTRUM_COLUMNS
    if len(used) < least:
        return None
    # The leading components tell. Those past the shared ones are noise in any table.
    monitored = model.monitor.projection
    loadings = (monitored.axes * np.sqrt(monitored.variances)).T[:, : model.scaler.numbers]
    steps = np.square(np.diff(loadings)).sum(axis=0)
    if model.scaler.categories or steps.mean() >= _ROUGHNESS * 2 * loadings.var(axis=1).sum():
        return None
    names = names_of(model, used)
    shared = len(commonprefix(names).rstrip("0123456789."))  # noqa: RUF071 (these are not paths)
    found = [_NUMBER.search(name, shared) for name in names]
    places = np.array([float(match[0]) if match else np.nan for match in found])
    moves = np.diff(places)
    in_order = max((moves > 0).mean(), (moves < 0).mean())
    if in_order < _IN_ORDER:
        return None
    thinned = slice(None, None, -(-len(used) // most))
    return SpectralAxis(used[thinned], places[thinned] if in_order == 1 else None)


def strongest(model: Model, loadings: Array, count: int) -> Array:
    """The columns that weigh most. Components take turns, so that the first cannot take all."""
    used = np.flatnonzero(model.used)
    turns = np.argsort(-np.abs(loadings[:, used]), axis=1, kind="stable")[:, :count].T.ravel()
    first_seen = np.sort(np.unique(turns, return_index=True)[1])
    return used[turns[first_seen[:count]]]


def largest(values: Array, count: int) -> Array:
    """Where the largest positive values are, largest first."""
    order = np.argsort(-values, kind="stable")[:count]
    return order[values[order] > 0]
