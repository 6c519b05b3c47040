"""The only code that reaches past MLflow's API, into the tables of a local SQLite store.

MLflow keeps absolute paths there and has no call that changes them. `test_sqlite_store.py` fails
when a release of MLflow keeps them elsewhere.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient

from rankfold.workspace import create_database

SCHEME = "sqlite:///"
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
    _follow_move(database)


def _create(database: Path) -> None:
    MlflowClient(f"{SCHEME}{database}").search_experiments(max_results=1)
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
