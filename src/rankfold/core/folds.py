"""Which rows are held out together, and how many independent rows a table is worth."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.sample import Sample
from rankfold.core.scoring.cells import Array, Matrix, dense, is_sparse, row_blocks
from rankfold.core.scoring.units import Units
from rankfold.core.taming import CLIP
from rankfold.errors import DataError

_RUNS_PER_FOLD = 4
_NEIGHBOUR_CELLS = 400_000


@dataclass(frozen=True)
class FoldPlan:
    """Folds are made of long runs of rows, so that neighbours in time do not vouch for each other.

    Each has several runs, so that a table sorted by class does not hold out a whole class.
    """

    count: int
    rows: int
    assigned: Array | None = None
    """The fold of every row, where groups or copies had to be kept together."""

    def of(self, positions: Array) -> Array:
        if self.assigned is not None:
            result: Array = self.assigned[positions]
            return result
        runs = min(self.count * _RUNS_PER_FOLD, self.rows)
        return positions * runs // self.rows % self.count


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
        order = np.argsort(groups[sample.positions], kind="stable")
        likeness = likeness_of(sample.values[order[: _neighbours(units)]], units)
        size = float(np.square(np.bincount(groups)).sum() / rows)
        redundancy = Redundancy(distinct, 0, likeness, size)
        return _keep_together(groups, count), redundancy, groups[sample.positions]
    if sample.is_whole and 1 < len(sizes) < rows:
        originals = np.sort(np.unique(copies, return_index=True)[1])
        likeness = likeness_of(sample.values[originals[: _neighbours(units)]], units)
        return _keep_together(copies, count), Redundancy(distinct, 0, likeness, None), copies
    likeness = likeness_of(sample.stretch, units)
    plan = FoldPlan(min(count, rows), rows)
    return plan, Redundancy(distinct, 1 - distinct, likeness, None), None


def _neighbours(units: Units) -> int:
    return max(200, _NEIGHBOUR_CELLS // len(units.columns))


def _keep_together(labels: Array, count: int) -> FoldPlan:
    """Groups take the place of rows, in the order in which they first appear."""
    _, first, group = np.unique(labels, return_index=True, return_inverse=True)
    by_group = FoldPlan(min(count, len(first)), len(first))
    folds = by_group.of(np.argsort(np.argsort(first))).astype(np.int8)
    return FoldPlan(by_group.count, len(labels), folds[group])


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


def likeness_of(values: Matrix, units: Units) -> Array:
    """Each column's correlation with its own previous row; zero where that may be chance."""
    deviations = units.deviations(dense(values[: _neighbours(units)]))
    deviations = np.nan_to_num(deviations.clip(-CLIP, CLIP), copy=False)
    deviations -= deviations.mean(axis=0)
    lagged = np.einsum("ij,ij->j", deviations[1:], deviations[:-1])
    total = np.einsum("ij,ij->j", deviations, deviations)
    likeness = np.divide(lagged, total, out=np.zeros(len(total)), where=total > 0)
    return np.where(likeness > 2 / np.sqrt(len(deviations)), likeness.clip(0, 0.999), 0)
