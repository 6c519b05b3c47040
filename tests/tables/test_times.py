"""Reading times, and the settings that leave rows out."""

import numpy as np
import pandas as pd
import pytest

from rankfold.config.settings import Settings
from rankfold.core.monitoring.time_order.timeline import Timeline
from rankfold.engines import Threads
from rankfold.errors import ConfigError
from rankfold.tables import open_table
from rankfold.tables.inference.times import times_of
from rankfold.tables.monitoring.order import plan_of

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
    assert pd.DatetimeIndex(found.timeline.times[found.timeline.order]).equals(TIMES)
    assert found.setup.interval == 3600


def test_a_change_of_the_clocks_is_no_pause_and_no_disorder():
    true = pd.date_range("2024-10-26", periods=300, freq="10min", tz="Europe/Berlin")
    for form in ("%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M"):
        timeline = Timeline.of(300, times_of([pd.Series(true.strftime(form))])[0])
        assert timeline.order.tolist() == list(range(300))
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
