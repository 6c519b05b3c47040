"""What Rankfold assumes of MLflow's tables."""

import shutil
import sqlite3
from contextlib import closing

from rankfold.registry.store import client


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
