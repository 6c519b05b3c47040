"""A store that is moved, copied, tidied, full, out of reach, or from another release."""

import errno
import os
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import mlflow
import pandas as pd
import pytest
from mlflow.cli import gc
from prefect.client.orchestration import SyncPrefectClient

from rankfold.config.names import Reference
from rankfold.registry import runs, versions
from rankfold.registry.features import load_features
from rankfold.registry.store import client, tracking_uri
from rankfold.tasks import pages
from support import factor_table, finish, free_port, saved, start

RELEASED = Path(__file__).parents[1] / "registry" / "released_project.tar.xz"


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


def test_a_store_of_the_first_release_lists_scores_updates_and_rolls_back(rankfold, project):
    """Versions 1 (trained) and 2 (updated), promoted in the order 1, 2, 1, 2, and one batch."""
    shutil.unpack_archive(RELEASED, project, filter="data")
    listed = rankfold("models", "--json").json
    assert [(each["rows"], each["aliases"]) for each in listed] == [(400, []), (800, ["champion"])]
    then = load_features("plant", "batch.csv")
    options = ["--model", "plant", "--batch", "again", "--json"]
    now = rankfold("score", "batch.csv", "-o", "now.parquet", *options).json
    numbers = ["pc1", "pc2", "t2", "q", "distance", "alarm"]
    pd.testing.assert_frame_equal(pd.read_parquet("now.parquet")[numbers], then[numbers], atol=1e-9)
    page = Path(rankfold("report", "--batch", "again", "--no-open").out.strip())
    stored = runs.download(now["run_id"], "")
    assert sum(file.stat().st_size for file in stored.rglob("*")) < 200_000 < page.stat().st_size
    assert "file://" not in page.read_text()
    assert rankfold("report", "plant/1", "--no-open").out.strip().endswith("report.html")
    timeline = rankfold("report", "plant", "--since", "2020-01-01", "--no-open").out.strip()
    assert "2 batches" in Path(timeline).read_text()
    assert "no batch since" in rankfold("report", "--since", "2999-01-01", status=2).err
    assert "such as 90m" in rankfold("report", "--since", "lately", status=2).err
    rankfold("export", "--to", "exported")
    served = mlflow.pyfunc.load_model("exported").predict(pd.read_csv("batch.csv"))
    pd.testing.assert_frame_equal(served, then[["pc1", "pc2"]], atol=1e-9)

    assert "count twice" in rankfold("update", "second.csv", "--model", "plant", status=2).err
    updated = rankfold("update", "third.csv", "--model", "plant", "--json").json
    assert (updated["version"], updated["rows"], updated["promoted"]) == (3, 1200, True)
    assert client().get_run(updated["run_id"]).data.params["fit.scaling"] == "standard"
    for expected in (2, 1):
        rankfold("rollback")
        assert versions.aliases("plant") == {"champion": expected}
    assert "none to go back to" in rankfold("rollback", status=2).err


def test_tidying_up_in_mlflow_blocks_nothing_and_lets_nothing_through(
    rankfold, project, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    shutil.unpack_archive(RELEASED, project, filter="data")
    train = [
        "train",
        "first.csv",
        "--missing=-200",
        "--scaling=standard",
        "--model=plant",
        "--json",
    ]
    score = ["score", "batch.csv", "-o", "now.csv", "--model", "plant"]

    def tidy_up(number):
        client().delete_run(versions.resolve(Reference("plant", version=number)).run_id)
        gc.main(["--backend-store-uri", tracking_uri()], standalone_mode=False)

    tidy_up(2)  # The first release kept a version's files only with its run.
    assert "rankfold rollback plant" in rankfold(*score, status=1).err
    assert "champion was deleted" in rankfold(*train).json["promotion_reason"]
    rankfold("promote")
    assert "have been deleted" in rankfold("promote", "plant/2", status=2).err
    tidy_up(3)
    client().delete_experiment(client().get_experiment_by_name("plant").experiment_id)
    assert "Restored the deleted MLflow experiment" in rankfold(*score).err

    client().delete_model_version("plant", "3")
    assert "has no champion" in rankfold(*score, status=2).err
    assert not rankfold(*train).json["promoted"]
    assert "plant/1 is the champion again" in rankfold("rollback").err


def test_a_command_that_fails_late_changed_nothing_or_says_what(rankfold, project, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    train = ["train", saved(factor_table(), "table.csv")]
    score = ["score", "table.csv", "-o", "scored.csv"]
    rankfold(*train)
    (project / "scored.csv").write_text("yesterday's")
    with monkeypatch.context() as patch:
        patch.setattr(pages, "create_markdown_artifact", full)
        assert "it registered rankfold/2." in rankfold(*train, status=1).err
        assert "Before it stopped" not in rankfold(*score, status=1).err
    assert versions.aliases("rankfold") == {"champion": 1}
    assert (project / "scored.csv").read_text() == "yesterday's"

    with monkeypatch.context() as patch:
        patch.setattr(client(), "set_terminated", lambda _, failure=None: failure or full())
        assert "rankfold/3, and made rankfold/3 the champion." in rankfold(*train, status=1).err
        patch.setattr(client(), "set_registered_model_tag", full)
        assert "it made rankfold/1 the champion." in rankfold("rollback", status=1).err
        assert "it wrote scored.csv." in rankfold(*score, status=1).err


def test_a_replaced_quarantine_file_is_owned_up_to_whatever_fails(rankfold, project, monkeypatch):
    def unreachable(*_, **__):
        raise httpx.ConnectError("Connection refused")

    def until_the_end(self, flow_run_id, state, **options):
        answer = unreachable if state.is_completed() else set_state
        return answer(self, flow_run_id, state, **options)

    set_state = SyncPrefectClient.set_flow_run_state
    table = [saved(factor_table(), "table.csv"), "--quarantine", "bad.csv"]
    score = ["score", *table, "-o", "scored.csv"]
    rankfold("train", "table.csv")
    (project / "bad.csv").write_text("yesterday's")
    assert "both the output" in rankfold("score", *table, "-o", "bad.csv", status=2).err
    assert (project / "bad.csv").read_text() == "yesterday's"

    assert rankfold("update", *table, status=2).err.count("it wrote bad.csv.") == 1
    with monkeypatch.context() as patch:
        patch.setattr(pages, "create_markdown_artifact", unreachable)
        assert "it wrote bad.csv." in rankfold(*score, status=1).err
    monkeypatch.setattr(SyncPrefectClient, "set_flow_run_state", until_the_end)
    assert "it wrote bad.csv, and wrote scored.csv." in rankfold(*score, status=1).err
    assert "it wrote bad.csv." in rankfold("validate", *table, status=1).err


def test_a_newer_format_is_refused_by_name(rankfold):
    rankfold("train", saved(factor_table(), "table.csv"))
    versions.tag(versions.resolve(Reference("rankfold")), format=99, rankfold_version="9.0")
    refusal = rankfold("score", "table.csv", "-o", "scored.csv", status=1).err
    assert "rankfold/1 is in model format 99, from Rankfold 9.0" in refusal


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
