"""What each column's numbers are like, in a summary that merges from block to block."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from rankfold.core.model.cells import Array, Matrix, is_sparse
from rankfold.core.model.inputs.traits import CELL_SHOWN
from rankfold.tables.blocks import Block

_NINES = [99.9, 99.99, 999.9, 999.99, 999.25, 9999.9, 9999.99]
_NINES += [10.0**digits - 1 for digits in range(2, 11)]
"""A field filled with nines is the oldest code for a gap. -999.25 is that of well logs."""
_LOGGERS = [6999, 7999]
"""What a data logger writes for a reading out of range."""
_INTEGER_ENDS = [-32768, -32767, 32767, 65535, -(2**31), 2**31 - 1]
"""The ends of the 16-bit and 32-bit integers, which a failed converter or a packed file gives."""
_CODES = [*_NINES, *_LOGGERS, *(-code for code in (*_NINES, *_LOGGERS)), *_INTEGER_ENDS]
_CODES += [*range(-1000, 0, 100), -1, -9, -9.9, -777, -7777, -888, -8888, -998, -9998]
_CODES_32 = np.array(_CODES, np.float32)  # So that they match in files of either precision.
_LARGEST_32 = 1e38
"""Fits single precision, and is none of the codes."""
_FILL_VALUE = 1e30
"""NetCDF, historians and instruments mark a gap with a number beyond this."""


def _by_field[ByColumn: (Tail, Gaps, Profile)](
    function: Callable[..., Array], *summaries: ByColumn
) -> ByColumn:
    """The summary whose arrays are `function` of these summaries' arrays."""

    def joined(values: list[Any]) -> Any:
        if isinstance(values[0], Tail | Gaps):
            return _by_field(function, *values)
        return function(*values) if isinstance(values[0], np.ndarray) else values[0]

    names = [each.name for each in fields(summaries[0])]
    return type(summaries[0])(*(joined([getattr(s, name) for s in summaries]) for name in names))


@dataclass(frozen=True)
class Tail:
    """The low end of each column. The high end is kept as the low end of the negated column."""

    end: Array
    repeats: Array
    """How often `end` occurs, if it looks like a code for a gap, such as -999; otherwise 0."""
    first_row: Array
    next: Array
    """Where `repeats` is not 0, the lowest of the other values."""

    @classmethod
    def of(cls, values: Matrix, end: Array, sign: int) -> "Tail":
        """`end` is the lowest of `sign * values`."""
        repeats, first_row, following = np.zeros(len(end), int), np.zeros(len(end), int), end.copy()
        like_code = np.isin(
            (sign * end).clip(-_LARGEST_32, _LARGEST_32).astype(np.float32), _CODES_32
        )
        like_code |= np.isfinite(end) & (np.abs(end) >= _FILL_VALUE)
        for column in () if is_sparse(values) else np.flatnonzero(like_code):
            cells = sign * values[:, column]
            at_end = cells == end[column]
            repeats[column], first_row[column] = at_end.sum(), at_end.argmax()
            following[column] = cells.min(where=cells > end[column], initial=np.inf)
        return cls(end, repeats, first_row, following)

    def merge(self, later: "Tail", offset: int) -> "Tail":
        end = np.minimum(self.end, later.end)
        mine, theirs = self.end == end, later.end == end
        return Tail(
            end,
            self.repeats * mine + later.repeats * theirs,
            np.where(mine, self.first_row, later.first_row + offset),
            np.minimum(
                np.where(mine, self.next, self.end), np.where(theirs, later.next, later.end)
            ),
        )


@dataclass(frozen=True)
class Gaps:
    count: Array
    first_row: Array
    longest: Array
    leading: Array
    trailing: Array

    @classmethod
    def of(cls, columns: Array, rows: Array, shape: tuple[int, int]) -> "Gaps":
        """From the gaps' positions, ordered by column and then by row."""
        count, first_row = _count_and_first(columns, rows, shape[1])
        longest, leading, trailing = np.zeros((3, shape[1]), int)
        starts = np.flatnonzero(np.diff(columns * (shape[0] + 1) + rows, prepend=-2) != 1)
        lengths = np.diff(starts, append=len(rows))
        columns, rows = columns[starts], rows[starts]
        np.maximum.at(longest, columns, lengths)
        leading[columns[rows == 0]] = lengths[rows == 0]
        at_bottom = rows + lengths == shape[0]
        trailing[columns[at_bottom]] = lengths[at_bottom]
        return cls(count, first_row, longest, leading, trailing)

    def merge(self, later: "Gaps", offset: int, later_rows: int) -> "Gaps":
        return Gaps(
            self.count + later.count,
            np.where(self.count, self.first_row, later.first_row + offset),
            np.maximum.reduce([self.longest, later.longest, self.trailing + later.leading]),
            self.leading + later.leading * (self.leading == offset),
            later.trailing + self.trailing * (later.trailing == later_rows),
        )


