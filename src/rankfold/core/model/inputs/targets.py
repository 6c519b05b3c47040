"""A column of labels, as amounts or as classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cells import Array
from . import series
from .categories import LabelCounts, encode
from .schema import InputSchema, require_numbers
from .traits import CELL_SHOWN, Storage

_MOST_NUMBERED_CLASSES = 20
"""A target with more distinct whole numbers than this is an amount, such as an age."""
_SEEN_ONCE, _SEEN_ONCE_SHARE = 3, 0.01
"""With so many values seen once, in this share of the rows, new ones keep coming (Good, 1953)."""
_PLAIN = InputSchema(())


def classes_of(name: str, column: Any, inputs: InputSchema = _PLAIN) -> tuple[str, ...] | None:
    """The classes in the order of their names, or None if the column holds amounts."""
    numbers = inputs.with_gaps(series.numbers_of({name: column}, inputs.reader)[0][0])
    storage = series.storage_of(column)
    if storage in (Storage.TIME, Storage.OTHER):
        raise ValueError(f"The target {name!r} holds neither numbers nor classes.")
    if storage is not Storage.CATEGORY and np.isinf(numbers).sum() <= np.isfinite(numbers).sum():
        require_numbers({name: column}, numbers[:, None])
        found, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        if not len(found):
            raise ValueError(f"The target {name!r} is empty.")
        few = len(found) <= _MOST_NUMBERED_CLASSES and counts.sum() >= 2 * len(found)
        if not (few and (found % 1 == 0).all()) or _more_will_come(counts):
            return None
    counted = LabelCounts.of(column, inputs.gaps).counts
    if counted is None or 2 * len(counted) > counted.total():
        raise ValueError(
            f"The target {name!r} holds text that seldom repeats, so it names no classes."
        )
    return tuple(sorted(counted))


def _more_will_come(counts: Array) -> bool:
    return bool(np.sum(counts == 1) >= max(_SEEN_ONCE, _SEEN_ONCE_SHARE * counts.sum()))


def target_of(
    name: str, column: Any, classes: Sequence[str] | None, inputs: InputSchema = _PLAIN
) -> Array:
    """Amounts as floats, with NaN for no label; or positions in `classes`, with -1 for none."""
    if classes is None:
        numbers = series.numbers_of({name: column}, inputs.reader)[0].T
        require_numbers({name: column}, numbers)
        return inputs.with_gaps(numbers[:, 0])
    codes = encode(column, classes, inputs.gaps)
    for row in np.flatnonzero(codes == len(classes))[:1]:
        cell = str(column.iloc[row])[:CELL_SHOWN]
        raise ValueError(
            f"The target {name!r} holds {cell!r}, a class that training did not have. "
            "Train on all the rows to learn it."
        )
    return np.where(np.isnan(codes), -1, codes).astype(np.int64)
