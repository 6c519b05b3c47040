"""Tell gross errors from a long tail, and keep them from steering a fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rankfold.core.model.cells import Array, Matrix, is_sparse, locate, stored
from rankfold.core.model.scaler import NO_CLIP, Scaler
from rankfold.core.stats.quantiles import SortedColumns
from rankfold.errors import DataError

GROSS = 4.0
"""No cell within this many of its column's tails is an error: 6.6 deviations, if it is normal."""
_GROSS_ROW_SHARE = 0.2
"""A row with gross errors in this share of its columns is no sample of the same process."""
_USUAL_HEAVINESS, _USUAL_CELLS = 0.25, 4
"""Before its cells are seen a tail counts as a little heavier than normal (0.2), by this many."""
_IN_TAIL = 1 + 1e-9
"""Cells that tie with a tail's start are not in it, however they are rounded."""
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

    def only(self, rows: Array) -> "Cleaned":
        """With a copy of these rows of `z`, and their gaps. The rest still speaks of all rows."""
        z, gaps = _with_gaps(self.z, self.gaps, rows)
        return replace(self, z=z, gaps=gaps)

    def for_filling(self) -> "Cleaned":
        """If it has gaps, with its rows one after another in memory, for cores to share."""
        is_by_column = not is_sparse(self.z) and not self.z.flags.c_contiguous
        return self.only(np.arange(len(self.z))) if is_by_column and len(self.gaps) else self


def with_bounds(scaler: Scaler, ordered: SortedColumns, earlier: Scaler | None = None) -> Scaler:
    """The scaler, with bounds where each column's tails end in these rows, or did earlier.

    On a log scale, the step from a tail's i-th cell from the end to the next, times i, is about
    exponential, with the tail's heaviness as its mean (Renyi's representation, behind Hill's
    estimator). Going outwards, the first step far longer than that is the gap before the errors.
    """
    tails = np.stack([scaler.tail_low, scaler.tail_high])
    sides, sizes = _tail_cells(scaler, ordered)
    logs = np.log(sizes)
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


def _tail_cells(scaler: Scaler, ordered: SortedColumns) -> tuple[Array, Array]:
    """Each tail cell's side (its column, plus the width if it is high), and its size in tails.

    They are in order of side, and then outwards.
    """
    width = len(scaler.source)
    median = np.tile(scaler.median, 2)
    tails = np.append(scaler.tail_low, scaler.tail_high) * np.tile(scaler.unit, 2)
    by_side = ordered.only(np.tile(scaler.source, 2))

    def sizes_at(sides: Array, from_end: Array | int) -> Array:
        columns = by_side.only(sides)
        ranks = np.where(sides < width, from_end, columns.observed - 1 - from_end)
        with np.errstate(over="ignore"):
            sizes: Array = (columns.ranked(ranks) - median[sides]) / tails[sides]
        return sizes.clip(max=NO_CLIP)

    sides = np.flatnonzero(np.tile(np.arange(width) < scaler.numbers, 2) & (by_side.observed > 0))
    # Most tails end so soon that the least bound leaves them room.
    sides = sides[sizes_at(sides, 0) > GROSS / np.exp(_HEADROOM * _USUAL_HEAVINESS)]
    columns = by_side.only(sides)
    below = columns.count_below((median + tails)[sides, None])[:, 0]
    counts = np.where(sides < width, below, columns.observed - below).astype(np.intp)
    from_end = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
    sides = np.repeat(sides, counts)
    sizes = sizes_at(sides, from_end)
    return sides[sizes > _IN_TAIL], sizes[sizes > _IN_TAIL]


def _with_gaps(z: Matrix, gaps: Array, rows: Array) -> tuple[Matrix, Array]:
    """Some rows of z-scores whose gaps are zero, and where the gaps now are."""
    stored(z)[gaps] = np.nan
    some = z[rows]
    among = np.flatnonzero(np.isnan(stored(some)))
    stored(z)[gaps] = stored(some)[among] = 0
    return some, among


def clean(values: Matrix, scaler: Scaler) -> Cleaned:
    z = scaler.z_scores(values)
    count, width = z.shape
    try:
        unusual = scaler.beyond(z, scaler.least_clip)
    except ValueError as error:
        raise DataError(str(error)) from None
    rows, columns = locate(z, unusual)
    cells = stored(z)[unusual]
    far = np.flatnonzero(~np.isnan(cells))  # few, where gaps may be many
    cells, far_columns = cells[far], columns[far]
    is_gross = (cells < scaler.clip_low[far_columns]) | (cells > scaler.clip_high[far_columns])
    gross, real = far[is_gross], far[~is_gross]
    in_rows, in_columns = (
        partial(np.bincount, minlength=count),
        partial(np.bincount, minlength=width),
    )
    is_gross_row = in_rows(rows[gross]) >= max(2, _GROSS_ROW_SHARE * width)
    kept = ~is_gross_row & ~scaler.is_empty(values, in_rows(rows) - in_rows(rows[real]))
    gaps = np.delete(unusual, real) if len(real) else unusual
    stored(z)[gaps] = 0
    if not kept.all():
        z, gaps = _with_gaps(z, gaps, np.flatnonzero(kept))
    counts = in_columns(columns[gross]), in_columns(columns) - in_columns(far_columns)
    return Cleaned(
        scaler, values.dtype == np.float32, z, gaps, kept, np.flatnonzero(is_gross_row), *counts
    )
