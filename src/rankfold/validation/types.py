"""The types in which the user's expectations see the columns that are not numbers to the model.

A type follows from the contract and from the expectation, and never from what one batch holds.
"""

import re
from collections.abc import Iterable
from datetime import date
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rankfold.config.validation import ExpectationSettings
from rankfold.core.model.cells import Array
from rankfold.core.model.inputs import names, numerals
from rankfold.core.model.inputs.traits import Storage
from rankfold.core.monitoring.time_order.timeline import stamps_of
from rankfold.tables.blocks import as_type
from rankfold.tables.dataset import Dataset
from rankfold.tables.inference.times import dates_of

_BOUNDS = ("min_value", "max_value")
_ABOUT_TEXT = re.compile("regex|like_pattern|value_lengths|strftime|parseable|json_schema")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


class Compared(Enum):
    AS_TRAINED = auto()
    AS_TEXT = auto()
    AS_NUMBERS = auto()
    AS_TRUTHS = auto()
    AS_TIMES = auto()


def compared_as(expectation: ExpectationSettings) -> Compared:
    """By what the expectation compares its columns with."""
    kwargs = expectation.kwargs
    members = [each for each in kwargs.get("value_set") or () if each is not None]
    bounds = [kwargs[key] for key in _BOUNDS if kwargs.get(key) is not None]
    if any(map(_is_time, bounds)):
        return Compared.AS_TIMES
    if _ABOUT_TEXT.search(expectation.type) or any(type(each) is str for each in members):
        return Compared.AS_TEXT
    if members and all(type(each) is bool for each in members):
        return Compared.AS_TRUTHS
    compares_values = members or expectation.type == "expect_column_values_to_be_between"
    if compares_values and all(type(each) in (int, float) for each in (*members, *bounds)):
        return Compared.AS_NUMBERS
    return Compared.AS_TRAINED


def comparable(kwargs: dict[str, Any]) -> dict[str, Any]:
    """With bounds that are dates as datetimes, and a set that holds any text as all text."""
    times = {key: kwargs[key] for key in _BOUNDS if _is_time(kwargs.get(key))}
    moments = {
        key: _naive(pd.Series([str(each)]))[0].to_pydatetime() for key, each in times.items()
    }
    members = kwargs.get("value_set") or ()
    if any(type(each) is str for each in members):  # YAML reads [1, 2, A] as two numbers and text.
        return kwargs | {"value_set": [str(each) for each in members if each is not None]}
    return kwargs | moments


def _is_time(value: Any) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and bool(_ISO_DATE.fullmatch(value)))


def typed(dataset: Dataset, name: str, compared: Compared) -> tuple[Any, Array]:
    """The column, with nulls for gaps; and the rows whose cells are not of the type."""
    cells = dataset.column(name)
    kind = dataset.output_types.get(name, pa.string())
    column = as_type(cells, kind).to_pandas(types_mapper=_NULLABLE.get)
    # "1.50" stays as it was written, but an id loses the ".0" that a gap beside it brought.
    text = (column if pa.types.is_integer(kind) else cells.to_pandas()).astype("str")
    text = text.mask(column.isna() | (text.str.strip() == ""))
    is_numeric = dataset.layout.types.get(name) in (Storage.INTEGER, Storage.FLOAT)
    if compared is Compared.AS_TIMES:
        found = _naive(text, dataset.layout.day_first.get(name))
    elif compared is Compared.AS_TRUTHS:
        found = text.str.strip().str.lower().map({"true": True, "false": False}).astype("boolean")
        return found.astype(object).where(found.notna(), text), np.empty(0, int)
    elif kind != pa.string() and compared is not Compared.AS_TEXT:
        return column, np.empty(0, int)
    elif compared is Compared.AS_NUMBERS or (is_numeric and compared is Compared.AS_TRAINED):
        numbers = numerals.parse(text, dataset.inputs.notation.usual or ".")
        found = pd.Series(np.where(np.isinf(numbers), np.nan, numbers))
    else:
        return text, np.empty(0, int)
    filled = text.notna() & ~text.str.strip().isin(numerals.GAPS)
    return found, np.flatnonzero(filled & found.isna())


def day_first_of(dataset: Dataset, expectations: Iterable[ExpectationSettings]) -> dict[str, bool]:
    """For each column that is compared with a date: whether its day comes before its month."""
    about_times = [each for each in expectations if compared_as(each) is Compared.AS_TIMES]
    return {
        name: dates_of(dataset.column(name).to_pandas(date_as_object=False))[1]
        for each in about_times
        for name in names.matching(str(each.kwargs.get("column", "")), dataset.carried)
    }


def _naive(text: Any, day_first: bool | None = None) -> Any:
    """Times with a zone become UTC, so that all can be compared."""
    times = dates_of(text, day_first)[0]
    if not isinstance(times, pd.DatetimeIndex):  # plain numbers
        times = pd.DatetimeIndex([pd.NaT] * len(text))
    return pd.Series(stamps_of(times))
