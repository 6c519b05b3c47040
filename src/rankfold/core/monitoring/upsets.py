"""Find the periods of a history that the rest of it does not explain.

Each part of the history is judged by a model of the rows that lie well away from it in time. An
upset is then unknown to its own judge, however long it lasts, while a mode that recurs is known.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from rankfold.core.model.cells import Array
from rankfold.core.model.contributions import CAUSES
from rankfold.core.monitoring.time_order.timeline import spans
from rankfold.core.monitoring.time_order.wander import Wander
from rankfold.core.stats.autocorrelation import CLIP, lagged_correlation
from rankfold.core.stats.factor_analysis import LEAST_NOISE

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
    clipped = np.nan_to_num(z.clip(-CLIP, CLIP))
    found = [lagged_correlation(each - each.mean(axis=0)) for each in (clipped, np.abs(clipped))]
    result: Array = np.maximum(*found) * np.sqrt(len(z)) / _CHANCE
    return result


def find_upsets(z: Array) -> list[Upset]:
    """`z` is complete, and in time order. The upsets are too."""
    count = min(_MOST_COLUMNS, len(z) // _ROWS_PER_COLUMN)
    columns = np.argsort(-change_with_time(z), kind="stable")[:count]
    z = z[:, columns].clip(-_FAR, _FAR)
    suspect, found = np.zeros(len(z), bool), []
    for _ in range(_ROUNDS):
        distances, residuals = _judged(z, suspect)
        found, before, suspect = _periods(distances, len(columns)), suspect, np.zeros(len(z), bool)
        for first, end in found:
            suspect[first:end] = True
        if np.array_equal(suspect, before):
            break
    upsets = []
    for first, end in sorted(found):
        sizes = np.median(np.abs(residuals[first:end]), axis=0)
        worst = np.argsort(-sizes)[:CAUSES]
        upsets.append(Upset(first, end, columns[worst[sizes[worst] >= sizes.max() / 2]]))
    return upsets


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
        precision = np.linalg.inv(covariance)
        wander = Wander.of(rows, rows @ precision / precision.diagonal())
        covariance += wander.loadings @ wander.loadings.T + np.diag(wander.noise**2)
        precision = np.linalg.inv(covariance)
        own = z[part == judged] - mean
        pulls = own @ precision
        fresh = len(rows) / max(len(rows) - z.shape[1] - 2, 1)
        distances[part == judged] = np.einsum("ij,ij->i", pulls, own) / fresh
        residuals[part == judged] = pulls / np.sqrt(precision.diagonal())
    return distances, residuals


def _periods(distances: Array, columns: int) -> list[tuple[int, int]]:
    """The worst first, and no more of them than `_MOST_SET_ASIDE` allows."""
    logs = np.log(np.maximum(distances, LEAST_NOISE))
    windows = sliding_window_view(np.pad(logs, _SMOOTHING // 2, "reflect"), _SMOOTHING)
    smooth = np.median(windows, axis=1)
    usual = np.median(smooth)
    # From the lower half alone, which upsets do not reach.
    spread = np.median(usual - smooth[smooth <= usual]) / _MAD_IN_DEVIATIONS
    rise = max(_DEVIATIONS * spread, np.log(max(columns, np.exp(usual)) + _LEAST_EXCESS) - usual)
    raised = smooth > usual + _EDGE * rise
    for first, end in spans(~raised):
        raised[first:end] = end - first < _SMOOTHING and first > 0 and end < len(raised)
    peaks = {span: smooth[slice(*span)].max() for span in spans(raised)}
    abnormal = logs > usual + rise
    scattered = (abnormal[~raised].sum() + 1) / ((~raised).sum() + 1)

    def is_no_chance(first: int, end: int) -> bool:
        """In a long-tailed table, unusual rows now and then fall together."""
        chance = bdtrc(abnormal[first:end].sum() - 1, end - first, scattered)
        return bool(chance * len(logs) < _FALSE_PERIODS)

    periods, room = [], _MOST_SET_ASIDE * len(distances)
    for first, end in sorted(peaks, key=peaks.__getitem__, reverse=True):
        if peaks[first, end] > usual + rise and end - first <= room and is_no_chance(first, end):
            # An upset begins and ends gradually, so the abnormal rows just outside it go too.
            near = np.arange(max(first - _SMOOTHING, 0), min(end + _SMOOTHING, len(logs)))
            near = near[abnormal[near]]
            periods.append((int(near.min(initial=first)), int(near.max(initial=end - 1)) + 1))
            room -= end - first
    return periods
