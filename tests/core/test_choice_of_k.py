import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.signal import lfilter

from rankfold import Reducer
from rankfold.core.fit.folds import FoldPlan
from rankfold.core.fit.splits import RowFolds
from rankfold.core.selection.cross_validation import cell_errors, row_errors
from simulated import Source, hide

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def brute_force_curve(table, folds, most):
    """Refit for every fold and k, and predict each held-out cell from the rest of its row."""
    errors = np.zeros(most + 1)
    for fold in np.unique(folds):
        training = table[folds != fold]
        held_out = table[folds == fold] - training.mean(axis=0)
        values, axes = np.linalg.eigh(np.cov(training.T))
        for k in range(most + 1):
            signal = np.maximum(values - 1, 0) * (np.arange(len(values)) >= len(values) - k)
            covariance = axes * signal @ axes.T + np.eye(len(values))
            for column in range(table.shape[1]):
                others = np.arange(table.shape[1]) != column
                slopes = np.linalg.solve(
                    covariance[np.ix_(others, others)], covariance[others, column]
                )
                errors[k] += np.mean((held_out[:, column] - held_out[:, others] @ slopes) ** 2)
    return errors


@pytest.mark.parametrize(("rows", "columns"), [(120, 9), (20, 30)])
def test_closed_form_equals_brute_force(rows, columns):
    table, folds = Source(columns, 2, noise=1)(rows), FoldPlan(5, rows).of(np.arange(rows))
    found = cell_errors(RowFolds(table, folds, np.zeros(columns)), np.ones(columns), 7, 0, None)
    assert_allclose(found.sum(axis=0), brute_force_curve(table, folds, 7), rtol=1e-7)


@pytest.mark.parametrize(("rows", "columns"), [(2000, 30), (150, 60), (80, 200)])
def test_the_error_of_new_rows_follows_from_the_eigenvalues(rows, columns):
    rng, sizes = np.random.default_rng(0), np.arange(1, columns + 1) ** -0.6
    table, new = (rng.normal(size=(count, columns)) * sizes for count in (rows, 5000))
    values, axes = np.linalg.eigh(np.cov(table.T))
    along = np.square((new - table.mean(axis=0)) @ axes[:, ::-1]).sum(axis=0)
    found = row_errors(values[::-1], rows)
    assert_allclose(found[1:], (1 - along.cumsum() / along.sum())[: len(found) - 1], atol=0.04)


@pytest.mark.parametrize("kind", ["gaussian", "skewed", "heavy", "in time order"])
@pytest.mark.parametrize(
    ("rows", "columns", "rank"), [(400, 25, 4), (90, 150, 3), (1500, 320, 40), (25_000, 14, 2)]
)
def test_finds_the_planted_rank(kind, rows, columns, rank):
    k = Reducer().fit(Source(columns, rank, kind=kind)(rows)).n_components_
    if kind == "in time order" and rows < columns:
        assert k >= rank  # slow noise in so few rows cannot be told from further factors
    else:
        assert rank <= k <= 1.1 * rank


@pytest.mark.parametrize("spoil", ["gaps", "copies", "spikes"])
@pytest.mark.parametrize(("rows", "columns"), [(400, 25), (90, 150)])
def test_dirt_does_not_change_k(spoil, rows, columns):
    source = Source(columns, 3)
    table, rng = source(rows), source.rng
    table = {
        "gaps": hide(table, 0.15, rng),
        "copies": rng.permutation(np.tile(table, (4, 1))),
        "spikes": np.where(rng.random(table.shape) < 0.005, -9999, table),
    }[spoil]
    assert Reducer().fit(table).n_components_ == 3


def test_groups_stay_in_one_fold():
    source = Source(60, 3)
    groups = source.rng.permutation(np.repeat(np.arange(40), 25))
    table = source(40)[groups] + 0.02 * source.rng.normal(size=(1000, 60))
    assert Reducer().fit(table).n_components_ > 20  # each group looks like a factor
    assert Reducer().fit(table, groups=[f"lot {group}" for group in groups]).selection_.shared == 3


def test_a_few_pairs_among_many_unrelated_columns():
    table = np.random.default_rng(42).normal(size=(500, 50))
    table[:, :5] += 0.8 * table[:, 5:10]
    selection = Reducer("shared").fit(table).selection_
    assert selection.k == 5
    assert len(selection.barely_represented) > 30
    assert not {f"x{column}" for column in range(10)} & set(selection.barely_represented)
    assert Reducer().fit(table).selection_.represented.min() > 0.8


def test_weak_shared_factors_are_not_hidden_behind_unrelated_columns():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(3000, 3)) * [1, 0.2, 0.05]
    shared = factors @ rng.normal(size=(3, 15)) + 0.003 * rng.normal(size=(3000, 15))
    reducer = Reducer().fit(np.hstack([shared, rng.normal(size=(3000, 2))]))
    assert (reducer.selection_.shared, reducer.n_components_) == (3, 5)
    features = reducer.transform(np.hstack([shared, rng.normal(size=(3000, 2))]))
    unexplained = np.linalg.lstsq(features, factors - factors.mean(axis=0))[1]
    assert (unexplained / 3000 / factors.var(axis=0) < 0.01).all()


def test_one_column_that_no_other_predicts_is_kept():
    source = Source(100, 3, noise=0.1)
    table = np.column_stack([source(2000), source.rng.uniform(size=2000)])
    selection = Reducer().fit(table).selection_
    assert (selection.shared, selection.k) == (3, 4)
    assert selection.represented[-1] > 0.99


