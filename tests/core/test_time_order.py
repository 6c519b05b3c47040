"""Alarms that use the rows before, and the events made of them."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rankfold import Reducer
from rankfold.core.monitoring.events import Notes
from rankfold.core.monitoring.subset import take
from rankfold.core.monitoring.time_order import sequence
from rankfold.core.monitoring.time_order.batches import follow
from rankfold.core.monitoring.time_order.timeline import Timeline
from rankfold.errors import DataError
from simulated import DRAWS, Source, hide

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = 600
TIMES = pd.date_range("2024-03-01", periods=ROWS, freq="min")


@pytest.fixture(scope="module")
def reducer():
    return Reducer(time_order=True).fit(Source(kind="in time order")(3000))


@pytest.fixture
def batch():
    source = Source(kind="in time order")
    return source(3000 + ROWS)[3000:]


@pytest.fixture
def troubled(batch):
    batch[200:400, 4] += 2.5
    batch[290:330, 9] = batch[290, 9]
    batch[450:500, 2] = np.nan
    batch[520] = np.nan
    return batch


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_false_alarm_rate(kind, gaps):
    source = Source(10, kind=kind)
    found = Reducer(time_order=True).fit(source(6000, gaps)).diagnose(source(20_000, gaps))
    assert 0.004 <= found.alarm.mean() <= 0.017
    assert not found.bad_readings.str.contains("frozen|dead").any()


def test_features_never_depend_on_other_rows(reducer, batch):
    plain = Reducer().fit(Source(kind="in time order")(3000))
    assert_allclose(reducer.transform(batch[::-1])[::-1], plain.transform(batch), atol=1e-12)


def test_a_small_shift_that_lasts_is_one_event_with_its_column_and_direction():
    source = Source()
    reducer, batch = Reducer(time_order=True).fit(source(3000)), source(ROWS)
    batch[200:400, 4] -= 0.8
    [event] = reducer.events(batch).query("alarms > 20").itertuples()
    assert (event.columns, event.directions) == (("x4",), ("low",))
    assert 200 <= event.start <= 216
    assert 399 <= event.end <= 416
    assert Reducer().fit(source(3000)).diagnose(batch[200:400]).alarm.mean() < 0.2


def test_columns_that_wander_together_are_still_held_to_each_other():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(3000, 2)).cumsum(axis=0) @ rng.normal(size=(2, 10))
    table += rng.normal(size=table.shape)
    reducer, later = Reducer(time_order=True).fit(table[:1000]), table[1000:]
    assert reducer.diagnose(later).alarm.mean() < 0.03
    later[:, 3] += 4
    assert reducer.diagnose(later).alarm.mean() > 0.9


def test_bad_readings_are_named_and_raise_no_alarm(reducer, batch):
    batch[100:, 9], batch[300:, 2], batch[50] = batch[100, 9], np.nan, np.nan
    found = reducer.diagnose(batch)
    assert found.bad_readings[[105, 110, 310]].tolist() == [
        "",
        "x9 (frozen)",
        "x2 (dead); x9 (frozen)",
    ]
    assert found.alarm[110:].mean() < 0.05
    assert np.flatnonzero(found.alarm.isna()).tolist() == [50]


def test_freezing_every_sensor_is_an_event(reducer, batch):
    batch[300:] = batch[300]
    event = reducer.events(batch).iloc[-1]
    assert (event.raised_by, event.end) == ("frozen", ROWS - 1)
    assert event.start <= 310


def test_a_sensor_that_holds_its_value_is_frozen_only_after_far_longer():
    table = Source(6, kind="in time order")(1200)
    table[:, 0] = np.repeat(table[::12, 0], 12)
    reducer = Reducer(time_order=True).fit(table)
    table[600:700, 0] = table[600, 0]
    frozen = np.flatnonzero(reducer.diagnose(table).bad_readings == "x0 (frozen)")
    assert (frozen[0], frozen[-1]) == (635, 699)


def test_a_sensor_may_be_absent_or_full_of_status_words():
    table = pd.DataFrame(Source(kind="in time order")(1000)).add_prefix("s")
    reducer = Reducer(time_order=True).fit(table)
    found = reducer.diagnose(table.drop(columns="s1").assign(s2="Bad Input"))
    assert found.bad_readings.iloc[-1] == "s1 (dead); s2 (dead)"
    assert found.alarm.mean() < 0.03


def test_blocks_of_any_size_give_the_same_alarms(reducer, troubled, monkeypatch):
    whole = reducer.diagnose(troubled)
    for name, value in {"CACHE_CELLS": 1, "_BLOCK_IN_MEMORIES": 1, "_READ_CELLS": 2000}.items():
        monkeypatch.setattr(sequence, name, value)
    pd.testing.assert_frame_equal(reducer.diagnose(troubled), whole)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(reducer)).diagnose(troubled), whole)


def scored(reducer, values, times, earlier=(), groups=None):
    timeline = Timeline.of(len(values), times, groups, interval=60)
    return follow(reducer._model.monitor, partial(take, values), timeline, None, earlier)


@pytest.mark.parametrize("size", [7, 60])
def test_batches_that_follow_on_give_the_alarms_of_one(reducer, troubled, size):
    whole, parts, ends = scored(reducer, troubled, TIMES), [], []
    cuts = [slice(start, start + size) for start in range(0, ROWS, size)]
    for rows in cuts:
        parts.append(scored(reducer, troubled[rows], TIMES[rows], ends))
        ends.append(parts[-1].last_rows)
    for name in ("raised_by", "causes", "bad"):
        found = np.concatenate([getattr(part.diagnosis, name) for part in parts])
        assert_array_equal(found, getattr(whole.diagnosis, name))
    new = [event for part in parts for event in part.events if not event.continues]
    assert sum(event.columns[0] == "x4" for event in new) == 1

    again = scored(reducer, troubled[cuts[5]], TIMES[cuts[5]], ends[::-1])
    assert_array_equal(again.diagnosis.severity, parts[5].diagnosis.severity)
    assert again.events == parts[5].events


def test_after_a_pause_a_sequence_starts_afresh(reducer, troubled):
    times = TIMES[:300].append(TIMES[300:] + pd.Timedelta(hours=1))
    alone = scored(reducer, troubled[300:], times[300:]).diagnosis.severity
    before = scored(reducer, troubled[:300], times[:300]).last_rows
    assert_allclose(scored(reducer, troubled, times).diagnosis.severity[300:], alone, rtol=1e-5)
    later = scored(reducer, troubled[300:], times[300:], [before]).diagnosis.severity
    assert_allclose(later, alone, rtol=1e-5)


def test_the_order_of_the_file_does_not_matter(reducer, troubled):
    frame = pd.DataFrame(troubled, TIMES)
    expected = reducer.diagnose(frame)
    for other in (frame[::-1], frame.sample(frac=1, random_state=0)):
        pd.testing.assert_frame_equal(
            reducer.diagnose(other).sort_index(), expected, check_freq=False
        )
    event = reducer.events(frame[::-1]).query("alarms > 20").iloc[0]
    assert TIMES[200] <= event.start <= event.peak <= event.end <= TIMES[420]


def test_each_machine_has_its_own_sequence(reducer, troubled):
    healthy = Source(kind="in time order")(ROWS)
    both = np.stack([healthy, troubled], axis=1).reshape(2 * ROWS, -1)
    found = reducer.diagnose(both, groups=["a", "b"] * ROWS)
    assert found.top_columns[1::2].tolist() == reducer.diagnose(troubled).top_columns.tolist()
    assert reducer.events(both, ["a", "b"] * ROWS).query("alarms > 20").group.tolist() == ["b"]

    times, codes = TIMES.repeat(2), np.arange(2 * ROWS) % 2
    first = scored(reducer, both[:ROWS], times[:ROWS], groups=(codes[:ROWS], "ab"))
    later = scored(reducer, both[ROWS:], times[ROWS:], [first.last_rows], (1 - codes[ROWS:], "ba"))
    assert_array_equal(later.diagnosis.alarm, found.alarm[ROWS:].fillna(False))


def test_an_update_keeps_time_order(batch):
    source = Source(kind="in time order")
    reducer = (
        Reducer(time_order=True).fit(source(2000)).partial_fit(hide(source(2000), 0.02, source.rng))
    )
    assert reducer.diagnose(source(5000)).alarm.mean() < 0.02
    batch[:, 4] += 2.5
    assert reducer.diagnose(batch).alarm.mean() > 0.8


def test_too_few_rows_are_refused():
    with pytest.raises(DataError, match="need 64 rows that follow one another"):
        Reducer(time_order=True).fit(Source()(40))


def test_events_of_chunks_merge_into_those_of_the_whole(troubled):
    plain = Reducer().fit(Source(kind="in time order")(3000))
    troubled[200:400, 4] += 3
    monitor, notes = plain._model.monitor, Notes()
    for start in range(0, ROWS, 3):
        rows = troubled[start : start + 3]
        notes = notes.merged(Notes.of(monitor, start, rows, monitor.diagnose(rows)))
    found = [
        (e.first_row, e.last_row, e.alarms, e.columns) for e in notes.events(plain._model.columns)
    ]
    expected = plain.events(troubled)[["start", "end", "alarms", "columns"]]
    assert found == list(expected.itertuples(index=False, name=None)) != []


def test_tennessee_eastman(shared_data):
    def load(name):
        return np.loadtxt(shared_data / "tennessee_eastman" / f"{name}.dat")

    reducer = Reducer(time_order=True).fit(load("d00").T)
    runs = [load(f"d{number:02}_te") for number in (1, 4, 5, 7, 11, 13, 17, 19)]
    assert reducer.diagnose(load("d00_te")).alarm.mean() <= 0.015
    assert np.mean([~reducer.diagnose(run).alarm[160:] for run in runs]) <= 0.02
    assert [(reducer.events(run).end >= 160).sum() for run in runs] == [1] * 8
    cooling = reducer.events(runs[1]).iloc[-1]
    assert (cooling["columns"][0], cooling.directions[0]) == ("x50", "high")


def test_skab(shared_data):
    alarms, labels = [], []
    for file in (shared_data / "skab").glob("*.csv"):
        run = pd.read_csv(file, sep=";", index_col=0, parse_dates=True)
        labels.append(run.pop("anomaly")[400:] > 0)
        sensors = run.drop(columns="changepoint")
        alarms.append(Reducer(2, time_order=True).fit(sensors[:400]).diagnose(sensors[400:]).alarm)
    alarm, faulty = np.concatenate(alarms), np.concatenate(labels)
    assert 2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum()) >= 0.8
    assert alarm[~faulty].mean() <= 0.2


def test_a_short_wide_history_keeps_the_rate():
    table = Source(300, kind="in time order")(1200)
    assert Reducer(3, time_order=True).fit(table[:200]).diagnose(table[200:]).alarm.mean() < 0.03


def test_gaps_among_many_weak_relations_keep_the_rate():
    rates = []
    for rng in map(np.random.default_rng, range(2)):
        axes = np.linalg.qr(rng.normal(size=(200, 200)))[0]
        table = hide(rng.normal(size=(3000, 200)) * np.arange(1, 201) ** -0.6 @ axes, 0.05, rng)
        rates.append(Reducer(time_order=True).fit(table[:1000]).diagnose(table[1000:]).alarm.mean())
    assert 0.001 < np.mean(rates) < 0.012


def test_familiar_spikes_beside_gaps_raise_no_alarm():
    source = Source(kind="in time order")
    table = source(2000, 0.05)
    table[::30, 3] = 9999
    assert Reducer(time_order=True).fit(table).diagnose(table).alarm.mean() < 0.015


def test_the_steps_of_a_set_point_are_no_events():
    table = np.column_stack([Source(8)(4000), np.arange(4000) // 350 % 2])
    assert len(Reducer(time_order=True).fit(table[:2000]).events(table[2000:])) <= 1
