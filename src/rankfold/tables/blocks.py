"""From a reader's Arrow tables to numbers for the model and cells for the output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.core.model.cells import Array, Matrix
from rankfold.tables.inference import numerals
from rankfold.tables.inference.numerals import MarkFinder, Marks

_PARSED_AT_ONCE = 500_000


@dataclass(frozen=True)
class Block:
    """Consecutive rows."""

    values: Matrix
    """Floats. NaN is a gap, and infinity is anything that is no finite number."""
    cells: Mapping[str, pa.ChunkedArray]
    """As in the source: the columns asked for, and any other with text among its numbers."""

    @property
    def rows(self) -> int:
        return int(self.values.shape[0])

    def take(self, rows: Array) -> "Block":
        cells = {name: column.take(rows) for name, column in self.cells.items()}
        return Block(self.values[rows], cells)


@dataclass(frozen=True)
class Converter:
    """Converts the tables of one file."""

    spelling: Mapping[str, str]
    """For each of our columns that the file has, its name there."""
    finder: MarkFinder
    marks: Marks
    missing_values: Sequence[str]

    def convert(self, table: pa.Table, numbers: Sequence[str], cells: Sequence[str]) -> Block:
        """A column of `numbers` that the file lacks is all gaps."""
        stored = dict(zip(table.column_names, table.columns, strict=True))
        found = {name: stored[own] for name, own in self.spelling.items() if own in stored}
        values = np.empty((table.num_rows, len(numbers)), order="F")
        texts: dict[str, int] = {}
        untyped = []
        for position, name in enumerate(numbers):
            column = found.get(name)
            if column is None:
                values[:, position] = np.nan
            elif is_number(column.type):
                _copy(column, values[:, position])
            else:
                untyped.append((name, position))
                if numerals.is_text(column.type):
                    texts[name] = position
                else:
                    values[:, position] = np.where(column.is_null(), np.nan, np.inf)
        if texts and table.num_rows:
            self._parse({name: found[name] for name in texts}, texts, values)
        for code in missing_codes(self.missing_values):
            values[values == code] = np.nan
        strays = [name for name, position in untyped if np.isinf(values[:, position]).any()]
        return Block(values, {name: found[name] for name in (*cells, *strays)})

    def _parse(
        self, columns: Mapping[str, pa.ChunkedArray], positions: Mapping[str, int], values: Array
    ) -> None:
        marks = {name: self.marks.get(name) for name in columns}
        if undecided := {name: columns[name] for name, mark in marks.items() if mark is None}:
            marks |= self.finder.find(pa.table(undecided))
        step = max(1, _PARSED_AT_ONCE // len(values))
        for mark in set(marks.values()):
            alike = [name for name in columns if marks[name] == mark]
            for start in range(0, len(alike), step):
                band = alike[start : start + step]
                text = numerals.end_to_end(columns[name] for name in band)
                parsed = numerals.parse(text, mark or ".", self.missing_values)
                values[:, [positions[name] for name in band]] = parsed.reshape(len(band), -1).T


def missing_codes(missing_values: Sequence[str]) -> set[float]:
    if not missing_values:
        return set()
    codes = numerals.parse(pa.array(missing_values))
    codes = codes[np.isfinite(codes)]
    with np.errstate(over="ignore"):  # A file of 32-bit floats holds -999.9 only roughly.
        rough = codes.astype(np.float32)
    return {*codes.tolist(), *rough[np.isfinite(rough)].tolist()}


def as_type(cells: Any, kind: pa.DataType) -> Any:
    """Carried cells as `kind`, which for text is text or the numbers that it plainly spells."""
    if numerals.is_text(cells.type) and kind != pa.string():
        values = numerals.parse(cells.cast(pa.string()))
        return pa.array(values, mask=~np.isfinite(values)).cast(kind)
    return cells.cast(kind)


def is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )


def _copy(column: pa.ChunkedArray, into: Array) -> None:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # The direct cast can be an ulp off.
    if len(into):
        np.concatenate([part.to_numpy(zero_copy_only=False) for part in column.chunks], out=into)
