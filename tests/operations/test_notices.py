import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from rankfold.config.loading import load_settings
from rankfold.errors import RankfoldError
from rankfold.flows import notices
from support import factor_table, saved, stand_in


@pytest.fixture
def hook(project, monkeypatch):
    """A webhook receiver, named in the project's settings through a variable."""
    with stand_in(lambda request: (receiver.status, b"")) as receiver:
        receiver.status = 200
        receiver.titles = lambda: [json.loads(each.body)["title"] for each in receiver.requests]
        monkeypatch.setenv("HOOK", receiver.url.replace("http", "json") + "/SECRET")
        Path("pipeline_config").mkdir()
        Path("pipeline_config/default.yaml").write_text('notify: {urls: ["${HOOK}"]}')
        yield receiver


def scored(batch, drift=False, new_events=(), **flags):
    outcome = SimpleNamespace(batch=batch, drift=drift, new_events=new_events, summary="...")
    notices.of_scoring(load_settings(flags=flags), outcome)


def test_an_occurrence_is_told_once_however_many_batches_it_spans(hook):
    for batch, drift in enumerate([False, True, True, True, False, True]):
        scored(batch, drift)
    for _ in range(2):
        scored("monday", True, ["At 09:00, x1 rose."])
    scored("tuesday", False, ["At 10:00, x2 fell."], **{"notify.about": ["drift"]})
    for fails in (True, True, False, True):
        with suppress(RankfoldError), notices.of_failure(load_settings(), "Scoring"):
            if fails:
                raise RankfoldError("The store is away.")
    assert [title.removeprefix("Rankfold, rankfold: ") for title in hook.titles()] == [
        "1 has drifted",
        "5 has drifted",
        "alarm in monday",
        *["scoring failed"] * 2,
    ]


def test_a_notice_outlasts_an_outage_and_a_bad_address_harms_nothing(hook):
    urls = {"notify.urls": ["nonsense://SECRET", "${UNSET}", "${HOOK}"]}
    hook.status = 400
    scored("monday", True, **urls)
    hook.status = 200
    hook.requests.clear()
    for batch in ("tuesday", "wednesday"):
        scored(batch, False, **urls)
    assert hook.titles() == ["Rankfold, rankfold: monday has drifted"]
    assert "SECRET" not in load_settings(flags=urls).model_dump_json()


def test_commands_tell_of_an_event_drift_a_rejection_and_a_challenger(rankfold, hook):
    rankfold("train", saved(factor_table(), "table.csv"), "--time", "rows")
    assert hook.requests == []
    upset = factor_table(1)
    upset.loc[300:320, "x3"] += 8
    rankfold("score", saved(upset, "upset.csv"), "-o", "scored.csv")
    assert any(b"x3" in each.body and b"alarm in upset.csv" in each.body for each in hook.requests)
    rankfold("score", "table.csv", "-o", "scored.csv")
    other = saved(factor_table(structure=1), "other.csv")
    rankfold("score", other, "-o", "scored.csv")
    rankfold("score", saved(factor_table().iloc[:, :3], "bad.csv"), "-o", "scored.csv", status=3)
    hook.status = 400
    assert "A notification was not sent" in rankfold("train", other).err
    titles = "\n".join(hook.titles())
    for told in ("other.csv has drifted", "bad.csv was rejected", "version 2 waits"):
        assert titles.count(told) == 1
    for file in Path().rglob("*"):
        assert file.is_dir() or b"SECRET" not in file.read_bytes(), file
