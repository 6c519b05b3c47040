import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs.roles import Reason
from rankfold.errors import ConfigError
from rankfold.tables import open_table

ROWS = 3000
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=ROWS).round(3)
COUNTS = RANDOM.integers(0, 900, ROWS)
LATE = np.arange(ROWS) >= 1200


def opened(folder, columns, name="t.csv", **options):
    frame = pd.DataFrame({"x": NOISE, **columns})
    frame.to_csv(folder / name, index=False) if name == "t.csv" else frame.to_parquet(folder / name)
    return open_table(str(folder / name), InputSettings(chunk_mb=0.01, **options))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_what_is_not_a_measurement_is_carried(tmp_path, name):
    columns = {
        "n": (np.arange(ROWS) + 1, Reason.ROW_NUMBER),
        "站点": (np.arange(ROWS) % 700 + 4200, Reason.ROW_NUMBER),
        "tag": ([f"{count:04}" for count in COUNTS], Reason.ID),
        "postal": (np.where(LATE, "01067", (COUNTS + 50_000).astype(str)), Reason.ID),
        "ticket": (COUNTS + 1234567890123456789, Reason.ID),
        "CustomerID": (COUNTS, Reason.ID),
        "Batch No.": (COUNTS, Reason.ID),
        "ZipCode": (COUNTS + 10_000, Reason.ID),
        "Kundennummer": (COUNTS, Reason.ID),
        "用户编号": (COUNTS, Reason.ID),
        "host": ([f"192.168.{100 + n % 150}.{100 + n % 99}" for n in COUNTS], Reason.ID),
        "t": (1_700_000_000 + 60 * np.arange(ROWS), Reason.TIME),
        "when": (pd.date_range("2024", periods=ROWS), Reason.TIME),
        "Month": (COUNTS % 12 + 1, Reason.TIME),
        "hour": (COUNTS % 24, Reason.TIME),
        "mm": (COUNTS % 60, Reason.TIME),
        "observed": (20240101 + COUNTS % 28, Reason.TIME),
        "Time": (np.arange(ROWS) // 3 / 2, Reason.TIME),
        "STN": (COUNTS, Reason.ID),
        "peer": ([f"10.0.{n % 9}.{n % 99}" for n in COUNTS], Reason.ID),
        "site": (RANDOM.choice(["a", "b"], ROWS), Reason.CATEGORY),
        "flag": (COUNTS > 400, Reason.CATEGORY),
        "mass": ([f"{value} kg" for value in NOISE], Reason.NUMBERS_IN_TEXT),
        "remark": ([f"seen by {row}" for row in range(ROWS)], Reason.FREE_TEXT),
        "spare": (np.full(ROWS, np.nan), Reason.EMPTY),
    }
    values = {column: values for column, (values, _) in columns.items()}
    table = opened(tmp_path, {**values, "z": NOISE}, name)
    assert (table.features, table.carried) == (("x", "z"), tuple(columns))
    assert table.reasons == {column: why for column, (_, why) in columns.items()}
    assert not table.notes
    assert str(table.column("ticket")[0]) == str(COUNTS[0] + 1234567890123456789)


def test_measurements_that_only_resemble_those_are_features(tmp_path):
    columns = {
        "NO": COUNTS,
        "ID fan speed": COUNTS,
        "acid": COUNTS,
        "refractive index": NOISE,
        "dopant": 1e18 * (3 + NOISE),
        "late sensor": np.where(LATE, NOISE, np.nan),
        "off at first": np.where(LATE, NOISE.astype(str), "off"),
        "satellites": [f"{count % 9 + 4:02}" for count in COUNTS],
        "HR": COUNTS % 60 + 50,
        "day 3": COUNTS % 20 + 1,
        "code": NOISE,
        "counts at first": np.where(LATE, COUNTS, np.arange(ROWS)),
    }
    table = opened(tmp_path, columns)
    assert table.features == ("x", *columns)
    np.testing.assert_array_equal(table.numbers.resident[:, 6], columns["late sensor"])
    assert table.profile.broken.tolist() == [0] * 7 + [1200, 0, 0, 0, 0, 0]


def test_patterns(tmp_path):
    columns = {"T [in]": NOISE, "T [out]": NOISE, "P 1": NOISE, "P 2": NOISE, "id": COUNTS}
    table = opened(tmp_path, columns, keep=["t [in]"], exclude=["P*"], numeric=["id"])
    assert (table.features, table.carried) == (("x", "T [out]", "id"), ("T [in]",))
    assert open_table(table.name, layout=table.layout).carried == ("T [in]",)
    table = opened(tmp_path, columns, include=["T *"])
    assert (table.features, table.carried) == (("T [in]", "T [out]"), ("id",))
    with pytest.raises(ConfigError, match=r"did you mean 'T \[out\]'"):
        opened(tmp_path, columns, keep=["T out"])


def test_a_batch_is_matched_by_name(tmp_path):
    layout = opened(tmp_path, {"Flow rate": COUNTS, "T": NOISE + 1, "t": NOISE + 2}).layout
    batch = pd.DataFrame({"t": [4.5], "new": ["a"], " FLOW_RATE ": [2], "T": [3], "X": [1]})
    batch.to_csv(tmp_path / "batch.csv", index=False)
    table = open_table(str(tmp_path / "batch.csv"), layout=layout)
    assert (table.numbers.resident.tolist(), table.carried) == ([[1, 2, 3, 4.5]], ("new",))


def test_the_time_may_be_in_two_columns(tmp_path):
    name = opened(tmp_path, {"D": COUNTS, "T": NOISE, "y": NOISE}).name
    assert open_table(name, reserved={"time": "D, t"}).carried == ("D", "T")


def test_group_codes(tmp_path):
    table = opened(tmp_path, {"lot": COUNTS}, keep=["lot"])
    np.testing.assert_array_equal(table.codes("lot"), pd.factorize(COUNTS)[0])


def test_the_profile_does_not_depend_on_the_chunks(tmp_path):
    gappy = np.where((np.arange(ROWS) > 99) & ~LATE, np.nan, np.where(COUNTS < 30, -999, NOISE))
    profile = opened(tmp_path, {"y": gappy}).profile
    assert (profile.gaps.first_row[1], profile.gaps.longest[1]) == (100, 1100)
    assert (profile.low[1], profile.high[1]) == (-999, np.nanmax(gappy))
    assert profile.bottom.repeats[1] == (gappy == -999).sum()
    assert profile.bottom.next[1] == gappy[gappy > -999].min()


def test_metals_and_yearly_amounts_are_no_parts_of_a_date(tmp_path):
    columns = {"Mn": COUNTS % 50, "Mo": COUNTS % 9, "Year 2": COUNTS}
    assert opened(tmp_path, columns).features == ("x", *columns)


def test_the_parts_of_a_date_are_known_without_names(tmp_path):
    times = pd.date_range("2023-12-20", periods=ROWS, freq="h")
    rain = (COUNTS > 800) * (COUNTS % 3)
    columns = [times.year, times.month, times.day, times.hour, rain, NOISE]
    np.savetxt(tmp_path / "t.txt", np.transpose(columns), ["%d"] * 5 + ["%.3f"])
    assert open_table(str(tmp_path / "t.txt")).features == ("column_5", "column_6")
