"""A DataFrame's columns of any type, as numbers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..cells import Array
from .numerals import AmbiguousNumber, NumberReader
from .traits import Storage, Traits, traits_of

_BY_CONTENT = {
    "empty": Storage.NOTHING,
    "integer": Storage.INTEGER,
    **dict.fromkeys(("floating", "mixed-integer-float", "decimal"), Storage.FLOAT),
    **dict.fromkeys(("string", "mixed", "mixed-integer"), Storage.TEXT),
    **dict.fromkeys(("boolean", "categorical"), Storage.CATEGORY),
    **dict.fromkeys(("date", "datetime", "datetime64", "time", "period"), Storage.TIME),
    **dict.fromkeys(("timedelta", "timedelta64"), Storage.TIME),
}
"""By what `pd.api.types.infer_dtype` says."""
_NUMBERS = (int, float, np.number)
_FIRST_ROWS = 10_000
"""They show how a table writes its numbers, as the first rows of a file do."""
_FEW_CELLS = 1_000
"""Arrow compiles a pattern anew for each call, in which time Python matches so many cells."""


def storage_of(column: Any) -> Storage:
    if hasattr(getattr(column.dtype, "pyarrow_dtype", None), "index_type"):  # An Arrow dictionary.
        return Storage.CATEGORY
    storage = _BY_CONTENT.get(pd.api.types.infer_dtype(column), Storage.OTHER)
    if column.dtype == object and storage is Storage.TEXT:
        is_nested = any(isinstance(cell, dict | set | list) for cell in column.dropna().iloc[:1])
        return Storage.OTHER if is_nested else storage
    return storage


def numbers_of(columns: Mapping[str, Any], reader: NumberReader) -> tuple[Array, NumberReader]:
    """(columns, rows), with infinity for what is no number; and the reader that has seen them."""
    texts, numbers = zip(*map(_split, columns.values()), strict=True)
    values = np.array(numbers)
    written = [at for at, text in enumerate(texts) if text is not None]
    if written and values.shape[1]:
        names = np.array([*columns], object)[written].tolist()
        try:
            reader = reader.after(_end_to_end(texts, written, _FIRST_ROWS), names)
            read = reader.read(_end_to_end(texts, written, None), names)
        except AmbiguousNumber as error:
            raise ValueError(f"{error} Convert the column to numbers first.") from None
        values[written] = np.where(np.isnan(values[written]), read, values[written])
    return values, reader


def _end_to_end(texts: Sequence[Any], chosen: Sequence[int], rows: int | None) -> Any:
    text = pd.concat([texts[at].iloc[:rows] for at in chosen], ignore_index=True)
    return text.astype(object) if len(text) < _FEW_CELLS else text


def _split(column: Any) -> tuple[Any | None, Array]:
    """A column's text, if it has any, and the numbers that it holds as such."""
    if isinstance(column.dtype, pd.CategoricalDtype | pd.ArrowDtype):
        column = column.astype(object) if storage_of(column) is Storage.CATEGORY else column
    storage = storage_of(column)
    if storage in (Storage.TIME, Storage.OTHER):
        return None, np.where(column.isna(), np.nan, np.inf)
    if storage is not Storage.TEXT:
        return None, column.astype(object).where(column.notna(), np.nan).to_numpy(np.float64)
    numbers = np.full(len(column), np.nan)
    if column.dtype == object:
        # A float is not written out and read again: 1.234 could come back as a thousand.
        is_number = np.array([isinstance(cell, _NUMBERS) for cell in column], bool)
        numbers[is_number] = column[is_number].to_numpy(np.float64)
        column = column.mask(is_number)
    return column.astype("str"), numbers


def few_labels(columns: Mapping[str, Any], most: float) -> dict[str, Any]:
    """The distinct cells of each category or text column with few, padded to one length."""
    distinct = {
        name: pd.Series(cells)
        for name, column in columns.items()
        if pd.api.types.infer_dtype(column) in ("categorical", "string")
        and len(cells := column.unique()) <= most
    }
    length = max(map(len, distinct.values()), default=0)
    return {name: cells.reindex(range(length)) for name, cells in distinct.items()}


def described(columns: Mapping[str, Any], values: Array) -> Iterator[tuple[str, Traits]]:
    """`values` are the `numbers_of` these columns."""
    for (name, column), numbers in zip(columns.items(), values, strict=True):
        storage = storage_of(column)
        text = column.astype("str") if storage is Storage.TEXT else None
        yield name, traits_of(numbers[None].copy(), [storage], text)[0]