@dataclass(frozen=True)
class Profile:
    """Each array has one entry for each column. Rows count from 0."""

    rows: int
    gaps: Gaps
    broken: Array
    """How many cells hold text or infinity."""
    first_broken: Array
    example: Array
    """The first of those cells, as text."""
    bottom: Tail
    top: Tail
    total: Array
    last_row: Array

    @property
    def low(self) -> Array:
        return self.bottom.end

    @property
    def high(self) -> Array:
        return -self.top.end

    @classmethod
    def of(cls, block: Block, names: tuple[str, ...]) -> "Profile":
        values, width = block.values, len(names)
        low, high, total, columns, rows = (_sparse if is_sparse(values) else _dense)(values)
        odd = values[rows, columns] if len(rows) else np.empty(0)
        gap = np.isnan(odd)
        broken, first_broken = _count_and_first(columns[~gap], rows[~gap], width)
        example = np.full(width, "", object)
        for column in np.flatnonzero(broken):
            cells, row = block.cells.get(names[column]), first_broken[column]
            example[column] = str(values[row, column] if cells is None else cells[row])[:CELL_SHOWN]
        last = values[[-1]].toarray()[0] if is_sparse(values) else values[-1].copy()
        gaps = Gaps.of(columns[gap], rows[gap], values.shape)
        tails = Tail.of(values, low, 1), Tail.of(values, -high, -1)
        return cls(block.rows, gaps, broken, first_broken, example, *tails, total, last)

    def merge(self, later: "Profile") -> "Profile":
        return Profile(
            self.rows + later.rows,
            self.gaps.merge(later.gaps, self.rows, later.rows),
            self.broken + later.broken,
            np.where(self.broken, self.first_broken, later.first_broken + self.rows),
            np.where(self.broken, self.example, later.example),
            self.bottom.merge(later.bottom, self.rows),
            self.top.merge(later.top, self.rows),
            self.total + later.total,
            later.last_row,
        )

    def select(self, columns: Array) -> "Profile":
        return _by_field(lambda array: array[columns], self)

    def beside(self, other: "Profile") -> "Profile":
        """With further columns of the same rows."""
        return _by_field(lambda *arrays: np.concatenate(arrays), self, other)


def _dense(values: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Each column's finite extremes and sum, and the columns and rows of the other cells."""
    with np.errstate(invalid="ignore", over="ignore"):
        low, high, total = values.min(axis=0), values.max(axis=0), values.sum(axis=0)
        dirty = np.flatnonzero(~np.isfinite(total))
        cells = values.T[dirty]
        odd = np.flatnonzero(~np.isfinite(cells))
        cells.flat[odd] = np.nan
        low[dirty] = np.fmin.reduce(cells, axis=1, initial=np.inf)
        high[dirty] = np.fmax.reduce(cells, axis=1, initial=-np.inf)
        cells.flat[odd] = 0
        total[dirty] = cells.sum(axis=1)
    columns, rows = np.divmod(odd, len(values))
    return low, high, total, dirty[columns], rows


def _sparse(values: Matrix) -> tuple[Array, Array, Array, Array, Array]:
    by_column = values.tocsc()
    odd = np.flatnonzero(~np.isfinite(by_column.data))
    columns = np.searchsorted(by_column.indptr, odd, side="right") - 1
    by_column.data[odd] = 0
    low, high = by_column.min(axis=0).toarray(), by_column.max(axis=0).toarray()
    return low, high, by_column.sum(axis=0), columns, by_column.indices[odd]


def _count_and_first(columns: Array, rows: Array, width: int) -> tuple[Array, Array]:
    count, first = np.bincount(columns, minlength=width), np.zeros(width, int)
    first[count > 0] = rows[(count.cumsum() - count)[count > 0]]
    return count, first
