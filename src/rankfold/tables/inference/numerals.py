"""Moved to `rankfold.core.model.inputs.numerals`."""

from typing import Any

from rankfold.core.model.inputs import numerals
from rankfold.core.model.inputs.numerals import DATE_OR_TIME, GAPS, PLAIN  # noqa: F401
from rankfold.tables.blocks import is_text  # noqa: F401


def parse(cells: Any, mark: Any = ".", gaps: Any = ()) -> Any:
    return numerals.parse(cells.to_pandas().astype("str"), mark, gaps)


def matches(cells: Any, pattern: str) -> Any:
    return numerals.matches(cells.to_pandas().astype("str"), pattern)