def test_columns_that_share_little_are_kept_though_the_rest_is_uncorrelated():
    rng = np.random.default_rng(0)
    selection = (
        Reducer().fit(0.5 * rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 7))).selection_
    )
    assert (selection.shared, selection.k) == (1, 7)


def test_where_more_than_noise_is_left_new_rows_are_reconstructed_closely():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(40, 40)) * np.arange(1, 41)[:, None] ** -0.5
    table, new = (
        rng.normal(size=(rows, 80)) @ np.vstack([mixing, np.eye(40)]) for rows in (300, 5000)
    )
    reducer = Reducer(scaling="standard").fit(table)
    selection = reducer.selection_
    lost = np.square((reducer.inverse_transform(reducer.transform(new)) - new) / reducer.scale_)
    assert lost.mean() == pytest.approx(selection.error[selection.k], abs=0.01)
    assert selection.error[selection.k] <= selection.goal < selection.error[selection.k - 1]
    assert Reducer("all").fit(table).n_components_ == 40


@pytest.mark.parametrize("derive", [np.sum, np.mean])
@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_total_or_a_rounded_mean_adds_no_component(derive, rows):
    table = Source(13)(rows) * np.geomspace(1, 30, 13)
    assert (
        Reducer().fit(np.column_stack([table, derive(table, axis=1).round(1)])).n_components_ == 3
    )


def test_a_total_that_took_in_gross_errors_adds_no_component():
    source = Source(20)
    table = source(20_000) * np.geomspace(1, 1000, 20)
    table[source.rng.random(table.shape) < 0.002] = 9999
    assert Reducer("shared").fit(np.column_stack([table, table.sum(axis=1)])).n_components_ == 3


def test_copies_in_a_wide_table_add_no_component():
    table = Source(100)(80)
    assert Reducer("shared").fit(np.hstack([table, 2 - 3 * table[:, :50]])).n_components_ == 3


def test_two_columns_that_rise_together_share_a_component():
    table = np.arange(60.0)[:, None] + np.random.default_rng(0).normal(0, 0.4, (60, 2))
    assert Reducer().fit(table).selection_.shared == 1


@pytest.mark.parametrize("memory", [0, 0.9, 1])
def test_says_so_when_columns_share_nothing(memory):
    table = lfilter([1], [1, -memory], np.random.default_rng(3).normal(size=(600, 12)), axis=0)
    with pytest.warns(UserWarning, match="share no structure"):
        reducer = Reducer().fit(table)
    assert not reducer.selection_.has_structure
    assert reducer.n_components_ == 12


@pytest.mark.parametrize("shape", [(2000, 300), (400, 3000), (6000, 2500)])
def test_says_so_when_sparse_or_wide_columns_share_nothing(shape):
    table = sparse.random_array(shape, density=0.02, rng=1, format="csr")
    with pytest.warns(UserWarning, match="share no structure"):
        assert not Reducer().fit(table).selection_.has_structure


def test_each_rule_and_bound():
    table = Source(30, 4, noise=1)(1000)
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(table.T))[::-1]
    for_95 = int(np.searchsorted(eigenvalues.cumsum(), 0.95 * 30)) + 1
    expected = {"cv": 4, "kaiser": (eigenvalues > 1).sum(), "elbow": 4, "parallel": 4, 0.95: for_95}
    for rule, k in (expected | {7: 7}).items():
        assert Reducer(rule, scaling="standard").fit(table).n_components_ == k
    assert Reducer(scaling="standard", min_variance=0.95).fit(table).n_components_ == for_95
    bounded = Reducer(min_variance=0.95, max_components=2).fit(table)
    assert bounded.n_components_ == 2
    assert "max_components" in bounded.selection_.reason


def test_real_tables(shared_data):
    def k_of(table):
        return Reducer().fit(table).selection_.shared

    assert 8 <= k_of(np.loadtxt(shared_data / "tennessee_eastman/d00.dat").T) <= 20
    assert 3 <= k_of(pd.read_csv(shared_data / "daily-treasury-rates.csv", index_col=0)) <= 8
    assert k_of(pd.read_csv(shared_data / "winequality-red.csv", sep=";").iloc[:, :-1]) >= 3
    secom = Reducer().fit(pd.read_csv(shared_data / "uci-secom.csv.zip").iloc[:, 1:-1])
    assert secom.explained_variance_ratio_[0] < 0.1
    assert np.square(secom.components_[0]).max() < 0.2
    assert len(secom.left_out_) == 116


def slowly_falling(rows, columns):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(columns, rows)))[0]
    return rng.normal(size=(rows, rows)) * np.arange(1, rows + 1) ** -0.6 @ axes.T


def test_what_a_bounded_search_leaves_is_not_called_noise(monkeypatch):
    monkeypatch.setattr("rankfold.core.selection.rules.MOST_FACTORS", 24)
    monkeypatch.setattr("rankfold.core.selection.shared_rank._leaves_noise", lambda *_: True)
    reducer = Reducer().fit(slowly_falling(300, 500))
    assert reducer.selection_.shared is None
    assert reducer.explained_variance_ratio_.sum() > 0.95


def test_a_table_too_large_to_decompose_says_that_its_size_bounded_k(monkeypatch):
    monkeypatch.setattr("rankfold.core.stats.eigen.GRAM_ROWS", 100)
    reducer = Reducer().fit(slowly_falling(700, 1100))
    assert reducer.explained_variance_ratio_.sum() < 0.95
    assert "a table this large gets no more" in reducer.selection_.reason
