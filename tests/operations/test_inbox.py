import os
from pathlib import Path

import pytest
from prefect import get_client
from prefect.flow_engine import run_flow

from rankfold.config.schedules import Inbox
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.flows.score import score
from rankfold.flows.unattended import may_pass, rows_to_retrain, scheduled_training, score_inbox
from rankfold.registry.runs import finished_runs
from rankfold.registry.store import client
from rankfold.runtime.servers import connected
from rankfold.tables.sources.inbox import Delivery, ready_files
from support import factor_table, prefect_records, saved, stand_in


def test_a_file_that_is_still_arriving_waits(project):
    Path("inbox").mkdir()
    for name in ("whole.csv", "upload.csv.part", ".hidden.csv"):
        Path("inbox", name).write_text("a,b\n")
    assert ready_files(Inbox(settle_seconds=3600)) == []
    with Path("inbox/open.csv").open("w"):
        assert ready_files(Inbox(settle_seconds=0)) == [Path("inbox/whole.csv")]
    assert len(ready_files(Inbox(settle_seconds=0))) == 2


def test_a_name_used_again_overwrites_nothing(project):
    outputs = set()
    for content in ("monday", "tuesday"):
        Path("daily.csv").write_text(content)
        delivery = Delivery.of(Path("daily.csv"))
        outputs.add(delivery.output(Inbox()))
        delivery.move_to("done")
    assert len(outputs) == 2
    assert {file.read_text() for file in Path("done").iterdir()} == {"monday", "tuesday"}


def test_odd_names_are_moved_whole_and_keep_their_extension(project):
    for name in (b"caf\xe9.csv", b"x" * 251 + b".csv", "\U0001f321".encode() * 62 + b".csv"):
        for _ in range(2):
            file = Path(os.fsdecode(name))
            file.write_text("a,b")
            delivery = Delivery.of(file)
            assert len(delivery.output(Inbox(), "-quarantine").name.encode()) < 120
            moved = delivery.move_to("rejected", "why")
            assert moved.name.encode().endswith(b".csv")
            assert Path(f"{moved}.reason.txt").read_text() == "why\n"
    assert len(list(Path("rejected").iterdir())) == 12


def test_only_faults_that_may_pass_are_retried():
    errors = [RankfoldError(), OSError(), DataError(), ConfigError()]
    assert [may_pass(error) for error in errors] == [True, True, False, False]


def test_a_scheduled_training_tries_again_after_a_503(project, prefect_api, monkeypatch):
    monkeypatch.setattr("rankfold.flows.unattended.RETRY_SECONDS", (0.01,))
    with stand_in(lambda request: (503, b"")) as web, connected(prefect_api):
        Path("config.yaml").write_text(f"data: {web.url}/table.csv")
        with pytest.raises(RankfoldError):
            scheduled_training("config.yaml")
    attempts = client().search_runs([client().get_experiment_by_name("rankfold").experiment_id])
    assert ["503" in run.data.tags["error"] for run in attempts] == [True, True]


def test_a_retraining_needs_enough_rows():
    assert [rows_to_retrain(10_000, 12), rows_to_retrain(10_000, 400)] == [200, 2000]
    assert rows_to_retrain(80, 700) == 80


def test_files_wait_for_a_model_and_outlast_a_fault(rankfold, prefect_api, monkeypatch, capsys):
    Path("config.yaml").write_text(
        "inbox: {settle_seconds: 0}\nvalidation: {quarantine: q/q.csv}\n"
        "schedules: {retrain_on_drift: batch}"
    )
    Path("inbox").mkdir()
    long = "x" * 251 + ".csv"
    for seed, name in enumerate([os.fsdecode(b"caf\xe9.csv"), long], 1):
        table = factor_table(seed, rows=60).astype({"x0": object})
        table.loc[0, "x0"] = "oops"
        table["x1"] += 20 * (name == long)
        saved(table, f"inbox/{name}")
    with connected(prefect_api), pytest.raises(ConfigError, match="no model named"):
        score_inbox("config.yaml")
    rankfold("train", saved(factor_table(), "table.csv"))

    def failing_once(work, fault):
        faults = [fault]

        def unreliable(*arguments):
            if faults:
                raise faults.pop()
            return work(*arguments)

        return unreliable

    monkeypatch.setattr(Delivery, "move_to", failing_once(Delivery.move_to, OSError("no share")))
    outage = RankfoldError("the store went away")
    monkeypatch.setattr("rankfold.flows.score.score", failing_once(score, outage))
    monkeypatch.setattr("rankfold.flows.unattended.RETRY_SECONDS", (0.01,))
    with connected(prefect_api):
        score_inbox("config.yaml")
    assert len(finished_runs("rankfold", 10, kind="score")) == 2
    assert len(list(Path("output").iterdir())) == len(list(Path("q").iterdir())) == 2
    assert [file.name for file in Path("inbox").iterdir()] == ["done"]
    assert sorted(file.name for file in Path("inbox/done").iterdir()) == ["caf_.csv", long]
    assert "it has 59 of the 200 rows needed" in capsys.readouterr().err


def test_a_work_pool_keeps_only_the_latest_empty_look(project, prefect_api):
    Path("config.yaml").write_text("")
    with connected(prefect_api), get_client(sync_client=True) as prefect:
        deployed = prefect.create_deployment(prefect.create_flow(score_inbox), "pooled")
        for _ in range(3):
            latest = prefect.create_flow_run_from_deployment(deployed)
            run_flow(score_inbox, flow_run=latest, parameters={"config": "config.yaml"})
    runs = prefect_records(prefect_api, "flow_runs", deployments={"id": {"any_": [str(deployed)]}})
    assert [(run["id"], run["state_name"]) for run in runs] == [(str(latest.id), "Idle")]
