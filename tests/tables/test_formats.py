"""Files of other programs, folders with a meaning of their own, and frames in memory."""

import json
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from rankfold.config.input import InputSettings
from rankfold.errors import ConfigError, DataError
from rankfold.tables import open_table
from rankfold.tables.sources.frames import Frame

VALUES = np.random.default_rng(0).normal(size=(30, 3)).round(4)
VALUES[3, 1], VALUES[4, 2] = np.nan, 0
FRAME = pd.DataFrame(VALUES, columns=["x", "y", "z"])
GRADES = np.resize([1, 2, 2], 30)


def read(source, layout=None, **options):
    source = source if isinstance(source, Frame) else str(source)
    return open_table(source, InputSettings(**options), layout=layout)


def assert_values(table, carried=()):
    assert table.carried == carried
    np.testing.assert_allclose(table.numbers.resident, VALUES, rtol=1e-14)


def test_stata_labels_make_a_category_only_if_every_value_has_one(tmp_path):
    labels = {"grade": {1: "1", 2: "2"}, "age": {99: "refused"}}
    frame = FRAME.assign(grade=GRADES, age=np.resize([31, 45, 99, 28, 60], 30))
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    table = read(tmp_path / "t.dta")
    assert (table.features, table.carried) == (("x", "y", "z", "age"), ("grade",))
    np.testing.assert_array_equal(table.numbers.resident, frame.drop(columns="grade"))


def test_spss_and_sas(tmp_path, monkeypatch):
    pyreadstat = pytest.importorskip("pyreadstat")
    labels = {"grade": {1: "low", 2: "high"}}
    pyreadstat.write_sav(
        FRAME.assign(grade=GRADES), tmp_path / "t.sav", variable_value_labels=labels
    )
    pyreadstat.write_xport(FRAME, tmp_path / "t.xpt", file_format_version=5)
    assert_values(read(tmp_path / "t.sav"), ("grade",))
    assert_values(read(tmp_path / "t.xpt"))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ConfigError, match=r"rankfold\[spss\]"):
        read(tmp_path / "t.sav")


def test_arff(tmp_path):
    head = "% remark\n@relation r\n" + "".join(f"@attribute {name} real\n" for name in FRAME)
    rows = FRAME.assign(grade=GRADES).to_csv(header=False, index=False, na_rep="?")
    (tmp_path / "t.arff").write_text(f"{head}@attribute grade {{1,2}}\n@data\n{rows}")
    assert_values(read(tmp_path / "t.arff"), ("grade",))


def test_matlab(tmp_path):
    scipy.io.savemat(tmp_path / "t.mat", {"X": VALUES, "y": GRADES, "title": "run 4"})
    assert_values(read(tmp_path / "t.mat"), ("y",))
    scipy.io.savemat(tmp_path / "t.mat", {"A": np.eye(4), "B": scipy.sparse.csc_array(VALUES.T)})
    with pytest.raises(DataError, match=r"'A', 'B'.*input\.sheet"):
        read(tmp_path / "t.mat")
    assert_values(read(tmp_path / "t.mat", sheet="B", transpose=True))


def test_svmlight_batches_keep_the_models_columns(tmp_path):
    (tmp_path / "t.txt").write_text("# remark\n1 1:0.5 4:2\n-1 2:1.5 3:7\n1 1:3 5:1e-2\n")
    table = read(tmp_path / "t.txt")
    expected = [[0.5, 0, 0, 2, 0], [0, 1.5, 7, 0, 0], [3, 0, 0, 0, 0.01]]
    assert table.numbers.resident.toarray().tolist() == expected
    assert table.column("label").to_pylist() == [1, -1, 1]
    (tmp_path / "batch.svm").write_text("1 2:4\n")
    batch = read(tmp_path / "batch.svm", table.layout)
    assert batch.numbers.resident.toarray().tolist() == [[0, 4, 0, 0, 0]]


def test_json_arrays(tmp_path):
    rows = FRAME.astype(object).where(FRAME.notna(), None)
    objects = [{k: v for k, v in row.items() if v is not None} for row in rows.to_dict("records")]
    vectors = [{"embedding": row} for row in rows.to_numpy().tolist()]
    for content in (objects, vectors, [list(FRAME), *rows.to_numpy().tolist()]):
        (tmp_path / "t.json").write_text(json.dumps(content, indent=1))
        assert_values(read(tmp_path / "t.json"))


