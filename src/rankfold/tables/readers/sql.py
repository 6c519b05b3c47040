"""The result of a query: all of it, or the rows past a watermark."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import sqlalchemy as sa

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import names
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.privacy import redact_url
from rankfold.tables.readers.raw import RawTable, streamed
from rankfold.tables.readers.records import CELL_COST, table_of
from rankfold.tables.sources.databases import cause, connect, is_passing
from rankfold.tables.sources.frames import NewRows

_WATERMARK_TYPES: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "Decimal": Decimal,
    "UUID": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


def read_sql(source: str | NewRows, settings: InputSettings) -> RawTable:
    url = source if isinstance(source, str) else source.url
    query = _required(settings.query, url)

    def tables() -> Iterator[pa.Table]:
        # The transaction is never committed.
        with _connected(url) as connection:
            connection.execution_options(stream_results=True)
            if isinstance(source, str):
                result = connection.execution_options(no_parameters=True).exec_driver_sql(query)
            else:
                rows, column = _between(query, source.column, source.after, source.until)
                result = connection.execute(rows.add_columns(sa.text("*")).order_by(column))
            columns = names.distinct(result.keys())
            step = max(1, settings.chunk_cells // CELL_COST // len(columns))
            yield table_of(result.fetchmany(step), columns)
            for records in result.partitions(step):
                yield table_of(records, columns)

    return streamed(tables())


def next_rows(url: str, query: str | None, column: str, after: str | None) -> NewRows | None:
    """The rows that have come since the watermark `after`, if any have."""
    rows, watermark = _between(_required(query, url), column, after)
    with _connected(url) as connection:
        highest = connection.scalar(rows.add_columns(sa.func.max(watermark)))
    if highest is None:
        return None
    kind = type(highest).__name__
    if kind not in _WATERMARK_TYPES:
        raise ConfigError(f"{column!r} cannot be a watermark. Choose a number or a time.")
    return NewRows(url, column, after, f"{kind}:{highest}")


def count_rows(window: NewRows, query: str | None) -> int:
    rows, _ = _between(_required(query, window.url), window.column, window.after, window.until)
    with _connected(window.url) as connection:
        return int(connection.execute(rows.add_columns(sa.func.count())).scalar_one())


def _between(
    query: str, name: str, after: str | None, until: str | None = None
) -> tuple[sa.Select[Any], sa.ColumnElement[Any]]:
    """A selection, as yet of no columns, of the rows within the bounds; and the bounded column."""
    # A colon would start a parameter, and a last comment would swallow the closing bracket.
    inner = sa.text(query.rstrip("; \t\r\n").replace(":", "\\:") + "\n")
    table = inner.columns(sa.column(name)).subquery("source")
    column = table.c[name]
    rows = sa.select().select_from(table)
    if after is not None:
        rows = rows.where(column > _parameter(after))
    if until is not None:
        rows = rows.where(column <= _parameter(until))
    return rows, column


def _parameter(bound: str) -> sa.BindParameter[Any]:
    kind, _, text = bound.partition(":")
    # Without a type, the driver gets back exactly the value that it gave.
    return sa.bindparam(None, _WATERMARK_TYPES[kind](text), type_=_AsItIs())


class _AsItIs(sa.types.UserDefinedType[Any]):
    cache_ok = True


def _required(query: str | None, url: str) -> str:
    if not query:
        raise ConfigError(f"{redact_url(url)} is a database: say what to read with input.query.")
    return query


@contextmanager
def _connected(url: str) -> Iterator[sa.Connection]:
    try:
        with connect(url) as connection:
            yield connection
    except sa.exc.SQLAlchemyError as error:
        kind = RankfoldError if is_passing(error) else DataError
        raise kind(f"The query on {redact_url(url)} failed: {cause(error, url)}.") from None
