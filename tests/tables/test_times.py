"""Reading times, and the settings that leave rows out."""

import numpy as np
import pandas as pd
import pytest

from rankfold.config.settings import Settings
from rankfold.core import training
from rankfold.core.monitoring.time_order.timeline import Timeline
from rankfold.engines import Threads
from rankfold.errors import ConfigError
from rankfold.tables import open_table
from rankfold.tables.inference.times import times_of
from rankfold.tables.monitoring.order import plan_of
from rankfold.tables.monitoring.scoring import score_and_write
from simulated import Source

TIMES = pd.date_range("2024-03-02 22:00", periods=120, freq="h")


def plan(tmp_path, columns, **settings):
    numbers = np.random.default_rng(0).normal(size=(len(TIMES), 2)).round(3)
    table = pd.DataFrame({**columns, "a": numbers[:, 0], "b": numbers[:, 1]})
    table.to_csv(tmp_path / "table.csv", index=False)
    chosen = Settings(**settings)
    with open_table(str(tmp_path / "table.csv"), chosen.input, Threads()) as dataset:
        return plan_of(dataset, chosen)


@pytest.mark.parametrize(
    "formats",
    [
        {"when": "%Y-%m-%d %H:%M:%S"},
        {"when": "%d/%m/%Y %H:%M"},
        {"when": "%m/%d/%Y %I:%M %p"},
        {"when": "%d.%m.%y %H:%M"},
        {"when": "%d-%b-%Y %H:%M:%S"},
        {"when": "%Y/%m/%d %H:%M"},
        {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
        {"Time": "%I:%M:%S %p", "Date": "%Y-%m-%d"},
        {"year": "%Y", "month": "%-m", "day": "%-d", "hour": "%-H"},
    ],
    ids=str,
)
@pytest.mark.parametrize("step", [1, -1])
def test_times_are_found_and_read(tmp_path, formats, step):
    found = plan(tmp_path, {name: TIMES[::step].strftime(form) for name, form in formats.items()})
    assert list(pd.DatetimeIndex(found.timeline.times[found.timeline.order])) == list(TIMES)
    assert found.setup.interval == 3600


@pytest.mark.parametrize(("day", "rows", "step"), [(26, 300, "10min"), (27, 50, "30min")])
def test_a_change_of_the_clocks_is_no_pause_and_no_disorder(day, rows, step):
    true = pd.date_range(f"2024-10-{day}", periods=rows, freq=step, tz="Europe/Berlin")
    for form in ("%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M"):
        timeline = Timeline.of(rows, times_of([pd.Series(true.strftime(form))])[0])
        assert timeline.order.tolist() == list(range(rows))
        assert timeline.starts.sum() == 1


def test_a_batch_of_one_day_is_read_as_training_was():
    cells = pd.Series(["03/04/2024 10:00", "03/04/2024 11:00"])
    assert [times_of([cells], first)[0][0].month for first in (True, False)] == [4, 3]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ([1709416800, 1709420400], "2024-03-02 22:00:00+00:00"),
        ([20240302, 20240303], "2024-03-02 00:00:00"),
        ([0.5, None, 1.5], "0.5"),
    ],
)
def test_numbers_as_times(cells, first):
    assert Timeline.of(len(cells), times_of([pd.Series(cells)])[0]).time_of(0) == first


@pytest.mark.parametrize(
    ("period", "rows"),
    [
        ((20240303, 20240303), range(2, 26)),
        (("03.03.24", "04.03.24"), range(2, 50)),
        ((202403030000, 202403040000), range(2, 27)),
    ],
)
def test_a_period_may_be_written_as_any_date(tmp_path, period, rows):
    found = plan(tmp_path, {"when": TIMES}, exclude_periods=[period]).left_out["excluded"]
    assert np.flatnonzero(found).tolist() == list(rows)
    with pytest.raises(ConfigError, match="has no times"):
        plan(tmp_path, {}, exclude_periods=[period])


def test_periods_are_excluded_by_time_or_by_row_number(tmp_path):
    periods = [("2024-03-03", "2024-03-03"), ("2024-03-05 01:00", "2024-03-05 02:00"), (119, 120)]
    found = plan(tmp_path, {"when": TIMES}, exclude_periods=periods).left_out["excluded"]
    assert np.flatnonzero(found).tolist() == [*range(2, 26), 51, 52, 118, 119]
    with pytest.raises(ConfigError, match="has no times"):
        plan(tmp_path, {}, exclude_periods=periods)


@pytest.mark.parametrize(
    ("condition", "stopped"),
    [("fan speed > 100", [0]), ("state == 'On'", [1]), ("fan speed>=50 and state != off", [1])],
)
def test_the_condition_for_running_lets_a_gap_pass(tmp_path, condition, stopped):
    columns = {"fan speed": [50, 900, None, 800] * 30, "state": ["on", "off", "on", None] * 30}
    found = plan(tmp_path, columns, running=condition).left_out["not running"]
    assert np.flatnonzero(found[:4]).tolist() == stopped


@pytest.mark.parametrize(
    ("condition", "complaint"),
    [
        ("a", "expected comparisons"),
        ("a > 1 or b > 1", "expected comparisons"),
        ("c > 1", "no such column"),
        ("a > high", "expected a number"),
    ],
)
def test_a_condition_that_cannot_be_read_is_refused(tmp_path, condition, complaint):
    with pytest.raises(ConfigError, match=complaint):
        plan(tmp_path, {}, running=condition)


@pytest.mark.slow
def test_a_streamed_newest_first_file_scores_as_one_in_memory(tmp_path):
    table = pd.DataFrame(Source(6, kind="in time order")(3000)).add_prefix("s").round(4)
    table = table.assign(when=pd.date_range("2024", periods=3000, freq="min"), on=1)
    table.loc[1000:1099, "s2"] += 6
    table.loc[2000:2049, "on"] = 0
    table[::-1].to_csv(tmp_path / "table.csv", index=False)
    results = []
    for options in ({}, {"memory_mb": 0, "chunk_mb": 0.01, "spool": tmp_path}):
        settings = Settings(input=options, running="on == 1")
        with open_table(str(tmp_path / "table.csv"), settings.input, Threads()) as dataset:
            assert (dataset.resident is None) == bool(options)
            plan = plan_of(dataset, settings)
            fit = training.fit(dataset.numbers, dataset.inputs, settings.fit, plan=plan)
            output = tmp_path / "out.parquet"
            watched = score_and_write(dataset, fit.model, 1, Settings(), output, lambda _: [])
        assert [period.reason for period in fit.periods] == ["not running", "upset"]
        event = max(watched.findings.events, key=lambda each: each.alarms)
        assert (event.columns[0], event.start) == ("s2", "2024-01-01 16:40:00")
        assert (watched.findings.not_running, watched.findings.changes) == (50, ())
        results.append(pd.read_parquet(output)[["alarm", "distance"]])
    pd.testing.assert_frame_equal(*results, rtol=1e-2)
