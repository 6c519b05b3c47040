"""Labels to levels, and levels to codes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..cells import Array

OTHER = "(other)"
"""The name of the code that rare and unseen levels share."""
MOST_LEVELS = 100
"""Each level costs the model a column. This holds a country's states, or a shop's departments."""
MOST_LABELS = 20_000
"""Counting stops here, to bound memory. A column with more is taken for ids or free text."""
_LEAST_ROWS = 5
"""A level in fewer rows is rare: its weight could not be estimated..."""
_LEAST_SHARE = 0.01
"""...unless the table is so short that those are this share of it. One row is never enough."""
_GAPS = ("", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "None", "#N/A", "#NA", "\\N")
"""Fewer than for numbers, since "none" and "?" can be levels. `pd.read_csv` drops these too."""
_NUMBER = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]{0,12})?(e[+-]?[0-9]{1,2})?")
"""Short enough to be written out exactly."""
_TRUTHS = ("True", "TRUE", "False", "FALSE")
_BITS = {"0": "false", "1": "true"}


def labels_of(column: Any, gaps: Sequence[str] = ()) -> tuple[Array, list[str | None]]:
    """For each row, a position among the labels. The label of a gap is None.

    A label does not depend on the type that its cell was read as: 1, 1.0 and "01" are one label,
    and so are True and "TRUE".
    """
    positions, found = _factorized(column)
    return positions, [*_labels(found, gaps), None]  # pandas gives a gap the position -1.


def _factorized(column: Any) -> tuple[Array, Any]:
    """Positions among distinct cells. A declared category brings its own, some perhaps unused."""
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        and len(column.dtype.categories) <= MOST_LEVELS
    ):
        return column.array.codes, column.dtype.categories
    return tuple(pd.factorize(column))


def _labels(cells: Any, gaps: Sequence[str]) -> list[str | None]:
    missing = {*_GAPS, *map(_label, gaps)}
    return [None if label in missing else label for label in map(_label, cells.tolist())]


def _label(cell: object) -> str:
    text = str(cell).strip()
    if _NUMBER.fullmatch(text):
        return format(Decimal(text).normalize() + 0, "f")  # Adding 0 drops the sign of -0.
    return text.lower() if text in _TRUTHS else text


def encode(column: Any, levels: Sequence[str], gaps: Sequence[str] = ()) -> Array:
    """Each row's position in `levels`; their count for any other label, and NaN for a gap."""
    positions, labels = labels_of(column, gaps)
    codes: dict[str | None, float] = {level: code for code, level in enumerate(levels)}
    if set(levels) <= set(_BITS.values()) or set(levels) <= set(_BITS):
        for bit, word in _BITS.items():  # One system exports a flag as TRUE, and the next as 1.
            codes[bit] = codes[word] = codes.get(bit, codes.get(word, len(levels)))
    codes[None] = np.nan
    return np.array([codes.get(label, len(levels)) for label in labels], np.float64)[positions]


def least_rows(rows: float) -> float:
    """In which a label must occur to be a level, among so many."""
    return max(2, min(_LEAST_ROWS, _LEAST_SHARE * rows))


@dataclass(frozen=True)
class LabelCounts:
    """How often each label occurs in a column. It merges, whatever the chunks."""

    counts: Counter[str] | None
    """None once there are more than `limit` labels."""
    limit: float = MOST_LABELS

    @classmethod
    def of(cls, column: Any, gaps: Sequence[str] = (), limit: float = MOST_LABELS) -> "LabelCounts":
        positions, found = _factorized(column)
        if len(found) > 2 * limit:  # Spares naming a million ids.
            return cls(None, limit)
        rows = np.bincount(positions + 1, minlength=len(found) + 1)[1:]
        counts = Counter[str]()
        for label, count in zip(_labels(found, gaps), rows.tolist(), strict=True):
            if label is not None and count:
                counts[label] += count
        return cls(counts if len(counts) <= limit else None, limit)

    def merge(self, later: "LabelCounts") -> "LabelCounts":
        if self.counts is None or later.counts is None:
            return LabelCounts(None, self.limit)
        counts = self.counts + later.counts
        return LabelCounts(counts if len(counts) <= self.limit else None, self.limit)

    @property
    def is_category(self) -> bool:
        """Whether most cells hold a label that is not rare, which ids and free text do not."""
        return self.counts is not None and 2 * self._common().total() >= self.counts.total() > 0

    @property
    def levels(self) -> tuple[str, ...]:
        """The most frequent first."""
        common = self._common()
        return tuple(sorted(common, key=lambda label: (-common[label], label))[:MOST_LEVELS])

    def _common(self) -> Counter[str]:
        counts = self.counts or Counter()
        least = least_rows(counts.total())
        return Counter({label: count for label, count in counts.items() if count >= least})
