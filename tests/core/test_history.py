"""What training sets aside, and what it must not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rankfold import Reducer
from rankfold.core import training
from rankfold.core.fit.options import FitOptions
from rankfold.core.model.inputs import InputSchema
from rankfold.core.monitoring import upsets
from simulated import DRAWS, Source, hide, in_chunks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def spans(reducer):
    return [(period.first_row, period.last_row) for period in reducer.periods_]


@pytest.mark.parametrize("kind", ["gaussian", "in time order"])
@pytest.mark.parametrize("rows", [30, 150])
def test_an_upset_is_named_and_costs_no_detection(kind, rows):
    source = Source(kind=kind)
    history, faulty = source(1000), source(500)
    history[400 : 400 + rows, 4] += 5
    faulty[:, 4] += 5
    reducer = Reducer().fit(history)
    [period] = reducer.periods_
    assert_allclose([period.first_row, period.last_row], [400, 399 + rows], atol=6)
    assert period.columns[0] == "x4"
    assert reducer.diagnose(faulty).alarm.mean() > 0.99
    assert not reducer.drift(history).drifted
    assert reducer.drift(faulty).drifted
    assert pickle.loads(pickle.dumps(reducer)).periods_ == reducer.periods_
    assert not Reducer(keep_upsets=True).fit(history).periods_


@pytest.mark.slow
def test_a_table_on_disk_loses_the_same_period_as_one_in_memory():
    history = Source(6, kind="in time order")(30_000)
    history[10_000:13_000] = 50 + history[10_000:13_000] / 100
    inputs = InputSchema(tuple(f"x{at}" for at in range(6)))
    fit, reducer = training.fit(in_chunks(history, 1000), inputs, FitOptions()), Reducer()
    assert_allclose(fit.model.components, reducer.fit(history).components_, atol=1e-3)
    assert fit.periods == reducer.periods_
    [(first, last)] = spans(reducer)
    assert 9900 < first <= 10_000
    assert 12_999 <= last < 13_100


@pytest.mark.parametrize("kind", DRAWS)
def test_clean_history_is_kept_whole(kind):
    assert not any(Reducer().fit(Source(kind=kind, seed=seed)(600)).periods_ for seed in range(4))


def test_a_mode_that_recurs_is_normal():
    source = Source(kind="in time order")
    history, mode = source(2000), 4 * source.rng.normal(size=20)
    for first in (200, 900, 1600):
        history[first : first + 100] += mode
    reducer = Reducer().fit(history)
    assert not reducer.periods_
    assert reducer.diagnose(source(1000) + mode).alarm.mean() < 0.1


def test_unusual_rows_that_are_no_period_count_for_the_features():
    source = Source()
    table = source(1000)
    table[-80:, :3] += 8  # a small class, at the end of a sorted table
    assert not Reducer().fit(table).periods_
    assert not Reducer().fit(source.rng.permutation(table)).periods_


def strays_of(table, **options):
    inputs = InputSchema(tuple(f"x{at}" for at in range(table.shape[1])))
    return training.fit(in_chunks(table, 1000), inputs, FitOptions(**options)).calibration.strays


@pytest.mark.parametrize("time_order", [False, True])
@pytest.mark.parametrize("rows", [30, 150])
def test_scattered_rows_of_a_fault_are_named_and_cost_no_detection(rows, time_order):
    source = Source()
    history, fault = source(1000), 4 * source.rng.normal(size=20)
    places = np.sort(source.rng.choice(1000, rows, replace=False))
    history[places] += fault
    named = strays_of(history)
    assert set(places) <= set(named)
    assert len(named) <= rows + 2  # the gap may begin just before the last normal row
    assert not len(strays_of(history, keep_upsets=True))
    reducer = pickle.loads(pickle.dumps(Reducer(time_order=time_order).fit(history)))
    assert reducer.stray_rows_.tolist() == named.tolist()
    assert reducer.diagnose(source(500) + fault).alarm.mean() > 0.99
    assert reducer.diagnose(source(2000)).alarm.mean() < 0.03
    assert not reducer.drift(history).drifted
    assert_allclose(reducer.components_, Reducer(keep_upsets=True).fit(history).components_)


def test_the_rows_of_one_unusual_machine_are_no_strays():
    source = Source()
    table, machines = source(1000), np.arange(1000) % 10
    table[machines == 3] += 4 * source.rng.normal(size=20)
    assert Reducer().fit(table, groups=machines).diagnose(table).alarm.mean() < 0.03


def test_a_few_rows_of_a_wider_spread_set_no_limit():
    table = Source()(2000)
    clean, mean = Reducer().fit(table).limits_, table.mean(axis=0)
    table[::50] = mean + 4 * (table[::50] - mean)
    assert Reducer().fit(table).limits_.distance == pytest.approx(clean.distance, rel=0.15)


@pytest.mark.parametrize("kind", DRAWS)
def test_neither_a_long_tail_nor_a_large_class_makes_strays(kind):
    source = Source(kind=kind)
    table = source(1000)
    assert not len(strays_of(table))
    table[source.rng.random(1000) < 0.22] += 4 * source.rng.normal(size=20)
    assert not len(strays_of(table))


@pytest.mark.parametrize("kind", ["counts", "a square", "a flag with gaps"])
def test_the_usual_shapes_of_real_columns_make_no_strays(kind):
    source = Source(6)
    table, rng = source(8000), source.rng
    if kind == "counts":
        table[:, 0] = rng.lognormal(3, 2, len(table)).round()
    elif kind == "a square":
        table[:, 0] = rng.lognormal(3, 0.7, len(table))
        table[:, 1] = table[:, 0] ** 2
    else:
        table[:, 0] = hide((table[:, 0] + rng.normal(size=len(table)) > 1.4) * 1.0, 0.45, rng)
    reducer = Reducer().fit(table[:4000])
    assert not len(reducer.stray_rows_)
    assert reducer.diagnose(table[4000:]).alarm.mean() < 0.02


def test_rows_left_out_as_gross_errors_set_no_limit():
    source = Source()
    table = source(1000)
    clean = Reducer().fit(table).limits_
    table[::25] = source.rng.normal(size=(40, 20)) * 10 ** source.rng.uniform(2, 4, (40, 20))
    reducer = Reducer().fit(table)
    assert len(reducer.gross_rows_) == 40
    assert reducer.limits_.distance == pytest.approx(clean.distance, rel=0.15)
    assert reducer.limits_.spike == clean.spike


def test_spikes_that_a_source_keeps_making_are_bad_readings_and_no_alarms():
    source = Source()
    table, batch = source(3000), source(3000)
    for rows in (table, batch):
        rows[::25, 3] = 9999
    found = Reducer().fit(table).diagnose(batch)
    assert found.alarm.mean() < 0.02
    assert np.flatnonzero(found.bad_readings == "x3 (spike)").tolist() == list(range(0, 3000, 25))
    first = Reducer().fit(source(3000)).diagnose(batch).iloc[0]
    assert (first.alarm, first.bad_readings) == (True, "x3 (spike)")


def test_a_column_seen_once_is_not_a_constant():
    table = pd.DataFrame(Source()(200)).assign(once=np.nan, fixed=1.0).rename(columns=str)
    table.loc[3, "once"] = 7
    assert Reducer().fit(table).left_out_ == {"once": "empty", "fixed": "constant"}


@pytest.mark.parametrize("rows", [90, 99, 100, 150])
def test_a_relation_between_two_columns_is_known_from_few_rows(rows):
    source = Source()
    table, batch = source(rows), source(200)
    for each in (table, batch):
        each[:, 0] = source.rng.normal(size=len(each))
        each[:, 1] = each[:, 0] + 0.01 * source.rng.normal(size=len(each))
    reducer = Reducer().fit(table)
    assert reducer.diagnose(batch).alarm.mean() < 0.05
    batch[:, 1] += 1
    assert reducer.diagnose(batch).alarm.mean() > 0.9


@pytest.mark.parametrize("upset", ["fault 1", "fault 4", "shutdown"])
def test_tennessee_eastman_with_a_spoiled_history(shared_data, upset):
    def load(number):
        return np.loadtxt(shared_data / "tennessee_eastman" / f"d{number:02}_te.dat")

    history, faults = load(0), np.vstack([load(number)[160:] for number in (1, 4, 5, 11, 19)])
    clean = Reducer().fit(history)
    assert not clean.periods_
    history[300:444] = 0 if upset == "shutdown" else load(int(upset[-1]))[160:304]
    found = Reducer().fit(history).diagnose(faults).alarm.mean()
    assert found > clean.diagnose(faults).alarm.mean() - 0.03


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.poisson(0.01 + 3 * (rng.random(shape) < 0.01)),
        lambda rng, shape: rng.random(shape) < 10 ** rng.uniform(-3, -1, shape[1]),
        lambda rng, shape: rng.normal(size=shape) * rng.lognormal(0, 1.5, (shape[0], 1)),
    ],
    ids=["counts", "flags", "long tails"],
)
def test_independent_rows_of_any_kind_hold_no_period(draw):
    table = draw(np.random.default_rng(0), (1500, 300)).astype(float)
    assert upsets.change_with_time(table).max() < 1
    assert not upsets.find_upsets(table[:, :60], is_in_time=False)


def test_shutdowns_are_set_aside_however_often_they_recur():
    history = 1000 + Source(kind="in time order")(1000)
    for first in (100, 450, 800):
        history[first : first + 40] = 0
    assert_allclose(spans(Reducer().fit(history)), [(100, 139), (450, 489), (800, 839)], atol=3)


def test_a_large_member_of_a_panel_is_no_upset():
    source = Source(6)
    sizes = source.rng.lognormal(0, 0.7, 60).repeat(20)
    sizes[600:620] *= 30
    table = source(60).repeat(20, axis=0) + 0.05 * source(1200).cumsum(axis=0) / 10
    table[:, 0] = sizes * (1 + np.arange(1200) % 20 / 100)
    assert not Reducer().fit(table).periods_


@pytest.mark.parametrize("dirt", ["spikes", "held rows", "grades"])
def test_a_dirty_history_is_not_taken_for_a_panel(dirt):
    source = Source(kind="in time order")
    table = source(2000)
    if dirt == "spikes":
        table[source.rng.random(table.shape) < 0.005] = 9999
    elif dirt == "held rows":
        table = table[::4].repeat(4, axis=0)
    else:
        table += np.outer(np.arange(2000) // 125 % 2, 3 * source.loadings[0])
    table[900:1000] += 4 * source.rng.normal(size=20)
    assert any(each.first_row <= 950 <= each.last_row for each in Reducer().fit(table).periods_)


def test_a_flag_that_moved_only_in_an_upset_does_not_make_the_history_drifted():
    source = Source()
    table = np.column_stack([source(2000), np.zeros(2000)])
    table[900:1180] += np.append(4 * source.rng.normal(size=20), 1)
    reducer = Reducer().fit(table)
    assert reducer.left_out_ == {"x20": "constant"}
    assert not reducer.drift(table).drifted
    assert reducer.drift(np.column_stack([source(500), np.ones(500)])).drifted
