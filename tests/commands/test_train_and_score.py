import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankfold import Reducer
from rankfold.errors import ConfigError
from rankfold.registry import versions
from rankfold.registry.features import load_features
from rankfold.registry.store import client
from support import factor_table, prefect_records, saved, wait_for


def test_training_and_scoring_give_the_estimators_features(rankfold, prefect_api):
    table, batch = factor_table(), factor_table(1, rows=200)
    trained = rankfold("train", saved(table, "table.csv"), "--json", tasks=True)
    facts = trained.json
    assert (facts["version"], facts["promoted"], facts["n_components"]) == (1, True, 3)
    assert facts["features"] == list(table.columns[:12])
    assert "of the variance" in trained.err
    assert Path(facts["report"]).read_text("utf-8").lower().startswith("<!doctype html")

    batch.loc[7, "x4"] += 5
    saved(batch.iloc[:, ::-1], "batch.parquet")
    scored = rankfold("score", "batch.parquet", "-o", "out/scored.csv", "--json").json
    output = pd.read_csv("out/scored.csv")
    expected = Reducer().fit(table.iloc[:, :12]).transform(batch.iloc[:, :12])
    np.testing.assert_allclose(output[["pc1", "pc2", "pc3"]], expected, atol=1e-9)
    assert output["label"].tolist() == batch["label"].tolist()
    assert set(output["model_version"]) == {1}
    assert output.loc[7, "top_columns"].startswith("x4")
    assert output["top_columns"].notna().equals(output["alarm"])
    assert (scored["rows"], scored["alarms"], scored["drift"]) == (
        200,
        output["alarm"].sum(),
        False,
    )

    pulled = load_features("rankfold", "batch.parquet")
    pd.testing.assert_frame_equal(pulled, output, check_dtype=False)
    with pytest.raises(ConfigError, match=r"latest batches are: batch\.parquet"):
        load_features("rankfold/1", "it's absent")
    for words, name in [((), "batch.parquet"), (("rankfold/1",), "table.csv")]:
        whole = Path(rankfold("report", *words, "--no-open").out.strip())
        assert name in whole.read_text("utf-8")
        assert Path(scored["report"]).stat().st_size < 200_000 < whole.stat().st_size

    run = client().get_run(facts["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.params["fit.scaling"] == "robust"
    assert run.data.tags["fingerprint"]
    assert len(client().get_metric_history(facts["run_id"], "cv_error")) > 3
    folder = Path(facts["report"]).parent
    assert json.loads((folder / "validation.json").read_text())
    tables = {file.stem for file in (folder / "tables").iterdir()}
    assert {"scaler", "loadings_direction", "loadings_correlation", "stability"} <= tables
    assert len(list((folder / "plots").iterdir())) == 2
    assert not list(folder.rglob("*.pkl"))

    this_run = {"flow_runs": {"id": {"any_": [run.data.tags["prefect_flow_run"]]}}}

    def completed_steps():
        records = prefect_records(prefect_api, "task_runs", **this_run)
        return {each["name"][:-4] for each in records if each["state_type"] == "COMPLETED"}

    steps = {"read", "validate", "summarize", "choose k", "fit model", "register"}
    wait_for(lambda: steps <= completed_steps(), "the tasks to show in Prefect")
    assert "of the variance" in prefect_records(prefect_api, "artifacts", **this_run)[0]["data"]


def test_the_demo_has_a_name_of_its_own(rankfold):
    assert rankfold("train", "--json").json["model"] == "demo"
    assert rankfold("score", "-o", "scored.parquet", "--json").json["rows"] == 143
    assert "choose one with --model: demo" in rankfold("report", "x/1", status=2).err


def test_a_rejected_table_registers_and_writes_nothing(rankfold):
    broken = factor_table().astype({"x3": object})
    broken.loc[10, "x3"] = "oops"
    assert "x3" in rankfold("train", saved(broken, "broken.csv"), status=3).err
    assert versions.model_names() == []
    assert "x3" in rankfold("validate", "broken.csv", status=3).err
    assert "can be trained on" in rankfold("validate", saved(factor_table(), "table.csv")).err

    rankfold("train", "table.csv")
    saved(factor_table().rename(columns={"x5": "x55"}), "renamed.csv")
    Path("scored.csv").write_text("yesterday's")
    assert "x55" in rankfold("score", "renamed.csv", "-o", "scored.csv", status=3).err
    assert Path("scored.csv").read_text() == "yesterday's"
    rankfold("validate", "renamed.csv", status=3)
    rankfold("validate", "renamed.csv", "--training")
    assert rankfold("validate", "table.csv", "--json").json["version"] == 1

    rest = rankfold("score", "broken.csv", "-o", "scored.csv", "--quarantine", "bad.csv", "--json")
    assert (rest.json["rows"], rest.json["quarantined"]) == (599, 1)
    assert (len(pd.read_csv("scored.csv")), len(pd.read_csv("bad.csv"))) == (599, 1)


def test_drift_is_reported_logged_and_announced(rankfold, prefect_api):
    rankfold("train", saved(factor_table(), "table.csv"), "--model", "drifting")
    shifted = factor_table(1)
    shifted["x2"] += 3
    words = ["score", saved(shifted, "batch.csv"), "-o", "scored.csv", "--model", "drifting/1"]
    result = rankfold(*words, "--fail-on-drift", "--json", status=4)
    assert result.json["drifted_columns"][0] == "x2"
    assert len(pd.read_csv("scored.csv")) == 600
    metrics = client().get_run(result.json["run_id"]).data.metrics
    assert metrics["drift"] == 1
    assert metrics["column_shift"] > metrics["column_shift_limit"]

    wanted = {"resource": {"id": ["rankfold.model.drifting"]}}
    events = wait_for(
        lambda: prefect_records(prefect_api, "events", filter=wanted)["events"], "the drift event"
    )
    assert events[0]["event"] == "rankfold.drift.detected"
    assert events[0]["payload"]["columns"][0] == "x2"


def test_the_summary_says_what_was_left_out_and_tamed(rankfold):
    table = factor_table().assign(dead=1.0).rename(columns={"x0": "=1+1\x1b[2J"})
    table.loc[3, "x1"] = 9999
    table.loc[:9, "x2"] = np.nan
    result = rankfold("train", saved(table, "table.parquet"), "--missing=-200", "--json")
    assert "dead" in result.json["not_features"]
    assert "in x1)" in result.err
    assert "10 missing cells" in result.err
    assert "\x1b" not in result.err
    scaler = pd.read_csv(Path(result.json["report"]).parent / "tables" / "scaler.csv")
    assert not scaler["column"][0].startswith("=")


def test_streaming_and_a_cluster_give_the_same_file(rankfold):
    from distributed import LocalCluster

    saved(factor_table(rows=5000), "table.parquet")
    small = ["--memory-mb", "0", "--set", "input.chunk_mb=0.1"]
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        routes = {"memory": [], "dask": [*small, "--dask-scheduler", cluster.scheduler_address]}
        for name, options in routes.items():
            rankfold("train", "table.parquet", "--model", name, *options)
            rankfold("score", "table.parquet", "--model", name, "-o", f"{name}.parquet", *options)
    memory, dask = (pd.read_parquet(f"{name}.parquet").filter(like="pc") for name in routes)
    np.testing.assert_allclose(dask, memory, atol=0.02)


def test_a_database_password_is_kept_nowhere(rankfold, postgres_url, prefect_api):
    factor_table().to_sql("secretive", postgres_url, index=False, if_exists="replace")
    shown = rankfold("train", postgres_url, "--query", "SELECT * FROM secretive", "--json")
    failed = rankfold("train", postgres_url, "--query", "SELECT nonsense", status=3)
    records = [prefect_records(prefect_api, kind) for kind in ("flow_runs", "logs", "artifacts")]
    assert "://***@127.0.0.1" in str(records[0])
    assert "test-only-password" not in str([shown, failed, records])
    for file in Path().rglob("*"):
        assert file.is_dir() or b"test-only-password" not in file.read_bytes(), file


@pytest.mark.parametrize(
    ("name", "options", "columns"),
    [
        ("winequality-red.csv", ["--keep", "quality"], 11),
        ("uci-secom.csv.zip", ["--keep", "Pass/Fail"], 474),
    ],
)
def test_real_tables(rankfold, shared_data, name, options, columns):
    trained = rankfold("train", shared_data / name, *options, "--json").json
    assert len(trained["features"]) == columns
    scored = rankfold("score", shared_data / name, "-o", "scored.parquet", "--json").json
    assert (scored["rows"], scored["drift"]) == (trained["rows"], False)
    assert options[1] in pd.read_parquet("scored.parquet")
