"""Which columns make a row abnormal: reconstruction-based contributions (Alcala and Qin, 2009)."""

import numpy as np

from .cells import Array
from .factor_model import FactorModel
from .projection import Projection

CAUSES = 3
"""As many as a person reads in one cell of a table."""
_MOST_REPAIRS = 5
"""With more wrong cells than this the whole row has moved, and repairs explain nothing."""
_ONE_ROW_IN = 100
"""A cell is repaired if chance gives so large a residual to only one row in this many."""
_MINOR = 4
"""A column with less than one part in this many of the worst one's share is not named..."""
_ABNORMAL = 4.0
"""...unless it is this many standard deviations out, which is abnormal in itself."""


def blame(z: Array, factor_model: FactorModel, projection: Projection | None = None) -> Array:
    """Each cell's contribution, in squared standard deviations. NaN cells contribute nothing.

    A wrong cell makes its correlated neighbours look wrong too. So the cell with the largest
    leave-one-out residual is charged, replaced by its estimate, and the rest are judged again
    without it. What remains of a row after that is its cells' own residuals and shares of T2.
    """
    z = np.array(z, order="C")
    set_aside = np.isnan(z)
    charged, remaining = np.zeros_like(z), np.zeros_like(z)
    chance = 2 * np.log(_ONE_ROW_IN * z.shape[1]) - 2  # about the largest of so many chi-squares
    rows = np.arange(len(z))
    for repairs in range(_MOST_REPAIRS + 1):
        block = z[rows]
        factor_model.fill(block, np.flatnonzero(set_aside[rows]))
        squared = np.square(factor_model.cell_residuals(block))
        squared[set_aside[rows]] = 0
        z[rows], remaining[rows] = block, squared
        worst, size = squared.argmax(axis=1), squared.max(axis=1)
        rows, worst, size = rows[size > chance], worst[size > chance], size[size > chance]
        if repairs == _MOST_REPAIRS or not len(rows):
            break
        charged[rows, worst], set_aside[rows, worst] = size, True
    if projection:
        whitened = projection.scores(z) * projection.inverse_deviations
        remaining += np.square(whitened @ projection.axes.T)
    return np.where(set_aside, charged, remaining)


def signs_of(z: Array, factor_model: FactorModel) -> Array:
    """Whether each cell is high or low: in itself if it is far out, or else for its row."""
    centred = np.nan_to_num(z - factor_model.mean)
    residuals = factor_model.cell_residuals(centred + factor_model.mean)
    return np.sign(np.where(np.abs(centred) > _ABNORMAL, centred, residuals))


def top_columns(contributions: Array) -> Array:
    """The columns most to blame in each row, worst first; -1 fills in for negligible ones."""
    contributions = contributions.copy()
    rows = np.arange(len(contributions))
    least = np.minimum(contributions.max(axis=1) / _MINOR, _ABNORMAL**2)
    top = np.full((len(rows), CAUSES), -1)
    for place in range(CAUSES):
        worst = contributions.argmax(axis=1)
        top[:, place] = np.where(contributions[rows, worst] > least, worst, -1)
        contributions[rows, worst] = 0
    return top
