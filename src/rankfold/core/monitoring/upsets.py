"""Find the periods of a history that the rest of it does not explain.

Each part of the history is judged by a model of the rows that lie well away from it in time. An
upset is then unknown to its own judge, however long it lasts, while a common mode is known.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from rankfold.core.model.cells import CACHE_CELLS, Array, row_blocks
from rankfold.core.model.contributions import CAUSES
from rankfold.core.monitoring.time_order.timeline import spans
from rankfold.core.monitoring.time_order.wander import Wander
from rankfold.core.stats.autocorrelation import CLIP
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.factor_analysis import LEAST_NOISE
from rankfold.core.stats.whitening import inverse_of

LEAST_ROWS = 100
"""A shorter history cannot show what is usual."""
_PARTS, _REACH = 20, 3
"""A part's judge has seen neither it nor three parts on each side: no upset of up to 15%."""
_MOST_SET_ASIDE = 0.2
"""Of the history: 15%, and room for the edges. More than that is how the process behaves."""
_ROUNDS = 3
"""A large upset hides smaller ones, which show once the judges no longer see it."""
_MOST_COLUMNS, _ROWS_PER_COLUMN = 64, 6
"""The judges look at so many columns, those that change most with time, to stay quick and sure."""
_SMOOTHING = 11
"""Rows in a running median, so that it takes six abnormal rows close together to make a period."""
_DEVIATIONS = 5.0
"""An upset lifts the smoothed logarithm of the distance by this many of its robust deviations..."""
_LEAST_EXCESS = 25.0
"""...and the distance by this much: five standard deviations, or a mode in under 4% of the rows."""
_EDGE = 0.5
"""A period reaches as far as its rows stay above this share of that threshold."""
_CHANCE = 5.0
"""In standard errors: the autocorrelation of independent rows exceeds it in no column."""
_LEAST_PAIRS = 3.0
"""The root of the pairs of neighbours behind an autocorrelation. Chance gives a few."""
_UNMISTAKABLE = 0.8
"""Where rows are not in time, a period has this share of abnormal rows. A long tail has not."""
_VISITS, _COMMON = 3, 0.1
"""A mode recurs if it comes this often, or twice and in this share of the rows."""
_ALIKE = 0.5
"""Two periods are one mode if they lie within this share of their way from normal."""
_STOPPED = 50.0
"""Z-scores. A state this far out is a shutdown, and would swamp the model even if it recurs."""
_SPIKE = 10.0
"""In z-scores. One smaller cell in a hundred no more than doubles a column's variance."""
_MOST_BREAKS, _EVEN = 20, 0.65
"""A history has its stops and changes of grade. Apart from so many, its steps are even: their mean
is over 0.7 of their root mean square in real plants, and under 0.6 in most stacks."""
_FALSE_PERIODS = 1e-3
"""The share of tables of independent rows in which chance may make a period."""
_MAD_IN_DEVIATIONS = 0.6745
"""Of a normal distribution."""
_FAR = 100.0
"""Z-scores are cut off here, so that a gross error leaves the judges' matrices solvable."""


@dataclass(frozen=True)
class Upset:
    first: int
    end: int
    columns: Array
    """The z-scores that it shows in most."""


def change_with_time(z: Array) -> Array:
    """Per column: the autocorrelation of its values or of their sizes, over what chance gives.

    Where this is below 1 in every column, the table holds no period of any kind.
    """
    blocks = row_blocks(z.T, CACHE_CELLS)
    return np.concatenate(on_all_cores(lambda columns: _change(z[:, columns]), blocks, z.size))


def _change(z: Array) -> Array:
    clipped, found = z.clip(-CLIP, CLIP), []
    clipped[np.isnan(clipped)] = 0
    for series in (clipped, np.abs(clipped)):
        series -= series.mean(axis=0)
        pairs = series[1:] * series[:-1]
        sums, tiny = pairs.sum(axis=0), np.finfo(float).eps
        correlation = sums / (np.einsum("ij,ij->j", series, series) + tiny)
        support = sums / np.sqrt(np.einsum("ij,ij->j", pairs, pairs) + tiny)
        found.append(np.minimum(correlation * np.sqrt(len(z)) / _CHANCE, support / _LEAST_PAIRS))
    return np.maximum(*found)


def lone_spikes(z: Array) -> Array:
    """Far cells between two that are not. Left in, they would widen the judges past any upset."""
    far = np.pad(np.abs(z) > _SPIKE, ((1, 1), (0, 0)))
    return np.asarray(far[1:-1] & ~far[:-2] & ~far[2:])


def is_stacked(z: Array) -> bool:
    """Whether complete rows are many short series end to end, such as one for each country.

    Those break off again and again, and one that lies far out is no upset.
    """
    z = z.clip(-CLIP, CLIP)
    # A spike is no break: the rows on both sides of it agree.
    short, long = z[2:-1] - z[1:-2], z[3:] - z[:-3]
    steps = np.minimum(np.abs(short), np.abs(long))
    sizes = (steps / np.maximum(steps.mean(axis=0), LEAST_NOISE)).sum(axis=1)
    sizes = np.sort(sizes[sizes > 0])[:-_MOST_BREAKS]
    return bool(sizes.sum() ** 2 < _EVEN**2 * len(sizes) * (sizes @ sizes))


