"""Times and conditions mean the same however the file writes them."""

import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.config.settings import Settings
from rankfold.config.validation import ExpectationSettings
from rankfold.tables import open_table
from rankfold.tables.inference.times import dates_of, times_of
from rankfold.tables.monitoring.conditions import stopped_rows
from rankfold.tables.monitoring.order import plan_of
from rankfold.validation import Contract
from rankfold.validation.types import Compared, typed

VALUES = np.random.default_rng(0).normal(20, 2, (30, 3)).round(2)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_long_table_may_count_its_time_in_any_unit(tmp_path, unit):
    times = pd.date_range("2024-01-30", periods=len(VALUES), freq="min").as_unit(unit).asi8
    tags = ["TI101", "FI102", "PI103"] * len(VALUES)
    frame = pd.DataFrame({"time": times.repeat(3), "tag": tags, "value": VALUES.ravel()})
    frame.to_csv(tmp_path / "t.csv", index=False)
    with open_table(str(tmp_path / "t.csv"), InputSettings(pivot_seconds=120)) as table:
        np.testing.assert_array_equal(table.numbers.resident, VALUES[1::2])


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d.%m.%y"])
@pytest.mark.parametrize("first", ["1999-12-20", "2024-02-20"])
def test_dates_with_years_of_two_digits(first, form):
    days = pd.date_range(first, periods=30)
    times, _ = times_of([pd.Series(days.strftime(form))])
    assert list(times) == list(days)


@pytest.mark.parametrize("step", ["s", "min", "h"])
def test_times_of_day_with_points_are_no_dates(step):
    moments = pd.date_range("2024-02-20 08:01", periods=10, freq=step)
    times, _ = times_of([pd.Series(moments.strftime(form)) for form in ("%F", "%H.%M.%S")])
    assert list(times) == list(moments)


def test_times_of_day_with_points_may_stand_alone():
    times, _ = times_of([pd.Series(["10.05.58", "10.05.59", "10.06.00", "10.06.01"])])
    assert np.diff(times).tolist() == [1, 1, 1]


def written(tmp_path, times, form, is_long=False, layout=None):
    frame = pd.DataFrame(VALUES[: len(times)], columns=["a", "b", "c"])
    frame.insert(0, "when", times.strftime(form))
    if is_long:
        frame = frame.melt("when", var_name="tag").sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "t.csv", index=False)
    return open_table(str(tmp_path / "t.csv"), layout=layout)


@pytest.mark.parametrize("is_long", [False, True], ids=["wide", "long"])
@pytest.mark.parametrize(
    ("form", "first", "step"),
    [
        ("%d/%m/%Y %H:%M", "2024-03-01", "5h"),
        ("%m/%d/%Y %H:%M", "2024-03-01", "5h"),
        ("%d/%m/%Y", "2022-01-01", "MS"),
        ("%d.%m.%y", "2024-01-01", "MS"),
        ("%d.%m.%y", "2000-03-01", "D"),
        ("%d.%m.%y", "1990-01-01", "YS"),
        ("%d/%m/%Y %I:%M %p", "2024-02-28 20:00", "5h"),
        ("%m/%d/%Y %I:%M %p EST", "2024-02-28 20:00", "5h"),
        ("%d-%b-%y %H:%M:%S", "2024-02-28", "5h"),
        ("%d %B %Y", "2024-05-20", "D"),
        ("%b %d, %Y %I:%M %p", "2024-02-28", "5h"),
        ("%a %b %d %H:%M:%S %Y", "2024-02-28", "5h"),
        ("%d. Mai %Y", "2024-05-01", "D"),
        ("%b-%y", "2024-01-01", "MS"),
        ("%d. %m. %Y %H:%M", "2024-02-28", "5h"),
        ("%Y年%m月%d日 %H:%M", "2024-02-28", "5h"),
        ("%d.%m.%Y %H:%M %z", "2024-10-26 20:00Z", "30min"),
    ],
)
def test_order_pivot_and_expectations_agree_on_dates(tmp_path, form, first, step, is_long):
    times = pd.date_range(first, periods=len(VALUES), freq=step)
    local = times.tz_convert("Europe/Berlin") if times.tz else times
    with written(tmp_path, local, form, is_long) as table:
        np.testing.assert_array_equal(table.numbers.resident, VALUES)
        expected = times.tz_localize(None)
        np.testing.assert_array_equal(plan_of(table, Settings()).timeline.times, expected)
        np.testing.assert_array_equal(typed(table, "when", Compared.AS_TIMES)[0], expected)


def test_an_expectation_reads_a_batch_of_one_day_as_training_was(tmp_path):
    recent = ExpectationSettings(
        type="expect_column_values_to_be_between",
        kwargs={"column": "when", "min_value": "2024-03-01"},
    )
    with written(tmp_path, pd.date_range("2024-03-01", periods=30), "%d/%m/%Y") as table:
        layout = Contract.from_json(Contract.of(table, (recent,)).to_json()).layout
    hours = pd.date_range("2024-04-02", periods=10, freq="h")
    with written(tmp_path, hours, "%d/%m/%Y %H:%M", layout=layout) as batch:
        np.testing.assert_array_equal(typed(batch, "when", Compared.AS_TIMES)[0], hours)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["24/02/28", "24/02/29", "24/03/01"], ["2024-02-28", "2024-02-29", "2024-03-01"]),
        (["28/02/24", "31/02/24", "01/03/24"], ["2024-02-28", None, "2024-03-01"]),
        (["2024-03-01 23:00", "2024-03-01 24:00"], ["2024-03-01 23:00", "2024-03-02"]),
        (["2024-03-01T12:00+01:00", "13/3/2024"], ["2024-03-01 11:00Z", "2024-03-13 00:00Z"]),
        (["1 févr. 2024 12:30 a. m.", "lot 1-2-24", None], ["2024-02-01 00:30", None, None]),
        (["1.3.2024 10:00:00,25 -03:30"], ["2024-03-01 13:30:00.25Z"]),
        ([2024030122, 2024030123], ["2024-03-01 22:00", "2024-03-01 23:00"]),
    ],
)
def test_each_cell_is_a_date_or_a_gap(cells, expected):
    assert list(dates_of(pd.Series(cells))[0]) == [pd.Timestamp(each) for each in expected]


@pytest.mark.parametrize("keep", [(), ("speed",)], ids=["feature", "carried"])
def test_running_reads_a_column_as_the_table_writes_it(tmp_path, keep):
    speed = np.tile([0.5, 120.5, np.nan], 10)
    frame = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(speed=speed)
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    settings = InputSettings(keep=keep)
    with open_table(str(tmp_path / "t.csv"), settings) as table:
        np.testing.assert_array_equal(stopped_rows(table, "speed > 100"), speed == 0.5)
