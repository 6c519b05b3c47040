"""Estimates of gaps that are only as exact as a fit needs, where exact ones would be slow."""

import numpy as np

from rankfold.core.model.cells import BATCH_CELLS, Array, Matrix, is_sparse, row_blocks, stored
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.stats.cores import in_parts

_LEAST_SHARE = 0.04
"""With fewer gaps, each row's own small system is quicker than steps that handle every cell."""
_MOST_STEPS = 7
"""Scattered gaps need four or five. A row that needs more is solved exactly."""
_SETTLED = 1e-3
"""A residual's squared length, in units of the noise. The error can be a hundred times that where
a row lacks nearly all of some factor, which is still less than one cell's noise.
"""


def for_fitting(model: FactorModel, gap_shares: Array) -> FactorModel:
    """The same model, with the quicker way to fill these shares of its columns.

    The median tells scattered gaps from columns that are missing together.
    """
    width, depth = model.factors.shape
    if 0 < 2 * depth < width and np.median(gap_shares) >= _LEAST_SHARE:
        return _Iterating(model.mean, model.noise, model.factors)
    return model


def fill_on_all_cores(model: FactorModel, z: Matrix, gaps: Array) -> None:
    """`model.fill`, in parts where rows lie one after another in memory. `gaps` ascend."""
    if is_sparse(z) or not z.flags.c_contiguous or not len(gaps):
        return model.fill(z, gaps)

    def fill(rows: slice) -> None:
        offset = rows.start * z.shape[1]
        first, end = gaps.searchsorted([offset, rows.stop * z.shape[1]])
        model.fill(z[rows], gaps[first:end] - offset)

    in_parts(fill, len(z), z.size)
    return None


class _Iterating(FactorModel):
    """Conjugate gradients for the factor scores of all rows at once, in float32."""

    def fill(self, z: Matrix, gaps: Array) -> None:
        if is_sparse(z) or not len(gaps):
            return super().fill(z, gaps)
        factors, mean = self.factors.astype(np.float32), self.mean.astype(np.float32)
        inward, outward = (
            (self.factors * self.noise[:, None] ** power).astype(np.float32) for power in (-1, 1)
        )
        lacking, unsettled = np.zeros_like(z, bool), np.zeros(len(z), bool)
        stored(lacking)[gaps] = True
        # A row that overflows is not settled.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            work = np.subtract(z, mean, dtype=np.float32)
            stored(work)[gaps] = 0
            scores = work @ inward
            for rows in row_blocks(z, BATCH_CELLS):
                mask = lacking[rows].astype(np.float32, order="C")
                unsettled[rows] = _solve(factors, mask, scores[rows])
            np.matmul(scores, outward.T, out=work)
            work += mean
        stored(z)[gaps] = stored(work)[gaps]
        if unsettled.any():
            lacking[~unsettled] = False
            super().fill(z, np.flatnonzero(stored(lacking)))
        return None


def _solve(factors: Array, lacking: Array, right: Array) -> Array:
    """Turns `right` into the s of (I - F'F)s = right, with F the factors that each row lacks.

    Returns which rows have not settled.
    """
    rows, residual, direction = np.arange(len(right)), right.copy(), right.copy()
    size, unsettled = np.vecdot(residual, residual), np.zeros(len(right), bool)
    right[:] = 0
    for _ in range(_MOST_STEPS):
        image = direction @ factors.T
        image *= lacking
        image = direction - image @ factors
        length = (size / np.vecdot(direction, image))[:, None]
        right[rows] += length * direction
        residual -= length * image
        before, size = size, np.vecdot(residual, residual)
        direction = residual + (size / before)[:, None] * direction
        if not (going := ~(size <= _SETTLED)).all():
            rows, lacking, residual, direction, size = (
                each[going] for each in (rows, lacking, residual, direction, size)
            )
        if not len(rows):
            break
    unsettled[rows] = True
    return unsettled
