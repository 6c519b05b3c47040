"""The one pass over every row: find gross errors, fill gaps, and sum moments by fold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add

import numpy as np

from rankfold.core.fit.folds import FoldPlan
from rankfold.core.fit.imputation import Imputer
from rankfold.core.fit.outliers import Cleaned, clean
from rankfold.core.fit.splits import moments_by_fold
from rankfold.core.fit.target import Labels
from rankfold.core.model.cells import BATCH_CELLS, CACHE_CELLS, Array, row_blocks, stored_cells
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.chunks import Chunk, Table
from rankfold.core.stats.covariance import (
    Moments,
    centred_product,
    centred_variances,
    column_squares,
    column_sums,
    row_product,
)
from rankfold.core.stats.eigen import SMALL
from rankfold.core.stats.ranks import Grid, Ranks

LISTED_ROWS = 1_000
"""Enough gross rows to find their cause by; the rest are only counted."""
_LEAST_BLOCK_ROWS = 256
"""A very wide block still needs this many rows, or the work per column would outweigh it."""
_MANY_GAPS = 0.01
"""With this share of cells estimated, a covariance has five sound digits at most."""
_ROWS_PER_COLUMN = 3
"""A block's d x d product must be worth the cost of adding it up."""


@dataclass
class Tally:
    """What was found in some rows."""

    gross: Array
    """Per z-score: a count of cells, as is `missing`."""
    missing: Array
    gross_count: int
    gross_rows: Array
    """The first `LISTED_ROWS` of them."""
    rows: int
    sums: Array | float = 0.0
    squares: Array | float = 0.0
    moments: dict[int, Moments] = field(default_factory=dict)
    labelled: dict[int, Moments] = field(default_factory=dict)
    """Of the extended rows, where there is a target."""
    ranks: Ranks | None = None

    @classmethod
    def of(cls, block: Cleaned, start: int) -> "Tally":
        gross = block.gross_rows
        rows = block.z.shape[0]
        return cls(block.gross, block.missing, len(gross), start + gross[:LISTED_ROWS], rows)

    def absorb(self, other: "Tally") -> "Tally":
        self.gross, self.missing = self.gross + other.gross, self.missing + other.missing
        self.gross_count += other.gross_count
        self.gross_rows = np.append(self.gross_rows, other.gross_rows)[:LISTED_ROWS]
        self.rows += other.rows
        self.sums, self.squares = self.sums + other.sums, self.squares + other.squares
        for own, more in ((self.moments, other.moments), (self.labelled, other.labelled)):
            for fold, moments in more.items():
                own[fold] = own[fold].absorb(moments) if fold in own else moments
        if self.ranks and other.ranks:
            self.ranks += other.ranks
        return self


@dataclass(frozen=True)
class Cleaner:
    """Turns raw rows into complete z-scores without gross errors."""

    scaler: Scaler
    imputer: Imputer

    def blocks(self, chunk: Chunk) -> Iterator[tuple[int, Cleaned]]:
        width = len(self.scaler.source)
        least = width * _ROWS_PER_COLUMN if self.imputer.unseen.ndim == 2 else _LEAST_BLOCK_ROWS
        cells = BATCH_CELLS if self.imputer.factor_model.factors.size else CACHE_CELLS
        for rows in row_blocks(chunk.values, cells, least):
            block = clean(chunk.values[rows], self.scaler)
            self.imputer.fill(block)
            yield chunk.start + rows.start, block


def tally_chunk(
    cleaner: Cleaner,
    plan: FoldPlan | None,
    labels: Labels | None,
    grid: Grid | None,
    chunk: Chunk,
) -> Tally:
    """Moments by fold, or without a plan only each column's sums; and ranks, given a grid."""
    tallies = (tally_block(plan, labels, *block) for block in cleaner.blocks(chunk))
    tally = reduce(Tally.absorb, tallies)
    if grid:
        tally.ranks = grid.count(chunk.values)
    return tally


def tally_block(plan: FoldPlan | None, labels: Labels | None, start: int, block: Cleaned) -> Tally:
    tally = Tally.of(block, start)
    if plan is None:
        tally.sums, tally.squares = column_sums(block.z), column_squares(block.z)
        return tally
    positions = start + np.flatnonzero(block.kept)
    # Cells that came with seven digits, or beside many estimates, lose nothing in float32.
    is_rough = block.was_single or len(block.gaps) > _MANY_GAPS * stored_cells(block.z)
    single = is_rough and block.z.shape[1] > SMALL
    tally.moments = moments_by_fold(block.z, plan.of(positions), single)
    if labels:
        tally.labelled = moments_by_fold(*labels.extend(block.z, positions))
    return tally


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
        return seen + self.cleaner.imputer.unseen

    def times(self, vectors: Array) -> Array:
        multiply = partial(_multiply_chunk, self.cleaner, vectors)
        product = self.table.map_merge(multiply, add, "Refining components")
        result: Array = centred_product(product, vectors, self.mean, self.rows)
        result += self.cleaner.imputer.unseen[:, None] * vectors
        return result


def _multiply_chunk(cleaner: Cleaner, vectors: Array, chunk: Chunk) -> Array:
    product = np.zeros_like(vectors)
    for _, block in cleaner.blocks(chunk):
        product += row_product(block.z, vectors)
    return product
