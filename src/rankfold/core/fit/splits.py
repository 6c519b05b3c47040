"""Each fold's covariance, beside that of the rows outside it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from rankfold.core.model.cells import Array, Matrix, stored_cells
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
from rankfold.core.stats.eigen import Spectrum
from rankfold.core.stats.sketching import FOLD_STEPS, sketch, sketch_without_each

_PASSES = 25
"""A search of five splits goes over the covariance's cells about so many times."""


def moments_by_fold(z: Matrix, folds: Array, single: bool = False) -> dict[int, Moments]:
    present = np.flatnonzero(np.bincount(folds))
    if len(present) == 1:
        return {int(present[0]): Moments.of(z, single)}
    spans = {int(fold): _span(np.flatnonzero(folds == fold)) for fold in present}
    found = on_all_cores(lambda rows: Moments.of(z[rows], single), spans.values(), stored_cells(z))
    return dict(zip(spans, found, strict=True))


def _span(rows: Array) -> Array | slice:
    """Consecutive rows need no copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows


@dataclass(frozen=True)
class Split:
    fold: int
    training: Covariance
    held_out: Covariance


@dataclass(frozen=True)
class MatrixFolds:
    """A fold's training moments are the total less its own."""

    by_fold: dict[int, Moments]
    prior: Moments | None = None

    @cached_property
    def total(self) -> Moments:
        first, *others = [*self.by_fold.values(), *filter(None, [self.prior])]
        return reduce(Moments.absorb, others, first * 1)  # into a copy

    @property
    def rough(self) -> Moments:
        return self.total

    @property
    def judged(self) -> list[int]:
        """The folds that have rows outside them."""
        return sorted(fold for fold, own in self.by_fold.items() if self.total.rows > own.rows)

    @property
    def cells(self) -> int:
        """About how many a search of every split handles."""
        return _PASSES * self.total.products.size

    def split(self, fold: int) -> Split:
        return Split(fold, self.total - self.by_fold[fold], self.by_fold[fold])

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
        return pool(self.prior, self._own)

    @cached_property
    def rough(self) -> Covariance:
        """The total to six digits, for work that only counts components or starts a search."""
        if self._own.suits_float32:
            return pool(self.prior, self.stacked)
        return self.total

    @property
    def stacked(self) -> Stacked:
        """Its own rows, fold by fold."""
        return Stacked([*self._by_fold.values()])

    @cached_property
    def _own(self) -> RowCovariance:
        return RowCovariance(self.z, self.unseen)

    @cached_property
    def _by_fold(self) -> dict[int, RowCovariance]:
        kind = np.float32 if self._own.suits_float32 else np.float64

        def rows_of(fold: int) -> RowCovariance:
            rows = self.z[np.flatnonzero(self.folds == fold)]
            return RowCovariance(rows.astype(kind, copy=False), self.unseen)

        present = np.unique(self.folds).tolist()
        return dict(zip(present, on_all_cores(rows_of, present, stored_cells(self.z)), strict=True))

    @property
    def judged(self) -> list[int]:
        return list(self._by_fold) if self.prior or len(self._by_fold) > 1 else []

    @property
    def cells(self) -> int:
        return _PASSES * stored_cells(self.z)

    def split(self, fold: int) -> Split:
        others = [part for other, part in self._by_fold.items() if other != fold]
        training = pool(self.prior, Stacked(others)) if others else self.prior
        assert training
        return Split(fold, training, self._by_fold[fold])

    def projected(self, axes: Array) -> MatrixFolds:
        prior = projected_moments(self.prior, axes) if self.prior else None
        return MatrixFolds(moments_by_fold(self.z @ axes, self.folds), prior)


Folds = MatrixFolds | RowFolds


def training_components(
    folds: Folds, weights: Array, count: int, seed: int, hint: Array | None
) -> Callable[[Split], Spectrum]:
    """What gives the leading components of a split's training rows."""
    together = None
    if isinstance(folds, RowFolds) and folds.judged and not folds.prior:
        together = sketch_without_each(folds.stacked, weights, count, seed, hint)
    if together:
        return lambda split: together[folds.judged.index(split.fold)]
    return lambda split: sketch(split.training, weights, count, seed, hint, FOLD_STEPS)


def each_split[Merged](function: Callable[[Split], Merged], folds: Folds) -> dict[int, Merged]:
    """By fold."""
    found = on_all_cores(lambda fold: function(folds.split(fold)), folds.judged, folds.cells)
    return dict(zip(folds.judged, found, strict=True))
