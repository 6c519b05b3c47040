import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from rankfold.config.names import Reference
from rankfold.registry import packaging, versions
from rankfold.registry.store import tracking_uri
from support import factor_table, saved


def twins(seed, rows):
    """Two factors of the same strength, so that each fit finds them at another angle."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((rows, 2))
    values = np.repeat(factors, 6, axis=1) + 0.5 * rng.standard_normal((rows, 12))
    table = pd.DataFrame(values, columns=[f"x{index}" for index in range(12)])
    return table.assign(label=np.where(factors @ [1, 0.3] > 0, "up", "down"))


@pytest.fixture
def train(rankfold):
    return lambda table, *options: (
        rankfold("train", saved(table, "table.parquet"), "--json", *options).json
    )


def champion_features(table):
    return mlflow.pyfunc.load_model("models:/rankfold@champion").predict(table)


@pytest.mark.parametrize("population", [factor_table, twins])
def test_a_classifier_survives_ten_retrains(train, population, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    first, exam = population(0, 2000), population(99, 20_000)
    train(first)
    classifier = LogisticRegression().fit(champion_features(first), first["label"])
    accuracies, promoted = [classifier.score(champion_features(exam), exam["label"])], 0
    for seed in range(1, 11):
        promoted += train(population(seed, 2000))["promoted"]
        accuracies.append(classifier.score(champion_features(exam), exam["label"]))
    print(f"{promoted} promoted; accuracies {np.round(accuracies, 4)}")
    assert promoted >= 8
    assert min(accuracies) > accuracies[0] - 0.01 > 0.85


def test_what_would_surprise_a_downstream_model_waits(train):
    train(factor_table())
    shifted = factor_table(1)
    shifted.iloc[:, :12] += 1
    for table, options, reason in [
        (factor_table(structure=1), [], "agreement with the champion"),
        (factor_table(structure=1), ["--keep-axes"], "agreement with the champion"),
        (shifted, [], "agreement with the champion"),
        (factor_table(1).assign(x3=0.5), [], "no longer uses x3"),
        (factor_table(1).add_prefix("other "), [], "also needs other x0"),
        (factor_table(1), ["--components", "2"], "2 features and the champion 3"),
        (factor_table(), ["--set", "promotion.automatic=false"], "automatic is off"),
    ]:
        facts = train(table, *options)
        assert not facts["promoted"]
        assert reason in facts["promotion_reason"]
        assert versions.aliases("rankfold") == {"champion": 1, "challenger": facts["version"]}
    assert train(factor_table(1, 2000), "--components", "2", "--keep-axes")["promoted"]


def test_small_steps_do_not_add_up_unnoticed(train):
    table = twins(0, 2000)
    steps = []
    for step in range(3):
        moved = table.copy()
        moved.iloc[:, :12] += 0.09 * step
        steps.append(train(moved))
    assert [facts["promoted"] for facts in steps] == [True, True, False]
    assert "version 1, which defined the features" in steps[2]["promotion_reason"]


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
    train(first)
    (project / "table.parquet").unlink()
    updated = rankfold("update", saved(second, "new.csv"), "--json").json
    assert (updated["version"], updated["rows"], updated["promoted"]) == (2, 4000, True)
    assert "count twice" in rankfold("update", "new.csv", status=2).err

    assert rankfold("update", saved(factor_table(2, 1), "one.csv"), "--json").json["promoted"]

    train(pd.concat([first, second]), "--model", "whole")
    ours, whole = (
        packaging.load_model(versions.resolve(Reference(name))).components
        for name in ("rankfold", "whole")
    )
    np.testing.assert_allclose(ours.T @ ours, whole.T @ whole, atol=0.01)

    saved(factor_table(structure=1), "other.csv")
    assert not rankfold("update", "other.csv", "--forget", "0.9", "--json").json["promoted"]
