import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest

from rankfold.config.names import Reference
from rankfold.registry import versions
from rankfold.registry.runs import finished_runs
from support import factor_table, finish, prefect_records, processes_in, saved, start, wait_for

pytestmark = pytest.mark.slow

SETTINGS = """
model: plant
data: table.csv
schedules:
  train: {every_seconds: 3600}
  inbox: {every_seconds: 1}
  new_rows: {every_seconds: 1}
  retrain_on_drift: batch
inbox: {settle_seconds: 0.5}
new_rows: {source: "sqlite:///plant.db", query: SELECT * FROM readings, watermark: id, output: rows}
keep_days: 30
"""


def names(folder):
    return sorted(file.name for file in Path(folder).glob("*") if file.is_file())


@contextmanager
def running(log, **options):
    with log.open("w") as stream:
        up = start("up", "--prefect-port", 0, "--mlflow-port", 0, stderr=stream, **options)
    try:
        wait_for(lambda: "Ready" in log.read_text() or up.poll() is not None, "the servers")
        yield up
    finally:
        up.terminate()
        up.communicate(timeout=120)
        print(log.read_text())


def run_now(api, flow):
    """Brings the next scheduled run forward, since Prefect's scheduler works in rounds."""
    named = {"flows": {"name": {"any_": [flow]}}}
    run = wait_for(lambda: prefect_records(api, "flow_runs", **named), "a scheduled run")[0]
    assert run["auto_scheduled"]
    now = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T00:00:00Z"}}
    change = {"state": now, "force": True}
    httpx.post(f"{api}/flow_runs/{run['id']}/set_state", json=change, trust_env=False, timeout=60)


def test_schedules_fire_and_the_inbox_is_worked_through(project):
    Path("pipeline_config").mkdir()
    Path("pipeline_config/default.yaml").write_text(SETTINGS)
    saved(factor_table(), "table.csv")
    readings = factor_table(3, rows=50).rename_axis("id")
    readings[:0].to_sql("readings", "sqlite:///plant.db")
    log = project.parent / "up.log"
    with running(log) as up:
        prefect, mlflow = re.findall(r"http://127\.0\.0\.1:\d+", log.read_text())
        api = f"{prefect}/api"
        run_now(api, "rankfold-scheduled-training")
        with httpx.Client(trust_env=False, timeout=60, follow_redirects=True) as browser:
            for page in (prefect, mlflow):
                assert "<html" in browser.get(page).text
                assert browser.get(page, headers={"Host": "other.test"}).status_code == 403
        assert "running in this folder already" in finish(start("up"), status=2).err
        wait_for(lambda: versions.find(Reference("plant")), "the scheduled training")

        drifted = factor_table(2)
        drifted["x1"] += 4
        saved(factor_table(1), "inbox/a good.csv")
        saved(factor_table(1).drop(columns=["x1", "x2", "x3"]), "inbox/bad.csv")
        shutil.copy("inbox/a good.csv", "inbox/twin.csv")
        saved(drifted, "inbox/drifted.csv")
        wait_for(lambda: not names("inbox"), "the inbox to empty")
        assert names("inbox/done") == ["a good.csv", "drifted.csv"]
        assert names("inbox/duplicates") == ["twin.csv", "twin.csv.reason.txt"]
        assert "x1" in Path("inbox/rejected/bad.csv.reason.txt").read_text()
        assert [len(pd.read_parquet(f"output/{name}")) for name in names("output")] == [600, 600]

        wait_for(lambda: "rankfold promote plant/2" in log.read_text(), "the retraining")
        assert versions.aliases("plant") == {"champion": 1, "challenger": 2}
        assert "because of drift" in versions.versions("plant")[1].history[0][1]
        assert len(finished_runs("plant", 10, kind="score")) == 2

        readings.to_sql("readings", "sqlite:///plant.db", if_exists="append")
        wait_for(lambda: "Output: rows" in log.read_text(), "the new rows")
        assert pd.read_parquet("rows")["id"].tolist() == list(range(50))

        finish(start("validate", "table.csv"))
        flows = {flow["id"]: flow["name"] for flow in prefect_records(api, "flows")}
        runs = [flows[run["flow_id"]] for run in prefect_records(api, "flow_runs")]
        assert runs.count("rankfold-validate") == 1
        assert (runs.count("rankfold-score"), runs.count("rankfold-inbox")) == (4, 0)
    assert up.returncode == 0
    assert "bad.csv is set aside" in log.read_text()
    assert not re.search("Traceback|Error", log.read_text())
    assert processes_in(project) == []


def test_projects_share_a_server_and_a_kill_leaves_nothing(project, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")  # spares starting its pages
    first, second = folders = [project / side / "same-name" for side in "ab"]
    for hour, folder in enumerate(folders, 1):
        (folder / "pipeline_config").mkdir(parents=True)
        (folder / "pipeline_config/twins.yaml").write_text(
            f"data: table.csv\nschedules: {{train: {{cron: '0 {hour} 1 1 *'}}}}"
        )

    def deployed():
        found = prefect_records(prefect_api, "deployments", deployments={"name": {"like_": "twin"}})
        return {each["schedules"][0]["schedule"]["cron"][2]: each for each in found}

    with running(project / "a.log", cwd=first) as up:
        with running(project / "b.log", cwd=second):
            assert {hour: each["paused"] for hour, each in deployed().items()} == {
                "1": False,
                "2": False,
            }
        assert (deployed()["1"]["paused"], deployed()["2"]["paused"]) == (False, True)
        assert "go to the Prefect server at" in (project / "a.log").read_text()

        before = len(processes_in(first))
        address = f"{prefect_api}/deployments/{deployed()['1']['id']}/create_flow_run"
        httpx.post(address, json={}, trust_env=False, timeout=60).raise_for_status()
        wait_for(lambda: len(processes_in(first)) > before, "a training to start")
        up.kill()
        # Left alone, the training would go on trying the store for minutes.
        wait_for(lambda: not processes_in(first), "its processes to stop", seconds=60)
