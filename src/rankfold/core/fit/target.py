"""A target's moments with the columns, which is all that supervised features need.

Labelled rows are *extended*: their z-scores, then an arcsinh of each skewed one, then the target.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.folds import FoldPlan
from rankfold.core.fit.splits import Folds
from rankfold.core.model.cells import Array, Matrix, is_sparse
from rankfold.core.model.projection import Arcsinh
from rankfold.core.model.scaler import NOWHERE
from rankfold.core.stats.covariance import Moments
from rankfold.errors import DataError

_SKEWED = 0.5
"""From this skewness on, a column's logarithm differs enough from it to be worth trying."""
_FOOT = 0.01
"""The arcsinh starts at this quantile on the column's short side, as a logarithm does at zero."""
_SLOPE = 3.0
"""It is straight within a third of a robust deviation of there, and a logarithm beyond."""
_LEAST_NUMBERED = 5
"""With fewer classes, predicting each comes close to predicting their number."""
_THIN = 0.5
"""Of the average class's rows. Where the ends are fuller, learning the numbers cost real classes
more than it gained."""
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_NO_FOLD = -1
"""The fold of a row without a label."""


@dataclass(frozen=True)
class Target:
    name: str
    labels: Array
    """Amounts, with NaN for no label; or positions in `classes`, with -1 for none."""
    classes: tuple[str, ...] | None = None

    @classmethod
    def unlabelled(cls, like: "Extension", rows: int) -> "Target":
        return cls(like.name, np.full(rows, -1 if like.classes else np.nan), like.classes)

    @property
    def is_labelled(self) -> Array:
        return np.isfinite(self.labels) if self.classes is None else self.labels >= 0

    def folds(self, plan: FoldPlan) -> Array:
        """Each row's fold. Labelled rows are dealt afresh, as they may all lie in one stretch."""
        rows = np.flatnonzero(self.is_labelled)
        folds = np.full(len(self.labels), _NO_FOLD, dtype=np.int8)
        own = replace(plan, count=max(min(plan.count, len(rows)), 1), rows=max(len(rows), 1))
        folds[rows] = own.of(np.arange(len(rows)) if plan.assigned is None else rows)
        return folds


@dataclass(frozen=True)
class Extension:
    """How rows are extended. It is fixed by the first fit, so that later moments add to its."""

    name: str
    classes: tuple[str, ...] | None
    center: float
    """Of an amount, as is `scale`. That is zero for classes that are no amounts as well."""
    scale: float
    arcsinh: Arcsinh

    @classmethod
    def of(cls, target: Target, z: Matrix, numbers: int) -> "Extension":
        """`z` is a sample without gaps, whose first `numbers` columns are not indicators."""
        labels = target.labels[target.is_labelled]
        if not len(labels) or labels.min() == labels.max():
            raise DataError(f"The target {target.name!r} needs at least two different values.")
        if target.classes:
            labels = _as_amounts(labels, target.classes)
        center, scale = float(labels.mean()), float(labels.std())
        return cls(target.name, target.classes, center, scale, _for_skewed(z, numbers))

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes else 1

    @property
    def metric(self) -> str:
        if not self.classes:
            return "R²"
        return "R² of the class indicators" + " and their number" * bool(self.scale)

    def coded(self, labels: Array) -> Array:
        """(rows, outputs): an amount standardised, or one indicator per class. NaN is no label."""
        if not self.classes:
            return (labels[:, None] - self.center) / self.scale
        coded = np.where(labels[:, None] < 0, np.nan, labels[:, None] == np.arange(self.outputs))
        if self.scale:
            # Indicators add up to one, which leaves their sum free to carry the amount.
            amounts = np.array(self.classes, float)[labels, None]
            coded += (amounts - self.center) / self.scale / np.sqrt(self.outputs)
        return coded

    def extended(self, z: Matrix, labels: Array) -> Matrix:
        if is_sparse(z):
            from scipy.sparse import csr_array, hstack

            return hstack([z, csr_array(self.coded(labels))], format="csr")
        return np.hstack([z, self.arcsinh.of(z), self.coded(labels)])


@dataclass(frozen=True)
class Labels:
    """A target, ready for the pass over the rows."""

    extension: Extension
    labels: Array
    folds: Array

    def extend(self, z: Matrix, positions: Array) -> tuple[Matrix, Array]:
        """The labelled rows among these, extended, and their folds."""
        rows = np.flatnonzero(self.folds[positions] != _NO_FOLD)
        at = positions[rows]
        return self.extension.extended(z[rows], self.labels[at]), self.folds[at]


@dataclass(frozen=True)
class Labelled:
    extension: Extension
    folds: Folds
    """Of the extended rows."""


@dataclass(frozen=True)
class Supervision:
    """What an update needs to go on learning supervised features."""

    extension: Extension
    moments: Moments | None
    """None for a table too wide for a matrix."""
    transformed: Array
    """Which of the skewed columns the features take as their arcsinh."""
    depth: int
    """How many components of partial least squares go into the prediction."""
    predictive: int
    """How many of the features span that prediction."""

    def converted(self, factor: Array, offset: Array) -> "Supervision":
        """For z-scores that are z * factor + offset."""
        extension = replace(
            self.extension, arcsinh=self.extension.arcsinh.converted(factor, offset)
        )
        extra = (0, len(extension.arcsinh.columns) + extension.outputs)
        factor, offset = np.pad(factor, extra, constant_values=1), np.pad(offset, extra)
        moments = self.moments.converted(factor, offset) if self.moments else None
        return replace(self, extension=extension, moments=moments)


def _as_amounts(labels: Array, classes: tuple[str, ...]) -> Array:
    """Numbered classes that thin out at one end may be counts or ratings. Others give zero."""
    if len(classes) >= _LEAST_NUMBERED and all(map(_WHOLE.fullmatch, classes)):
        amounts = np.array(classes, float)[labels]
        counts = np.unique(amounts, return_counts=True)[1]
        if min(counts[0], counts[-1]) < _THIN * counts.mean():
            return amounts
    return np.zeros(1)


def _for_skewed(z: Matrix, numbers: int) -> Arcsinh:
    if is_sparse(z):
        return Arcsinh(NOWHERE, np.empty(0), np.empty(0))
    centred = z[:, :numbers] - z[:, :numbers].mean(axis=0)
    squared = np.square(centred)
    third, cubed_deviation = (squared * centred).mean(axis=0), squared.mean(axis=0) ** 1.5
    columns = np.flatnonzero(np.abs(third) > _SKEWED * cubed_deviation)
    low, high = np.quantile(z[:, columns], [_FOOT, 1 - _FOOT], axis=0).reshape(2, -1)
    foot = np.where(third[columns] > 0, low, high)
    return Arcsinh(columns, np.full(len(columns), _SLOPE), -_SLOPE * np.asarray(foot))
