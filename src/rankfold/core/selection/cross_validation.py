"""Held-out reconstruction error for every k at once, from each fold's moments alone."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.fit.summarize import Measured
from rankfold.core.fit.summing import Split
from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import Gaussian
from rankfold.core.stats.covariance import degrees
from rankfold.core.stats.eigen import sketch
from rankfold.core.stats.factor_analysis import factors_of

_OWNED = 1e-5
"""With less than this of a column outside the components, the others cannot predict it."""


@dataclass(frozen=True)
class Curves:
    """One row per fold."""

    errors: Array
    """Mean squared error per held-out row, for k = 0, 1, ..."""
    gains: Array
    """Held-out variance along each component, beyond what unrelated columns would put there."""
    fitted_gains: Array
    """The same on the rows that the component was fitted to."""
    gaussians: dict[int, Gaussian]
    """Each fold's model of normal rows, which never saw that fold."""

    def best(self) -> int:
        return int(self.errors.mean(axis=0).argmin())

    def simplest(self) -> int:
        """The smallest k whose error is within one paired standard error of the best."""
        excess = self.errors - self.errors[:, [self.best()]]
        return int(np.argmax(excess.mean(axis=0) <= standard_error(excess) + 1e-12))


def standard_error(by_fold: Array) -> Array:
    result: Array = by_fold.std(axis=0) / np.sqrt(degrees(len(by_fold)))
    return result


def cross_validate(measured: Measured, weights: Array, count: int, depth: int) -> Curves:
    """Up to `count` components of the columns times `weights`, and Gaussians of `depth`."""
    errors, gains, fitted_gains, gaussians = [], [], [], {}
    # A depth is asked for only with all columns, which is when the whole table's vectors apply.
    # It is at least one even where nothing stands clear, so a lone vector may be noise.
    hint = measured.correlations[0].vectors[:, :depth] if depth > 1 else None
    for split in measured.folds.splits():
        spectrum = sketch(split.training, weights, max(count, depth), measured.seed, hint)
        if depth:
            gaussians[split.fold] = factors_of(split.training, weights, spectrum, depth).gaussian()
        axes = spectrum.vectors[:, : min(count, spectrum.rank)]
        image, squares = _held_out_moments(split, weights, axes)
        errors.append(error_curve(axes, image, squares))
        shares = np.square(axes)
        gains.append(np.einsum("ij,ij->j", axes, image) - squares @ shares)
        fitted = (split.training.variances * weights**2) @ shares
        fitted_gains.append(spectrum.values[: len(fitted)] - fitted)
    return Curves(_stacked(errors), _stacked(gains), _stacked(fitted_gains), gaussians)


def error_curve(axes: Array, image: Array, squares: Array) -> Array:
    """The error of predicting each cell, by least squares, from the other cells of its row.

    With R = I - V_k V_k', that error in column j is (R x)_j / R_jj. So over rows whose second
    moments are S, error(k) = sum_j (R S R)_jj / R_jj^2. Given `image` = S V and `squares` = the
    diagonal of S, both diagonals are cumulative sums over k. The curve ends where some column is
    wholly inside the components.
    """
    outside = 1 - np.cumsum(np.square(axes), axis=1)
    defined = int(np.count_nonzero(outside.min(axis=0) > _OWNED))
    axes, image, outside = axes[:, :defined], image[:, :defined], outside[:, :defined]
    inner = axes.T @ image
    steps = axes * (axes @ (np.triu(inner) + np.triu(inner, 1)) - 2 * image)
    residuals = np.maximum(squares[:, None] + np.cumsum(steps, axis=1), 0)
    return np.append(squares.sum(), (residuals / np.square(outside)).sum(axis=0))


def _held_out_moments(split: Split, weights: Array, axes: Array) -> tuple[Array, Array]:
    """S V and the diagonal of S, for S the held-out second moments about the training mean."""
    held_out = split.held_out
    shift = (held_out.mean - split.training.mean) * weights
    share = (held_out.rows - 1) / held_out.rows
    image = held_out.times(axes * weights[:, None]) * (share * weights[:, None])
    squares = share * held_out.variances * weights**2 + shift**2
    return image + np.outer(shift, shift @ axes), squares


def _stacked(curves: list[Array]) -> Array:
    shortest = min(map(len, curves))
    return np.stack([curve[:shortest] for curve in curves])
