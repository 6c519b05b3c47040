"""Facts about a table's cells that the contract's rules need, beyond those in its profile."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rankfold.core.model.cells import Array, dense
from rankfold.tables.blocks import Block
from rankfold.tables.dataset import Dataset
from rankfold.tables.profile import Profile, Tail

_ALIEN_CODE = -99
"""Among values that are never negative, a code from here down stands out even if it is near."""
_LONG_TAIL = 5
"""A column has one if its top value is this many times as far from the mean as its least."""
_TOP_CODE_REACH = 10
"""A long tail that comes within this factor of a whole number may well have been cut off there."""
_LEAST_TOTAL = 20
"""Whole numbers up to this add up by chance."""
_TOTAL_TOLERANCE = 1e-3
"""Totals are often rounded, or summed before their terms were."""
_LEAST_ROWS_WITH_TOTAL = 4
"""With fewer, the last row is the sum of the others by chance."""
_LEAST_SUMS = 2
"""One column may end in its sum by chance."""


@dataclass(frozen=True)
class SuspectCodes:
    """For each column, a value like -999 that lies far from all its others."""

    value: Array
    count: Array
    first_row: Array
    may_be_real: Array
    """It may be a top code, as 99999 stands for "that or more" in a census."""

    @classmethod
    def of(cls, profile: Profile, exempt: Array) -> "SuspectCodes":
        def inner(tail: Tail) -> Array:
            return np.where(tail.repeats, tail.next, tail.end)

        low, high = inner(profile.bottom), -inner(profile.top)
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            spread = np.where((high > low) & ~exempt, high - low, np.nan)
            alien = (profile.low <= _ALIEN_CODE) & (low >= 0) & (spread > 0)
            below = profile.bottom.repeats * ((low - profile.low > spread) | alien)
            above = profile.top.repeats * (profile.high - high > spread)
            others = profile.rows - profile.gaps.count - profile.broken - above
            mean = (profile.total - above * profile.high) / others
            is_cut_off = (high - mean > _LONG_TAIL * (mean - low)) & (profile.high % 1 == 0)
            is_cut_off &= profile.high < _TOP_CODE_REACH * high
        lower = (below >= above) | (is_cut_off & (below > 0))
        return cls(
            np.where(lower, profile.low, profile.high),
            np.where(lower, below, above),
            np.where(lower, profile.bottom.first_row, profile.top.first_row),
            is_cut_off & ~lower,
        )


def ends_in_total(profile: Profile) -> Array:
    """True for one column, if in most columns the last row is the sum of the rows above."""
    last = profile.last_row
    with np.errstate(invalid="ignore"):
        telling = np.isfinite(last) & ((np.abs(last) > _LEAST_TOTAL) | (last % 1 > 0))
        sums = telling & (np.abs(profile.total - 2 * last) <= _TOTAL_TOLERANCE * np.abs(last))
    enough = sums.sum() >= max(_LEAST_SUMS, telling.sum() / 2)
    found = profile.rows >= _LEAST_ROWS_WITH_TOTAL and enough
    return found & (np.arange(len(last)) == sums.argmax())


def unknown_levels(dataset: Dataset) -> tuple[Array, Array]:
    """For each feature, how many rows hold a rare or unseen level, and the first of them."""
    levels = dataset.inputs.levels
    counts, rows = np.zeros((2, len(dataset.features)), int)
    last = np.array(
        [len(levels[name]) - 1 if name in levels else np.inf for name in dataset.features]
    )
    if len(columns := np.flatnonzero(dataset.profile.high > last)):
        counts[columns], rows[columns] = beyond(dataset, columns, last[columns], above=True)
    return counts, rows


def beyond(dataset: Dataset, columns: Array, bounds: Array, above: bool) -> tuple[Array, Array]:
    """For each of these features, how many values lie beyond its bound, and the first one's row."""
    names = [dataset.features[column] for column in columns]
    return dataset.map_merge(partial(_beyond, bounds, above), _merge, "Checking ranges", names)


def _beyond(bounds: Array, above: bool, start: int, block: Block) -> tuple[Array, Array]:
    values = dense(block.values)
    found = (values > bounds if above else values < bounds) & np.isfinite(values)
    return found.sum(axis=0), start + found.argmax(axis=0)


def _merge(first: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    return first[0] + later[0], np.where(first[0], first[1], later[1])
