import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, LogisticRegression

from rankfold import Reducer
from rankfold.core import training
from rankfold.core.fit.folds import FoldPlan
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.target import Target
from rankfold.core.model.inputs import InputSchema
from rankfold.engines import ArrayTable
from rankfold.errors import DataError
from simulated import Source, in_chunks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def hidden_in_the_noise(rows, columns=20, seed=0):
    """The target follows what two columns do not share with the rest."""
    source = Source(columns)
    source.rng = np.random.default_rng(seed)
    table = source(rows)
    direction = np.linalg.svd(source.loadings)[2][-1]
    return table, table @ direction + 0.1 * source.rng.normal(size=rows)


def r2(reducer, table, target):
    features = reducer.transform(table)
    return LinearRegression().fit(features, target).score(features, target)


def test_the_first_feature_is_the_prediction_of_the_pls_of_scikit_learn():
    table, target = hidden_in_the_noise(400)
    reducer = Reducer(supervised=True, scaling="standard").fit(table, target)
    folds, errors = FoldPlan(5, 400).of(np.arange(400)), np.zeros(21)
    scaled = table / table.std(axis=0, ddof=1)
    for out in (folds == fold for fold in range(5)):
        errors[0] += np.mean((target[out] - target[~out].mean()) ** 2)
        for k in range(1, 21):
            peer = PLSRegression(k, scale=False).fit(scaled[~out], target[~out])
            errors[k] += np.mean((target[out] - peer.predict(scaled[out])) ** 2)
    depth = reducer._fit.sufficient.supervision.depth
    assert errors[depth] < 1.1 * errors.min()
    assert reducer.selection_.error[1] == pytest.approx(errors[depth] / errors[0], rel=1e-6)

    features = reducer.transform(table)
    best = PLSRegression(depth).fit(table, target).predict(table)
    assert abs(np.corrcoef(features[:, 0], best)[0, 1]) == pytest.approx(1, abs=1e-9)
    assert_allclose(np.corrcoef(features.T), np.eye(6), atol=1e-8)


@pytest.mark.parametrize(("rows", "columns"), [(1000, 20), (30_000, 20), (600, 700)])
def test_a_few_features_keep_what_the_shared_ones_lose(rows, columns):
    table, target = hidden_in_the_noise(rows, columns)
    reducer = Reducer(supervised=True).fit(table, target)
    scores, exam = reducer.selection_.target, hidden_in_the_noise(2000, columns, seed=1)
    assert reducer.n_components_ <= 6
    assert r2(Reducer("shared").fit(table), *exam) < 0.1
    assert r2(reducer, *exam) > (0.9 if rows > columns else 0.3)
    assert scores.supervised[reducer.n_components_] == pytest.approx(scores.all_columns, abs=0.1)
    assert scores.unsupervised[3] < 0.1


@pytest.mark.parametrize("classes", [2, 7])
def test_classes_with_most_labels_missing(classes):
    table, amount = hidden_in_the_noise(3000)
    names = pd.Series(pd.qcut(amount, classes, labels=list("abcdefg"[:classes]))).astype(object)
    reducer = Reducer(supervised=True).fit(table, names.where(names.index < 400))
    features = reducer.transform(table)
    assert LogisticRegression(max_iter=300).fit(features, names).score(features, names) > 0.45
    assert r2(reducer, table, amount) > 0.75


def test_a_count_with_few_values_is_predicted_as_an_amount():
    table, amount = hidden_in_the_noise(600)
    counts = np.round(np.exp(0.7 * amount / amount.std())).clip(max=15)
    as_classes, as_amounts = (
        Reducer(supervised=True).fit(table, each) for each in (counts, counts + 0.5)
    )
    assert r2(as_classes, table, counts) > r2(as_amounts, table, counts) - 0.02


def test_a_few_first_rows_of_whole_amounts_can_be_updated():
    table, amount = hidden_in_the_noise(600)
    whole = np.round(4 * amount / amount.std())
    assert len(set(whole[:50])) <= 20 < len(set(whole))
    reducer = Reducer(supervised=True).fit(table[:50], whole[:50])
    assert r2(reducer.partial_fit(table[50:], whole[50:]), table, amount) > 0.7


def test_classes_of_one_size_give_the_same_features_numbered_or_named():
    table, amount = hidden_in_the_noise(600)
    numbers = pd.qcut(amount, 6, labels=False)
    named, numbered = (
        Reducer(supervised=True).fit(table, each).components_
        for each in (np.array([*"abcdef"])[numbers], numbers)
    )
    assert_allclose(named, numbered)


def test_a_skewed_column_is_transformed_only_where_that_helps():
    rng = np.random.default_rng(0)
    table = rng.lognormal(size=(2000, 6))
    for target, bent in (
        (np.log(table[:, :2]).sum(axis=1), True),
        (table[:, :2].sum(axis=1), False),
    ):
        reducer = Reducer(supervised=True).fit(table, target + 0.1 * rng.normal(size=2000))
        arcsinh = reducer._model.projection.arcsinh
        assert (arcsinh is not None and 0 in arcsinh.columns) == bent
        assert r2(reducer, table, target) > 0.93
        assert_allclose(
            pickle.loads(pickle.dumps(reducer)).transform(table), reducer.transform(table)
        )


def test_groups_keep_a_copied_label_from_flattering_the_score():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(30), 20))
    table = rng.normal(size=(30, 40))[groups] + 0.1 * rng.normal(size=(600, 40))
    target = rng.normal(size=30)[groups]
    assert Reducer(supervised=True).fit(table, target).selection_.target.all_columns > 0.9
    assert Reducer(supervised=True).fit(table, target, groups).selection_.target.all_columns < 0.2


def test_chunks_and_sparse_rows_give_the_same_features():
    table, target = hidden_in_the_noise(25_000, 8)
    inputs, options = InputSchema(tuple("abcdefgh")), FitOptions(scaling="standard")
    features = [
        training.fit(each, inputs, options, target=Target("y", target)).model.transform(table)
        for each in (
            ArrayTable(table),
            in_chunks(table, 3_000),
            ArrayTable(sparse.csr_array(table)),
        )
    ]
    assert_allclose(features[1], features[0], atol=1e-7)
    assert_allclose(features[2], features[0], atol=1e-7)


def test_updates_learn_from_labels_and_need_none():
    exam = hidden_in_the_noise(2000, seed=9)
    reducer = Reducer(4, supervised=True).fit(*hidden_in_the_noise(25))
    first = r2(reducer, *exam)
    assert r2(reducer.partial_fit(hidden_in_the_noise(100, seed=1)[0]), *exam) > first - 0.05
    assert r2(reducer.partial_fit(*hidden_in_the_noise(1000, seed=2)), *exam) > max(
        0.9, first + 0.1
    )


def test_the_share_of_variance_is_what_the_features_explain():
    table, target = hidden_in_the_noise(1000)
    reducer = Reducer(supervised=True, scaling="standard").fit(table, target)
    assert reducer.explained_variance_ratio_.sum() == pytest.approx(r2(reducer, table, table))


def test_alarms_watch_columns_that_the_features_ignore():
    table = Source(12)(2000)
    reducer = Reducer(1, supervised=True).fit(table, table[:, 0])
    table[5, 9] += 6
    assert reducer.diagnose(table).top_columns[5] == "x9"


@pytest.mark.parametrize("target", [np.ones(50), np.full(50, np.nan), np.arange(49.0)])
def test_a_useless_target_is_refused(target):
    with pytest.raises((DataError, ValueError), match="target"):
        Reducer(supervised=True).fit(Source()(50), target)
