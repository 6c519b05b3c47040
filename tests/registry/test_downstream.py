"""The registered model as a downstream program meets it."""

import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from rankfold import Reducer
from rankfold.registry import packaging, versions
from rankfold.registry.store import client, tracking_uri
from support import factor_table, require, saved

WITHOUT_RANKFOLD = """
import sys
sys.modules["rankfold"] = None  # as if it were not installed
import mlflow, pandas
model = mlflow.pyfunc.load_model("exported")
model.predict(pandas.read_csv("table.csv")).to_parquet("downstream.parquet")
"""
ON_SPARK = """
import sys
sys.modules["rankfold"] = None
from mlflow.models import get_model_info
from mlflow.pyfunc import spark_udf
from pyspark.sql import SparkSession
from pyspark.sql.functions import struct

spark = SparkSession.builder.getOrCreate()
rows = spark.read.parquet("batch.parquet")
features = spark_udf(spark, "plain")
diagnosed = spark_udf(spark, "plain", "pc1 double, alarm boolean", params={"diagnose": True})
rows.select(
    features(struct(*reversed(rows.columns))).alias("by_name"),
    features(*get_model_info("plain").metadata["input_columns"]).alias("by_position"),
    spark_udf(spark, "signed")().alias("by_signature"),
    spark_udf(spark, "plain", "array<double>")(struct("*")).alias("array"),
    diagnosed(struct("*")).alias("diagnosed"),
).write.parquet("spark")
"""


def test_the_model_gives_the_scored_features_for_any_form_of_a_frame(rankfold, monkeypatch):
    numbers = (factor_table().drop(columns="label") * 100).astype(int)
    numbers.loc[3, "x1"] = -200
    rankfold("train", saved(numbers.assign(dead=1), "table.csv"), "--missing=-200")
    rankfold("score", "table.csv", "-o", "scored.parquet")
    expected = pd.read_parquet("scored.parquet").filter(like="pc")

    for _ in range(2):
        rankfold("export", "--to", "exported")
    assert "not an exported model" in rankfold("export", "--to", "mlruns", status=2).err
    subprocess.run([sys.executable, "-c", WITHOUT_RANKFOLD], check=True)
    pd.testing.assert_frame_equal(pd.read_parquet("downstream.parquet"), expected)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    model = mlflow.pyfunc.load_model("models:/rankfold/1")
    for frame in (
        numbers.iloc[:, ::-1].assign(note="extra"),
        numbers.replace(-200, np.nan),
        numbers.astype("Int64").replace(-200, pd.NA),
        numbers.assign(dead=1).to_numpy(),
    ):
        pd.testing.assert_frame_equal(model.predict(frame), expected)
    pd.testing.assert_frame_equal(model.predict(numbers[5:6]), expected[5:6])
    assert numbers.loc[3, "x1"] == -200
    assert model.metadata.metadata["input_columns"] == [*numbers, "dead"]
    assert model.metadata.metadata["optional_columns"] == ["dead"]

    numbers.loc[7, "x2"] = 420_000
    rankfold("score", saved(numbers, "faulty.csv"), "-o", "scored.parquet")
    diagnosed = model.predict(numbers, params={"diagnose": True})
    assert {"t2", "q", "distance", "alarm", "top_columns"} < {*diagnosed}
    pd.testing.assert_frame_equal(diagnosed, pd.read_parquet("scored.parquet")[diagnosed.columns])
    assert diagnosed.alarm[7] and diagnosed.top_columns[7].startswith("x2")
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'x4'"):
        model.predict(numbers.drop(columns="x4"))


def test_categories_and_lists_are_described_and_served(rankfold):
    table = factor_table()
    table = table.iloc[:, 4:].assign(vector=table.iloc[:, :4].to_numpy().tolist())
    rankfold("train", saved(table, "table.parquet"), "--category", "label")
    rankfold("export", "--to", "exported")
    model = mlflow.pyfunc.load_model("exported")
    described = model.metadata.metadata
    assert described["input_columns"] == list(table)
    assert sorted(described["categories"]["label"]) == ["down", "up"]
    assert described["list_lengths"] == {"vector": 4}
    as_the_server_has_it = {name: np.array(cells) for name, cells in table.to_dict("list").items()}
    pd.testing.assert_frame_equal(model.predict(as_the_server_has_it), model.predict(table))


@pytest.mark.slow
def test_a_pipeline_with_a_reducer_is_logged_and_loaded(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    client()
    table = factor_table().assign(shift=["day", "night"] * 300)
    labels = table.pop("label")
    pipeline = make_pipeline(Reducer(), LogisticRegression()).fit(table, labels)
    pipeline.predict(table)  # which fills its caches
    with mlflow.start_run(experiment_id="0"):
        logged = mlflow.sklearn.log_model(
            pipeline,
            name="model",
            skops_trusted_types=["rankfold.estimator.Reducer"],
            pip_requirements=[],  # inferring them takes seconds
        )
    loaded = mlflow.sklearn.load_model(logged.model_uri)
    np.testing.assert_array_equal(loaded.predict_proba(table), pipeline.predict_proba(table))


def test_spark(rankfold):
    require(home := os.environ.get("SPARK_HOME"), "Spark is not installed: set SPARK_HOME")
    table = factor_table(rows=300)
    table["x0"] = (table.x0 * 100).astype(int)
    rankfold("train", saved(table, "table.parquet"))
    rankfold("export", "--to", "plain")
    rankfold("export", "--to", "signed", "--signature")
    batch = table[:20].astype({"x0": "Int64"})
    batch.loc[1, ["x0", "x5"]], batch.loc[2, "x3"] = None, 99
    saved(batch, "batch.parquet")
    expected = mlflow.pyfunc.load_model("plain").predict(batch)

    Path("job.py").write_text(ON_SPARK)
    options = ["--master", "local[1]", "--conf", "spark.ui.enabled=false"]
    options += ["--conf", "spark.driver.host=127.0.0.1"]
    variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    command = [f"{home}/bin/spark-submit", *options, "job.py"]
    subprocess.run(command, env=os.environ | variables, check=True)
    found = pd.read_parquet("spark")
    for form in ("by_name", "by_position", "by_signature", "array"):
        np.testing.assert_allclose(pd.DataFrame(found[form].tolist()), expected, atol=1e-9)
    assert found.diagnosed[2]["alarm"]


def test_a_model_that_reads_back_differently_is_not_registered(rankfold, monkeypatch):
    save = packaging.MODEL.save

    def save_wrongly(model, file):
        save(model.rotated(-np.eye(model.n_components)), file)

    monkeypatch.setattr(packaging.MODEL, "save", save_wrongly)
    assert "not registered" in rankfold("train", saved(factor_table(), "t.csv"), status=1).err
    assert versions.model_names() == []
