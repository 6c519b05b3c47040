"""What Rankfold assumes of MLflow's tables."""

import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files

import pytest
import sqlalchemy
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base as FirstTables

from rankfold.errors import RankfoldError
from rankfold.registry.store import client
from rankfold.registry.store.sqlite import drop_details


def test_no_path_into_the_original_is_left_in_a_copy(project, monkeypatch):
    root = project / "mlruns" / "artifacts"
    experiment = client().create_experiment("plant", (root / "plant").as_uri())
    run = client().create_run(experiment).info
    client().create_logged_model(experiment, source_run_id=run.run_id)
    client().create_registered_model("plant")
    client().create_model_version("plant", f"{run.artifact_uri}/model", run.run_id)

    monkeypatch.chdir(copy := shutil.copytree(project, project.with_name("copy")))
    assert client().get_model_version("plant", "1").source.startswith(copy.as_uri())
    with closing(sqlite3.connect(copy / "mlruns" / "mlflow.db")) as database:
        assert f"{project}/" not in "".join(database.iterdump())


def test_dropping_details_leaves_the_chosen_metrics_and_other_runs(project):
    runs = [client().create_run("0", tags={"kind": "score"}).info.run_id for _ in range(2)]
    for run in runs:
        client().log_param(run, "a", 1)
        for key in ("rows", "other"):
            client().log_metric(run, key, 2)
    drop_details(project / "mlruns" / "mlflow.db", runs[0], ["rows"])
    thin, whole = (client().get_run(run).data for run in runs)
    assert (thin.params, thin.metrics, thin.tags["kind"]) == ({}, {"rows": 2}, "score")
    assert client().get_metric_history(runs[0], "other") == []
    assert (len(whole.params), len(whole.metrics)) == (1, 2)


def query(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.mark.slow
def test_the_store_of_an_older_mlflow_is_backed_up_and_migrated(project):
    (project / "mlruns").mkdir()
    database = project / "mlruns" / "mlflow.db"
    scripts = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    old = [script.revision for script in scripts.walk_revisions()][10]
    FirstTables.metadata.create_all(sqlalchemy.create_engine(f"sqlite:///{database}"))
    command.upgrade(_get_alembic_config(f"sqlite:///{database}"), old)
    query(
        database,
        "INSERT INTO experiments (experiment_id, name, lifecycle_stage) "
        "VALUES (7, 'old', 'active')",
    )

    assert client().get_experiment("7").name == "old"
    backup = database.with_name(f"mlflow-backup-{old}.db")
    assert query(backup, "SELECT * FROM alembic_version") == [(old,)]
    assert query(backup, "SELECT name FROM experiments") == [("old",)]


def test_the_store_of_a_newer_mlflow_is_refused_untouched(project, monkeypatch):
    client()
    monkeypatch.chdir(copy := shutil.copytree(project, project.with_name("copy")))
    database = copy / "mlruns" / "mlflow.db"
    query(database, "UPDATE alembic_version SET version_num = 'fromthefuture'")
    before = database.read_bytes()
    with pytest.raises(RankfoldError, match="pip install --upgrade mlflow"):
        client()
    assert database.read_bytes() == before
