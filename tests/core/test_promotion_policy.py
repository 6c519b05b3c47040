import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from rankfold import Reducer
from rankfold.config.settings import Promotion
from rankfold.core.stability.alignment import ordinary_rows
from rankfold.core.stability.promotion import Incumbent, align, judge
from support import factor_table


def twins(seed, rows):
    """Two factors of the same strength, so that each fit finds them at another angle."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((rows, 2))
    values = np.repeat(factors, 6, axis=1) + 0.5 * rng.standard_normal((rows, 12))
    table = pd.DataFrame(values, columns=[f"x{index}" for index in range(12)])
    return table.assign(label=np.where(factors @ [1, 0.3] > 0, "up", "down"))


def numbers(table):
    return table.drop(columns="label")


def fitted(table, **options):
    return Reducer(**options).fit(numbers(table))._model


def challenge(champion, table, rules=None, anchor=None, after_drift=False, **options):
    """The aligned model of a table, and the decision on it."""
    model, rules = fitted(table, **options), rules or Promotion()
    rows = ordinary_rows(model, numbers(table).to_numpy())
    model = align(model, champion, rows, rules)
    anchor = anchor and Incumbent(1, anchor)
    return model, judge(model, Incumbent(2, champion), rows, rules, anchor, after_drift)


def shifted(table, by):
    return (numbers(table) + by).assign(label="")


@pytest.fixture(scope="module")
def champion():
    return fitted(factor_table())


def test_the_first_model_is_promoted(champion):
    assert judge(champion, None, np.empty((0, 12)), Promotion(automatic=False)).promoted


@pytest.mark.parametrize("population", [factor_table, twins])
def test_a_classifier_survives_ten_retrains(population):
    first, exam = population(0, 2000), population(99, 5000)
    anchor = champion = fitted(first)

    def features(table):
        return champion.transform(numbers(table).to_numpy())

    classifier = LogisticRegression().fit(features(first), first["label"])
    accuracies, promoted = [classifier.score(features(exam), exam["label"])], 0
    for seed in range(1, 11):
        model, decision = challenge(champion, population(seed, 2000), anchor=anchor)
        if decision.promoted:
            champion, promoted = model, promoted + 1
        accuracies.append(classifier.score(features(exam), exam["label"]))
    assert promoted >= 8
    assert min(accuracies) > accuracies[0] - 0.01 > 0.85


@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (factor_table(structure=1), {}, "agreement with the champion"),
        (factor_table(structure=1), {"rules": Promotion(keep_axes=True)}, "agreement with the"),
        (shifted(factor_table(1), 1), {}, "agreement with the champion"),
        (factor_table(1).assign(x3=0.5), {}, "no longer uses x3"),
        (numbers(factor_table(1)).add_prefix("new ").assign(label=""), {}, "also needs new x0"),
        (factor_table(1), {"n_components": 2}, "2 features and the champion 3"),
        (factor_table(), {"rules": Promotion(automatic=False)}, "automatic is off"),
        (factor_table(), {"after_drift": True}, "because of drift"),
    ],
)
def test_what_would_surprise_a_downstream_model_waits(champion, table, options, reason):
    _, decision = challenge(champion, table, **options)
    assert not decision.promoted
    assert reason in decision.reason


def test_small_steps_do_not_add_up_unnoticed():
    table = twins(0, 2000)
    anchor = fitted(table)
    champion, decision = challenge(anchor, shifted(table, 0.09))
    assert decision.promoted
    assert challenge(champion, shifted(table, 0.18))[1].promoted
    _, decision = challenge(champion, shifted(table, 0.18), anchor=anchor)
    assert "version 1, which defined the features" in decision.reason
