import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rankfold import Reducer
from rankfold.core.monitoring.baseline import rows_to_read
from simulated import DRAWS, Source, hide

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize(("trained_gaps", "scored_gaps"), [(0, 0), (0.1, 0.1), (0, 0.1)])
def test_false_alarm_rate(kind, trained_gaps, scored_gaps):
    source = Source(kind=kind)
    reducer = Reducer().fit(source(8000, trained_gaps))
    assert 0.005 <= reducer.diagnose(source(20_000, scored_gaps)).alarm.mean() <= 0.015


@pytest.mark.parametrize(
    ("rows", "columns", "k"), [(120, 300, "cv"), (1500, 8, 8), (150, 300, 149)]
)
def test_false_alarm_rate_on_average_for_wide_tables_and_full_rank(rows, columns, k):
    sources = [Source(columns, seed=seed) for seed in range(20)]
    rates = [Reducer(k).fit(source(rows)).diagnose(source(1500)).alarm.mean() for source in sources]
    assert 0.005 <= np.mean(rates) <= 0.016


def test_false_alarm_rate_where_no_gap_parts_the_components_from_the_rest():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(600, 600)))[0]
    table = rng.normal(size=(3000, 600)) * np.arange(1, 601) ** -0.6 @ axes
    assert Reducer().fit(table[:1000]).diagnose(table[1000:]).alarm.mean() < 0.02
    slow = Source(600, kind="in time order")
    assert Reducer().fit(slow(300)).diagnose(slow(2000)).alarm.mean() < 0.02


def test_false_alarm_rate_of_a_wide_table_with_gaps():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(1500, 1500)))[0]
    table = hide(rng.normal(size=(2600, 1500)) * np.arange(1, 1501) ** -0.6 @ axes, 0.1, rng)
    assert 0.002 < Reducer().fit(table[:600]).diagnose(table[600:]).alarm.mean() < 0.017


def test_the_rate_is_the_configured_one():
    source = Source()
    reducer = Reducer(false_alarm_rate=0.05).fit(source(8000))
    assert reducer.diagnose(source(20_000)).alarm.mean() == pytest.approx(0.05, abs=0.01)


def test_t2_and_q_follow_their_definitions():
    table = Source()(400)
    reducer = Reducer(3, scaling="standard").fit(table)
    scaled = (table - table.mean(axis=0)) / table.std(axis=0, ddof=1)
    scores, found = scaled @ reducer.components_.T, reducer.diagnose(table)
    assert_allclose(found.t2, (scores**2 / scores.var(axis=0, ddof=1)).sum(axis=1))
    assert_allclose(found.q, np.square(scaled - scores @ reducer.components_).sum(axis=1))


@pytest.mark.parametrize(("rows", "columns"), [(2000, 20), (100, 3000)])
def test_a_gross_cell_is_flagged_even_if_training_had_many(rows, columns):
    source = Source(columns)
    table = source(rows)
    table[source.rng.random(table.shape) < 0.005] = 9999
    batch = source(50)
    batch[:, 7] += 25 * batch[:, 7].std()
    found = Reducer().fit(table).diagnose(batch)
    assert found.alarm.all()
    assert found.top_columns.str.startswith("x7").all()


def test_a_constant_that_moves_raises_no_alarm():
    source = Source()
    reducer = Reducer().fit(np.column_stack([source(500), np.full(500, 0.1)]))
    batch = np.column_stack([np.zeros((3, 20)), [0.1, 0.1001, np.nan]])
    assert not reducer.diagnose(batch).alarm.any()


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_planted_fault_is_blamed_on_its_column_alone(gaps):
    source = Source()
    table = source(3000)
    batch, faulty = source(1000, gaps), source.rng.integers(20, size=1000)
    at = np.arange(1000), faulty
    batch[at] += 4 * table.std(axis=0)[faulty] * source.rng.choice([-1, 1], 1000)
    shares = Reducer().fit(table).contributions(batch).to_numpy()
    planted = ~np.isnan(batch[at])
    assert (shares.argmax(axis=1) == faulty)[planted].mean() >= 0.98
    assert np.median((shares[at] / shares.sum(axis=1))[planted]) > 0.8


def test_tennessee_eastman(shared_data):
    def load(name):
        return np.loadtxt(shared_data / "tennessee_eastman" / f"{name}.dat")

    reducer = Reducer().fit(load("d00").T)
    faults = [load(f"d{number:02}_te")[160:] for number in (1, 4, 5, 7, 11, 13, 17, 19)]
    assert reducer.diagnose(load("d00_te")).alarm.mean() <= 0.025
    assert np.mean([~reducer.diagnose(fault).alarm for fault in faults]) <= 0.10
    assert not reducer.drift(load("d00_te")).drifted
    assert all(reducer.drift(fault).drifted for fault in faults)
    textbook = Reducer(11, scaling="standard", limits="textbook").fit(load("d00").T).limits_
    assert_allclose([textbook.t2, textbook.q], [25.690, 41.688], atol=5e-4)


@pytest.mark.parametrize("kind", DRAWS)
def test_fresh_batches_of_any_size_do_not_drift(kind):
    source = Source(kind=kind)
    reducer = Reducer().fit(source(3000))
    assert not any(reducer.drift(source(rows)).drifted for rows in (1, 20, 50, 1000, 100_000))


