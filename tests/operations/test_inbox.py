from pathlib import Path
from types import SimpleNamespace

import pytest

from rankfold.config.schedules import Inbox
from rankfold.errors import ConfigError, DataError
from rankfold.flows.unattended import may_pass, score_inbox
from rankfold.registry.runs import finished_runs
from rankfold.registry.store import StoreError
from rankfold.runtime.servers import connected
from rankfold.tables.sources.inbox import Delivery, ready_files
from support import factor_table, saved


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


def test_only_faults_that_may_pass_are_retried():
    def retried(error):
        return may_pass(None, None, SimpleNamespace(result=lambda raise_on_failure: error))

    errors = [StoreError(), OSError(), DataError(), ConfigError()]
    assert [retried(error) for error in errors] == [True, True, False, False]


def test_files_wait_for_a_model_and_outlast_a_fault(rankfold, prefect_api, monkeypatch):
    Path("config.yaml").write_text("inbox: {settle_seconds: 0}\nvalidation: {quarantine: q/q.csv}")
    Path("inbox").mkdir()
    for seed in (1, 2):
        table = factor_table(seed).astype({"x0": object})
        table.loc[0, "x0"] = "oops"
        saved(table, f"inbox/{seed}.csv")
    with connected(prefect_api), pytest.raises(ConfigError, match="no model named"):
        score_inbox("config.yaml")
    rankfold("train", saved(factor_table(), "table.csv"))

    faults, move = [OSError("the share went away")], Delivery.move_to

    def unreliable_move(*arguments):
        if faults:
            raise faults.pop()
        return move(*arguments)

    monkeypatch.setattr(Delivery, "move_to", unreliable_move)
    with connected(prefect_api):
        score_inbox("config.yaml")
    assert len(finished_runs("rankfold", 10, kind="score")) == 2
    assert len(list(Path("output").iterdir())) == len(list(Path("q").iterdir())) == 2
    assert sorted(file.name for file in Path("inbox/done").iterdir()) == ["1.csv", "2.csv"]
