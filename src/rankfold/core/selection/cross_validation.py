"""Held-out reconstruction error for every k at once, from moments alone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rankfold.core.fit.splits import Folds, Split, each_split, training_components
from rankfold.core.model.cells import CACHE_CELLS, Array
from rankfold.core.model.projection import ROUNDING
from rankfold.core.stats.covariance import degrees

Predicted = Literal["cells", "rows", "target"]


@dataclass(frozen=True)
class Curve:
    """Held-out error for k = 0, 1, ..., as a share of the error of guessing the mean."""

    predicted: Predicted
    """Each cell from the rest of its row, whole rows from their features, or the target."""
    error: Array
    standard_error: Array
    goal: float | None = None
    """The error that k had to reach, where it was not chosen by the least."""

    @classmethod
    def of(cls, predicted: Predicted, by_fold: Array) -> "Curve":
        shares = by_fold / max(by_fold[:, 0].mean(), np.finfo(float).tiny)
        return cls(predicted, shares.mean(axis=0), standard_error(shares))


def standard_error(by_fold: Array) -> Array:
    return by_fold.std(axis=0) / np.sqrt(degrees(len(by_fold)))


def simplest(by_fold: Array) -> int:
    """The first column whose error is within one paired standard error of the least."""
    excess = by_fold - by_fold[:, [by_fold.mean(axis=0).argmin()]]
    return int(np.argmax(excess.mean(axis=0) <= standard_error(excess) + ROUNDING))


def cell_errors(folds: Folds, weights: Array, count: int, seed: int, hint: Array | None) -> Array:
    """(folds, k = 0 ... count). `weights` must bring each column's noise to unit variance."""
    components = training_components(folds, weights, count, seed, hint)

    def errors(split: Split) -> Array:
        spectrum = components(split)
        values = np.maximum(spectrum.values[: min(count, spectrum.vectors.shape[1])], 1)
        factors = spectrum.vectors[:, : len(values)] * np.sqrt(1 - 1 / values)
        curve = error_curve(factors, *held_out_moments(split, weights, factors))
        return curve.take(np.arange(count + 1), mode="clip")

    return np.stack(list(each_split(errors, folds).values()))


def error_curve(factors: Array, image: Array, squares: Array) -> Array:
    """The error of predicting each cell from the other cells of its row.

    With k factors F_k, the inverse covariance is R = I - F_k F_k', and a cell less its conditional
    mean is (R x)_j / R_jj. So over rows whose second moments are S, error(k) = sum_j (R S R)_jj /
    R_jj^2. Given `image` = S F and `squares` = the diagonal of S, both diagonals are cumulative
    sums over k.
    """
    outside = np.maximum(1 - np.cumsum(np.square(factors), axis=1), ROUNDING)
    inner = factors.T @ image
    steps = factors * (factors @ (np.triu(inner) + np.triu(inner, 1)) - 2 * image)
    residuals = np.maximum(squares[:, None] + np.cumsum(steps, axis=1), 0)
    return np.append(squares.sum(), (residuals / np.square(outside)).sum(axis=0))


def row_errors(eigenvalues: Array, rows: float) -> Array:
    """The share of a new row's variance that k = 0, 1, ... components miss.

    Leaving a row out changes the covariance by rank one, so the variance of left-out rows along
    each component follows from the eigenvalues alone: generalised cross-validation, in the form of
    Ledoit and Peche. `eigenvalues` must be all of them.
    """
    values = eigenvalues[eigenvalues > ROUNDING * eigenvalues[0]]
    # The imaginary part averages over neighbours, which chance alone has put in order.
    points = values * (1 + 1j / np.sqrt(rows))
    blocks = np.array_split(points, 1 + len(values) ** 2 // CACHE_CELLS)
    leverage = np.concatenate([(values / (values - at[:, None])).sum(axis=1) for at in blocks])
    along = values / np.abs(1 - leverage / degrees(rows)) ** 2
    # Only with fewer rows than columns does a new row reach outside all the components.
    total = max(values.sum(), along.sum()) if len(values) + 1 >= rows else along.sum()
    return np.append(1, 1 - np.cumsum(along) / total).clip(0)


def held_out_moments(split: Split, weights: Array, axes: Array) -> tuple[Array, Array]:
    """S V and the diagonal of S, for S the held-out second moments about the training mean."""
    held_out = split.held_out
    shift = (held_out.mean - split.training.mean) * weights
    share = (held_out.rows - 1) / held_out.rows
    image = held_out.times(axes * weights[:, None]) * (share * weights[:, None])
    squares = share * held_out.variances * weights**2 + shift**2
    return image + np.outer(shift, shift @ axes), squares