def test_hive_partitions_become_carried_columns(tmp_path):
    keys = {"year": np.repeat([2023, 2024], 15), "line": ["A/1"] * 20 + [None] * 10}
    table = pa.Table.from_pandas(FRAME.assign(**keys), preserve_index=False)
    pq.write_to_dataset(table, tmp_path, ["year", "line"])
    assert_values(read(tmp_path), ("year", "line"))
    streamed = read(tmp_path / "**" / "*.parquet", memory_mb=0)
    assert streamed.column("line").to_pylist() == keys["line"]
    assert streamed.column("year").to_pylist() == keys["year"].astype(str).tolist()


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
def test_an_index_that_pandas_keeps_only_in_metadata(tmp_path, name):
    frame = FRAME.set_axis(pd.RangeIndex(1000, 1060, 2, name="specimen"))
    if name == "t.parquet":
        frame.to_parquet(tmp_path / name, row_group_size=7)
    else:
        frame.to_feather(tmp_path / name, chunksize=7)
    table = read(tmp_path / name, memory_mb=0, chunk_mb=2e-4)
    assert table.features == ("x", "y", "z")
    assert table.column("specimen").to_pylist() == frame.index.tolist()


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_index_without_a_name_in_only_one_file(tmp_path, order):
    FRAME[:20].to_parquet(tmp_path / f"{order[0]}.parquet")
    FRAME.iloc[[21, 24, 29]].to_parquet(tmp_path / f"{order[1]}.parquet")
    table = read(tmp_path)
    assert (table.features, table.rows) == (("x", "y", "z"), 23)


def test_a_folder_reads_every_table_once_and_names_the_rest(tmp_path):
    folder, elsewhere = tmp_path / "in", tmp_path / "elsewhere"
    for each in (folder / "_temporary", elsewhere):
        each.mkdir(parents=True)
    FRAME[:10].to_csv(folder / "_2023.csv", index=False)
    FRAME[10:20].to_csv(folder / "licenses_2024.csv", index=False)
    FRAME[20:].to_csv(elsewhere / "rest.csv", index=False)
    for name in ("README.txt", "_SUCCESS", "_temporary/0.csv", "plan.pdf"):
        (folder / name).write_text("No table.")
    for link, target in {"more": elsewhere, "loop": folder, "new.csv": "_2023.csv"}.items():
        (folder / link).symlink_to(target)
    table = read(folder)
    assert_values(table)
    for name in ("README.txt", "_SUCCESS", "_temporary/0.csv", "plan.pdf", "loop", "new.csv"):
        assert name in table.notes[0]
    with pytest.raises(ConfigError, match="loop is a link"):
        read(folder / "**" / "*.csv")
    (folder / "self.csv").symlink_to("self.csv")
    for source in (folder, folder / "self.csv", folder / "*.csv"):
        with pytest.raises(ConfigError, match=r"self\.csv is a link"):
            read(source)


def test_an_archive_names_what_it_passes_over(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("_all.csv", FRAME.to_csv(index=False))
        archive.writestr("terms.pdf", "No table.")
    table = read(tmp_path / "t.zip")
    assert_values(table)
    assert "terms.pdf" in table.notes[0]


def test_delta_lake_is_read_through_its_log(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    folder = tmp_path / "lake" / "runs"
    deltalake.write_deltalake(folder, (FRAME + 1).assign(line="A"))
    deltalake.write_deltalake(folder, FRAME.assign(line="A"), mode="overwrite")
    deltalake.write_deltalake(folder, FRAME.assign(line="B"), mode="append")
    deltalake.DeltaTable(folder).delete("line = 'B'")
    assert_values(read(folder), ("line",))
    for source in (folder / "*.parquet", folder.parent):
        with pytest.raises(ConfigError, match=r"Delta Lake.*own folder"):
            read(source)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ConfigError, match=r"rankfold\[delta\]"):
        read(folder)


def test_iceberg_is_refused_by_name(tmp_path):
    for name in ("data", "metadata"):
        (tmp_path / name).mkdir()
    FRAME.to_parquet(tmp_path / "data" / "0.parquet")
    (tmp_path / "metadata" / "00001-a.metadata.json").write_text("{}")
    for source in (tmp_path, tmp_path / "data", tmp_path / "data" / "*.parquet"):
        with pytest.raises(ConfigError, match="Iceberg"):
            read(source)


def test_frames_in_memory():
    labelled = FRAME.assign(site="north")
    frames = [labelled, pa.table(labelled), pa.table(labelled).to_reader(max_chunksize=7)]
    polars = pytest.importorskip("polars")
    frames += [polars.from_pandas(labelled).lazy().cast({"site": polars.Categorical})]
    for frame in (*frames, polars.from_pandas(labelled)):
        table = read(Frame(frame), chunk_mb=2e-4)
        assert_values(table, ("site",))
        assert table.column("site").to_pylist() == ["north"] * 30
        assert table.name == "a DataFrame in memory"


def test_a_pandas_frame_that_arrow_alone_refuses():
    frame = FRAME.astype({"y": object, "z": "Sparse[float]"}).set_axis([0, "y", "y"], axis=1)
    frame.iloc[3, 1] = "n/a"
    before = frame.copy()
    table = read(Frame(frame.set_index(pd.Index(VALUES[:, 0] + 9, name="depth"))))
    assert table.features == ("0", "y", "y_2")
    assert_values(table, ("depth",))
    pd.testing.assert_frame_equal(frame, before)
