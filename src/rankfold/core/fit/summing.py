"""The one pass over every row: tame, fill, and sum moments by fold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from rankfold.core.fit.folds import FoldPlan
from rankfold.core.fit.imputation import Filler
from rankfold.core.fit.outliers import Tamed, tame
from rankfold.core.model.cells import BLOCK_CELLS, GAPPED_BLOCK_CELLS, Array, Matrix, row_blocks
from rankfold.core.model.scaler import Units
from rankfold.core.stats.chunks import Chunk, Table
from rankfold.core.stats.covariance import (
    Covariance,
    Earlier,
    Moments,
    Rows,
    centred_product,
    centred_variances,
    column_squares,
    column_sums,
    pool,
    projected_moments,
)
from rankfold.core.stats.quantiles import Ranks

LISTED_ROWS = 1_000


@dataclass
class Tally:
    """What was found in some rows."""

    tamed: Array
    missing: Array
    gross_count: int
    gross_rows: Array
    """The first `LISTED_ROWS` of them."""
    rows: int
    sums: Array | float = 0.0
    squares: Array | float = 0.0
    moments: dict[int, Moments] = field(default_factory=dict)
    ranks: Ranks | None = None

    @classmethod
    def of(cls, block: Tamed, start: int) -> "Tally":
        gross = block.gross_rows
        rows = block.deviations.shape[0]
        return cls(block.tamed, block.missing, len(gross), start + gross[:LISTED_ROWS], rows)

    def absorb(self, other: "Tally") -> "Tally":
        self.tamed, self.missing = self.tamed + other.tamed, self.missing + other.missing
        self.gross_count += other.gross_count
        self.gross_rows = np.append(self.gross_rows, other.gross_rows)[:LISTED_ROWS]
        self.rows += other.rows
        self.sums, self.squares = self.sums + other.sums, self.squares + other.squares
        for fold, moments in other.moments.items():
            held = self.moments.get(fold)
            self.moments[fold] = held.absorb(moments) if held else moments
        if self.ranks and other.ranks:
            self.ranks += other.ranks
        return self


@dataclass(frozen=True)
class Cleaner:
    """Turns raw rows into complete, tamed deviations."""

    units: Units
    clip: float
    filler: Filler

    def blocks(self, chunk: Chunk) -> Iterator[tuple[int, Tamed]]:
        # Each block's d x d product must be worth the cost of adding it up.
        width = chunk.values.shape[1]
        least = width * max(2, width // 400) if self.filler.unseen.ndim == 2 else 256
        cells = GAPPED_BLOCK_CELLS if self.filler.gaussian.factors.size else BLOCK_CELLS
        for rows in row_blocks(chunk.values, cells, least):
            block = tame(chunk.values[rows], self.units, self.clip)
            self.filler.gaussian.fill(block.deviations, block.gaps, self.clip)
            yield chunk.start + rows.start, block


def tally_chunk(
    cleaner: Cleaner, plan: FoldPlan | None, edges: Array | None, chunk: Chunk
) -> Tally:
    """Moments by fold, or without a plan only each column's sums; and ranks, given edges."""
    tally = reduce(Tally.absorb, (_tally_block(plan, *block) for block in cleaner.blocks(chunk)))
    if edges is not None:
        tally.ranks = Ranks.count(edges, chunk.values)
    return tally


def _tally_block(plan: FoldPlan | None, start: int, block: Tamed) -> Tally:
    tally = Tally.of(block, start)
    if plan is None:
        tally.sums, tally.squares = column_sums(block.deviations), column_squares(block.deviations)
    else:
        tally.moments = moments_by_fold(
            block.deviations, plan.of(start + np.flatnonzero(block.kept))
        )
    return tally


def moments_by_fold(deviations: Matrix, folds: Array) -> dict[int, Moments]:
    present = np.flatnonzero(np.bincount(folds))
    if len(present) == 1:
        return {int(present[0]): Moments.of(deviations)}
    return {int(fold): Moments.of(deviations[np.flatnonzero(folds == fold)]) for fold in present}


@dataclass(frozen=True)
class Split:
    fold: int
    training: Covariance
    held_out: Covariance


@dataclass(frozen=True)
class MatrixFolds:
    """A fold's training moments are the total less its own."""

    by_fold: dict[int, Moments]
    earlier: Moments | None = None

    @cached_property
    def whole(self) -> Moments:
        return reduce(add, [*self.by_fold.values(), *filter(None, [self.earlier])])

    def splits(self) -> Iterator[Split]:
        for fold, held_out in sorted(self.by_fold.items()):
            if self.whole.rows > held_out.rows:
                yield Split(fold, self.whole - held_out, held_out)

    def projected(self, axes: Array) -> "MatrixFolds":
        by_fold = {fold: projected_moments(each, axes) for fold, each in self.by_fold.items()}
        return MatrixFolds(by_fold, self.earlier and projected_moments(self.earlier, axes))


@dataclass(frozen=True)
class RowFolds:
    """Folds of a table that is too wide, or too short, for a matrix to be worth forming."""

    deviations: Matrix
    folds: Array
    unseen: Array
    earlier: Earlier | None = None

    @cached_property
    def whole(self) -> Covariance:
        return pool(self.earlier, Rows(self.deviations, self.unseen))

    def splits(self) -> Iterator[Split]:
        for fold in np.unique(self.folds):
            inside = self.folds == fold
            held_out = Rows(self.deviations[np.flatnonzero(inside)], self.unseen)
            if not inside.all():
                training = Rows(self.deviations[np.flatnonzero(~inside)], self.unseen)
                yield Split(int(fold), pool(self.earlier, training), held_out)
            elif self.earlier:
                yield Split(int(fold), self.earlier, held_out)

    def projected(self, axes: Array) -> MatrixFolds:
        earlier = projected_moments(self.earlier, axes) if self.earlier else None
        return MatrixFolds(moments_by_fold(self.deviations @ axes, self.folds), earlier)


Folds = MatrixFolds | RowFolds


@dataclass(frozen=True)
class Streamed:
    """The covariance of a table too wide for a matrix and too large for memory.

    Each product is one pass over it.
    """

    table: Table
    cleaner: Cleaner
    tally: Tally

    @property
    def rows(self) -> float:
        return self.tally.rows

    @property
    def mean(self) -> Array:
        return np.asarray(self.tally.sums / self.rows)

    @property
    def variances(self) -> Array:
        seen = centred_variances(np.asarray(self.tally.squares), self.mean, self.rows)
        result: Array = seen + self.cleaner.filler.unseen
        return result

    def times(self, vectors: Array) -> Array:
        multiply = partial(_multiply_chunk, self.cleaner, vectors)
        product = self.table.map_merge(multiply, add, "Refining components")
        result: Array = centred_product(product, vectors, self.mean, self.rows)
        result += self.cleaner.filler.unseen[:, None] * vectors
        return result


def _multiply_chunk(cleaner: Cleaner, vectors: Array, chunk: Chunk) -> Array:
    product = np.zeros_like(vectors)
    for _, block in cleaner.blocks(chunk):
        product += block.deviations.T @ (block.deviations @ vectors)
    return product
