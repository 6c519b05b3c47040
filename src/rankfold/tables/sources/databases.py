"""Connecting to a database, and telling its outages from a wrong query."""

import re
from pathlib import Path

import sqlalchemy

from rankfold.errors import ConfigError, RankfoldError
from rankfold.privacy import redact_url
from rankfold.tables.sources.locations import expand, explain

_PASSING_STATES = ("08", "40", "53", "55P03", "57")
"""SQLSTATE classes: connection lost, deadlock, out of resources, lock not granted, shut down."""
_PASSING_IN_SQLITE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL")
_REFUSED_LOGIN = re.compile(
    r'authentication failed|no password supplied|(database|role) ".*" does not exist'
)
"""PostgreSQL's driver gives no SQLSTATE for a failure to connect, only the words."""


def connect(source: str, read_only: bool = True) -> sqlalchemy.Connection:
    shown = redact_url(source)
    try:
        url = sqlalchemy.make_url(expand(source))
    except ConfigError:
        raise
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ConfigError(f"{shown} is not a database URL.") from None
    if "@" in (url.host or ""):  # The driver would print this piece of the password as the host.
        raise ConfigError(f"In {shown}, write the password's @ as %40.")
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and read_only:
        path = Path(url.database or "")
        if not path.is_file():
            raise ConfigError(f"There is no database at {path}.")
        url = url.set(database=path.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()
    except ImportError as error:
        raise ConfigError(f"{shown} needs a driver: pip install {error.name}.") from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        kind = ConfigError if _REFUSED_LOGIN.search(str(error)) else RankfoldError
        raise kind(f"Cannot connect to {shown}: {cause(error, source)}.") from None


def cause(error: sqlalchemy.exc.SQLAlchemyError, source: str) -> str:
    return explain(getattr(error, "orig", None) or error, source)


def is_passing(error: sqlalchemy.exc.SQLAlchemyError) -> bool:
    """Whether the same statement may well succeed later."""
    original = getattr(error, "orig", None)
    state = getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", "")
    dropped = getattr(error, "connection_invalidated", False)
    return dropped or str(state).startswith(_PASSING_STATES + _PASSING_IN_SQLITE)
