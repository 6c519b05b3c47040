import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from rankfold import Reducer
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.inputs.targets import classes_of
from simulated import Source

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def table():
    source = Source(5, 2)
    numbers = pd.DataFrame(source(3000)).add_prefix("x")
    return numbers.assign(
        grade=pd.cut(numbers["x0"], [-np.inf, -0.5, 0.5, np.inf], labels=["low", "mid", "high"]),
        site=source.rng.choice(["a", "b", "c", None], 3000, p=[0.6, 0.3, 0.04, 0.06]),
        flag=numbers["x1"] > 0,
    )


def test_features_are_those_of_weighted_indicators(table):
    levels = pd.get_dummies(
        table[["grade", "site", "flag"]].astype(object).fillna("gap").astype(str)
    )
    numbers = table.filter(like="x")
    by_hand = np.hstack([numbers / numbers.std(), levels / np.sqrt(levels.mean().clip(0.2))])
    found = Reducer(4, scaling="standard").fit_transform(table)
    assert_allclose(np.abs(found), np.abs(PCA(4).fit_transform(by_hand)), atol=1e-8)


def test_an_unseen_level_counts_as_the_average_one(table):
    reducer, rows = Reducer().fit(table), table[:20]
    shares = table["site"].value_counts(normalize=True, dropna=False)
    average = sum(
        share * reducer.transform(rows.assign(site=site)) for site, share in shares.items()
    )
    assert_allclose(reducer.transform(rows.assign(site="new")), average, atol=1e-9)


def test_results_speak_of_the_users_columns(table):
    reducer = Reducer("all").fit(table)
    assert reducer.loadings().columns.tolist() == table.columns.tolist()
    assert_allclose(np.square(reducer.components_).sum(axis=1), 1)
    restored = reducer.inverse_transform(reducer.transform(table))
    assert restored[:, 5].tolist() == table["grade"].tolist()
    shuffled = table.assign(grade=table["grade"].to_numpy()[::-1])
    assert [entry.column for entry in reducer.drift(shuffled).columns] == ["grade"]
    assert reducer.contributions(shuffled).mean().idxmax() in ("grade", "x0")


@pytest.mark.filterwarnings("ignore:k = .*share no structure")
def test_a_table_of_categories_alone(table):
    only = table[["grade", "site", "flag"]].astype(object)
    only.iloc[7] = None
    features = Reducer().fit(only).transform(only)
    assert np.isnan(features).any(axis=1).nonzero()[0].tolist() == [7]


@pytest.mark.parametrize("dtype", [object, "string"])
def test_text_is_judged_by_its_cells_and_not_by_its_distinct_labels(table, dtype):
    rare_words = np.resize(["5"] * 97 + ["err", "off", "bad"], len(table))
    with pytest.raises(ValueError, match=r"'flow' holds 'err'.*expected a number"):
        Reducer().fit(table.assign(flow=pd.Series(rare_words, dtype=dtype)))
    rare_numbers = np.resize(["on"] * 50 + ["off"] * 47 + ["1", "2", "3"], len(table))
    table = table.assign(state=pd.Series(rare_numbers, dtype=dtype))
    assert {"on", "off"} <= set(InputSchema.infer(table).levels["state"])


def test_grades_with_a_word_among_them_are_a_category(table):
    children = np.resize(["0", "1", "2", "3+"], len(table))
    assert set(InputSchema.infer(table.assign(n=children)).levels["n"]) == {"0", "1", "2", "3+"}
    for cells in (["0", "1"] * 20 + ["err"], [*map(str, range(20, 40)), *["err"] * 5]):
        with pytest.raises(ValueError, match="'n' holds 'err'"):
            Reducer().fit(table.assign(n=np.resize(cells, len(table))))


@pytest.mark.parametrize("form", ["{} Q1", "{}Q3", "Q2-{}", "{}-W07", "{} Jan", "{}M03"])
def test_quarters_weeks_and_months_are_times(table, form):
    periods = [form.format(2000 + row // 200) for row in range(len(table))]
    assert InputSchema.infer(table.assign(p=periods)).ignored == {"p": "date or time"}


@pytest.mark.parametrize("seed", range(4))
def test_a_category_of_many_rare_levels_is_no_drift_until_they_are_new(seed):
    source = Source(5, 2, seed=seed)
    table = pd.DataFrame(source(340)).add_prefix("x")
    table["team"] = source.rng.permutation(np.arange(340) % 70).astype(str)
    reducer = Reducer(categories=["team"]).fit(table[:170])
    assert not reducer.drift(table[170:]).drifted
    [culprit] = reducer.drift(table[170:].assign(team="new")).columns
    assert (culprit.column, culprit.signal) == ("team", "unseen levels")


def test_a_column_that_was_empty_may_turn_out_to_hold_text(table):
    reducer = Reducer().fit(table.assign(remark=np.nan))
    expected = reducer.transform(table.assign(remark=np.nan))
    assert_allclose(reducer.transform(table.assign(remark="pump changed")), expected)


def test_a_declared_level_that_never_occurs_is_no_level_and_no_class(table):
    table = table.assign(grade=table["grade"].cat.add_categories("unused"))
    assert set(InputSchema.infer(table).levels["grade"]) == {"low", "mid", "high"}
    assert classes_of("grade", table["grade"]) == ("high", "low", "mid")
