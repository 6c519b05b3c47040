"""An outage is a passing fault (exit status 1), which a wrong address or query is not."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

from rankfold.config.input import InputSettings
from rankfold.errors import RankfoldError
from rankfold.tables import open_table
from rankfold.tables.readers.sql import count_rows, next_rows
from support import free_port

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).round(6), columns=[*"xyz"])
CSV = FRAME.to_csv(index=False).encode()
SECRETS = "?auth=opensesame&ticket=hunter%202"


def read(source, **options):
    return open_table(source, InputSettings(**options))


def failure(source, **options):
    with pytest.raises(RankfoldError) as caught:
        read(source, **options)
    assert not any(secret in str(caught.value) for secret in ("opensesame", "hunter", "t0ken"))
    return caught.value.exit_status, str(caught.value)


class PlainHandler(BaseHTTPRequestHandler):
    """Knows neither HEAD nor Range. Only the large file and the cut one are given a length."""

    def do_GET(self):
        name = self.path[1:].partition("?")[0]
        large = CSV + CSV.partition(b"\n")[2] * 3999
        self.send_response(int(name) if name.isdigit() else 200)
        if length := {"large.csv": len(large), "cut.csv": 2 * len(CSV)}.get(name):
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(
            {"t.parquet": FRAME.to_parquet, "large.csv": lambda: large}.get(name, lambda: CSV)()
        )

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), PlainHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://t0ken@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_a_server_without_range_requests(site):
    assert read(f"{site}/large.csv").rows == 240_000
    table = read(f"{site}/t.parquet{SECRETS}", memory_mb=0)
    chunks = table.numbers.map_merge(lambda chunk: [chunk.values], list.__add__, "")
    np.testing.assert_array_equal(np.vstack(chunks), FRAME)
    assert not any(secret in repr(table) for secret in ("opensesame", "hunter", "t0ken"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("503", 1, "503 Service Unavailable"),
        ("429", 1, "429 Too Many Requests"),
        ("cut.csv", 1, "IncompleteRead"),
        ("404", 2, "404 Not Found"),
        ("403", 2, "403 Forbidden"),
    ],
)
def test_a_web_servers_answer(site, name, status, cause):
    found, message = failure(f"{site}/{name}{SECRETS}")
    assert found == status
    assert cause in message


def test_a_refused_connection():
    port = free_port()
    for source in (f"http://t0ken@127.0.0.1:{port}/t.csv{SECRETS}", f"ftp://127.0.0.1:{port}/in/"):
        status, message = failure(source)
        assert status == 1
        assert "refused" in message


def test_a_store_that_fails_while_it_lists_or_reads(monkeypatch):
    def drop(*_, **__):
        raise ConnectionResetError("reset by peer")

    fsspec.filesystem("memory").pipe("outage/t.csv", CSV)
    assert failure("memory://outage/other.csv")[0] == 2
    for owner, method in ((MemoryFile, "read"), (MemoryFileSystem, "find")):
        monkeypatch.setattr(owner, method, drop, raising=False)
        status, message = failure("memory://outage")
        assert status == 1
        assert "reset by peer" in message


@pytest.mark.parametrize("replaced", [False, True])
def test_a_parquet_file_that_changes_between_passes(tmp_path, replaced):
    FRAME.to_parquet(path := tmp_path / "t.parquet", compression=None)
    table, before = read(str(path), memory_mb=0), path.stat()
    FRAME[::-1].to_parquet(tmp_path / "new" if replaced else path, compression=None, index=False)
    if replaced:
        os.utime(tmp_path / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
        (tmp_path / "new").replace(path)
    with pytest.raises(RankfoldError, match=r"t\.parquet: It changed") as caught:
        table.numbers.map_merge(lambda chunk: 1, int.__add__, "")
    assert caught.value.exit_status == 1


@pytest.mark.slow
def test_a_database_that_drops_in_the_middle_of_a_query(postgres_url):
    query = (
        "select random() x, random() y, case when n = 900 then "
        "pg_terminate_backend(pg_backend_pid()) end gone from generate_series(1, 2000) n"
    )
    status, message = failure(postgres_url, query=query, chunk_mb=0.05)
    assert status == 1
    assert "terminating connection" in message
    assert failure(postgres_url, query="select nothing")[0] == 3


def test_a_refused_login_is_the_users_to_mend(postgres_url):
    url = sqlalchemy.make_url(postgres_url)
    for wrong, status, cause in [
        (url.set(password="opensesame"), 2, "authentication failed"),
        (url.set(password=""), 2, "no password"),
        (url.set(database="absent"), 2, "does not exist"),
        (url.set(port=free_port()), 1, "refused"),
    ]:
        found, message = failure(wrong.render_as_string(hide_password=False), query="select 1")
        assert found == status
        assert cause in message


def grows_and_is_read_once(url, column, values):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    rows = FRAME[:6].assign(**{column: values, "note": "10:30 is 5%"})
    rows[2::-1].to_sql("growing", engine, index=False, if_exists="replace")
    query = "select * from growing where note like '%:30 %' -- all of them\n;"
    first = next_rows(url, query, column, None)
    rows[3:].to_sql("growing", engine, index=False, if_exists="append")
    second = next_rows(url, query, column, first.until)
    for window, expected in ((first, FRAME[:3]), (second, FRAME[3:6])):
        table = read(window, query=query, include=[*"xyz"])
        np.testing.assert_array_equal(table.numbers.resident, expected)
        assert count_rows(window, query) == 3
    assert next_rows(url, query, column, second.until) is None


WATERMARKS = {
    "id": [8, 9, 10, 11, 12, 2**53 + 1],
    "Taken at": pd.date_range("2024-01-01", periods=6, freq="250ms"),
    'odd "name"': ["a", "b", "c' or '1'='1", "d", "e", "f"],
}


@pytest.mark.parametrize("column", WATERMARKS)
def test_rows_past_a_watermark(tmp_path, column):
    grows_and_is_read_once(f"sqlite:///{tmp_path}/plant.db", column, WATERMARKS[column])


@pytest.mark.slow
def test_rows_past_a_watermark_in_postgresql(postgres_url):
    for column, values in WATERMARKS.items():
        grows_and_is_read_once(postgres_url, column, values)
    assert next_rows(postgres_url, "select '7'::int as n", "n", "int:6").until == "int:7"
