import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from rankfold import Reducer
from rankfold.config.settings import Promotion
from rankfold.core import training
from rankfold.core.fit.options import FitOptions
from rankfold.core.model.inputs import InputSchema
from rankfold.core.stability.promotion import Incumbent, align, judge
from rankfold.engines import ArrayTable
from rankfold.estimator.arguments import as_target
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
    return Reducer(**options).fit(numbers(table), table["label"])._fit


def challenge(champion, table, rules=None, anchor=None, after_drift=False, **options):
    """The aligned fit of a table, and the decision on it."""
    rules, incumbent, inputs = (
        rules or Promotion(),
        Incumbent(2, champion),
        InputSchema.infer(numbers(table)),
    )
    values = ArrayTable(inputs.values_of(numbers(table), np.ones(len(inputs.columns), bool)))
    target = as_target(table["label"]) if options.pop("supervised", False) else None
    statistics = training.summarize(values, inputs, FitOptions(**options), target=target)
    fit = training.fit_model(
        statistics, training.choose_k(statistics, FitOptions(**options)), FitOptions(**options)
    )
    fit = align(fit, incumbent, statistics.sample, rules)
    anchor = anchor and Incumbent(1, anchor)
    return fit, judge(fit, incumbent, statistics.sample, rules, anchor, after_drift)


def features(fit, table):
    return fit.model.transform(fit.model.inputs.values_of(table, fit.model.used))


def shifted(table, by):
    return (numbers(table) + by).assign(label="")


@pytest.fixture(scope="module")
def champion():
    return fitted(factor_table())


def test_the_first_model_is_promoted(champion):
    assert judge(champion, None, None, Promotion(automatic=False)).promoted


@pytest.mark.parametrize("population", [factor_table, twins])
def test_a_classifier_survives_ten_retrains(population):
    first, exam = population(0, 2000), population(99, 5000)
    anchor = champion = fitted(first)

    classifier = LogisticRegression().fit(features(champion, first), first["label"])
    accuracies, promoted = [classifier.score(features(champion, exam), exam["label"])], 0
    for seed in range(1, 11):
        model, decision = challenge(champion, population(seed, 2000), anchor=anchor)
        if decision.promoted:
            champion, promoted = model, promoted + 1
        accuracies.append(classifier.score(features(champion, exam), exam["label"]))
    assert promoted >= 9
    assert min(accuracies) > accuracies[0] - 0.01 > 0.85


@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (factor_table(structure=1), {}, "agreement with the champion"),
        (factor_table(structure=1), {"rules": Promotion(keep_axes=True)}, "agreement with the"),
        (shifted(factor_table(1), 1), {}, "agreement with the champion"),
        (factor_table(1).assign(x3=0.5), {}, "differs from the champion's in x3"),
        (factor_table(1).drop(columns="x3"), {}, "no longer uses x3"),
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
    anchor, champion = fitted(table), fitted(shifted(table, 0.3))
    assert challenge(champion, shifted(table, 0.3))[1].promoted
    _, decision = challenge(champion, shifted(table, 0.3), anchor=anchor)
    assert "version 1, which defined the features" in decision.reason


def mixed(seed, rows=1500):
    """Weak components, a long tail, a rare flag and a category whose levels nearly tie."""
    rng = np.random.default_rng(seed)
    table = factor_table(seed, rows, strengths=(3, 1, 0.5, 0.3, 0.25))
    table["amount"] = np.exp(table["x0"] - 10 + 0.3 * rng.normal(size=rows))
    table["region"] = rng.choice(["north", "south", "east", "west"], rows)
    table["flag"] = (rng.random(rows) < 0.001).astype(int)
    signal = np.log(table["amount"]) + (table["region"] == "east")
    return table.assign(label=signal + 0.3 * rng.normal(size=rows))


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"supervised": True}])
def test_a_retrain_keeps_the_champions_features(options):
    champion, exam = fitted(mixed(0), **options), mixed(9).assign(flag=0)
    for seed in (1, 2, 3):
        fit, decision = challenge(champion, mixed(seed), **options)
        assert decision.promoted, decision.reason
        np.testing.assert_allclose(features(fit, exam), features(champion, exam), atol=1e-8)


def test_a_target_that_follows_other_columns_now_waits():
    champion, table = fitted(mixed(0), supervised=True), mixed(1)
    table["label"] = table["x7"] - table["x9"] + 3 * (table["region"] == "west")
    assert not challenge(champion, table, supervised=True)[1].promoted


@pytest.mark.parametrize("change", ["swap", "unit"])
def test_a_change_in_two_of_many_columns_waits(change):
    champion, table = (
        fitted(factor_table(0, 1000, (30, 20), 200)),
        factor_table(1, 1000, (30, 20), 200),
    )
    if change == "swap":
        table[["x3", "x4"]] = table[["x4", "x3"]].to_numpy()
    else:
        table["x3"] *= 1.1
    decision = challenge(champion, table)[1]
    assert not decision.promoted
    assert "x3" in decision.reason
