"""Tell gross errors from a long tail, and keep them from steering a fit."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, locate, row_blocks, stored
from rankfold.core.model.scaler import NO_CLIP, Scaler
from rankfold.errors import DataError

GROSS = 4.0
"""No cell within this many of its column's tails is an error: 6.6 deviations, if it is normal."""
_GROSS_ROW_SHARE = 0.2
"""A row with gross errors in this share of its columns is no sample of the same process."""
_USUAL_HEAVINESS, _USUAL_CELLS = 0.25, 4
"""Before its cells are seen a tail counts as a little heavier than normal (0.2), by this many."""
_BREAK = 5.0
"""A tail's scaled spacings are exponential, so one in 150 is this many times their mean."""
_LEAST_BREAK = 1.4
"""A smaller ratio between neighbours is no gap, however many cells tie beyond it."""
_HEADROOM = 2.0
"""A tail goes on past its last cell by this many scaled spacings: seven times as rare."""


@dataclass(frozen=True)
class Cleaned:
    scaler: Scaler
    was_single: bool
    """The values were float32."""
    z: Matrix
    """Without the rows left out. Gaps are zero, and still to be filled."""
    gaps: Array
    """Positions in `stored(z)` of missing and gross cells."""
    kept: Array
    """Per row given: false for a gross row, and for one with nothing observed."""
    gross_rows: Array
    gross: Array
    """Per column: a count of cells, as is `missing`."""
    missing: Array


def with_bounds(scaler: Scaler, values: Matrix, earlier: Scaler | None = None) -> Scaler:
    """The scaler, with bounds where each column's tails end in these rows, or did earlier.

    On a log scale, the step from a tail's i-th cell from the end to the next, times i, is about
    exponential, with the tail's heaviness as its mean (Renyi's representation, behind Hill's
    estimator). Going outwards, the first step far longer than that is the gap before the errors.
    """
    tails = np.stack([scaler.tail_low, scaler.tail_high])
    sides, sizes = _tail_cells(scaler, values)
    order = np.lexsort((sizes, sides))
    sides, logs = sides[order], np.log(sizes[order])
    counts = np.bincount(sides, minlength=tails.size)
    first = (np.cumsum(counts) - counts)[sides]
    inner = np.arange(len(logs)) - first
    before = np.cumsum(logs) - logs
    heaviness = (before - before[first] + _USUAL_HEAVINESS * _USUAL_CELLS) / (inner + _USUAL_CELLS)
    step = logs - np.where(inner > 0, np.roll(logs, 1), 0)
    is_break = step > np.maximum(_BREAK * heaviness / (counts[sides] - inner), np.log(_LEAST_BREAK))
    is_break &= logs > np.log(GROSS)

    ends = np.full(tails.size, np.log(GROSS))
    is_last = inner == counts[sides] - 1
    ends[sides[is_last]] = (logs + _HEADROOM * heaviness)[is_last]
    np.minimum.at(
        ends,
        sides[is_break],
        (logs - step + np.minimum(_HEADROOM * heaviness, step / 2))[is_break],
    )
    low, high = tails * np.exp(ends.clip(np.log(GROSS), np.log(NO_CLIP))).reshape(2, -1)
    if earlier:
        before = np.stack([earlier.clip_low, earlier.clip_high]) * earlier.unit + earlier.median
        before = (before - scaler.median) / scaler.unit
        low, high = np.minimum(low, before[0]), np.maximum(high, before[1])
    return replace(scaler, clip_low=low, clip_high=high)


def _tail_cells(scaler: Scaler, values: Matrix) -> tuple[Array, Array]:
    """Each tail cell's side (its column, plus the width if it is high), and its size in tails."""
    width, found = len(scaler.source), []
    nearest = min(scaler.tail_high.min(), -scaler.tail_low.max())
    for block in row_blocks(values, CACHE_CELLS):
        z = scaler.z_scores(values[block])
        far = scaler.beyond(z, nearest)
        columns, cells = locate(z, far)[1], stored(z)[far]
        sizes = scaler.in_tails(cells, columns)
        found.append(((columns + width * (cells > 0))[sizes > 1], sizes[sizes > 1]))
    sides, sizes = map(np.concatenate, zip(*found, strict=True))
    # Most tails end so soon that the least bound leaves them room, and need no sorting.
    is_long = (
        np.bincount(
            sides[sizes > GROSS / np.exp(_HEADROOM * _USUAL_HEAVINESS)], minlength=2 * width
        )
        > 0
    )
    return sides[is_long[sides]], sizes[is_long[sides]]


def clean(values: Matrix, scaler: Scaler) -> Cleaned:
    z = scaler.z_scores(values)
    count, width = z.shape
    try:
        unusual = scaler.beyond(z, scaler.least_clip)
    except ValueError as error:
        raise DataError(str(error)) from None
    rows, columns = locate(z, unusual)
    cells = stored(z)[unusual]
    missing = np.isnan(cells)
    gross = (cells < scaler.clip_low[columns]) | (cells > scaler.clip_high[columns])
    lost = missing | gross
    is_gross = np.bincount(rows[gross], minlength=count) >= max(2, _GROSS_ROW_SHARE * width)
    kept = ~is_gross & ~scaler.is_empty(values, np.bincount(rows[lost], minlength=count))
    gaps = unusual[lost]
    if not kept.all():
        stored(z)[gaps] = np.nan
        z = z[np.flatnonzero(kept)]
        gaps = np.flatnonzero(np.isnan(stored(z)))
    stored(z)[gaps] = 0
    counts = (np.bincount(columns[which], minlength=width) for which in (gross, missing))
    return Cleaned(
        scaler, values.dtype == np.float32, z, gaps, kept, np.flatnonzero(is_gross), *counts
    )
