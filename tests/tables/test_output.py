import subprocess
import sys
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from rankfold.config.input import InputSettings
from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.tables import check_output, open_table, write_scored
from rankfold.tables.sinks.destinations import check_destinations, destination_of

IDS = [f"{n:03}" if n % 2 else str(1234567890123456789 + n) for n in range(50)]
FRAME = pd.DataFrame({"id": IDS, "x": np.arange(50) / 7, "grade": np.arange(50) % 3 - 1})
NOTES = ["=1+1", "+A1", "-2+A1", "@SUM(A1)", "\t=A1", "-1.5", "-", 'a,"b"\nc', "<r>x</r>", "NA"]


def double(chunk):
    return {"pc1": 2 * chunk.values[:, 0]}, len(chunk.values)


@pytest.fixture
def table_of(tmp_path):
    def opened(frame, **options):
        frame.to_csv(tmp_path / "in.csv", index=False)
        return open_table(str(tmp_path / "in.csv"), InputSettings(**options))

    return opened


READERS = {
    "out.csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "out.tsv.gz": lambda path: pd.read_csv(path, dtype={"id": str}, sep="\t"),
    "out.parquet": pd.read_parquet,
    "out.arrow": pd.read_feather,
    "out.xlsx": lambda path: pd.read_excel(path, engine="calamine", dtype={"id": str}),
}


@pytest.mark.parametrize("name", READERS)
def test_rows_keep_their_order_and_their_carried_cells(table_of, tmp_path, name):
    with table_of(FRAME, keep=["grade"], memory_mb=0, chunk_mb=2e-4) as table:
        assert write_scored(table, tmp_path / "new" / name, double, add) == 50
    expected = FRAME.drop(columns="x").assign(pc1=2 * FRAME.x)
    pd.testing.assert_frame_equal(READERS[name](tmp_path / "new" / name), expected)
    assert [path.name for path in (tmp_path / "new").iterdir()] == [name]


def test_a_carried_column_may_change_type_from_file_to_file(tmp_path):
    (tmp_path / "in").mkdir()
    for part, labels in enumerate(([1, 2], [0.5, None], ["3", "NA"])):
        pd.DataFrame({"x": [0.5, 1.5], "y": labels}).to_parquet(tmp_path / f"in/{part}.parquet")
    table = open_table(str(tmp_path / "in"), InputSettings(keep=["y"]))
    write_scored(table, tmp_path / "out.parquet", double, add)
    written = pd.read_parquet(tmp_path / "out.parquet").y
    np.testing.assert_array_equal(written, [1, 2, 0.5, np.nan, 3, np.nan])


def test_text_never_becomes_a_formula(table_of, tmp_path):
    table = table_of(pd.DataFrame({"=note": NOTES, "x": FRAME.x[:10]}))
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        write_scored(table, tmp_path / name, double, add)
    text = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)["'=note"]
    assert text.tolist() == [f"'{note}" for note in NOTES[:5]] + NOTES[5:]
    sheet = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert [row[0] for row in sheet] == ["=note", *NOTES]
    assert pd.read_parquet(tmp_path / "out.parquet")["=note"].tolist() == NOTES


def test_a_carried_column_named_like_an_output_is_kept(table_of, tmp_path):
    table = table_of(FRAME[["x"]].assign(PC1="a", PC1_input="b"))
    write_scored(table, tmp_path / "out.csv", double, add)
    first = pd.read_csv(tmp_path / "out.csv").iloc[0].to_dict()
    assert first == {"PC1_input_input": "a", "PC1_input": "b", "pc1": 0}


def test_an_input_is_never_replaced(table_of, tmp_path):
    table = table_of(FRAME)
    (tmp_path / "link.csv").symlink_to("in.csv")
    with pytest.raises(ConfigError, match="another name"):
        write_scored(table, tmp_path / "link.csv", double, add)
    for output, source in (("in.csv", "*.csv"), ("out.csv", ""), ("out.doc", "in.csv")):
        with pytest.raises(ConfigError):
            check_output(tmp_path / output, str(tmp_path / source))


