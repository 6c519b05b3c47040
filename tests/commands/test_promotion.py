import numpy as np
import pandas as pd
import pytest

from rankfold.config.names import Reference
from rankfold.registry import packaging, runs, versions
from rankfold.registry.store import client
from support import factor_table, saved


@pytest.fixture
def train(rankfold):
    return lambda table, *options: (
        rankfold("train", saved(table, "table.parquet"), "--json", *options).json
    )


def test_the_registry_follows_each_decision(train):
    shifted = factor_table(1, 2000)
    shifted.iloc[:, :12] += 1
    steps = [train(table) for table in (factor_table(0, 2000), factor_table(1, 2000), shifted)]
    assert [facts["promoted"] for facts in steps] == [True, True, False]
    assert "keeps the features of version 1" in steps[1]["promotion_reason"]
    assert "differs from the champion's" in steps[2]["promotion_reason"]
    assert versions.aliases("rankfold") == {"champion": 2, "challenger": 3}
    assert versions.resolve(Reference("rankfold")).anchor == 1
    assert train(factor_table(1, 2000), "--components", "1", "--keep-axes")["promoted"]


def test_the_scores_for_a_target_are_logged(train):
    facts = train(factor_table(), "--target", "label")
    logged = client().get_run(facts["run_id"]).data
    curve = client().get_metric_history(facts["run_id"], "target_score")
    score = next(point.value for point in curve if point.step == facts["n_components"])
    assert facts["target"] == logged.params["target"] == "label"
    assert facts["target_score"] == score > 0.5
    assert facts["target_score_all_columns"] == logged.metrics["target_score_all_columns"]
    table = pd.read_csv(runs.download(facts["run_id"], "tables/target_scores.csv"))
    assert table.set_index(["features", "k"]).score[
        "supervised", facts["n_components"]
    ] == pytest.approx(score)


def test_promote_and_roll_back(rankfold, train):
    train(factor_table())
    assert "none to go back to" in rankfold("rollback", status=2).err
    train(factor_table())
    waiting = rankfold("train", saved(factor_table(structure=1), "other.csv"))
    assert "rankfold promote rankfold/3" in waiting.err

    rankfold("promote", "--reason", "new plant")
    assert versions.aliases("rankfold") == {"champion": 3}
    assert "already" in rankfold("promote", "rankfold/3", status=2).err
    assert "no rankfold/9" in rankfold("promote", "rankfold/9", status=2).err
    for expected in (2, 1):
        rankfold("rollback", "rankfold", "--reason", "false alarm")
        assert versions.aliases("rankfold") == {"champion": expected}

    listed = rankfold("models", "--json").json
    assert [facts["aliases"] for facts in listed] == [["champion"], [], []]
    assert listed[1]["agreement"] == 1
    events = [entry["event"] for entry in listed[2]["history"]]
    assert events[1:] == ["Promoted: new plant", "Rolled back: false alarm"]
    assert len(rankfold("models").out.splitlines()) == 4


def test_an_update_needs_only_the_new_rows(rankfold, train, project):
    first, second = factor_table(0, 2000), factor_table(1, 2000)
    train(first, "--scaling", "standard")
    (project / "table.parquet").unlink()
    updated = rankfold("update", saved(second, "new.csv"), "--json").json
    assert (updated["version"], updated["rows"], updated["promoted"]) == (2, 4000, True)
    assert client().get_run(updated["run_id"]).data.params["fit.scaling"] == "standard"
    for again in (["new.csv", "--set=input.chunk_mb=0.01"], [saved(second[::-1], "back.parquet")]):
        assert "count twice" in rankfold("update", *again, status=2).err

    cumulative = saved(pd.concat([first, second, factor_table(2, 1)]), "all.csv")
    updated = rankfold("update", cumulative, "--json").json
    assert (updated["rows"], updated["promoted"]) == (4001, True)

    train(pd.concat([first, second]), "--model", "whole", "--scaling", "standard")
    ours, whole = (
        packaging.load_model(versions.resolve(Reference(name))).components
        for name in ("rankfold", "whole")
    )
    np.testing.assert_allclose(ours.T @ ours, whole.T @ whole, atol=0.01)

    saved(factor_table(structure=1), "other.csv")
    assert not rankfold("update", "other.csv", "--forget", "0.9", "--json").json["promoted"]