def find_upsets(z: Array, is_in_time: bool) -> list[Upset]:
    """`z` is complete, and in order. The upsets are too."""
    count = min(_MOST_COLUMNS, len(z) // _ROWS_PER_COLUMN)
    columns = np.argsort(-change_with_time(z), kind="stable")[:count]
    z = z[:, columns].clip(-_FAR, _FAR)
    # Two upsets of one kind would vouch for each other, so what is plainly far out is suspect.
    suspect = _smoothed(np.abs(z).max(axis=1)) > CLIP
    suspect &= suspect.mean() <= _MOST_SET_ASIDE
    for _ in range(_ROUNDS):
        distances, residuals = _judged(z, suspect)
        before, suspect = suspect, _periods(distances, len(columns), is_in_time)
        if np.array_equal(suspect, before):
            break
    upsets = []
    for first, end in _without_modes(z, spans(suspect)):
        sizes = np.median(np.abs(residuals[first:end]), axis=0)
        worst = np.argsort(-sizes)[:CAUSES]
        is_large = sizes >= sizes.max() / 2
        blamed = worst.compress(is_large[worst])
        upsets.append(Upset(first, end, columns[blamed]))
    return upsets


def _without_modes(z: Array, periods: list[tuple[int, int]]) -> list[tuple[int, int]]:
    centres = np.array([np.median(z[first:end], axis=0) for first, end in periods])
    shares = np.array([end - first for first, end in periods]) / len(z)

    def recurs(centre: Array) -> bool:
        alike = np.linalg.norm(centres - centre, axis=1) <= _ALIKE * np.linalg.norm(centre)
        often = alike.sum() >= _VISITS or (alike.sum() > 1 and shares[alike].sum() >= _COMMON)
        return bool(often and np.abs(centre).max() < _STOPPED)

    return [span for span, centre in zip(periods, centres, strict=True) if not recurs(centre)]


def _smoothed(series: Array) -> Array:
    windows = sliding_window_view(np.pad(series, _SMOOTHING // 2, "reflect"), _SMOOTHING)
    return np.median(windows, axis=1)


def _judged(z: Array, suspect: Array) -> tuple[Array, Array]:
    """Each row's distance, and its cells' standardized leave-one-out residuals."""
    part = np.arange(len(z)) * _PARTS // len(z)
    distances, residuals = np.empty(len(z)), np.empty_like(z)
    for judged in range(_PARTS):
        rows = z[(np.abs(part - judged) > _REACH) & ~suspect]
        mean = rows.mean(axis=0)
        rows -= mean
        covariance = rows.T @ rows / len(rows)
        # A column that is still in these rows is judged in its own unit.
        variances = covariance.diagonal()
        covariance += np.diag(np.where(variances > LEAST_NOISE, LEAST_NOISE * variances, 1))
        precision = inverse_of(covariance)
        wander = Wander.of(rows, rows @ precision / precision.diagonal())
        covariance += wander.loadings @ wander.loadings.T + np.diag(wander.noise**2)
        precision = inverse_of(covariance)
        own = z[part == judged] - mean
        pulls = own @ precision
        fresh = len(rows) / max(len(rows) - z.shape[1] - 2, 1)
        distances[part == judged] = np.einsum("ij,ij->i", pulls, own) / fresh
        residuals[part == judged] = pulls / np.sqrt(precision.diagonal())
    return distances, residuals


def _periods(distances: Array, columns: int, is_in_time: bool) -> Array:
    """A truth value for each row. The worst periods come first, while there is room."""
    logs = np.log(np.maximum(distances, LEAST_NOISE))
    smooth = _smoothed(logs)
    usual = np.median(smooth)
    # From the lower half alone, which upsets do not reach.
    spread = np.median(usual - smooth[smooth <= usual]) / _MAD_IN_DEVIATIONS
    rise = max(_DEVIATIONS * spread, np.log(max(columns, np.exp(usual)) + _LEAST_EXCESS) - usual)
    abnormal, raised = logs > usual + rise, smooth > usual + _EDGE * rise
    for first, end in spans(~raised):
        raised[first:end] = end - first < _SMOOTHING and first > 0 and end < len(raised)

    found = np.zeros(len(logs), bool)
    for first, end in sorted(spans(raised), key=lambda span: -smooth[slice(*span)].max()):
        count = abnormal[first:end].sum()
        # In a long-tailed table, unusual rows now and then fall together.
        elsewhere = (abnormal.sum() - count + 1) / (len(logs) - (end - first) + 1)
        is_chance = bdtrc(count - 1, end - first, elsewhere) * len(logs) > _FALSE_PERIODS
        is_plain = is_in_time or count >= _UNMISTAKABLE * (end - first)
        # An upset begins and ends gradually, so the abnormal rows just outside it go too.
        near = np.arange(max(first - _SMOOTHING, 0), min(end + _SMOOTHING, len(logs)))
        near = near[abnormal[near]]
        rows = slice(near.min(initial=first), near.max(initial=end - 1) + 1)
        fits = found.sum() + rows.stop - rows.start <= _MOST_SET_ASIDE * len(logs)
        if smooth[first:end].max() > usual + rise and not is_chance and is_plain and fits:
            found[rows] = True
    return found
