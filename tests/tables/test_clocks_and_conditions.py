"""Times and conditions mean the same however the file writes them."""

import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.tables import open_table
from rankfold.tables.inference.times import times_of
from rankfold.tables.monitoring.conditions import stopped_rows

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


@pytest.mark.parametrize("keep", [(), ("speed",)], ids=["feature", "carried"])
def test_running_reads_a_column_as_the_table_writes_it(tmp_path, keep):
    speed = np.tile([0.5, 120.5, np.nan], 10)
    frame = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(speed=speed)
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    settings = InputSettings(keep=keep)
    with open_table(str(tmp_path / "t.csv"), settings) as table:
        np.testing.assert_array_equal(stopped_rows(table, "speed > 100"), speed == 0.5)
