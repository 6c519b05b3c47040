"""Columns that hold a list of numbers in each cell, such as embeddings."""

from typing import Any

import numpy as np
import pandas as pd

from ..cells import Array

_SEQUENCES = (np.ndarray, list, tuple)
_ROWS_SEEN = 1000
"""Rows enough to tell the usual length."""


def entry_names(name: str, length: int) -> list[str]:
    return [f"{name}[{position}]" for position in range(length)]


def holds_lists(column: Any) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return column.dtype.type is list
    return column.dtype == object and isinstance(next(iter(column.dropna()), None), _SEQUENCES)


def usual_length(column: Any) -> int:
    """The length of most of the lists. 0 if there is none, or if they hold no numbers."""
    first = column.dropna().iloc[:_ROWS_SEEN]
    lengths = _lengths(first)
    if not (lengths > 0).any():
        return 0
    length = int(np.bincount(lengths[lengths > 0]).argmax())
    entries = np.asarray(first.iloc[int((lengths == length).argmax())], dtype=object).tolist()
    kind = pd.api.types.infer_dtype(entries)
    is_numbers = kind in ("floating", "integer", "mixed-integer-float", "boolean")
    return length if is_numbers and 2 * (lengths == length).sum() > (lengths > 0).sum() else 0


def entries_of(column: Any, length: int) -> Array:
    """(rows, length). A missing or empty list gives gaps, and any other misfit gives infinity."""
    lengths = _lengths(column)
    fits = lengths == length
    entries = _stacked(column if fits.all() else column[fits], length)
    if fits.all():
        return entries
    values = np.empty((len(column), length), entries.dtype)
    values[fits], values[~fits] = entries, np.where(lengths[~fits, None], np.inf, np.nan)
    return values


def _lengths(column: Any) -> Array:
    """0 for a gap, and -1 for a cell that is no list."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type is list:
        return np.asarray(column.list.len().to_numpy(np.int64, na_value=0))
    lengths = [len(cell) if isinstance(cell, _SEQUENCES) else -1 for cell in column.tolist()]
    return np.where(column.isna(), 0, np.array(lengths, np.int64))


def _stacked(column: Any, length: int) -> Array:
    """Lists of one length. float32 stays float32."""
    if not len(column):
        return np.empty((0, length), np.float32)
    try:
        if isinstance(column.dtype, pd.ArrowDtype):
            # Not `.list.flatten()`, which spends most of its time on an index for the entries.
            flat = column.array.__arrow_array__().combine_chunks().flatten()
            entries = flat.to_numpy(zero_copy_only=False)
        else:
            entries = np.array(column.tolist())
        kind = np.float32 if entries.dtype in (np.float16, np.float32) else np.float64
        return np.asarray(entries, kind).reshape(len(column), length)
    except (TypeError, ValueError):
        if len(column) == 1:
            return np.full((1, length), np.inf)
        half = len(column) // 2  # Some list holds other things than numbers: find which.
        return np.vstack(
            [_stacked(each, length) for each in (column.iloc[:half], column.iloc[half:])]
        )
