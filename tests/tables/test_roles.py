import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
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
        "n": (np.arange(ROWS) + 1, "row number"),
        "tag": ([f"{count:04}" for count in COUNTS], "id"),
        "postal": (np.where(LATE, "01067", (COUNTS + 50_000).astype(str)), "id"),
        "ticket": (COUNTS + 1234567890123456789, "id"),
        "CustomerID": (COUNTS, "id"),
        "Batch No.": (COUNTS, "id"),
        "t": (1_700_000_000 + 60 * np.arange(ROWS), "date"),
        "when": (pd.date_range("2024", periods=ROWS), "date"),
        "site": (RANDOM.choice(["a", "b"], ROWS), "text"),
        "mass": ([f"{count} kg" for count in COUNTS], "text, such as"),
        "remark": (np.where(LATE, "checked", ""), "text"),
        "spare": (np.full(ROWS, np.nan), "empty"),
    }
    table = opened(tmp_path, {column: values for column, (values, _) in columns.items()}, name)
    assert (table.features, table.carried) == (("x",), tuple(columns))
    assert all(table.reasons[column].startswith(why) for column, (_, why) in columns.items())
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
        "counts at first": np.where(LATE, COUNTS, np.arange(ROWS)),
    }
    table = opened(tmp_path, columns)
    assert table.features == ("x", *columns)
    np.testing.assert_array_equal(table.numbers.resident[:, 6], columns["late sensor"])
    assert table.profile.broken.tolist() == [0] * 7 + [1200, 0]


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
