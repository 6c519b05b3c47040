import re
import shutil
from pathlib import Path

import httpx
import pandas as pd

from rankfold.config.names import Reference
from rankfold.registry import versions
from rankfold.registry.runs import finished_runs
from support import factor_table, finish, prefect_records, processes_in, saved, start, wait_for

SETTINGS = """
model: plant
data: table.csv
schedules:
  train: {every_seconds: 30}
  inbox: {every_seconds: 15}
  retrain_on_drift: batch
inbox: {settle_seconds: 1}
"""


def names(folder):
    return sorted(file.name for file in Path(folder).glob("*") if file.is_file())


def test_schedules_fire_and_the_inbox_is_worked_through(project):
    finish(start("init"))
    Path("pipeline_config/default.yaml").write_text(SETTINGS)
    saved(factor_table(), "table.csv")
    log = project.parent / "up.log"
    with log.open("w") as stream:
        up = start("up", "--prefect-port", 0, "--mlflow-port", 0, stderr=stream)
    try:
        wait_for(lambda: "Ready" in log.read_text() or up.poll() is not None, "the servers")
        prefect, mlflow = re.findall(r"http://127\.0\.0\.1:\d+", log.read_text())
        for page in (prefect, mlflow):
            assert (
                "<html" in httpx.get(page, follow_redirects=True, trust_env=False, timeout=60).text
            )
        assert "running in this folder already" in finish(start("up"), status=2).err
        wait_for(lambda: versions.find(Reference("plant")), "the scheduled training")

        drifted = factor_table(2)
        drifted["x1"] += 4
        saved(factor_table(1), "inbox/a good.csv")
        saved(factor_table(1).drop(columns="x1"), "inbox/bad.csv")
        shutil.copy("inbox/a good.csv", "inbox/twin.csv")
        saved(drifted, "inbox/drifted.csv")
        wait_for(lambda: not names("inbox"), "the inbox to empty")
        assert names("inbox/done") == ["a good.csv", "drifted.csv"]
        assert names("inbox/duplicates") == ["twin.csv", "twin.csv.reason.txt"]
        assert "x1" in Path("inbox/rejected/bad.csv.reason.txt").read_text()
        assert [len(pd.read_parquet(f"output/{name}")) for name in names("output")] == [600, 600]

        wait_for(lambda: versions.find(Reference("plant", "challenger")), "the retraining")
        wait_for(lambda: finished_runs("plant", kind="skipped"), "a training with nothing to do")
        assert versions.aliases("plant") == {"champion": 1, "challenger": 2}
        assert "because of drift" in versions.versions("plant")[1].history[0][1]
        assert len(finished_runs("plant", 10, kind="score")) == 2

        finish(start("validate", "table.csv"))
        named = {"name": {"any_": ["rankfold-validate"]}}
        assert prefect_records(f"{prefect}/api", "flow_runs", flows=named)
    finally:
        up.terminate()
        up.communicate(timeout=120)
        print(log.read_text())
    assert up.returncode == 0
    assert "bad.csv is set aside" in log.read_text()
    assert processes_in(project) == []
