"""Each fold's covariance, beside that of the rows outside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from rankfold.core.model.cells import Array, Matrix
from rankfold.core.stats.covariance import (
    Covariance,
    Moments,
    Prior,
    RowCovariance,
    pool,
    projected_moments,
)


def moments_by_fold(z: Matrix, folds: Array) -> dict[int, Moments]:
    present = np.flatnonzero(np.bincount(folds))
    if len(present) == 1:
        return {int(present[0]): Moments.of(z)}
    return {int(fold): Moments.of(z[np.flatnonzero(folds == fold)]) for fold in present}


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
        return reduce(add, [*self.by_fold.values(), *filter(None, [self.prior])])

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

    def splits(self) -> Iterator[Split]:
        for fold in np.unique(self.folds):
            inside = self.folds == fold
            held_out = RowCovariance(self.z[np.flatnonzero(inside)], self.unseen)
            if not inside.all():
                training = RowCovariance(self.z[np.flatnonzero(~inside)], self.unseen)
                yield Split(int(fold), pool(self.prior, training), held_out)
            elif self.prior:
                yield Split(int(fold), self.prior, held_out)

    def projected(self, axes: Array) -> MatrixFolds:
        prior = projected_moments(self.prior, axes) if self.prior else None
        return MatrixFolds(moments_by_fold(self.z @ axes, self.folds), prior)


Folds = MatrixFolds | RowFolds
