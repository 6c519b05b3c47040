"""The only code that reaches past MLflow's API, into the tables of a local SQLite store.

MLflow has no call that changes its absolute paths or deletes a metric, and it migrates the tables
without a backup. `test_sqlite_store.py` fails when a release changes what this relies on.
"""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.db.utils import _upgrade_db

from rankfold.errors import RankfoldError
from rankfold.workspace import copy_database, create_database

SCHEME = "sqlite:///"
_BUSY_SECONDS = 60
"""How long to wait for another writer, whose longest step is to copy the database."""
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def prepare(database: Path) -> None:
    """Make the store ready for MLflow to open."""
    database.parent.mkdir(parents=True, exist_ok=True)
    create_database(database, "mlflow", _create)
    _migrate(database)
    _follow_move(database)


def drop_details(database: Path, run_id: str, kept_metrics: Sequence[str]) -> None:
    """Delete a run's parameters and other metrics, which are most of its size in the database."""
    others = f"run_uuid = ? AND key NOT IN ({', '.join('?' * len(kept_metrics))})"
    with _transaction(database) as connection:
        connection.execute("DELETE FROM params WHERE run_uuid = ?", [run_id])
        for table in ("metrics", "latest_metrics"):
            connection.execute(f"DELETE FROM {table} WHERE {others}", [run_id, *kept_metrics])


def _create(database: Path) -> None:
    MlflowClient(f"{SCHEME}{database}").search_experiments(max_results=1)
    with _transaction(database) as connection:
        # MLflow points its default experiment into the current folder. Opening the copy mends that.
        connection.execute("UPDATE experiments SET artifact_location = '/new/artifacts/0'")
        connection.execute("CREATE TABLE rankfold_location AS SELECT '/new' AS folder")


def _migrate(database: Path) -> None:
    """Bring the tables up to the installed MLflow's, after a backup, or say why that cannot be."""
    if not (revision := _revision(database)):
        return
    scripts = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    known = [script.revision for script in scripts.walk_revisions()]  # the newest first
    if revision not in known:
        raise RankfoldError(
            f"A newer MLflow has changed {database}, and MLflow {version('mlflow')} here cannot "
            "open it now. Nothing is lost: run `pip install --upgrade mlflow` where Rankfold is "
            "installed. Give other programs a model with `rankfold export`, not the database."
        )
    if revision != known[0]:
        with FileLock(database.with_suffix(".lock")):
            if _revision(database) == revision:  # or else another process has just done it
                _upgrade(database, database.with_name(f"{database.stem}-backup-{revision}.db"))


def _revision(database: Path) -> str | None:
    with _transaction(database) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master").fetchall()
        if ("alembic_version",) not in tables:
            return None
        return next((row[0] for row in connection.execute("SELECT * FROM alembic_version")), None)


def _upgrade(database: Path, backup: Path) -> None:
    """A migration is no transaction, so it runs on a copy, which then comes back in one."""
    with TemporaryDirectory(dir=database.parent) as folder:
        copy = Path(folder, "copy.db")
        copy_database(database, copy)
        copy_database(copy, backup)
        engine = sqlalchemy.create_engine(f"{SCHEME}{copy}", poolclass=sqlalchemy.NullPool)
        _upgrade_db(engine)  # type: ignore[no-untyped-call]
        copy_database(copy, database)
    logging.getLogger("rankfold").info(
        f"Migrated the store to MLflow {version('mlflow')}. The old database is kept as {backup}."
    )


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=_BUSY_SECONDS)) as connection, connection:
        yield connection


def _follow_move(database: Path) -> None:
    """MLflow stores absolute paths: a moved store would fail, and a copy write to the original."""
    here = database.parent
    with _transaction(database) as connection:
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
