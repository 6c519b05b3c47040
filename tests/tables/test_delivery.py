"""Results into a database table or an object store."""

import datetime
import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from rankfold.config.names import Source
from rankfold.errors import ConfigError, RankfoldError
from rankfold.tables import write_table
from rankfold.tables.sinks import database
from rankfold.tables.sinks.staging import BatchLabel, staged
from support import factor_table, prefect_records, saved

HOSTILE = 'a"b; DROP TABLE x -- 100% :c'
ROWS = {
    HOSTILE: ["007", "tab\tand\nline \\N", None],
    "batch": [1, 2, 3],
    "day": [datetime.date(9999, 12, 31)] * 3,
    "pc1": np.array([0.1, np.nan, -1e300]),
    "alarm": [True, False, False],
}


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def url(request, project):
    is_file = request.param == "sqlite"
    return "sqlite:///out.db" if is_file else request.getfixturevalue("postgres_url")


@pytest.fixture
def table(request):
    return request.node.originalname[:40]


@pytest.fixture
def write(url, table, project):
    def deliver(columns=ROWS, name="export.csv", is_chosen=False, fingerprint="same"):
        with staged(Source(url), table, project) as result:
            write_table(columns, result.path)
            return result.deliver(BatchLabel("plant", name, is_chosen, fingerprint))

    return deliver


def stored(url, table):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        if sqlalchemy.inspect(connection).has_table(table):
            return pd.read_sql(f"SELECT * FROM {table} ORDER BY batch_row", connection)
    return None


def test_cells_arrive_as_they_are(write, url, table):
    write()
    found = stored(url, table)
    assert found[HOSTILE].fillna("gap").tolist() == [*ROWS[HOSTILE][:2], "gap"]
    np.testing.assert_array_equal(found.pc1, ROWS["pc1"])
    assert found.batch_input.tolist() == found.batch_row.tolist() == [1, 2, 3]
    assert found.alarm.tolist() == ROWS["alarm"]
    assert (str(found.day[0]), found.model[0], found.batch[0]) == (
        "9999-12-31",
        "plant",
        "export.csv",
    )


def test_only_the_same_batch_is_replaced(write, url, table):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: write(), range(4)))
    assert "in place of the 3" in write(name="renamed.csv")
    assert len(stored(url, table)) == 3
    write(fingerprint="tomorrow's numbers")
    write({**ROWS, "batch": [4, 5, 6]})
    assert len(stored(url, table)) == 9
    write(name="monday", is_chosen=True)
    write({name: cells[:1] for name, cells in ROWS.items()}, "monday", True, "corrected")
    assert len(stored(url, table)) == 10


def test_a_failure_half_way_changes_nothing(write, url, table, monkeypatch):
    insert = database._insert

    def repeat_the_last_row(connection, target, rows):
        insert(connection, target, rows * 2 if rows[-1][-1] == 3 else rows)

    for before in (None, 3):
        with monkeypatch.context() as patch, pytest.raises(RankfoldError, match=r"(?i)unique"):
            patch.setattr(database, "_CELLS_AT_ONCE", 1)
            patch.setattr(database, "_insert", repeat_the_last_row)
            write()
        found = stored(url, table)
        assert (found if found is None else len(found)) == before
        write()
    with pytest.raises(ConfigError, match="no column for pc2"):
        write({**ROWS, "pc2": [1.0, 2.0, 3.0]})


def test_a_table_of_the_users_is_left_alone(project):
    with closing(sqlite3.connect("out.db")) as connection:
        connection.execute("CREATE TABLE readings (x)")
    with pytest.raises(ConfigError, match="Name a new table"):
        staged(Source("sqlite:///out.db"), "readings", project).__enter__()


def test_scoring_to_a_table_and_an_object_keeps_no_secret(
    rankfold, postgres_url, s3, project, prefect_api
):
    rankfold("train", saved(factor_table(), "table.csv"))
    secret = "test-only-key"
    address = f"s3://tester:{secret}@models/out/scored.parquet"
    said = [rankfold("score", "table.csv", "-o", address, "--json")]
    content = s3.get_object(Bucket="models", Key="out/scored.parquet")["Body"].read()
    expected = pd.read_parquet(io.BytesIO(content))
    assert "no bucket" in rankfold("score", "table.csv", "-o", "s3://absent/a.csv", status=2).err

    for _ in range(2):
        said.append(rankfold("score", "table.csv", "-o", postgres_url, "--table", "public.scores"))
    found = stored(postgres_url, "scores")
    pd.testing.assert_frame_equal(found[expected.columns], expected)

    kept = [file.read_bytes() for file in project.rglob("*") if file.is_file()]
    kept.append(repr([said, prefect_records(prefect_api, "flow_runs")]).encode())
    assert not any(b"test-only" in each for each in kept)
