"""Which columns make a row abnormal."""

import numpy as np

from .cells import Array
from .factor_model import FactorModel
from .projection import Projection

CAUSES = 3
_MOST_REPAIRS = 5


def blame(z: Array, factor_model: FactorModel, projection: Projection) -> Array:
    """Each cell's contribution, in squared standard deviations. NaN cells contribute nothing.

    A wrong cell makes its correlated neighbours look wrong too. So the most surprising cell is
    charged, replaced by its estimate, and the rest are judged again without it. What remains of a
    row after that is its cells' own surprise plus their share of T2.
    """
    z = np.array(z, order="C")
    set_aside = np.isnan(z)
    charged, remaining = np.zeros_like(z), np.zeros_like(z)
    # About the largest squared surprise that chance gives one row in a hundred.
    chance = 2 * np.log(100 * z.shape[1]) - 2
    rows = np.arange(len(z))
    for repairs in range(_MOST_REPAIRS + 1):
        block = z[rows]
        factor_model.fill(block, np.flatnonzero(set_aside[rows]))
        surprise = np.square(factor_model.cell_residuals(block))
        surprise[set_aside[rows]] = 0
        z[rows], remaining[rows] = block, surprise
        worst, size = surprise.argmax(axis=1), surprise.max(axis=1)
        rows, worst, size = rows[size > chance], worst[size > chance], size[size > chance]
        if repairs == _MOST_REPAIRS or not len(rows):
            break
        charged[rows, worst], set_aside[rows, worst] = size, True
    whitened = projection.scores(z) * projection.inverse_deviations
    remaining += np.square(whitened @ projection.axes.T)
    return np.where(set_aside, charged, remaining)


def top_columns(contributions: Array) -> Array:
    """The columns most to blame in each row, worst first; -1 fills in for negligible ones."""
    contributions = contributions.copy()
    rows = np.arange(len(contributions))
    # Four standard deviations is abnormal in itself, however large the row's worst cell is.
    least = np.minimum(contributions.max(axis=1) / 4, 16)
    top = np.full((len(rows), CAUSES), -1)
    for place in range(CAUSES):
        worst = contributions.argmax(axis=1)
        top[:, place] = np.where(contributions[rows, worst] > least, worst, -1)
        contributions[rows, worst] = 0
    return top