def test_a_trivial_shift_is_no_drift_however_large_the_batch():
    source = Source()
    table = source(5000)
    assert not Reducer().fit(table).drift(source(500_000) + 0.02 * table.std(axis=0)).drifted


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize(
    ("fault", "signal"),
    [
        (lambda column, rng: column + 0.5 * column.std(), "column shift"),
        (lambda column, rng: column * 2.2, "column spread"),
        (lambda column, rng: 0 * column + np.median(column), "column spread"),
        (lambda column, rng: rng.permutation(column), "column relation"),
        (lambda column, rng: np.where(rng.random(1000) < 0.3, np.nan, column), "share missing"),
    ],
)
def test_drift_names_the_signal_and_the_column(fault, signal, sort):
    source = Source()
    table, batch = source(3000), source(1000)
    batch[:, 6] = fault(batch[:, 6], source.rng)
    drift = Reducer().fit(table[np.argsort(table[:, 6])] if sort else table).drift(batch)
    assert signal in [each.name for each in drift.signals if each.drifted]
    assert drift.columns[0].column == "x6"


def test_a_turned_subspace_is_measured_in_degrees():
    source = Source(30, 1, noise=0.1)
    reducer = Reducer(1, scaling="none").fit(source(3000))
    across = source.rng.normal(size=30)
    across -= across @ reducer.components_[0] * reducer.components_[0]
    across *= np.linalg.norm(source.loadings) / np.linalg.norm(across)
    source.loadings = source.loadings + np.tan(np.radians(20)) * across
    [rotation] = [each for each in reducer.drift(source(3000)).signals if each.name == "rotation"]
    assert rotation.drifted
    assert rotation.value == pytest.approx(20, abs=2)


def test_only_the_columns_that_changed_are_responsible_and_a_step_is_a_shift():
    source = Source(noise=0.1)
    table, batch = source(3000), source(1000)
    batch[700:, 3] += 3 * table[:, 3].std()
    batch[:, 11] = source.rng.permutation(batch[:, 11])
    found = {each.column: each.signal for each in Reducer().fit(table).drift(batch).columns}
    assert found == {"x3": "column shift", "x11": "column relation"}


def test_a_small_batch_is_not_judged_unless_its_change_is_overwhelming():
    source = Source(kind="in time order")
    reducer = Reducer().fit(source(300))
    assert reducer.drift(source(5)).verdict == "too small to judge"
    assert reducer.drift(source(1000)).verdict == "not drifted"
    assert reducer.drift(source(5) + 5 * (np.arange(20) == 2)).verdict == "drifted"
    assert reducer.drift(np.full((500, 20), np.nan)).verdict == "too small to judge"


def test_rare_flags_do_not_drift_against_themselves():
    rng = np.random.default_rng(0)
    table = (rng.random((1500, 150)) < 10 ** rng.uniform(-3, -1, 150)).astype(float)
    assert not Reducer(5).fit(table).drift(table).drifted


@pytest.mark.parametrize(("value", "drifted"), [(120.41, False), (90, True)])
def test_a_set_point_drifts_only_if_it_moves_far(value, drifted):
    source = Source()
    reducer = Reducer().fit(np.column_stack([source(1000), np.full(1000, 120.4)]))
    assert reducer.drift(np.column_stack([source(500), np.full(500, value)])).drifted == drifted


def test_categories_neither_blind_nor_flood_the_alarms_and_are_named_once():
    source = Source(8)

    def rows(count):
        shares = 1 / np.arange(1, 61) ** 1.5
        kinds = source.rng.choice([f"k{at}" for at in range(60)], count, p=shares / shares.sum())
        return pd.DataFrame(source(count)).add_prefix("x").assign(kind=kinds)

    reducer, batch = Reducer().fit(rows(4000)), rows(2000)
    assert reducer.diagnose(batch).alarm.mean() < 0.02
    assert reducer.diagnose(batch.assign(x1=batch.x1 + 4)).alarm.mean() > 0.9
    assert not reducer.drift(batch).drifted
    for kind, signal in (("k1", "column shift"), ("new", "unseen levels")):
        changed = batch.assign(kind=batch.kind.where(batch.index % 2 == 0, kind))
        assert [(e.column, e.signal) for e in reducer.drift(changed).columns] == [("kind", signal)]


def test_columns_that_all_follow_exactly_from_others_do_not_drift():
    def rows(seed):
        parts = np.random.default_rng(seed).normal(size=(300, 2))
        return np.column_stack([parts, parts.sum(axis=1) + (np.arange(300) < seed)])

    assert not Reducer(2).fit(rows(0)).drift(rows(1)).drifted


def test_empty_rows_in_training_make_no_batch_look_drifted():
    source = Source()
    table = source(2000)
    table[source.rng.random(len(table)) < 0.45] = np.nan
    reducer = Reducer().fit(table)
    assert not reducer.drift(table).drifted
    assert not reducer.drift(source(1000)).drifted


def test_a_short_table_full_of_exact_relations_keeps_the_rate():
    source = Source(50, noise=1)
    table = source(1150)
    table = np.hstack([table, table @ source.rng.normal(size=(50, 60))])
    assert Reducer().fit(table[:150]).diagnose(table[150:]).alarm.mean() < 0.03


def test_a_table_whose_few_filled_rows_drift_does_not_read():
    table = np.full((4000, 200), np.nan)
    unread = np.delete(np.arange(4000), rows_to_read(4000, 200))[::50]
    table[unread] = Source(200)(len(unread))
    assert np.isfinite(Reducer().fit(table).transform(table[unread])).all()
