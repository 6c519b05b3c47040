import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose

from rankfold import Reducer
from rankfold.core.stats.factor_analysis import Factors
from rankfold.core.stats.rough_fill import for_fitting
from rankfold.errors import DataError
from simulated import Source, angle, hide

pytestmark = pytest.mark.filterwarnings("ignore:k = .*share no structure", "error::RuntimeWarning")


def test_one_gross_cell_changes_next_to_nothing():
    table = Source(10, 2, noise=0.05)(1000)
    clean = Reducer().fit(table)
    table[17, 4] = 9999
    spiked = Reducer().fit(table)
    assert spiked.tamed_.tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]
    assert_allclose(spiked.explained_variance_ratio_, clean.explained_variance_ratio_, rtol=0.01)
    assert angle(spiked.components_, clean.components_) < 0.005


@pytest.mark.parametrize("gross", [9999, 60 * np.random.default_rng(0).normal(size=(20, 30))])
def test_gross_rows_are_left_out_and_listed(gross):
    table = Source(30)(1000)
    clean = Reducer().fit(table)
    table[::50] = gross
    spoiled = Reducer().fit(table)
    assert spoiled.gross_rows_.tolist() == list(range(0, 1000, 50))
    assert spoiled.n_components_ == 3
    assert angle(spoiled.components_, clean.components_) < 0.05


@pytest.mark.parametrize("heaviness", [1, 2])
def test_a_long_tail_keeps_its_order_and_distance_while_errors_are_tamed(heaviness):
    table = np.random.default_rng(0).lognormal(6, heaviness, (5000, 6))
    table[:, 1] += table[:, 0]
    real = table.copy()
    table[::1000, 2] = 1e12
    reducer = Reducer("all").fit(table)
    assert reducer.tamed_.tolist() == [0, 0, 5, 0, 0, 0]
    assert_allclose(reducer.inverse_transform(reducer.transform(real)), real, atol=1e-6)
    assert reducer.inverse_transform(reducer.transform(table))[0, 2] < 20 * real[:, 2].max()


def test_a_peaked_column_owns_no_component():
    source = Source(8, 2)
    table = source(5000)
    table[:, 0] = np.where(source.rng.random(5000) < 0.6, 0.3, 3) * source.rng.normal(size=5000)
    assert Reducer().fit(table).components_[0, 0] ** 2 < 0.01


def test_a_distant_minority_is_not_taken_for_errors():
    table = Source()(1000)
    table[:80] += 40
    reducer = Reducer().fit(table)
    first = reducer.transform(table)[:, 0]
    assert not len(reducer.gross_rows_)
    assert first[:80].min() > first[80:].max()


@pytest.mark.parametrize("jitter", [0, 1e-9])
def test_a_column_of_mostly_zeros_does_not_take_over(jitter):
    source = Source(10, 2)
    table = source(1000)
    table[:, 0] = np.where(np.arange(1000) % 10, jitter, 1e4) * source.rng.normal(size=1000)
    reducer = Reducer().fit(table)
    assert reducer.components_[0, 0] ** 2 < 0.05
    assert reducer.selection_.shared == 2


@pytest.mark.parametrize("scaling", ["robust", "standard"])
@pytest.mark.parametrize(
    ("change", "tolerance"),
    [
        (lambda table: table * np.r_[1e-15, 1e15, np.ones(8)], 1e-9),
        (lambda table: table * 1e-200, 1e-9),
        (lambda table: table + 1e9, 1e-5),
        (lambda table: (table + 1e4).astype(np.float32), 1e-2),
    ],
)
def test_units_and_offsets_change_nothing(scaling, change, tolerance):
    table = Source(10)(600, gaps=0.02)
    expected = Reducer(scaling=scaling).fit_transform(table)
    assert_allclose(Reducer(scaling=scaling).fit_transform(change(table)), expected, atol=tolerance)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 500), (1e30, 0), (1e-37, 0)])
def test_float32_rows_get_the_same_features_to_their_own_precision(unit, offset):
    table = ((Source(300)(800) + offset) * unit).astype(np.float32)
    reducer = Reducer().fit(table)
    single, double = reducer.transform(table), reducer.transform(table.astype(np.float64))
    assert single.dtype == np.float32
    assert_allclose(single, double, atol=1e-5 * double.std())


