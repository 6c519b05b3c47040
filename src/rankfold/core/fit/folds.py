"""Which rows are held out together, and how many independent rows a table is worth."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.cells import Array, Matrix, dense, is_sparse, row_blocks
from rankfold.core.model.scaler import Units
from rankfold.core.stats.autocorrelation import likeness_of, rows_compared, series_of, step_sizes
from rankfold.core.stats.sampling import Sample
from rankfold.errors import DataError

_RUNS_PER_FOLD = 4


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
        return np.asarray(positions * runs // self.rows % self.count)


@dataclass(frozen=True)
class Redundancy:
    """How far rows repeat one another."""

    distinct: float
    """The share of rows that is left once copies are counted once."""
    leaked: float
    """The share of held-out rows that has a copy in another fold."""
    likeness: Array
    """Per column: the correlation of a row with its neighbour in time, or in its group."""
    group_size: float | None

    def inflation(self, likeness: Array) -> Array:
        """By what factor the variance of a mean exceeds that among independent rows.

        For a correlation between two columns, pass the product of their likenesses.
        """
        if self.group_size is not None:
            return 1 + (self.group_size - 1) * likeness
        result: Array = (1 + likeness) / (1 - likeness) / self.distinct
        return result


def plan_folds(
    sample: Sample, units: Units, count: int, groups: Array | None
) -> tuple[FoldPlan, Redundancy, Array | None]:
    """Also gives a label for each sampled row, if some of them belong together."""
    rows = sample.table_rows
    copies = _copies(sample.values, units)
    sizes, drawn = np.bincount(copies), len(copies)
    repeats = (sizes * (sizes - 1)).sum() / max(drawn * (drawn - 1), 1) * (rows - 1)
    distinct = 1 / (1 + repeats)
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() == 0:
            raise DataError("All rows are in one group; cross-validation needs at least two.")
        labels = groups[sample.positions]
        order = np.argsort(labels, kind="stable")[: rows_compared(units)]
        likeness = likeness_of(series_of(sample.values[order], units))
        size = float(np.square(np.bincount(groups)).sum() / rows)
        return _keep_together(groups, count), Redundancy(distinct, 0, likeness, size), labels
    if sample.is_whole and 1 < len(sizes) < rows:
        originals = np.sort(np.unique(copies, return_index=True)[1])[: rows_compared(units)]
        series = series_of(sample.values[originals], units)
        plan = _keep_together(copies, count, _runs(series, len(sizes) / count))
        return plan, Redundancy(distinct, 0, likeness_of(series), None), copies
    series = series_of(sample.stretch, units)
    plan = FoldPlan(min(count, rows), rows, _runs(series, rows / count))
    return plan, Redundancy(distinct, 1 - distinct, likeness_of(series), None), None


def _runs(series: Array, fold_rows: float) -> int:
    """Fewer and longer runs where rows wander, so that a run outlasts their memory.

    In a series that wanders, two steps go further than one. In a sorted table they do not.
    """
    if len(series) < 10:
        return _RUNS_PER_FOLD
    one, two = step_sizes(series, 1), step_sizes(series, 2)
    memory = float(np.clip(np.median((two + 1e-20) / (one + 1e-20)) - 1, 0, 0.99))
    if memory < 0.3:
        return _RUNS_PER_FOLD
    return int(np.clip(fold_rows * (1 - memory) / (1 + memory) / 10, 1, _RUNS_PER_FOLD))


def _keep_together(labels: Array, count: int, runs: int = _RUNS_PER_FOLD) -> FoldPlan:
    """Groups take the place of rows, in the order in which they first appear."""
    _, first, group = np.unique(labels, return_index=True, return_inverse=True)
    by_group = FoldPlan(min(count, len(first)), len(first), runs)
    folds = by_group.of(np.argsort(np.argsort(first))).astype(np.int8)
    return FoldPlan(by_group.count, len(labels), runs, folds[group])


def _copies(values: Matrix, units: Units) -> Array:
    """A label for each row, shared by rows that are copies of each other."""
    rng = np.random.default_rng(0)
    rows = values.shape[0]
    mix = rng.uniform(1, 2, len(units.median))
    keys = np.empty(rows)
    for block in row_blocks(values, 100_000):
        deviations = units.deviations(values[block])
        if is_sparse(deviations):
            deviations.data = np.fmin(deviations.data, 1e3 * np.pi)
            keys[block] = deviations @ mix
        else:  # not a matrix product, whose rounding depends on where the row stands
            keys[block] = (np.fmin(deviations, 1e3 * np.pi, order="C") * mix).sum(axis=1)
    labels: Array = np.unique(keys, return_inverse=True)[1]
    if labels.max() + 1 < rows:
        # With few distinct values in every column, equal rows come by chance and are no copies.
        one, other = (dense(values[rng.integers(rows, size=200)]) for _ in range(2))
        differ = np.abs(one - other) > 0
        if rows * np.prod(1 - differ.mean(axis=0)) > 0.01:
            return np.arange(rows)
    return labels
