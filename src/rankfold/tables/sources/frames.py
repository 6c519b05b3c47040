"""Sources that are no files: a frame in memory, and the new rows of a query. Light to import."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Frame:
    """A table of pandas, Polars or any other library with the Arrow stream interface."""

    data: Any = field(repr=False)

    def __str__(self) -> str:
        return "a DataFrame in memory"


def is_frame(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "collect_schema")


@dataclass(frozen=True)
class NewRows:
    """The rows of a database's query for which `after < column <= until`.

    A bound is opaque text that holds a value and its type, so that it can be stored.
    """

    url: str = field(repr=False)
    column: str
    after: str | None
    until: str