def test_every_destination_is_checked_before_any_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("in.csv")
    Path("loop.csv").symlink_to("loop.csv")
    for output, settings, reason in [
        ("out.csv", {"validation": {"quarantine": "new/../out.csv"}}, "both the output"),
        ("out.csv", {"validation": {"quarantine": "in.csv"}}, "another name"),
        ("out.csv", {"validation": {"quarantine": "bad.doc"}}, "end it in"),
        ("out.csv", {"scoring": {"table": "scores"}}, "no database"),
        ("loop.csv", {}, "symbolic links"),
        ("in.csv/out.csv", {}, "Not a directory"),
        ("sqlite:///out.db", {}, "--table"),
        ("sqlite://", {"scoring": {"table": "scores"}}, "in memory"),
        ("https://me:hunter2@127.0.0.1/out.csv", {}, "an object at"),
        ("s3://bucket/folder", {}, "end it in"),
    ]:
        with pytest.raises(ConfigError, match=reason) as refusal:
            check_destinations(Source("in.csv"), destination_of(output), Settings(**settings))
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(ConfigError, match="is the input"):
        check_destinations(
            Source("s3://bucket/in/"), destination_of("s3://bucket/in/a.csv"), Settings()
        )


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_periods_durations_and_far_dates_read_back(tmp_path, name):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2020-01", None, "2020-03"], freq="M"),
            "lasted": pd.to_timedelta(["1D", "90.5s", None]),
            "until": np.array(["9999-12-31", "2020-01-01", "NaT"], "datetime64[us]"),
        }
    )
    frame.assign(x=[0.5, 1.7, 2.2]).to_parquet(tmp_path / "in.parquet")
    write_scored(open_table(str(tmp_path / "in.parquet")), tmp_path / name, double, add)
    written = READERS[name](tmp_path / name)
    assert written.month.fillna("").tolist() == ["2020-01", "", "2020-03"]
    assert pd.to_timedelta(written.lasted).tolist() == frame.lasted.tolist()
    assert str(written.until[0]).startswith("9999-12-31")


def test_the_year_9999_as_spark_writes_it(tmp_path):
    until = np.array(["9999-12-31", "2020-01-01"], "datetime64[us]")
    rows, source = pa.table({"until": until, "x": [0.5, 1.7]}), tmp_path / "in.parquet"
    pq.write_table(rows, source, use_deprecated_int96_timestamps=True, store_schema=False)
    write_scored(open_table(str(source)), tmp_path / "out.csv", double, add)
    assert pd.read_csv(tmp_path / "out.csv").until[0].startswith("9999-12-31")


@pytest.mark.slow
def test_a_full_disk_under_a_workbook_is_one_message(tmp_path):
    """At each limit it is another of XlsxWriter's files that has no room."""
    script = """
import resource, numpy as np, pathlib
from rankfold.errors import RankfoldError
from rankfold.tables import write_table
for rows, limit in [(2, 2_000), (2, 4_000), (2000, 40_000), (2000, 100_000)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        write_table({"x": np.random.random(rows)}, pathlib.Path("out.xlsx"))
    except RankfoldError as error:
        print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == f"Cannot write {tmp_path}/out.xlsx: File too large.\n" * 4
    assert done.stderr == ""
    assert list(tmp_path.iterdir()) == []


def test_a_failure_leaves_the_old_output(table_of, tmp_path):
    def fail_late(chunk):
        if chunk.start > 30:
            raise ZeroDivisionError
        return double(chunk)

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_scored(table_of(FRAME, chunk_mb=2e-4), tmp_path / "out.csv", fail_late, add)
    assert (tmp_path / "out.csv").read_text() == "old"


def test_the_next_write_clears_up_after_a_killed_one(table_of, tmp_path):
    table = table_of(FRAME)
    script = (
        "import os; from rankfold.tables import open_table, write_scored;"
        "write_scored(open_table('in.csv'), 'out.csv', lambda _: os._exit(9), None)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert len([*tmp_path.glob(".out.csv*")]) == 1
    assert not (tmp_path / "out.csv").exists()
    write_scored(table, tmp_path / "out.csv", double, add)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]
