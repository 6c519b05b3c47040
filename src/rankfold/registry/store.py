"""Opens the store: `./mlruns`, or whatever MLFLOW_TRACKING_URI names."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from rankfold.errors import RankfoldError
from rankfold.privacy import redact
from rankfold.workspace import create_database

_SQLITE = "sqlite:///"
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


class StoreError(RankfoldError):
    """MLflow's store failed. The fault may pass, so unattended runs try again."""


def local_database() -> Path | None:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlruns/mlflow.db"
    return Path(uri.removeprefix(_SQLITE)).resolve() if uri.startswith(_SQLITE) else None


def tracking_uri() -> str:
    database = local_database()
    return f"{_SQLITE}{database}" if database else os.environ["MLFLOW_TRACKING_URI"]


def artifact_root() -> Path | None:
    """Where a local store keeps its files. A server decides that for itself."""
    database = local_database()
    return database.parent / "artifacts" if database else None


def client() -> MlflowClient:
    return _open(tracking_uri())


@contextmanager
def store_errors() -> Iterator[None]:
    """Report a failure of the store in one message, without its password."""
    try:
        yield
    except RankfoldError:
        raise
    except Exception as error:
        # Each artifact store has exceptions of its own, from a library that may not be installed.
        library = type(error).__module__.partition(".")[0]
        known = (MlflowException, OSError, ImportError, sqlite3.Error)
        if not isinstance(error, known) and library not in ("sqlalchemy", "botocore", "boto3"):
            raise
        cause = str(error).strip().partition("\n")[0][:400]
        raise StoreError(
            redact(f"The MLflow store at {tracking_uri()} failed: {cause}\n")
            + "Check that it can be reached, that its driver is installed and that its disk has "
            "room, then run again."
        ) from None


@cache
def _open(uri: str) -> MlflowClient:
    if database := local_database():
        database.parent.mkdir(parents=True, exist_ok=True)
        create_database(database, "mlflow", _migrate)
        _follow_move(database)
    elif urlsplit(uri).scheme.startswith(("postgresql", "mysql", "mssql")):
        # MLflow would keep trying a dead database for minutes.
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


def _migrate(database: Path) -> None:
    MlflowClient(f"{_SQLITE}{database}").search_experiments(max_results=1)
    with closing(sqlite3.connect(database)) as connection, connection:
        # MLflow points its default experiment into the current folder. Opening the copy mends that.
        connection.execute("UPDATE experiments SET artifact_location = '/new/artifacts/0'")
        connection.execute("CREATE TABLE rankfold_location AS SELECT '/new' AS folder")


def _follow_move(database: Path) -> None:
    """MLflow stores absolute paths: a moved store would fail, and a copy write to the original."""
    here = database.parent
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS rankfold_location (folder TEXT)")
        last_seen = "SELECT folder FROM rankfold_location"
        if connection.execute(last_seen).fetchall() == [(str(here),)]:
            return
        connection.execute("BEGIN IMMEDIATE")
        for (before,) in connection.execute(last_seen).fetchall():
            for old, new in [
                (before, str(here)),
                (Path(before).absolute().as_uri(), here.as_uri()),
            ]:
                for table, column in _PATH_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": new},
                    )
        connection.execute("DELETE FROM rankfold_location")
        connection.execute("INSERT INTO rankfold_location VALUES (?)", [str(here)])
