"""Every kind of source gives the same table."""

import sqlite3
import threading
from contextlib import closing
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import sqlalchemy
import xlsxwriter

from rankfold.config.input import InputSettings
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.tables import open_table

VALUES = np.random.default_rng(0).normal(size=(60, 3)).round(6)
VALUES[7, 1] = np.nan
FRAME = pd.DataFrame(VALUES, columns=["x", "y", "z"]).assign(tag=[f"{n:03}" for n in range(60)])


def read(source, **options):
    return open_table(str(source), InputSettings(**options))


def assert_is_the_frame(table):
    assert (table.features, table.carried) == (("x", "y", "z"), ("tag",))
    chunks = table.numbers.map_merge(lambda chunk: [chunk], list.__add__, "")
    sizes = [len(chunk.values) for chunk in chunks]
    assert [chunk.start for chunk in chunks] == np.cumsum([0, *sizes[:-1]]).tolist()
    np.testing.assert_array_equal(np.vstack([chunk.values for chunk in chunks]), VALUES)
    assert table.column("tag").to_pylist() == FRAME.tag.tolist()
    assert table.column("tag", np.array([59, 3, 3])).to_pylist() == ["059", "003", "003"]


SAVERS = {
    "t.csv": partial(FRAME.to_csv, index=False),
    "t.tsv.bz2": partial(FRAME.to_csv, index=False, sep="\t"),
    "t.parquet": partial(FRAME.to_parquet, row_group_size=25),
    "t.feather": FRAME.to_feather,
    "t.jsonl": partial(FRAME.to_json, orient="records", lines=True),
    "t.xlsx": partial(FRAME.to_excel, index=False, engine="xlsxwriter"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_formats_in_memory_and_streamed(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert_is_the_frame(read(tmp_path / name))
    with read(tmp_path / name, memory_mb=0, chunk_mb=2e-4, spool=tmp_path / "spool") as table:
        assert table.numbers.resident is None
        assert_is_the_frame(table)
        assert bool([*tmp_path.glob("spool/*")]) == (name != "t.parquet")
    assert not [*tmp_path.glob("spool/*")]


def test_a_row_group_too_wide_to_open_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("rankfold.tables.readers.parquet._BAND_COLUMNS", 1)
    monkeypatch.setattr("rankfold.tables.readers.parquet._READER_BYTES", 1)
    FRAME.to_parquet(tmp_path / "t.parquet")
    assert_is_the_frame(read(tmp_path / "t.parquet", chunk_mb=2e-4))


def test_the_fingerprint_follows_the_content(tmp_path):
    frames = {"a": FRAME, "b": FRAME, "c": FRAME.replace("007", "070"), "d": FRAME.fillna(0)}
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    a, b, c, d = (read(tmp_path / f"{name}.csv", keep=["tag"]).fingerprint for name in frames)
    assert a == b
    assert len({a, c, d}) == 3


def test_a_folder_or_glob_joins_files_in_natural_order(tmp_path):
    FRAME[:20].to_csv(tmp_path / "part-2.csv", index=False)
    shuffled = FRAME[20:45].iloc[:, ::-1].rename(columns=str.upper)
    shuffled.to_csv(tmp_path / "part-10.csv", index=False, sep=";", decimal=",")
    FRAME[45:].to_parquet(tmp_path / "part-11.parquet", index=False)
    (tmp_path / "README.txt").write_text("Notes.")
    assert_is_the_frame(read(tmp_path))
    assert_is_the_frame(read(tmp_path / "part-*"))
    FRAME.drop(columns="y").to_csv(tmp_path / "part-12.csv", index=False)
    with pytest.raises(DataError, match=r"part-12\.csv.*differ.*'y'"):
        read(tmp_path)
    with pytest.raises(ConfigError, match="no table"):
        read(tmp_path / "other-*")


def test_a_folder_on_another_file_system():
    for part, rows in enumerate((FRAME[:30], FRAME[30:])):
        with fsspec.open(f"memory://plant/{part}.parquet", "wb") as stream:
            rows.to_parquet(stream, index=False)
    assert_is_the_frame(read("memory://plant", memory_mb=0))
    assert_is_the_frame(read("memory://plant/*.parquet"))


def test_a_web_address_whose_secrets_stay_hidden(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            site = f"http://ann:hunter2@127.0.0.1:{server.server_port}"
            table = read(f"{site}/t.csv?token=hunter2")
            with pytest.raises(RankfoldError) as caught:
                read(f"{site}/gone.csv?token=hunter2")
        finally:
            server.shutdown()
    assert_is_the_frame(table)
    assert "hunter2" not in f"{table} {caught.value}"


def test_sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "plant.db")) as database:
        FRAME.to_sql("runs", database, index=False)
    url = f"sqlite:///{tmp_path}/plant.db"
    assert_is_the_frame(read(url, query="select * from runs where tag like '%'", chunk_mb=5e-3))
    with pytest.raises(DataError, match="readonly"):
        read(url, query="delete from runs")
    with pytest.raises(DataError, match="no rows"):
        read(url, query="select * from runs where 0")
    with pytest.raises(ConfigError, match=r"input\.query"):
        read(url)


def test_postgresql(postgres_url, monkeypatch):
    url = sqlalchemy.make_url(postgres_url)
    FRAME.to_sql(
        "readings", sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool), index=False
    )
    query = "select x::numeric, y, z, tag from readings where tag like '%' order by tag"
    assert_is_the_frame(read(postgres_url, query=query, chunk_mb=5e-3))
    monkeypatch.setenv("PLANT_PASSWORD", url.password)
    assert_is_the_frame(read(postgres_url.replace(url.password, "${PLANT_PASSWORD}"), query=query))
    for password, sql in (
        (url.password, "select nothing"),
        ("wrong-one", query),
        ("a@b-one", query),
    ):
        with pytest.raises(RankfoldError) as caught:
            read(postgres_url.replace(url.password, password), query=sql)
        assert password[2:] not in str(caught.value)


def test_a_workbook_as_people_lay_it_out(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet, day = book.add_worksheet("Data"), book.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write(1, 1, "Plant report")
        sheet.write_row(3, 1, ["day", "temp", "flow"])
        for row, cells in enumerate([[1.234, "12,5"], ["2,5", "1.200,5"], [3, None]], 4):
            sheet.write_datetime(row, 1, date(2024, 1, row), day)
            sheet.write_row(row, 2, cells)
        sheet.write_formula(6, 3, "=1/0", None, "#DIV/0!")
    table = read(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(
        table.numbers.resident, [[1.234, 12.5], [2.5, 1200.5], [3, np.nan]]
    )
    assert table.column("day")[0].as_py() == date(2024, 1, 4)


def test_two_sheets_of_numbers_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="xlsxwriter") as book:
        FRAME[:9].to_excel(book, sheet_name="May", index=False)
        FRAME.to_excel(book, sheet_name="June", index=False)
    with pytest.raises(DataError, match=r"'May', 'June'.*input\.sheet"):
        read(tmp_path / "t.xlsx")
    assert_is_the_frame(read(tmp_path / "t.xlsx", sheet="june"))


def test_arrays(tmp_path):
    np.save(tmp_path / "t.npy", VALUES.T)
    table = read(tmp_path / "t.npy", transpose=True, chunk_mb=2e-4)
    np.testing.assert_array_equal(table.numbers.resident, VALUES)
    with pytest.raises(DataError, match=r"60 columns.*input\.transpose"):
        open_table(str(tmp_path / "t.npy"), layout=table.layout)
    np.save(tmp_path / "pickled.npy", np.array([[{}]]))
    with pytest.raises(DataError):
        read(tmp_path / "pickled.npy")


def test_sparse_files_stay_sparse(tmp_path):
    matrix = scipy.sparse.random_array((40, 9), density=0.2, rng=0)
    scipy.sparse.save_npz(tmp_path / "t.npz", matrix.tocsc())
    scipy.io.mmwrite(tmp_path / "t.mtx", matrix)
    for name in ("t.npz", "t.mtx"):
        table = read(tmp_path / name, keep=["column_1"], memory_mb=0)
        np.testing.assert_allclose(table.numbers.resident.toarray(), matrix.toarray()[:, 1:])
        np.testing.assert_allclose(table.column("column_1"), matrix.toarray()[:, 0])


@pytest.mark.parametrize(
    ("name", "options", "shape", "gaps", "carried"),
    [
        ("iris.data", {}, (150, 4), 0, 1),
        ("tennessee_eastman/d00.dat", {"transpose": True}, (500, 52), 0, 0),
        ("tennessee_eastman/d01_te.dat", {}, (960, 52), 0, 0),
        ("uci-secom.csv.zip", {"keep": ["Pass/Fail"]}, (1567, 590), 41_951, 2),
        ("daily-treasury-rates.csv", {}, (8070, 12), 12_051, 1),
        ("gasoline.csv", {"keep": ["octane"]}, (60, 401), 0, 2),
        ("AirQualityUCI.csv", {"missing_values": [-200]}, (9357, 13), 16_701, 2),
        ("age_cp949.csv", {}, (3841, 103), 0, 1),
        ("seoul_cp949.csv", {}, (40_569, 4), 2271, 4),
        ("kamyr-digester.csv", {}, (301, 22), 352, 1),
        ("winequality-red.csv", {"keep": ["quality"]}, (1599, 11), 0, 1),
        ("tenx_v3_matrix.mtx.gz", {"transpose": True}, (1107, 507), 0, 0),
    ],
)
def test_real_tables(shared_data, name, options, shape, gaps, carried):
    table = read(shared_data / name, **options)
    assert (table.numbers.shape, len(table.carried)) == (shape, carried)
    assert (table.profile.gaps.count.sum(), table.profile.broken.sum()) == (gaps, 0)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("age_cp949.csv", {"encoding": "cp949", "thousands": ","}),
        ("AirQualityUCI.csv", {"sep": ";", "decimal": ","}),
        ("seoul_cp949.csv", {"encoding": "cp949"}),
        ("daily-treasury-rates.csv", {}),
    ],
)
def test_real_tables_agree_with_pandas_when_it_is_told_how(shared_data, name, told):
    table = read(shared_data / name)
    expected = pd.read_csv(shared_data / name, **told).dropna(how="all")[list(table.features)]
    np.testing.assert_allclose(table.numbers.resident, expected, rtol=1e-14)


@pytest.mark.slow
def test_an_s3_store_needs_no_further_package(s3):
    for part, rows in enumerate([FRAME[:20], FRAME[20:]]):
        s3.put_object(
            Bucket="models", Key=f"plant a/{part}.parquet", Body=rows.to_parquet(index=False)
        )
    s3.put_object(Bucket="models", Key="whole.csv", Body=FRAME.to_csv(index=False))
    assert_is_the_frame(read("s3://models/whole.csv"))
    assert_is_the_frame(read("s3://tester:test-only-key@models/plant a/", memory_mb=0))
    assert_is_the_frame(read("s3://models/plant a/*.parquet"))
    with pytest.raises(ConfigError, match="no table"):
        read("s3://models/absent.csv")
