"""The signs that tell an id, a date or a label from a measurement, merged over chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from ..cells import Array
from . import numerals

_EXACT_DIGITS = 15
"""A 64-bit float keeps so many."""
EXACT = 10.0**_EXACT_DIGITS
"""Whole numbers from here up may not survive as floats."""
CELL_SHOWN = 40
"""Characters of a cell that a message quotes: enough to find it by, and half a line."""


class Storage(Enum):
    """The kind of type that a column's cells have."""

    NOTHING = auto()
    INTEGER = auto()
    FLOAT = auto()
    TEXT = auto()
    CATEGORY = auto()
    """Declared as one, or true and false."""
    TIME = auto()
    OTHER = auto()

    def merge(self, later: "Storage") -> "Storage":
        found = {self, later} - {Storage.NOTHING} or {Storage.NOTHING}
        if found == {Storage.INTEGER, Storage.FLOAT}:
            return Storage.FLOAT
        return found.pop() if len(found) == 1 else Storage.TEXT


@dataclass(frozen=True)
class Traits:
    """Of one column."""

    storage: Storage
    example: str
    """The first cell of text that is neither a number nor a gap."""
    numbers: int
    words: int
    low: float
    high: float
    first: float
    last: float
    least_step: float
    """From one row to the next. NaN if a row has no number."""
    steps_up: int
    steps_down: int
    """How many steps are exactly 1, and exactly -1."""
    whole: bool
    addresses: int
    """How many cells are IP addresses."""
    padded: bool
    """Some whole number has a leading zero."""
    coded: bool
    """Some cell has a leading zero and four digits or more, or more digits than a float keeps."""
    styled: bool
    """Some text is not a plain number."""
    pointed: bool
    """Some number is stored as a float, or written with decimals or an exponent."""

    def merge(self, later: "Traits") -> "Traits":
        step = later.first - self.last
        return Traits(
            self.storage.merge(later.storage),
            self.example or later.example,
            self.numbers + later.numbers,
            self.words + later.words,
            min(self.low, later.low),
            max(self.high, later.high),
            self.first,
            later.last,
            float(np.min([self.least_step, step, later.least_step])),
            self.steps_up + (step == 1) + later.steps_up,
            self.steps_down + (step == -1) + later.steps_down,
            self.whole and later.whole,
            self.addresses + later.addresses,
            self.padded or later.padded,
            self.coded or later.coded,
            self.styled or later.styled,
            self.pointed or later.pointed,
        )

    @property
    def is_plain(self) -> bool:
        """Whether the cells are numbers that lose nothing by being stored as such."""
        return bool(self.numbers) and not (self.padded or self.coded or self.styled)


def traits_of(values: Array, storage: Sequence[Storage], text: Any) -> list[Traits]:
    """`values` is (columns, rows), and is overwritten. `text` has the TEXT columns end to end."""
    finite, wordy = np.isfinite(values), np.isinf(values)
    words = wordy.sum(axis=1)
    values[~finite] = np.nan
    low = np.fmin.reduce(values, axis=1, initial=np.inf)
    high = np.fmax.reduce(values, axis=1, initial=-np.inf)
    with np.errstate(over="ignore"):
        steps = np.diff(values)

    is_integer = np.array([each is Storage.INTEGER for each in storage], bool)
    coded = is_integer & (np.maximum(high, -low) >= EXACT)
    styled, pointed = words > 0, ~is_integer & finite.any(axis=1)
    padded, addresses = np.zeros(len(values), bool), np.zeros(len(values), int)
    examples = np.full(len(values), "", object)
    texts = np.flatnonzero([each is Storage.TEXT for each in storage])
    if len(texts):
        firsts = text.iloc[np.arange(len(texts)) * values.shape[1] + wordy[texts].argmax(axis=1)]
        examples[texts] = np.where(words[texts], firsts.fillna("").str.strip().str[:CELL_SHOWN], "")
        numeric = finite[texts].any(axis=1)
        text, texts = text[np.repeat(numeric, values.shape[1])].str.strip(), texts[numeric]

        def found(pattern: str, among: Array) -> Array:
            return numerals.matches(text, pattern, among).reshape(len(texts), values.shape[1])

        digits = np.asarray(text.str.isdigit(), dtype=bool)
        zeros = digits & np.asarray(text.str.startswith("0"), dtype=bool)
        long = digits & np.asarray(text.str.len() > _EXACT_DIGITS)
        others = finite[texts].ravel() & ~digits
        odd = others & ~numerals.matches(text, numerals.PLAIN, others)
        padded[texts] = found("0[0-9]+", zeros).any(axis=1)
        coded[texts] = found("0[0-9]{3,}|[1-9][0-9]*", zeros | long).any(axis=1)
        styled[texts] |= odd.reshape(len(texts), values.shape[1]).any(axis=1)
        pointed[texts] = found(".*(?:[.,][0-9]|[0-9][.eE]|[0-9]{16}).*", others).any(axis=1)
        addresses[texts] = found(numerals.ADDRESS, odd | wordy[texts].ravel()).sum(axis=1)

    columns = (
        *(examples, finite.sum(axis=1), words, low, high, values[:, 0], values[:, -1]),
        *(steps.min(axis=1, initial=np.inf), (steps == 1).sum(axis=1), (steps == -1).sum(axis=1)),
        ((values == np.floor(values)) | ~finite).all(axis=1),
        *(addresses, padded, coded, styled, pointed),
    )
    rows = zip(storage, *(column.tolist() for column in columns), strict=True)
    return [Traits(*row) for row in rows]
