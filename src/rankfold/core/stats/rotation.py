"""Varimax: turn the kept components so that each rests on few columns."""

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.projection import ROUNDING
from rankfold.core.stats.eigen import with_fixed_signs

_MOST_STEPS = 1000
"""Only bounds the time: where it takes this long, the criterion is flat."""


def varimax(axes: Array, variances: Array) -> Array:
    """The orthogonal matrix that maximises the variance of the squared correlation loadings."""
    loadings = axes * np.sqrt(variances / variances[0])
    rotation, reached = np.eye(len(variances)), 0.0
    for _ in range(_MOST_STEPS):
        turned = loadings @ rotation
        squared = np.square(turned)
        gradient = loadings.T @ (turned * (squared - squared.mean(axis=0)))
        left, sizes, right = np.linalg.svd(gradient)
        if sizes.sum() <= reached * (1 + ROUNDING):
            break
        rotation, reached = left @ right, sizes.sum()
    rotation = rotation[:, np.argsort(-(variances @ rotation**2), kind="stable")]
    turned = axes @ rotation
    return rotation * np.sign((turned * with_fixed_signs(turned)).sum(axis=0))
