"""A historian's long table becomes a column for each tag, by a rule that batches share."""

import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.errors import DataError
from rankfold.tables import open_table
from rankfold.validation import Contract

TAGS = ("TI101", "FI102", "PI103")
VALUES = np.random.default_rng(0).normal(20, 2, (30, 3)).round(2)
START = pd.Timestamp("2024-01-30")


def long(values=VALUES, step="1min"):
    times = pd.date_range(START, periods=len(values), freq=step).repeat(3)
    return pd.DataFrame({"Timestamp": times, "Tag": TAGS * len(values), "Value": values.ravel()})


@pytest.fixture
def read(tmp_path):
    def opened(frame, layout=None, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return open_table(str(tmp_path / "t.csv"), InputSettings(**options), layout=layout)

    return opened


def assert_wide(table, values=VALUES):
    assert (table.features, table.carried) == (TAGS, ("Timestamp",))
    np.testing.assert_array_equal(table.numbers.resident, values)


@pytest.mark.parametrize(("good", "bad"), [(192, 24), ("Good", "Uncertain"), (0, 2**31)])
def test_bad_quality_and_missing_readings_are_gaps(read, good, bad):
    frame, expected = long().assign(Quality=good), VALUES.copy()
    frame.loc[4, "Quality"], expected[1, 1], expected[5, 0] = bad, np.nan, np.nan
    table = read(
        frame.drop(15).sort_values("Value").sort_values("Tag", key=lambda x: x.str[-1]),
        chunk_mb=1e-3,
    )
    assert_wide(table, expected)
    assert "long format" in table.notes[0]


def test_a_state_in_place_of_the_value_is_a_gap(read):
    frame, expected = long().astype({"Value": str}), VALUES.copy()
    frame.loc[7, "Value"], expected[2, 1] = "I/O Timeout", np.nan
    assert_wide(read(frame), expected)


def test_a_file_for_each_tag(tmp_path):
    for number, (_, rows) in enumerate(long().groupby("Tag", sort=False)):
        rows.to_parquet(tmp_path / f"{number}.parquet", index=False)
    assert_wide(open_table(str(tmp_path)))


def test_days_written_before_months_stay_in_order(read):
    frame = long(VALUES[:9], "D")[6:]
    frame["Timestamp"] = frame["Timestamp"].dt.strftime("%d/%m/%Y")
    assert_wide(read(frame), VALUES[2:9])


@pytest.mark.parametrize("minutes", [10, 30, 60])
@pytest.mark.parametrize("listed", ["by time", "by tag", "newest first", "staggered"])
def test_both_hours_are_kept_when_the_clocks_go_back(read, minutes, listed):
    frame = long(step=f"{minutes}min")
    if listed == "staggered":
        frame["Timestamp"] += pd.to_timedelta(np.resize([2, 17, 41], 90), "s")
    frame.loc[3 * 180 // minutes :, "Timestamp"] -= pd.Timedelta(hours=1)
    by_tag = frame.sort_values("Tag", key=lambda tag: tag.str[-1], kind="stable")
    table = read({"by tag": by_tag, "newest first": frame[::-1]}.get(listed, frame))
    wide = pd.DataFrame(table.numbers.resident, columns=table.features)
    np.testing.assert_array_equal(wide[[*TAGS]], VALUES)
    assert "Passed over" not in table.notes[0]


def test_hours_that_sorting_has_mixed_are_counted_and_explained(read):
    frame = long(np.tile(VALUES, (2, 1)), step="30min")
    frame.loc[18:, "Timestamp"] -= pd.Timedelta(hours=1)
    note = read(frame.sort_values("Timestamp", kind="stable")).notes[0]
    assert "of the same tag and time: 6. If the clocks went back" in note


@pytest.mark.parametrize(("step", "correction"), [("h", 0), ("10min", 1), ("D", 1)])
def test_a_time_that_is_exported_twice_is_no_change_of_the_clocks(read, step, correction):
    frame = long(step=step)
    stale = frame[9:12].assign(Value=frame["Value"] + correction)
    table = read(pd.concat([frame[:9], stale, frame[9:]]))
    assert_wide(table)
    assert table.notes[0].count("of the same tag and time: 3.") == 1


@pytest.mark.parametrize("cell", ["soon", "31/02/2024", None])
def test_a_reading_without_a_time_is_refused(read, cell):
    frame = long().astype({"Timestamp": str})
    frame.loc[40, "Timestamp"] = cell
    with pytest.raises(DataError, match="which is no time"):
        read(frame)


@pytest.mark.parametrize("forms", [("%Y%m%d", "%H:%M"), ("%d.%m.%y", "%H.%M.%S")])
def test_a_date_and_a_time_of_day_in_other_spellings(read, forms):
    frame = long(step="5h")
    date, time = map(frame.pop("Timestamp").dt.strftime, forms)
    table = read(frame.assign(Date=date, Time=time))
    np.testing.assert_array_equal(table.numbers.resident, VALUES)


def test_a_date_and_a_time_of_day_apart(read):
    frame = long(step="5h")
    frame.insert(1, "Time", frame["Timestamp"].dt.time)
    assert_wide(read(frame.assign(Timestamp=frame["Timestamp"].dt.date)))


def test_tags_sampled_at_different_times_follow_the_stored_rule(read):
    frame = long()
    frame["Timestamp"] += pd.to_timedelta(np.resize([2, 17, 41], 90), "s")
    frame = frame[(frame["Tag"] != "PI103") | (frame.index // 3 % 5 == 0)]  # Every five minutes.
    expected = VALUES.copy()
    expected[:, 2] = VALUES[::5, 2].repeat(5)
    table = read(frame)
    assert_wide(table, expected)
    assert (table.layout.pivot.seconds, table.layout.pivot.holds["PI103"]) == (60, 300)
    assert read(frame, pivot_seconds=300).rows == 6

    layout = Contract.from_json(Contract.of(table, ()).to_json()).layout
    stopped = frame[(frame["Tag"] != "PI103") | (frame.index < 3)][:17]
    expected[5:, 2] = np.nan
    assert_wide(read(stopped, layout), expected[:8])
    wide = pd.DataFrame(VALUES, columns=TAGS).assign(Timestamp=START)
    assert_wide(read(wide, layout))


def test_a_batch_of_only_bad_readings_is_not_taken_for_good(read):
    layout = read(long().assign(Quality=192)).layout
    assert np.isnan(read(long().assign(Quality=0), layout).numbers.resident).all()


def test_each_refusal_names_the_setting_that_cures_it(read):
    unclear = long().assign(Status=np.resize([1, 1, 1, 1, 1, 1, 2], 90))
    with pytest.raises(DataError, match=r"input\.good_quality"):
        read(unclear)
    assert read(unclear, good_quality=[1]).profile.gaps.count.sum() == 12

    twice = pd.concat([long().assign(Plant="A"), long(VALUES + 1).assign(Plant="B")])
    with pytest.raises(DataError, match=r"several readings.*input\.pivot to false"):
        read(twice)
    assert read(twice, pivot=False).features == ("Value",)

    unusual = long().set_axis(["Timestamp", "what", "how much"], axis=1)
    with pytest.raises(DataError, match=r"input\.pivot_columns"):
        read(unusual, pivot=True)
    assert_wide(read(unusual, pivot_columns=list(unusual)))


def test_a_wide_table_with_such_names_is_left_alone(read):
    assert read(long().assign(Load=VALUES.ravel() + 1)).features == ("Value", "Load")


def test_an_export_may_add_its_own_range_and_counters(read):
    frame = long().rename(columns={"Tag": "VarName", "Value": "VarValue"})
    frame.insert(0, "start", "2024-01-01 00:00")
    assert_wide(read(frame.assign(table=np.arange(90) % 3, Validity=1, Time_ms=np.arange(90) / 7)))


def test_entries_with_a_name_each_are_not_pivoted(read):
    days = pd.date_range(START, periods=30)
    frame = pd.DataFrame({"date": days, "name": [f"buyer {n}" for n in range(30)]})
    assert read(frame.assign(value=VALUES[:, 0])).features == ("value",)
