"""Alarm limits: learned from held-out rows, or from the textbook's formulas."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri, ndtri

from rankfold.core.model.cells import (
    CACHE_CELLS,
    Array,
    Matrix,
    locate,
    row_blocks,
    stored,
    stored_cells,
)
from rankfold.core.model.monitor import Limits
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.sampling import spread_positions

_FIRST_BAND = 3.0
"""In tails: five standard deviations of a normal column, which none of its cells reaches."""
_NORMAL_TAIL = 1.6
"""No column's tail is fewer z-scores than this."""
_LEAST_SPIKED_ROWS = 3
"""Fewer spiked rows are accidents, and say nothing of what a source will do next."""
_TAIL_SPIKES = 0.25
"""Of the false-alarm rate: so many of the smallest spikes may be a tail's end, and no errors."""
_SPIKE_ROOM = 1.5
"""The same error, such as a code for "no reading", is somewhat smaller in some other column."""
_LEAST_TAIL_ROWS, _TAIL_IN_RATES = 10, 3
"""A tail is fitted to so many rows at least, and to this many times those past the limit."""
_MOST_KEPT = 100_000
"""Held-out rows that updates carry along: a thousand of them lie past a 1% limit."""
_COMMON = 0.1
"""A rate above this lies in the body of a distribution, where a plain quantile is steady."""
_LONGEST_REACH = 50
"""A logarithm: keeps a limit finite, however heavy the tail of a handful of rows looks."""
_LEAST_POWER = 1e-3
"""Jackson and Mudholkar's power would turn negative on very uneven eigenvalues."""


@dataclass(frozen=True)
class HeldOut:
    """Statistics of rows under models that never saw them, less the usual excess of new rows."""

    t2: Array
    q: Array
    distance: Array
    spiked: float
    """The share of rows with an alarm for spikes or gross errors, which are not among these."""

    def mixed(self, other: "HeldOut", other_share: float) -> "HeldOut":
        """As many rows of each as their shares allow."""
        shares = np.array([1 - other_share, other_share]).clip(np.finfo(float).eps)
        sizes = np.array([len(self.t2), len(other.t2)])
        counts = np.minimum(
            np.ceil(shares * (sizes / shares)[sizes > 0].min(initial=_MOST_KEPT)), sizes
        )
        own, new = (
            np.stack([part.t2, part.q, part.distance])[:, spread_positions(size, int(count))]
            if size
            else np.empty((3, 0))
            for part, size, count in zip((self, other), sizes.tolist(), counts, strict=True)
        )
        t2, q, distance = np.hstack([own, new])
        return HeldOut(t2, q, distance, float(shares @ [self.spiked, other.spiked]))


def spike_limit(values: Matrix, scaler: Scaler) -> float:
    """Where the columns' own tails end and gross errors begin, in multiples of a tail.

    Even a heavy tail thins out: each band from x to 2x holds more cells than all that lie past
    it. The first band that does not is the gap before the spikes.
    """

    def far_cells(rows: slice) -> Array:
        z = scaler.z_scores(values[rows])
        unusual = scaler.beyond(z, _FIRST_BAND * _NORMAL_TAIL)
        return scaler.in_tails(stored(z)[unusual], locate(z, unusual)[1])

    blocks = row_blocks(values, CACHE_CELLS)
    sizes = np.concatenate(on_all_cores(far_cells, blocks, stored_cells(values)))
    edge = _FIRST_BAND
    while np.count_nonzero(sizes > edge) > 2 * np.count_nonzero(sizes > 2 * edge):
        edge *= 2
    return 2 * edge


def familiar_spike(smallest: Array, rate: float) -> float:
    """The size from which spikes raise no alarm, given each training row's smallest spike.

    A rare spike is news. Those of a source that keeps making them would swamp the stated rate.
    """
    sizes = np.sort(smallest[(smallest > 0) & np.isfinite(smallest)])
    if len(sizes) < max(_LEAST_SPIKED_ROWS, rate / 2 * len(smallest)):
        return np.inf
    return float(
        sizes[max(_LEAST_SPIKED_ROWS - 1, int(_TAIL_SPIKES * rate * len(smallest)))] / _SPIKE_ROOM
    )


def held_out_limits(
    held_out: HeldOut, inflation: float, rows: float, k: int, rate: float, spike: float
) -> Limits:
    """T2 gets at most half of the false alarms, and the distance gets the rest."""
    t2 = max(
        upper_quantile(held_out.t2, rate / 2) * t2_inflation(rows, k), t2_limit(rows, k, rate / 2)
    )
    by_t2 = held_out.t2 * t2_inflation(rows, k) > t2
    # Few rows cannot show that T2 leaves part of its half unused.
    within_reach = (held_out.t2 * t2_inflation(rows, k) > t2 / 2).any()
    left = rate - min((by_t2.sum() + within_reach) / (len(by_t2) + 2 / rate), rate / 2)
    distance = upper_quantile(held_out.distance[~by_t2], left) * float(inflation)
    return Limits(t2, upper_quantile(held_out.q, rate), distance, spike)


def textbook_limits(rows: float, k: int, discarded: Array, rate: float, spike: float) -> Limits:
    return Limits(t2_limit(rows, k, rate), q_limit(discarded, rate), np.inf, spike)


def upper_quantile(values: Array, rate: float) -> float:
    """The value that new rows exceed at `rate`.

    A power law is fitted to the largest values, which is steadier than the one that happens to
    stand at that rank, and reaches past the largest where rows are few.
    """
    count = min(max(round(_TAIL_IN_RATES * rate * len(values)), _LEAST_TAIL_ROWS), len(values) // 2)
    if count < 1:
        return float(np.finfo(np.float32).max)  # too few rows to call anything abnormal
    if rate > _COMMON:
        return float(np.quantile(values, 1 - rate))
    start, *tail = np.sort(values)[-count - 1 :]
    if start <= 0:
        return float(tail[-1])
    heaviness = np.log(np.array(tail) / start).mean()
    # The predictive form, which allows for the error in `heaviness`.
    reach = heaviness * count * (((count + 1) / ((len(values) + 1) * rate)) ** (1 / count) - 1)
    return float(start * np.exp(min(reach, _LONGEST_REACH)))


def t2_inflation(rows: float, k: int) -> float:
    return (rows + 1) / max(rows - k - 2, 1)


def t2_limit(rows: float, k: int, rate: float) -> float:
    """Hotelling's limit for a new observation."""
    spare = max(rows - k, 1)
    return float(k * (rows**2 - 1) / (rows * spare) * fdtri(k, spare, 1 - rate))


def q_limit(discarded: Array, rate: float) -> float:
    """Jackson and Mudholkar's limit, from the eigenvalues that were not kept."""
    if not discarded.any():
        return 0.0
    size = discarded.max()
    first, second, third = (np.sum((discarded / size) ** power) for power in (1, 2, 3))
    power = max(1 - 2 * first * third / (3 * second**2), _LEAST_POWER)
    normal = ndtri(1 - rate) * np.sqrt(2 * second) * power / first
    return float(
        size * first * (normal + 1 + second * power * (power - 1) / first**2) ** (1 / power)
    )
