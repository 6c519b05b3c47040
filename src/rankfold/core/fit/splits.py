"""Each fold's covariance, beside that of the rows outside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from rankfold.core.model.cells import BATCH_CELLS, Array, Matrix, stored_cells
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.covariance import (
    Covariance,
    Moments,
    Prior,
    RowCovariance,
    Stacked,
    pool,
    projected_moments,
)
from rankfold.core.stats.eigen import Spectrum, sketch

_LARGEST_VARIANCE = 1e12
"""Of z-scores whose sums of squares are far from overflowing float32."""


def moments_by_fold(z: Matrix, folds: Array, single: bool = False) -> dict[int, Moments]:
    present = np.flatnonzero(np.bincount(folds))
    if len(present) == 1:
        return {int(present[0]): Moments.of(z, single)}
    spans = {int(fold): _span(np.flatnonzero(folds == fold)) for fold in present}
    return {fold: Moments.of(z[rows], single) for fold, rows in spans.items()}


def _span(rows: Array) -> Array | slice:
    """Consecutive rows need no copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows


@dataclass(frozen=True)
class Split:
    fold: int
    training: Covariance
    held_out: Covariance

    def components(self, weights: Array, count: int, seed: int, hint: Array | None) -> Spectrum:
        """Of the training rows. They are most of all rows, so one step follows a hint of those."""
        return sketch(self.training, weights, count, seed, hint, hinted_steps=1)


@dataclass(frozen=True)
class MatrixFolds:
    """A fold's training moments are the total less its own."""

    by_fold: dict[int, Moments]
    prior: Moments | None = None

    @cached_property
    def total(self) -> Moments:
        return reduce(add, [*self.by_fold.values(), *filter(None, [self.prior])])

    @property
    def rough(self) -> Moments:
        return self.total

    def splits(self) -> Iterator[Split]:
        for fold, held_out in sorted(self.by_fold.items()):
            if self.total.rows > held_out.rows:
                yield Split(fold, self.total - held_out, held_out)

    def projected(self, axes: Array) -> "MatrixFolds":
        by_fold = {fold: projected_moments(each, axes) for fold, each in self.by_fold.items()}
        return MatrixFolds(by_fold, self.prior and projected_moments(self.prior, axes))


@dataclass(frozen=True)
class RowFolds:
    """Folds of a table that is too wide, or too short, for a matrix to be worth forming."""

    z: Matrix
    folds: Array
    unseen: Array
    prior: Prior | None = None

    @cached_property
    def total(self) -> Covariance:
        return pool(self.prior, RowCovariance(self.z, self.unseen))

    @cached_property
    def rough(self) -> Covariance:
        """The total to six digits, for work that only counts components or starts a search."""
        return (
            pool(self.prior, Stacked([*self._by_fold.values()])) if self._is_large else self.total
        )

    @cached_property
    def _is_large(self) -> bool:
        """Then products are bound by memory, and float32 halves their time."""
        return stored_cells(self.z) > BATCH_CELLS and self.total.variances.max() < _LARGEST_VARIANCE

    @cached_property
    def _by_fold(self) -> dict[int, RowCovariance]:
        z = self.z.astype(np.float32) if self._is_large else self.z
        return {
            fold: RowCovariance(z[np.flatnonzero(self.folds == fold)], self.unseen)
            for fold in np.unique(self.folds).tolist()
        }

    def splits(self) -> Iterator[Split]:
        for fold, held_out in self._by_fold.items():
            if others := [part for other, part in self._by_fold.items() if other != fold]:
                yield Split(fold, pool(self.prior, Stacked(others)), held_out)
            elif self.prior:
                yield Split(fold, self.prior, held_out)

    def projected(self, axes: Array) -> MatrixFolds:
        prior = projected_moments(self.prior, axes) if self.prior else None
        return MatrixFolds(moments_by_fold(self.z @ axes, self.folds), prior)


Folds = MatrixFolds | RowFolds


def each_split[Merged](function: Callable[[Split], Merged], folds: Folds) -> dict[int, Merged]:
    """By fold."""
    cells = stored_cells(folds.z) if isinstance(folds, RowFolds) else 0
    return dict(on_all_cores(lambda split: (split.fold, function(split)), folds.splits(), cells))
