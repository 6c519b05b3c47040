"""The result of a query."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import sqlalchemy

from rankfold.config.input import InputSettings
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.privacy import redact
from rankfold.tables import names
from rankfold.tables.readers.records import CELL_COST, source_of, table_of
from rankfold.tables.readers.source import Source
from rankfold.tables.sources.locations import expand, explain


def read_sql(source: str, settings: InputSettings) -> Source:
    if not settings.query:
        raise ConfigError(f"{redact(source)} is a database: say what to read with input.query.")
    return source_of(_tables(source, settings.query, settings.chunk_cells))


def _tables(source: str, query: str, cells: int) -> Iterator[pa.Table]:
    with _connect(source) as connection:
        try:
            # The query goes to the driver as it is, and its transaction is never committed.
            result = connection.execution_options(
                stream_results=True, no_parameters=True
            ).exec_driver_sql(query)
            columns = names.distinct(result.keys())
            step = max(1, cells // CELL_COST // len(columns))
            yield table_of(result.fetchmany(step), columns)
            for records in result.partitions(step):
                yield table_of(records, columns)
        except sqlalchemy.exc.SQLAlchemyError as error:
            raise DataError(
                f"The query on {redact(source)} failed: {_cause(error, source)}."
            ) from None


def _connect(source: str) -> sqlalchemy.Connection:
    try:
        url = sqlalchemy.make_url(expand(source))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ConfigError(f"{redact(source)} is not a database URL.") from None
    if "@" in (url.host or ""):  # The driver would print this piece of the password as the host.
        raise ConfigError(f"In {redact(source)}, write the password's @ as %40.")
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":
        path = Path(url.database or "")
        if not path.is_file():
            raise ConfigError(f"There is no database at {path}.")
        url = url.set(database=path.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()
    except ImportError as error:
        raise ConfigError(f"{redact(source)} needs a driver: pip install {error.name}.") from None
    except sqlalchemy.exc.SQLAlchemyError as error:  # Not a DataError: trying again may help.
        raise RankfoldError(f"Cannot reach {redact(source)}: {_cause(error, source)}.") from None


def _cause(error: sqlalchemy.exc.SQLAlchemyError, source: str) -> str:
    return explain(getattr(error, "orig", None) or error, source)
