"""Memory, chunks, sparse storage, every solver and a cluster all give one model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_info, threadpool_limits

from rankfold import Reducer
from rankfold.core import storage
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.splits import RowFolds, training_components
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.io import MODEL
from rankfold.core.stats.covariance import RowCovariance
from rankfold.core.stats.quantiles import (
    QUARTILES,
    SortedColumns,
    exact_quartiles,
)
from rankfold.core.stats.ranks import Grid, Ranks, streamed_quartiles
from rankfold.core.stats.sampling import extent_of
from rankfold.core.stats.sketching import sketch
from rankfold.core.training import fit
from rankfold.engines import ArrayTable, Cluster, Threads
from rankfold.errors import DataError
from rankfold.registry import formats
from simulated import Source, angle, in_chunks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def train(table):
    names = tuple(f"x{column}" for column in range(table.shape[1]))
    return fit(table, InputSchema(names), FitOptions())


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as workers:
        yield Cluster(workers.scheduler_address)


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    rows=st.sampled_from([700, 26_001, 60_000]),
    chunks=st.integers(1, 26),
    kind=st.sampled_from(["gaussian", "skewed", "heavy"]),
    seed=st.integers(0, 99),
)
def test_memory_chunks_and_cluster_agree(cluster, rows, chunks, kind, seed):
    table = Source(12, kind=kind, seed=seed)(rows, gaps=0.01)
    size = max(1, (rows - 1) // chunks)  # leaves a short last chunk
    table[: min(size, rows // 3), 4] = np.nan
    expected = train(ArrayTable(table))
    for engine in (Threads(), cluster):
        found = train(in_chunks(table, size, engine))
        assert found.selection.k == expected.selection.k
        assert angle(found.model.components, expected.model.components) < 1e-3
        assert found.missing.tolist() == np.isnan(table).sum(axis=0).tolist()
        assert found.model.monitor.limits.distance == pytest.approx(
            expected.model.monitor.limits.distance
        )


def awkward_columns(rows):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(rows, 4))
    changing = normal[:, 1] * np.geomspace(1e-3, 1e6, rows)
    gapped = np.where(rng.random(rows) < 0.9, np.nan, normal[:, 2])
    clumps = rng.integers(3, size=rows) + 1e-9 * normal[:, 3]
    return np.column_stack([np.sort(normal[:, 0]), changing, gapped, clumps, rng.poisson(2, rows)])


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 6, 7, 1000, 5003])
def test_quartiles_in_memory_are_exact(rows):
    table = awkward_columns(rows)
    table[0, 2] = 1
    expected = np.nanquantile(table, QUARTILES, axis=0)
    assert_allclose(exact_quartiles(table, Threads()), expected, rtol=1e-12)
    assert_allclose(SortedColumns.of(table).quantiles(QUARTILES), expected, rtol=1e-12)
    assert_allclose(exact_quartiles(sparse.csr_array(table), Threads()), expected, rtol=1e-12)


def assert_within_rank_error(table, quartiles):
    observed = (~np.isnan(table)).sum(axis=0)
    for share, found in zip(QUARTILES, quartiles, strict=True):
        assert ((table < found).sum(axis=0) / observed <= share + 0.001).all()
        assert ((table <= found).sum(axis=0) / observed >= share - 0.001).all()


def test_streamed_quartiles_are_within_the_rank_error():
    table = awkward_columns(200_000)
    assert_within_rank_error(
        table, train(in_chunks(table, 7_000)).sufficient.sketch.quantiles(QUARTILES)
    )


def test_streamed_quartiles_recover_from_useless_edges():
    table = awkward_columns(50_000)[:, :3]
    extent = np.column_stack([np.nanmin(table, axis=0), np.nanmax(table, axis=0)])
    ranks = Ranks.count(np.repeat(extent, 2, axis=1), table)
    assert_within_rank_error(table, streamed_quartiles(in_chunks(table, 9_000), ranks))


@pytest.mark.parametrize("order", "CF")
def test_smooth_columns_are_counted_as_sorting_counts_them(order):
    rng = np.random.default_rng(0)
    smooth = rng.normal(size=(30_000, 4)) * [1, 1e-200, 1e200, 1] + [0, 0, 0, 1e6]
    smooth[rng.random(smooth.shape) < 0.1] = np.nan
    smooth[7, 0] = np.finfo(float).max / 2
    table = np.array(np.hstack([smooth, awkward_columns(30_000)[:, [1, 3, 4]]]), order=order)
    grid = Grid.of(SortedColumns.of(table[::3]), extent_of(table))
    assert grid.is_even.tolist() == [True] * 4 + [False] * 3
    found, expected = grid.count(table), Ranks.count(grid.edges, table)
    assert found.observed.tolist() == expected.observed.tolist()
    # The first and the last of the even edges can be cells themselves, and round either way.
    assert np.abs(found.below - expected.below).max() <= 1


def with_passes(values, rows):
    passes = []
    engine = Threads(progress=lambda label, done, total: done or passes.append(label))
    return in_chunks(values, rows, engine), passes


def test_an_ordinary_table_takes_two_passes():
    values = np.random.default_rng(0).lognormal(size=(60_000, 150))
    table, passes = with_passes(values, 5_000)
    train(table)
    assert passes == ["Sampling", "Summing"]


def test_one_more_pass_finds_a_tie_between_edges():
    values = np.random.default_rng(0).normal(size=(20_001, 6)).round(1) * np.pi
    values[:, 5] = np.nan
    table, passes = with_passes(values, 1_000)
    ranks = Ranks.count(np.tile([-20.0, -20, 20, 20], (6, 1)), values)
    found = streamed_quartiles(table, ranks)
    assert_allclose(found[:, :5], np.quantile(values[:, :5], QUARTILES, axis=0), rtol=1e-15)
    assert passes == ["Refining quartiles"]


@pytest.mark.parametrize(
    ("rows", "columns", "solver"),
    [(600, 40, "covariance"), (100, 2500, "gram"), (2600, 2100, "randomized")],
)
@pytest.mark.slow
def test_sparse_input_gives_the_dense_model(rows, columns, solver):
    rng = np.random.default_rng(0)
    rates = 0.01 + (rng.integers(4, size=rows)[:, None] == np.arange(columns) % 16) * 3.0
    table = rng.poisson(rates).astype(float)
    table[:, 0] = rng.normal(50, 1, rows)
    table[3, 5] = np.nan
    stored = sparse.coo_matrix(table)
    expected, found = Reducer(3).fit(table), Reducer(3).fit(stored)
    assert found.solver_ == solver
    assert found.selection_.shared == expected.selection_.shared >= 3
    assert_allclose(found.transform(stored), expected.transform(table), atol=1e-6)
    for name in ("t2", "q", "distance"):
        assert_allclose(found.diagnose(stored)[name], expected.diagnose(table)[name], rtol=1e-5)
    assert not found.drift(stored).drifted
    assert_allclose(
        found.bootstrap(stored).variance_low, expected.bootstrap(table).variance_low, 0.1
    )


@pytest.mark.slow
def test_randomized_solver_matches_the_exact_one(monkeypatch):
    monkeypatch.setattr("rankfold.core.fit.summarize.RESIDENT_MATRIX_COLUMNS", 2048)
    table = Source(2100, 5, noise=2)(2600)
    reducer = Reducer(scaling="none").fit(table)
    values, vectors = np.linalg.eigh(np.cov(table.T))
    assert (reducer.solver_, reducer.n_components_) == ("randomized", 5)
    assert_allclose(reducer.explained_variance_, values[:-6:-1], rtol=1e-9)
    assert angle(reducer.components_, vectors[:, -5:].T) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, np.float32])
def test_a_sketch_among_the_rows_of_a_wide_table_finds_its_clear_components(kind):
    table, weights = Source(900, rank=6)(300) + 1, np.linspace(0.5, 2, 900)
    found = sketch(RowCovariance(kind(table), np.zeros(900)), weights, 24, seed=0)
    expected = PCA(6, svd_solver="full").fit(table * weights)
    assert_allclose(found.values[:6], expected.explained_variance_, rtol=1e-5)
    assert angle(found.vectors[:, :6].T, expected.components_) < 1e-2
    assert_allclose(found.vectors.T @ found.vectors, np.eye(24), atol=1e-4)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "is_hinted"), [(150, False), (400, False), (150, True)])
def test_folds_that_share_their_work_each_get_their_own_rows_components(kind, rows, is_hinted):
    table, weights = Source(700, rank=6)(rows) + 1, np.linspace(0.5, 2, 700)
    labels = np.arange(rows) % 7 % 5
    hint = PCA(6).fit(table * weights).components_.T if is_hinted else None
    folds = RowFolds(kind(table), labels, np.zeros(700))
    components = training_components(folds, weights, 12, 0, hint)
    for fold in range(5):
        found = components(folds.split(fold))
        expected = PCA(6, svd_solver="full").fit(table[labels != fold] * weights)
        assert_allclose(found.values[:6], expected.explained_variance_, rtol=1e-3)
        assert angle(found.vectors[:, :6].T, expected.components_) < 1e-2


def test_a_wide_table_larger_than_its_budget():
    table = Source(2100, 4)(1500, gaps=0.0005)
    expected, found = train(ArrayTable(table)), train(in_chunks(table, 200, memory=2**20))
    assert found.selection.k == expected.selection.k == 4
    assert angle(found.model.components, expected.model.components) < 5e-3


def test_the_number_of_cores_changes_nothing_and_is_given_back(monkeypatch):
    monkeypatch.setattr("rankfold.core.stats.cores.LEAST_CELLS", 0)
    table, fitted = Source(400)(200, gaps=0.1), []
    for cores in (1, 2):
        with threadpool_limits(cores, "blas"):
            fitted.append(Reducer().fit(table))
            assert {
                each["num_threads"] for each in threadpool_info() if "blas" in each["user_api"]
            } == {cores}
    assert_allclose(*(each.transform(table) for each in fitted), atol=1e-3)
    assert_allclose(*(each.limits_.distance for each in fitted), rtol=1e-4)


def test_the_cores_are_given_back_after_an_error():
    with threadpool_limits(2, "blas"):
        with pytest.raises(DataError, match="varies"):
            Reducer().fit(np.ones((50, 4)))
        assert {
            each["num_threads"] for each in threadpool_info() if "blas" in each["user_api"]
        } == {2}


def test_fits_on_several_threads_at_once_agree(monkeypatch):
    monkeypatch.setattr("rankfold.core.stats.cores.LEAST_CELLS", 0)
    table = Source(60)(500, gaps=0.1)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: Reducer().fit_transform(table), range(6))
    for features in others:
        assert_allclose(features, first, atol=1e-6)


def test_a_fit_survives_being_stored_as_plain_arrays(tmp_path):
    table = Source()(300, gaps=0.02)
    fitted = train(ArrayTable(table))
    MODEL.save(fitted.model, tmp_path / "model.npz")
    storage.FIT.save(fitted, tmp_path / "fit.npz")
    model, baseline = formats.read_model(tmp_path), fitted.calibration.baseline
    loaded = formats.read_fit(tmp_path / "fit.npz", model, baseline)
    assert (loaded.options, loaded.model.monitor.limits) == (
        fitted.options,
        fitted.model.monitor.limits,
    )
    assert_allclose(
        loaded.model.monitor.diagnose(table).distance,
        fitted.model.monitor.diagnose(table).distance,
        rtol=0,
    )
