"""The registered model as a downstream program meets it."""

import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest

from rankfold.registry import packaging, versions
from rankfold.registry.store import tracking_uri
from support import factor_table, saved

WITHOUT_RANKFOLD = """
import sys
sys.modules["rankfold"] = None  # as if it were not installed
import mlflow, pandas
mlflow.set_tracking_uri("sqlite:///mlruns/mlflow.db")
model = mlflow.pyfunc.load_model("models:/rankfold@champion")
model.predict(pandas.read_csv("table.csv")).to_parquet("downstream.parquet")
"""


def test_the_model_gives_the_scored_features_for_any_form_of_a_frame(rankfold, monkeypatch):
    numbers = (factor_table().drop(columns="label") * 100).astype(int)
    numbers.loc[3, "x1"] = -200
    rankfold("train", saved(numbers.assign(dead=1), "table.csv"), "--missing=-200")
    rankfold("score", "table.csv", "-o", "scored.parquet")
    expected = pd.read_parquet("scored.parquet").filter(like="pc")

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
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'x4'"):
        model.predict(numbers.drop(columns="x4"))


def test_a_model_that_reads_back_differently_is_not_registered(rankfold, monkeypatch):
    write = packaging._write_arrays

    def write_wrongly(file, value):
        write(file, value.rotated(-np.eye(3)) if file.name == "model.npz" else value)

    monkeypatch.setattr(packaging, "_write_arrays", write_wrongly)
    assert "not registered" in rankfold("train", saved(factor_table(), "t.csv"), status=1).err
    assert versions.model_names() == []
