"""An MLflow server on PostgreSQL, with its artifacts in an S3-compatible store."""

import subprocess
import sys
from datetime import UTC, datetime

import httpx
import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from rankfold.registry.features import load_features
from rankfold.registry.retention import prune
from support import PROGRAMS, factor_table, free_port, is_listening, saved, tethered, wait_for

DOWNSTREAM = """
import sys
from datetime import UTC, datetime
sys.modules["rankfold"] = None  # as if it were not installed
import mlflow, pandas
model = mlflow.pyfunc.load_model("models:/rankfold@champion")
model.predict(pandas.read_csv("batch.csv")).to_csv("downstream.csv", index=False)
"""


@pytest.fixture
def mlflow_server(postgres_url, s3, monkeypatch):
    engine = sqlalchemy.create_engine(postgres_url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE DATABASE mlflow")
    engine.dispose()
    port = free_port()
    words = ["server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    words += ["--backend-store-uri", postgres_url.removesuffix("postgres") + "mlflow"]
    words += ["--no-serve-artifacts", "--default-artifact-root", "s3://models/mlflow"]
    with tethered(
        "MLflow", PROGRAMS / "mlflow", *words, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
    ):
        wait_for(lambda: is_listening(port), "the MLflow server")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield


def test_train_score_load_and_serve(rankfold, mlflow_server, s3, project):
    saved(factor_table(0, 2000), "table.csv")
    batch = factor_table(1, rows=20)
    batch.loc[0, "x1"] = np.nan
    rankfold("train", "table.csv")
    assert rankfold("update", saved(factor_table(2, 2000), "new.csv"), "--json").json["promoted"]
    rankfold("score", saved(batch, "batch.csv"), "-o", "scored.parquet")
    expected = pd.read_parquet("scored.parquet").filter(like="pc")
    assert load_features("rankfold", "batch.csv").filter(like="pc").equals(expected)
    assert not (project / "mlruns").exists()
    keys = [
        entry["Key"] for entry in s3.list_objects_v2(Bucket="models", Prefix="mlflow")["Contents"]
    ]
    assert sum(key.endswith("model.npz") for key in keys) == 2

    subprocess.run([sys.executable, "-c", DOWNSTREAM], check=True)
    np.testing.assert_allclose(pd.read_csv("downstream.csv"), expected, atol=1e-9)

    port = free_port()
    words = ["models", "serve", "-m", "models:/rankfold@champion", "--env-manager", "local"]
    path = f"{PROGRAMS}:/usr/bin:/bin"
    with tethered("Model", PROGRAMS / "mlflow", *words, "-h", "127.0.0.1", "-p", port, PATH=path):
        wait_for(lambda: is_listening(port), "the model server")
        rows = batch.astype(object).where(batch.notna(), None)
        for body in (
            {"dataframe_split": rows.to_dict("split", index=False)},
            {"dataframe_records": rows.to_dict("records")},
            {"inputs": rows.to_dict("list")},
        ):
            url = f"http://127.0.0.1:{port}/invocations"
            answer = httpx.post(url, json=body, trust_env=False, timeout=60)
            assert answer.is_success, answer.text
            served = pd.DataFrame(answer.json()["predictions"])
            np.testing.assert_allclose(served, expected, atol=1e-9)
        answer = httpx.post(url, json={**body, "params": {"diagnose": True}}, trust_env=False)
        assert {"t2", "alarm", "top_columns"} < answer.json()["predictions"][0].keys()
        del body["inputs"]["x4"]
        answer = httpx.post(url, json=body, trust_env=False)
        assert answer.status_code == 400
        assert "'x4'" in answer.json()["message"]
    rankfold("rollback")
    assert prune(None, datetime.now(UTC)).runs == 0
    rankfold("score", "batch.csv", "-o", "scored.parquet")
    assert prune(None, datetime.now(UTC)).bytes > 0
    rankfold("export", "--to", "exported")
    assert (project / "exported" / "exported.txt").read_text() == "rankfold/1\n"
