import doctest
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.utils import estimator_checks

import rankfold.estimator
from rankfold import Reducer
from simulated import Source, angle

pytestmark = pytest.mark.filterwarnings("ignore:k = .*share no structure", "error::RuntimeWarning")


@pytest.fixture
def frame():
    return pd.DataFrame(Source(8, 2)(300), columns=[f"sensor {n}" for n in range(8)])


@estimator_checks.parametrize_with_checks(
    [Reducer(), Reducer(1, scaling="standard", whiten=True), Reducer(supervised=True)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_scikit_learn_output_contract(check):
    check("Reducer", Reducer())


def test_docstring_example():
    assert doctest.testmod(rankfold.estimator) == (0, 2)


def test_import_needs_no_pipeline_library():
    code = "from rankfold import Reducer; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"prefect", "mlflow", "great_expectations", "dask"} & set(loaded)


def test_published_iris_values():
    table = load_iris().data.copy()
    table[[34, 37]] = 4.9, 3.1, 1.5, 0.1  # as in the UCI file, which the values were published for
    reducer = Reducer(4, scaling="standard").fit(table)
    assert_allclose(
        reducer.explained_variance_, [2.910818, 0.921221, 0.147353, 0.020608], atol=1e-6
    )
    assert_allclose(reducer.components_[0], [0.522372, -0.263355, 0.581254, 0.565611], atol=1e-6)
    assert (reducer.selection_.rules["kaiser"], reducer.selection_.rules["95%"]) == (1, 2)


@pytest.mark.parametrize("shape", [(200, 12), (30, 90), (45_000, 6), (700, 300)])
@pytest.mark.parametrize("scaling", ["robust", "standard", "none"])
def test_agrees_with_full_svd(shape, scaling):
    rng = np.random.default_rng(1)
    # Uniform cells, so that robust scaling has nothing to clip.
    table = rng.uniform(size=shape) * rng.uniform(1, 9, shape[1]) + 3 * rng.uniform(
        size=(shape[0], 1)
    )
    scaled = {
        "robust": RobustScaler().fit_transform(table),
        "standard": StandardScaler().fit_transform(table) * np.sqrt(1 - 1 / shape[0]),
        "none": table,
    }[scaling]
    peer = PCA(5, svd_solver="full").fit(scaled)
    reducer = Reducer(5, scaling=scaling).fit(table)
    assert_allclose(reducer.components_, peer.components_, atol=1e-9)
    assert_allclose(reducer.explained_variance_, peer.explained_variance_, rtol=1e-9)
    assert_allclose(reducer.explained_variance_ratio_, peer.explained_variance_ratio_, rtol=1e-9)
    assert_allclose(reducer.transform(table), peer.transform(scaled), atol=1e-9)
    by_hand = ((table - reducer.center_) / reducer.scale_ - reducer.mean_) @ reducer.components_.T
    assert_allclose(reducer.transform(table), by_hand, atol=1e-9)


@pytest.mark.parametrize("form", ["list column", "unit rows"])
def test_an_embedding_keeps_its_geometry_through_an_update(form):
    rng = np.random.default_rng(0)
    vectors = rng.uniform(-1, 1, (600, 24)) @ rng.normal(size=(24, 24)) * rng.uniform(1, 5, 24)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) if form == "unit rows" else 1
    table = vectors if form == "unit rows" else pd.DataFrame({"vector": list(vectors)})
    reducer = Reducer(6).fit(table[:300]).partial_fit(table[300:])
    assert angle(reducer.components_, PCA(6).fit(vectors).components_) < 1e-6


def test_same_model_every_time_and_on_any_number_of_threads():
    table = Source(200)(45_000, gaps=0.001)
    first, second = (Reducer(n_jobs=jobs).fit(table) for jobs in (2, 2))
    assert_array_equal(first.components_, second.components_)
    assert_allclose(Reducer(n_jobs=1).fit(table).components_, first.components_, atol=1e-12)


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda table: np.repeat(table, 2, 1)[:, ::2]]
)
def test_memory_layout_changes_nothing(layout):
    table = Source()(500, gaps=0.05)
    table[7, 3] = 1e4
    given = layout(table)
    assert_allclose(Reducer().fit_transform(given), Reducer().fit_transform(table), atol=1e-9)
    assert_array_equal(given, table)


def test_columns_are_matched_by_name(frame):
    reducer = Reducer().fit(frame)
    shuffled = frame.iloc[:, ::-1].assign(note="text").rename(columns={"sensor 2": " SENSOR 2"})
    assert_allclose(reducer.transform(shuffled), reducer.transform(frame), atol=1e-12)
    with pytest.raises(ValueError, match=r"'sensor 3' \(did you mean 'sensr 3'"):
        reducer.transform(frame.rename(columns={"sensor 3": "sensr 3"}))


def test_numbered_columns_are_matched_too(frame):
    frame.columns = range(100, 108)
    reducer = Reducer().fit(frame)
    assert_allclose(reducer.transform(frame.iloc[:, ::-1]), reducer.transform(frame), atol=1e-12)
    assert list(reducer.contributions(frame).columns) == list(frame.columns)


