"""An MLflow server on PostgreSQL, with its artifacts in an S3-compatible store."""

import shutil
import subprocess
import sys
from contextlib import suppress

import boto3
import httpx
import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from rankfold.registry.features import load_features
from rankfold.runtime.servers import Child
from support import PROGRAMS, factor_table, free_port, is_listening, require, saved, wait_for

DOWNSTREAM = """
import sys
sys.modules["rankfold"] = None  # as if it were not installed
import mlflow, pandas
model = mlflow.pyfunc.load_model("models:/rankfold@champion")
model.predict(pandas.read_csv("batch.csv")).to_csv("downstream.csv", index=False)
"""


def tethered(name, *words, **variables):
    return Child(name, "tether", [str(word) for word in words], **variables)


@pytest.fixture
def s3(project, tmp_path, monkeypatch):
    require(weed := shutil.which("weed"), "SeaweedFS, an S3-compatible server, is not installed")
    port = free_port()
    for name, value in {
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "test-only-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }.items():
        monkeypatch.setenv(name, value)
    ports = [
        f"-{part}.port{kind}={free_port()}"
        for part in ("master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}"]
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16", "-s3"]
    options += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    (tmp_path / "s3").mkdir()
    with tethered("S3", weed, "server", f"-dir={tmp_path / 's3'}", *options, *ports):
        once = Config(retries={"max_attempts": 0})
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", config=once)

        def bucket():
            with suppress(BotoCoreError, ClientError):
                return client.create_bucket(Bucket="models")

        wait_for(bucket, "the S3 server")
        yield client


@pytest.fixture
def mlflow_server(postgres_url, s3, monkeypatch):
    engine = sqlalchemy.create_engine(postgres_url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE DATABASE mlflow")
    engine.dispose()
    port = free_port()
    words = ["server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    words += ["--backend-store-uri", postgres_url.removesuffix("postgres") + "mlflow"]
    words += ["--no-serve-artifacts", "--default-artifact-root", "s3://models"]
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
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="models")["Contents"]]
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
    rankfold("rollback")
