"""Opens the store: `./mlruns`, or whatever MLFLOW_TRACKING_URI names."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from rankfold.errors import RankfoldError
from rankfold.privacy import redact
from rankfold.registry.store.sqlite import SCHEME, prepare
from rankfold.workspace import if_free, lock

_LONGEST_CAUSE = 400
"""A server may answer with a whole web page on one line."""


class StoreError(RankfoldError):
    """MLflow's store failed. The fault may pass, so unattended runs try again."""


def local_database() -> Path | None:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SCHEME}mlruns/mlflow.db"
    return Path(uri.removeprefix(SCHEME)).resolve() if uri.startswith(SCHEME) else None


def tracking_uri() -> str:
    database = local_database()
    return f"{SCHEME}{database}" if database else os.environ["MLFLOW_TRACKING_URI"]


def artifact_root() -> Path | None:
    """Where a local store keeps its files. A server decides that for itself."""
    database = local_database()
    return database.parent / "artifacts" if database else None


@contextmanager
def exclusively(name: str) -> Iterator[None]:
    """One process at a time changes a model, since MLflow cannot move an alias conditionally.

    The lock of a local store lies beside it, so it also holds between projects that share one.
    """
    database = local_database()
    held = (
        FileLock(database.parent / "locks" / f"{name}.lock") if database else lock(f"model-{name}")
    )
    with if_free(held) as free:
        if not free:
            logging.getLogger("rankfold").info(f"Waiting for another command that changes {name}")
        with held:
            yield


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
        cause = str(error).strip().partition("\n")[0][:_LONGEST_CAUSE]
        raise StoreError(
            redact(f"The MLflow store at {tracking_uri()} failed: {cause}\n")
            + "Check that it can be reached, that its driver is installed and that its disk has "
            "room, then run again."
        ) from None


@contextmanager
def ignoring(error_code: str) -> Iterator[None]:
    """As `suppress`, since MLflow has one class for all its errors."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


@cache
def _open(uri: str) -> MlflowClient:
    if database := local_database():
        prepare(database)
    elif urlsplit(uri).scheme.startswith(("postgresql", "mysql", "mssql")):
        # MLflow would keep trying a dead database for minutes.
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