def test_numbered_columns_in_a_column_transformer(frame):
    frame.columns = range(8)
    steps = ColumnTransformer([("some", Reducer(2), [1, 3, 5, 7])]).fit(frame)
    assert steps.get_feature_names_out().tolist() == ["some__pc1", "some__pc2"]
    assert_allclose(steps.transform(frame), Reducer(2).fit_transform(frame[[1, 3, 5, 7]]))


def test_a_random_state_object_repeats_with_its_seed():
    table = Source(6)(30_000)
    first, second = (Reducer(random_state=np.random.RandomState(3)).fit(table) for _ in range(2))
    assert first.limits_ == second.limits_ != Reducer().fit(table).limits_


@pytest.mark.parametrize(("whole", "tolerance"), [(True, 1e-9), (False, 5e-3)])
def test_weights_give_the_weighted_covariance(whole, tolerance):
    source = Source(8)
    table = source(1000)
    weights = (table[:, 0] > 0) * source.rng.uniform(0.5, 4, 1000)
    weights = weights.round() if whole else weights / 1000
    expected = np.linalg.eigh(np.cov(table.T, aweights=weights))[1][:, -3:].T
    reducer = Reducer(3, scaling="none").fit(table, sample_weight=weights)
    assert angle(reducer.components_, expected) < tolerance


def test_nullable_columns_are_numbers_with_gaps(frame):
    whole = (frame * 100).round()
    whole.iloc[3, 2] = np.nan
    assert_allclose(Reducer().fit_transform(whole.astype("Int64")), Reducer().fit_transform(whole))


def test_bad_cells_are_named(frame):
    reducer = Reducer().fit(frame)
    for call in (Reducer().fit, reducer.transform, reducer.diagnose, reducer.contributions):
        with pytest.raises(ValueError, match="'sensor 5' contains infinity"):
            call(frame.assign(**{"sensor 5": [np.inf] + [1.0] * 299}))
        with pytest.raises(ValueError, match="'sensor 5' holds 'off' at position 1"):
            call(frame.assign(**{"sensor 5": [1.0, "off"] * 150}))


@pytest.mark.parametrize(
    "setting",
    [{"n_components": "auto"}, {"n_components": 0}, {"n_components": 9}, {"scaling": "minmax"}],
)
def test_bad_settings_are_named(frame, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Reducer(**setting).fit(frame)


@pytest.mark.parametrize(
    "settings", [{}, {"whiten": True}, {"rotation": "varimax", "whiten": True}]
)
def test_inverse_transform_restores_the_table(frame, settings):
    frame["setpoint"] = 7.0
    reducer = Reducer(8, **settings).fit(frame)
    assert_allclose(reducer.inverse_transform(reducer.transform(frame)), frame, atol=1e-9)


def test_whitened_features_have_unit_covariance(frame):
    features = Reducer(3, whiten=True, rotation="varimax").fit_transform(frame)
    assert_allclose(np.cov(features.T), np.eye(3), atol=1e-9)


def test_correlation_loadings_are_correlations(frame):
    reducer = Reducer(2, scaling="standard").fit(frame)
    expected = np.corrcoef(reducer.transform(frame).T, frame.T)[:2, 2:]
    assert_allclose(reducer.loadings("correlation"), expected, atol=1e-9)
    assert_allclose(reducer.loadings("direction"), reducer.components_)


def test_varimax_finds_the_blocks():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2000, 3)) + 0.5 * rng.normal(size=(2000, 1))
    table = pd.DataFrame(np.repeat(factors, 4, axis=1) + 0.3 * rng.normal(size=(2000, 12)))
    plain, rotated = Reducer(3).fit(table), Reducer(3, rotation="varimax").fit(table)
    blocks = {frozenset(columns) for columns in rotated.top_columns(4).values()}
    assert blocks == {frozenset(range(start, start + 4)) for start in (0, 4, 8)}
    assert_allclose(rotated.explained_variance_.sum(), plain.explained_variance_.sum())
    assert_allclose(rotated.transform(table).var(axis=0, ddof=1), rotated.explained_variance_)


def test_a_fitted_reducer_keeps_no_rows():
    small, large = (len(pickle.dumps(Reducer().fit(Source()(rows)))) for rows in (20_000, 200_000))
    assert large < 1.05 * small < 20_000 * 20 * 8 / 5


@pytest.mark.parametrize("order", "CF")
def test_a_batch_spread_over_threads_gives_each_row_its_own_result(order):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(150_001, 3)) @ rng.normal(size=(3, 30))
    table += rng.normal(size=table.shape)
    table[70_000:][rng.random((80_001, 30)) < 0.02] = np.nan
    table, few = np.asarray(table, order=order), np.arange(0, len(table), 1_500)
    reducer = Reducer().fit(table[::50])
    for call in (reducer.transform, reducer.contributions):
        assert_allclose(np.asarray(call(table))[few], call(table[few]), atol=1e-9)
