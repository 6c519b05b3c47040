"""Scored rows into a database table, in one transaction that replaces the same batch's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sql

from rankfold.config.names import Source
from rankfold.errors import ConfigError, RankfoldError
from rankfold.tables.sinks.output import folder_beside, unlike
from rankfold.tables.sinks.staging import BatchLabel, Staged
from rankfold.tables.sinks.writers import as_text
from rankfold.tables.sources.databases import cause, connect
from rankfold.wording import counted, listed
from rankfold.workspace import lock

_KEY = ("batch_id", "batch_row")
"""The primary key, so that not even two machines at once can write a batch twice."""
_ADDED = ("model", "batch", *_KEY)
_CELLS_AT_ONCE = 200_000
"""They are Python objects on their way to the driver: some 20 MB."""
_ID_LENGTH = 32
"""Hexadecimal digits: 128 bits."""


@contextmanager
def staged_table(url: Source, name: str, scratch: Path) -> Iterator[Staged]:
    with folder_beside(scratch / "output") as folder:
        table = _StagedTable(folder / "scored.parquet", url, name)
        with table.connection() as connection:
            table.require_columns(connection, _ADDED)
        yield table


@dataclass(frozen=True)
class _StagedTable:
    path: Path
    url: Source
    name: str
    """TABLE or SCHEMA.TABLE"""

    def deliver(self, batch: BatchLabel) -> str:
        schema = pq.read_schema(self.path)
        names = unlike(schema.names, _ADDED)
        table, batch_id = self._define(names, schema.types), self._id_of(batch)
        # Two runs that create the table or replace a batch together would make one of them fail.
        with lock("database-output"), self.connection() as connection:
            if connection.dialect.name == "sqlite":  # Its driver begins none before a CREATE.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            self.require_columns(connection, tuple(column.name for column in table.columns))
            table.create(connection, checkfirst=True)
            earlier = connection.execute(
                table.delete().where(table.c.batch_id == batch_id)
            ).rowcount
            numbers = count(1)
            for chunk in self._chunks():
                rows = zip(*map(_cells, chunk.columns), strict=True)
                added = batch.model, batch.name, batch_id
                _insert(connection, table, [(*row, *added, next(numbers)) for row in rows])
            connection.commit()
        replaced = f", in place of the {earlier:,} that this batch had there" if earlier else ""
        return f"{counted(next(numbers) - 1, 'row')} to the {self}{replaced}"

    def __str__(self) -> str:
        return f"table {self.name} in {self.url}"

    @contextmanager
    def connection(self) -> Iterator[sql.Connection]:
        try:
            with connect(self.url.root, read_only=False) as connection:
                yield connection
        except sql.exc.SQLAlchemyError as error:
            raise RankfoldError(f"Cannot write {self}: {cause(error, self.url.root)}.") from None

    def require_columns(self, connection: sql.Connection, names: tuple[str, ...]) -> None:
        """A table that exists is never altered."""
        schema, _, name = self.name.rpartition(".")
        longest = connection.dialect.max_identifier_length
        if too_long := [each for each in (name, *names) if len(each.encode()) > longest]:
            raise ConfigError(
                f"This database would cut the name {too_long[0]!r} at {longest} bytes. Shorten it."
            )
        inspector = sql.inspect(connection)
        if not inspector.has_table(name, schema or None):
            return
        present = {column["name"] for column in inspector.get_columns(name, schema or None)}
        if absent := [each for each in names if each not in present]:
            raise ConfigError(
                f"The {self} exists, and has no column for {listed(absent)}. Name a new table "
                "with --table, or add what is missing."
            )

    def _define(self, names: list[str], kinds: list[pa.DataType]) -> sql.Table:
        schema, _, name = self.name.rpartition(".")
        return sql.Table(
            name,
            sql.MetaData(schema or None),
            *(sql.Column(each, _sql_type(kind)) for each, kind in zip(names, kinds, strict=True)),
            sql.Column("model", sql.Text),
            sql.Column("batch", sql.Text),
            sql.Column("batch_id", sql.String(_ID_LENGTH), primary_key=True),
            sql.Column("batch_row", sql.BigInteger, primary_key=True, autoincrement=False),
        )

    def _id_of(self, batch: BatchLabel) -> str:
        """A batch that was given no name is known by its content, not by its file's name.

        Or else today's export.csv would replace yesterday's rows.
        """
        if batch.is_chosen:
            identity = f"name {batch.name}"
        else:
            names = pq.read_schema(self.path).names
            carried = names[: names.index("pc1")]
            rows = (
                pd.util.hash_pandas_object(
                    pa.table([*map(as_text, chunk.columns)], carried).to_pandas(), index=False
                )
                for chunk in (self._chunks(carried) if carried else ())
            )
            identity = (
                f"content {batch.fingerprint} {sum(int(each.sum()) for each in rows) % 2**64}"
            )
        return sha256(f"{batch.model} {identity}".encode(errors="replace")).hexdigest()[:_ID_LENGTH]

    def _chunks(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path) as file:
            rows = max(1, _CELLS_AT_ONCE // len(file.schema_arrow))
            yield from file.iter_batches(rows, columns=columns)


def _insert(connection: sql.Connection, table: sql.Table, rows: list[tuple[Any, ...]]) -> None:
    if connection.dialect.driver != "psycopg":
        names = [column.name for column in table.columns]
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
        return
    import psycopg
    from psycopg.sql import SQL, Identifier

    # COPY is several times faster than INSERT, and SQLAlchemy does not offer it.
    columns = SQL(", ").join(Identifier(column.name) for column in table.columns)
    target = Identifier(*filter(None, (table.schema, table.name)))
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor().copy(SQL("COPY {} ({}) FROM STDIN").format(target, columns)) as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        raise sql.exc.DBAPIError(None, None, error) from None


def _sql_type(kind: pa.DataType) -> sql.types.TypeEngine[Any]:
    if pa.types.is_floating(kind):
        return sql.Double()
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return sql.BigInteger()
    if pa.types.is_boolean(kind):
        return sql.Boolean()
    if pa.types.is_timestamp(kind):
        return sql.DateTime(timezone=kind.tz is not None)
    if pa.types.is_date(kind):
        return sql.Date()
    if pa.types.is_decimal(kind):
        return sql.Numeric(kind.precision, kind.scale)
    return sql.Text()


def _cells(column: pa.Array) -> list[Any]:
    if isinstance(_sql_type(column.type), sql.Text):
        column = as_text(column)
    elif pa.types.is_floating(column.type):  # NaN would poison every SUM and AVG
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    elif pa.types.is_timestamp(column.type):  # SQLite drops the zone, which leaves UTC
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    return list(column.to_pylist())
