"""The signs that tell an id, a date or a label from a measurement, merged over blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rankfold.core.model.cells import Array
from rankfold.tables.blocks import Block
from rankfold.tables.inference import numerals

_EXACT = 1e15
"""Whole numbers from here up may not survive as floats."""


@dataclass(frozen=True)
class Traits:
    """Of one column."""

    kind: pa.DataType
    example: str
    """The first cell that is neither a number nor a gap."""
    numbers: int
    words: int
    low: float
    high: float
    first: float
    last: float
    least_step: float
    greatest_step: float
    """From one row to the next. NaN if a row has no number."""
    whole: bool
    coded: bool
    """Some cell has a leading zero, or more digits than a float keeps."""
    styled: bool
    """Some text is not a plain number."""
    pointed: bool
    """Some number is stored as a float, or written with decimals or an exponent."""

    def merge(self, later: "Traits") -> "Traits":
        step = later.first - self.last
        return Traits(
            common_type(self.kind, later.kind),
            self.example or later.example,
            self.numbers + later.numbers,
            self.words + later.words,
            min(self.low, later.low),
            max(self.high, later.high),
            self.first,
            later.last,
            float(np.min([self.least_step, step, later.least_step])),
            float(np.max([self.greatest_step, step, later.greatest_step])),
            self.whole and later.whole,
            self.coded or later.coded,
            self.styled or later.styled,
            self.pointed or later.pointed,
        )

    @property
    def output_type(self) -> pa.DataType:
        """Text that is all plain numbers is written as numbers, where a format has types."""
        if numerals.is_text(self.kind) and self.numbers and not (self.coded or self.styled):
            return pa.float64() if self.pointed else pa.int64()
        return self.kind


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.types.is_null(other):
        return one
    # Text is the one type that holds two others without loss.
    return other if pa.types.is_null(one) else pa.string()


def traits_of(block: Block, numbers: Sequence[str], held: Sequence[str]) -> Mapping[str, Traits]:
    """Of the `held` columns, which `block` has both as cells and among its `numbers`."""
    position = {name: index for index, name in enumerate(numbers)}
    values = block.values.T[[position[name] for name in held]]
    finite, wordy = np.isfinite(values), np.isinf(values)
    words = wordy.sum(axis=1)
    examples = [
        str(block.cells[name][row])[:40].strip() if count else ""
        for name, row, count in zip(held, wordy.argmax(axis=1), words, strict=True)
    ]
    values[~finite] = np.nan
    low = np.fmin.reduce(values, axis=1, initial=np.inf)
    high = np.fmax.reduce(values, axis=1, initial=-np.inf)
    with np.errstate(over="ignore"):
        steps = np.diff(values)
    kinds = [block.cells[name].type for name in held]

    coded = np.array([*map(pa.types.is_integer, kinds)], bool) & (np.maximum(high, -low) >= _EXACT)
    styled, pointed = words > 0, ~np.array([*map(pa.types.is_integer, kinds)], bool)
    pointed &= finite.any(axis=1)
    texts = np.flatnonzero(np.array([*map(numerals.is_text, kinds)], bool) & finite.any(axis=1))
    if len(texts):
        cells = numerals.end_to_end(block.cells[held[index]] for index in texts.tolist())

        def found(pattern: str) -> Array:
            return numerals.matches(cells, rf"\s*(?:{pattern})\s*").reshape(len(texts), -1)

        coded[texts] = found(r"0\d+|\d{16,}").any(axis=1)
        styled[texts] |= (finite[texts] & ~found(numerals.PLAIN)).any(axis=1)
        pointed[texts] = found(r".*([.,]\d|\d[.eE]|\d{16}).*").any(axis=1)

    columns = (
        *(finite.sum(axis=1), words, low, high, values[:, 0], values[:, -1]),
        *(steps.min(axis=1, initial=np.inf), steps.max(axis=1, initial=-np.inf)),
        *(((values == np.floor(values)) | ~finite).all(axis=1), coded, styled, pointed),
    )
    rows = zip(kinds, examples, *(column.tolist() for column in columns), strict=True)
    return {name: Traits(*row) for name, row in zip(held, rows, strict=True)}
