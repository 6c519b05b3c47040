"""Keep gross cells and rows from steering a fit."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array, Matrix, locate, stored
from rankfold.core.model.scaler import NO_CLIP, Units
from rankfold.errors import DataError

CLIP = 5.0
"""Robust scaling clips cells at this many robust deviations."""
GROSS = 4.0
"""A cell this many times further out than its column's tail is treated as a gap."""
_GROSS_ROW_SHARE = 0.2


@dataclass(frozen=True)
class Tamed:
    deviations: Matrix
    """Clipped, without the rows left out. Gaps are still to be filled."""
    clip: float
    gaps: Array
    """Positions in `stored(deviations)` of missing and gross cells."""
    kept: Array
    """Per row given: false for a gross row, and for one with nothing observed."""
    gross_rows: Array
    tamed: Array
    """Per column: cells that were clipped or gross."""
    missing: Array


def tame(values: Matrix, units: Units, clip: float) -> Tamed:
    deviations = units.deviations(values)
    count, width = deviations.shape
    try:
        unusual = units.beyond(deviations, clip)
    except ValueError as error:
        raise DataError(str(error)) from None
    if not len(unusual):
        none = np.zeros(width, dtype=np.intp)
        return Tamed(deviations, clip, unusual, np.ones(count, dtype=bool), unusual, none, none)
    rows, columns = locate(deviations, unusual)
    cells = stored(deviations)[unusual]
    missing = np.isnan(cells)
    gross = (units.in_tails(cells, columns) > GROSS) & (clip < NO_CLIP)
    lost = missing | gross
    stored(deviations)[unusual] = np.where(lost, np.nan, cells.clip(-clip, clip))

    is_gross = np.bincount(rows[gross], minlength=count) >= max(2, _GROSS_ROW_SHARE * width)
    kept = ~is_gross & (np.bincount(rows[lost], minlength=count) < width)
    gaps = unusual[lost]
    if not kept.all():
        deviations = deviations[np.flatnonzero(kept)]
        gaps = np.flatnonzero(np.isnan(stored(deviations)))
    stored(deviations)[gaps] = 0
    return Tamed(
        deviations,
        clip,
        gaps,
        kept,
        np.flatnonzero(is_gross),
        tamed=np.bincount(columns[~missing], minlength=width),
        missing=np.bincount(columns[missing], minlength=width),
    )