def test_dead_columns_are_named_and_weigh_nothing():
    table = Source(8, 2)(400)
    rounding = np.where(np.arange(400) % 2, 0.1 + 0.2, 0.3)
    padded = np.column_stack([np.full(400, 5.0), table, np.full(400, np.nan), rounding])
    reducer = Reducer().fit(padded)
    assert reducer.left_out_ == {"x0": "constant", "x9": "empty", "x10": "constant"}
    assert not reducer.components_[:, [0, 9, 10]].any()
    assert_allclose(reducer.transform(padded), Reducer().fit_transform(table), atol=1e-9)


def test_a_column_that_moves_once_in_a_large_table_is_not_called_constant():
    table = Source(6, 2)(300_000)
    table[:, 0] = 0
    table[123_457, 0] = 8
    reducer = Reducer(scaling="standard").fit(table)
    assert reducer.left_out_ == {}
    assert_allclose(reducer.scale_, table.std(axis=0, ddof=1))


def test_duplicated_and_collinear_columns():
    table = Source(12)(500)
    assert Reducer().fit(np.column_stack([table, 5 - 2 * table[:, :6]])).n_components_ == 3
    assert Reducer().fit(np.column_stack([table, table[:, 1] + table[:, 2]])).n_components_ == 3
    table = np.column_stack([table, table[:, 0], table[:, 1] + table[:, 2]])
    whole = Reducer(14, whiten=True).fit(table)
    assert (whole.explained_variance_ >= 0).all()
    assert np.isfinite(whole.transform(table)).all()
    assert whole.diagnose(table).alarm.mean() < 0.03


@pytest.mark.parametrize(("rows", "columns"), [(1000, 20), (80, 200), (30_000, 12)])
def test_gaps_are_estimated_from_the_rest_of_the_row(rows, columns):
    source = Source(columns)
    table = source(rows)
    gapped = hide(table, 0.15, source.rng)
    truth = Reducer(3).fit_transform(table)

    def distance(features):
        return np.linalg.norm(truth - features @ np.linalg.lstsq(features, truth)[0])

    medians = np.where(np.isnan(gapped), np.nanmedian(gapped, axis=0), gapped)
    assert 2 * distance(Reducer(3).fit_transform(gapped)) < distance(
        Reducer(3).fit_transform(medians)
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize(
    ("columns", "depth", "share"),
    [
        (12, 12, 0.3),
        (90, 90, 0.7),
        (60, 12, 0.2),
        (80, 3, 0.2),
        (90, 9, 0.07),
        (90, 3, 0.003),
        (90, 90, 0.02),
        (120, 20, 0.005),
    ],
)
def test_estimates_equal_the_conditional_mean(columns, depth, share, count, order):
    rng = np.random.default_rng(0)
    loadings, noise = rng.normal(size=(columns, depth)), rng.uniform(0.05, 2, columns)
    model = Factors(rng.normal(size=columns), loadings, noise).factor_model()
    covariance = loadings @ loadings.T + np.diag(noise**2)
    rows = hide(rng.normal(size=(count, columns)), share, rng)
    rows[::3] = rng.normal(size=rows[::3].shape) + 0 * rows[0]  # the same gaps
    filled, rough = rows.copy(order), rows.copy(order)
    gaps = np.flatnonzero(np.isnan(filled.ravel("K")))
    model.fill(filled, gaps)
    for_fitting(model, np.ones(1)).fill(rough, gaps)
    assert_allclose(model.distances(rough), model.distances(filled), rtol=0.005)
    for row, found in zip(rows - model.mean, filled - model.mean, strict=True):
        seen = ~np.isnan(row)
        expected = covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], row[seen])
        assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("lab_share", [0.1, 0.98])
