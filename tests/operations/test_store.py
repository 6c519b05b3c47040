"""A store that is moved, copied, full, out of reach, or from another release."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from rankfold.config.names import Reference
from rankfold.registry import versions
from support import factor_table, finish, free_port, saved, start


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_copy_leaves_the_original_alone_and_a_moved_project_works(rankfold, project, monkeypatch):
    rankfold("train", saved(factor_table(), "table.csv"))
    before = contents(project)

    monkeypatch.chdir(copy := shutil.copytree(project, project.with_name("project 복사 #2")))
    assert rankfold("train", "table.csv", "--json").json["version"] == 2
    rankfold("score", "table.csv", "-o", "scored.csv", "--model", "rankfold/1")
    assert contents(project) == before
    with closing(sqlite3.connect(copy / "mlruns" / "mlflow.db")) as database:
        assert f"{project}/" not in "".join(database.iterdump())

    shutil.rmtree(project)
    monkeypatch.chdir(copy.rename(project.with_name("moved")))
    rankfold("rollback")
    assert rankfold("update", saved(factor_table(1), "new.csv"), "--json").json["version"] == 3
    assert not project.exists()
    assert not copy.exists()


def test_a_newer_format_is_refused_by_name(rankfold):
    rankfold("train", saved(factor_table(), "table.csv"))
    versions.tag(versions.resolve(Reference("rankfold")), format=2, rankfold_version="9.0")
    refusal = rankfold("score", "table.csv", "-o", "scored.csv", status=1).err
    assert "rankfold/1 is in model format 2, from Rankfold 9.0" in refusal


@pytest.mark.parametrize(
    ("variable", "address"),
    [
        ("MLFLOW_TRACKING_URI", "http://me:hunter2@127.0.0.1:{}"),
        ("MLFLOW_TRACKING_URI", "postgresql+psycopg://me:hunter2@127.0.0.1:{}/mlflow"),
        ("PREFECT_API_URL", "http://me:hunter2@127.0.0.1:{}/api"),
    ],
)
def test_an_unreachable_server_is_named(rankfold, monkeypatch, variable, address):
    port = free_port()
    monkeypatch.setenv(variable, address.format(port))
    message = rankfold("train", saved(factor_table(), "table.csv"), status=1).err
    assert f"127.0.0.1:{port}" in message
    assert "hunter2" not in message


def test_a_disk_that_takes_no_more_loses_nothing(rankfold, project):
    rankfold("train", saved(factor_table(), "table.csv"))
    saved(factor_table(rows=60_000), "large.parquet")
    (project / "scored.csv").write_text("yesterday's")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    process = start("score", "large.parquet", "-o", "scored.csv", preexec_fn=limit_file_size)
    message = finish(process, status=1).err
    assert "File too large" in message
    assert "Traceback" not in message
    assert [name for name in os.listdir() if "scored" in name] == ["scored.csv"]  # noqa: PTH208
    assert (project / "scored.csv").read_text() == "yesterday's"
    rankfold("score", "table.csv", "-o", "scored.csv")
