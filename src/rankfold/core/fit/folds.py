"""Which rows are held out together, and how many independent rows a table is worth."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, dense, is_sparse, row_blocks
from rankfold.core.model.projection import ROUNDING
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.autocorrelation import (
    MOST_AUTOCORRELATION,
    autocorrelation_of,
    rows_compared,
    series_of,
    step_sizes,
)
from rankfold.core.stats.sampling import Sample
from rankfold.errors import DataError

_RUNS_PER_FOLD = 4
"""Twenty runs in all: a class of a tenth of the rows spans two folds at least."""
_WANDERING = 0.3
"""From this autocorrelation on, a row says enough about the next to flatter a short run."""
_RUN_IN_MEMORIES = 10
"""A run lasts this many times as long as rows remember each other, so its ends hardly count."""
_MEDIAN_COLUMNS = 1_000
"""So many columns give the median of all, however wide the table is."""
_GAP_KEY = 1e3 * np.pi
"""Stands for a gap when rows are compared: no z-score is likely to equal it."""
_GLANCED_COLUMNS = 8
"""Even at two digits each, so many numbers rarely agree by chance."""
_PAIRS_TRIED = 200
"""Random pairs of rows, which show how often two cells of a column are equal by chance."""
_CHANCE_COPIES = 0.01
"""If chance alone gives a row a twin more often than this, equal rows are no copies."""


@dataclass(frozen=True)
class FoldPlan:
    """Folds are made of long runs of rows, so that neighbours in time do not vouch for each other.

    Each has several runs, so that a table sorted by class does not hold out a whole class.
    """

    count: int
    rows: int
    runs: int = _RUNS_PER_FOLD
    assigned: Array | None = None
    """The fold of every row, where groups or copies had to be kept together."""

    def of(self, positions: Array) -> Array:
        if self.assigned is not None:
            return self.assigned.take(positions)
        runs = min(self.count * self.runs, self.rows)
        return positions * runs // self.rows % self.count


@dataclass(frozen=True)
class EffectiveSize:
    """How far rows repeat one another."""

    distinct: float
    """The share of rows that is left once copies are counted once."""
    autocorrelation: Array
    """Per column: the correlation of a row with its neighbour in time, or in its group."""
    group_size: float | None

    def inflation(self, autocorrelation: Array) -> Array:
        """By what factor the variance of a mean exceeds that among independent rows.

        For a correlation between two columns, pass the product of their autocorrelations.
        """
        if self.group_size is not None:
            return 1 + (self.group_size - 1) * autocorrelation
        return (1 + autocorrelation) / (1 - autocorrelation) / self.distinct


def plan_folds(
    sample: Sample, scaler: Scaler, count: int, groups: Array | None
) -> tuple[FoldPlan, EffectiveSize, Array | None]:
    """Also gives a label for each sampled row, if some of them belong together."""
    rows = sample.table_rows
    copies = _copies(sample.values, scaler)
    sizes, drawn = np.bincount(copies), len(copies)
    repeats = (sizes * (sizes - 1)).sum() / max(drawn * (drawn - 1), 1) * (rows - 1)
    distinct = 1 / (1 + repeats)
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() == 0:
            raise DataError("All rows are in one group; cross-validation needs at least two.")
        labels = groups[sample.positions]
        order = np.argsort(labels, kind="stable")[: rows_compared(scaler)]
        autocorrelation = autocorrelation_of(series_of(sample.values[order], scaler))
        size = float(np.square(np.bincount(groups)).sum() / rows)
        return (
            _keep_together(groups, count),
            EffectiveSize(distinct, autocorrelation, size),
            labels,
        )
    if sample.is_whole and 1 < len(sizes) < rows:
        originals = np.sort(np.unique(copies, return_index=True)[1])[: rows_compared(scaler)]
        series = series_of(sample.values[originals], scaler)
        plan = _keep_together(copies, count, _runs(series, len(sizes) / count))
        return plan, EffectiveSize(distinct, autocorrelation_of(series), None), copies
    series = series_of(sample.stretch, scaler)
    plan = FoldPlan(min(count, rows), rows, _runs(series, rows / count))
    return plan, EffectiveSize(distinct, autocorrelation_of(series), None), None


def _runs(series: Array, fold_rows: float) -> int:
    """Fewer and longer runs where rows wander, so that a run outlasts their memory.

    In a series that wanders, two steps go further than one. In a sorted table they do not.
    """
    if len(series) < _RUN_IN_MEMORIES:
        return _RUNS_PER_FOLD
    some = series[:, :: series.shape[1] // _MEDIAN_COLUMNS + 1]
    one, two = step_sizes(some, 1), step_sizes(some, 2)
    memory = float(
        np.clip(np.median((two + ROUNDING) / (one + ROUNDING)) - 1, 0, MOST_AUTOCORRELATION)
    )
    if memory < _WANDERING:
        return _RUNS_PER_FOLD
    return int(
        np.clip(fold_rows * (1 - memory) / (1 + memory) / _RUN_IN_MEMORIES, 1, _RUNS_PER_FOLD)
    )


def _keep_together(labels: Array, count: int, runs: int = _RUNS_PER_FOLD) -> FoldPlan:
    """Groups take the place of rows, in the order in which they first appear."""
    _, first, group = np.unique(labels, return_index=True, return_inverse=True)
    by_group = FoldPlan(min(count, len(first)), len(first), runs)
    # Where each group is a run of its own, their order means nothing, and so it does not count.
    order = np.argsort(np.argsort(first)) if len(first) > count * runs else np.arange(len(first))
    folds = by_group.of(order).astype(np.int8)
    return FoldPlan(by_group.count, len(labels), runs, folds[group])


def _differ_at_a_glance(values: Matrix, scaler: Scaler) -> bool:
    """In most tables a few numbers already tell every row from every other."""
    if is_sparse(values):
        return False
    some = np.arange(scaler.numbers)[:: scaler.numbers // _GLANCED_COLUMNS + 1]
    with np.errstate(over="ignore"):
        z = (values[:, scaler.source[some]] - scaler.median[some]) / scaler.unit[some]
    return len(np.unique(_keys(z))) == len(z)


def _keys(z: Matrix) -> Array:
    """A number for each row, which equal rows share."""
    mix = np.random.default_rng(0).uniform(1, 2, z.shape[1])
    if is_sparse(z):
        z.data = np.fmin(z.data, _GAP_KEY)
        return z @ mix
    # Not a matrix product, whose rounding depends on where the row stands.
    return (np.fmin(z, _GAP_KEY, order="C") * mix).sum(axis=1)


def _copies(values: Matrix, scaler: Scaler) -> Array:
    """A label for each row, shared by rows that are copies of each other."""
    rng = np.random.default_rng(0)
    rows = values.shape[0]
    if _differ_at_a_glance(values, scaler):
        return np.arange(rows)
    keys = [_keys(scaler.z_scores(values[block])) for block in row_blocks(values, CACHE_CELLS)]
    labels: Array = np.unique(np.concatenate(keys), return_inverse=True)[1]
    if labels.max() + 1 < rows:
        # With few distinct values in every column, equal rows come by chance and are no copies.
        one, other = (dense(values[rng.integers(rows, size=_PAIRS_TRIED)]) for _ in range(2))
        differ = np.abs(one - other) > 0
        if rows * np.prod(1 - differ.mean(axis=0)) > _CHANCE_COPIES:
            return np.arange(rows)
    return labels