def test_first_rounds_on_fewer_rows_change_no_estimate(monkeypatch, lab_share):
    source = Source(12)
    table, batch = source(15_000, gaps=0.1), source(500, gaps=0.3)
    table[source.rng.random(len(table)) < lab_share, 0] = np.nan
    quick = Reducer().fit(table)
    monkeypatch.setattr("rankfold.core.fit.imputation._FIRST_ROUNDS_SHARE", 1)
    assert_allclose(quick.transform(batch), Reducer().fit(table).transform(batch), atol=0.01)


def test_columns_that_go_missing_together_keep_their_variance_and_relation():
    source = Source(10, 2)
    table = source(4000)
    table[:, :2] += 2 * source.rng.normal(size=(4000, 1))
    truth = Reducer(10, scaling="none").fit(table)
    table[:3200, :2] = np.nan
    found = Reducer(10, scaling="none").fit(table)
    assert_allclose(found.explained_variance_[:3], truth.explained_variance_[:3], rtol=0.12)


def test_a_row_with_nothing_observed_gets_empty_features():
    table = Source()(300)
    table[5] = np.nan
    reducer = Reducer().fit(table)
    assert np.isnan(reducer.transform(table)).all(axis=1).nonzero()[0].tolist() == [5]
    row = reducer.diagnose(table).iloc[5]
    assert np.isnan([row.t2, row.q]).all()
    assert pd.isna(row.alarm)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_float_is_a_spike_like_any_other(sign):
    table = 1e-3 * Source()(500)
    largest, large = table.copy(), table.copy()
    largest[[3, 9], 2] = sign * np.finfo(float).max * np.array([1, -1])
    large[[3, 9], 2] = sign * 1e6 * np.array([1, -1])
    reducer = Reducer().fit(largest)
    assert_allclose(reducer.transform(largest), Reducer().fit_transform(large), atol=1e-9)
    assert reducer.diagnose(largest).top_columns[[3, 9]].str.startswith("x2").all()
    assert not reducer.drift(largest).drifted
    largest[4, 5] = np.inf
    with pytest.raises(ValueError, match="'x5' contains infinity"):
        reducer.transform(largest)


def test_a_masked_cell_is_a_gap():
    table = Source()(500, gaps=0.1)
    masked = np.ma.masked_equal(np.nan_to_num(table, nan=0.5), 0.5)
    assert_allclose(Reducer().fit(masked).transform(masked), Reducer().fit_transform(table))


def test_drift_refuses_a_batch_without_rows():
    table = pd.DataFrame(Source()(200))
    with pytest.raises(DataError, match="no rows"):
        Reducer(random_state=None).fit(table).drift(table[:0])


def test_a_row_does_not_depend_on_its_batch():
    source = Source()
    reducer = Reducer().fit(source(500))
    batch = source(300, gaps=0.1)
    batch[::7, 2] = 1e6
    alone = np.vstack([reducer.transform(row[None]) for row in batch])
    assert_allclose(reducer.transform(batch), alone, atol=1e-10)
    assert_allclose(reducer._fit.model.transform(batch), alone, atol=1e-10)
    assert_allclose(reducer.diagnose(batch[40:41]).q, reducer.diagnose(batch).q[40])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    arrays(
        np.float64,
        array_shapes(min_dims=2, max_dims=2, min_side=1, max_side=14),
        elements=st.sampled_from([0, 0, 1, -1, 2.5, 1e-9, 1e12, np.nan])
        | st.floats(-9, 9, width=32),
    ),
    st.sampled_from(["robust", "standard", "none"]),
)
@pytest.mark.slow
def test_any_small_table_fits_or_is_refused_with_a_reason(table, scaling):
    try:
        reducer = Reducer(scaling=scaling).fit(table)
    except DataError:
        assert all(len(set(column[~np.isnan(column)])) < 2 for column in table.T)
        return
    observed = ~np.isnan(table[:, reducer._fit.model.used]).all(axis=1)
    assert np.isfinite(reducer.transform(table)[observed]).all()
    assert np.isfinite(reducer.diagnose(table).t2[observed]).all()
    assert np.isfinite([signal.limit for signal in reducer.drift(table).signals]).all()
    assert len(reducer.bootstrap(table).verdicts) == reducer.n_components_
    assert np.isfinite(reducer.partial_fit(table).components_).all()
