"""Helpers that tests in any folder may import."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from rankfold.runtime.servers import Child

PROGRAMS = Path(sys.executable).parent


@dataclass
class Output:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def start(*words, **options):
    """The installed command as a process of its own."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([PROGRAMS / "rankfold", *map(str, words)], **(streams | options))


def finish(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, err
    return Output(out, err)


def tethered(name, *words, **variables):
    """A program that stops with this process."""
    return Child(name, "tether", [str(word) for word in words], **variables)


@contextmanager
def stand_in(answer):
    """A web server on loopback. `answer(request)` gives a status and a body; requests are kept."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(SimpleNamespace(path=self.path, body=body))
            status, content = answer(server.requests[-1])
            self.send_response(status)
            self.send_header("Content-Length", len(content))
            self.send_header("Retry-After", 0)
            self.end_headers()
            self.wfile.write(content if self.command != "HEAD" else b"")

        do_GET = do_HEAD = do_POST = do_PATCH = do_CONNECT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def processes_in(folder):
    """Other processes that work in the folder."""
    return [
        process
        for process in psutil.process_iter(["cwd"])
        if process.info["cwd"] == str(folder) and process.pid != os.getpid()
    ]


def prefect_records(api, kind, **filters):
    response = httpx.post(f"{api}/{kind}/filter", json=filters, trust_env=False, timeout=60)
    return response.raise_for_status().json()


def factor_table(seed=0, rows=600, strengths=(3.0, 2.0, 1.2), columns=12, structure=0):
    """Hidden factors seen through noisy columns, with a label that depends on the factors.

    Tables with the same `structure` are samples of one population.
    """
    k = len(strengths)
    axes = np.linalg.qr(np.random.default_rng(structure).standard_normal((columns, k)))[0]
    rng = np.random.default_rng([structure, seed])
    factors = rng.standard_normal((rows, k))
    values = factors * strengths @ axes.T + 0.2 * rng.standard_normal((rows, columns))
    table = pd.DataFrame(values + 10, columns=[f"x{index}" for index in range(columns)])
    return table.assign(label=np.where(factors[:, 0] + factors[:, 1] > 0, "up", "down"))


def saved(table, name):
    if str(name).endswith(".parquet"):
        table.to_parquet(name, index=False)
    else:
        table.to_csv(name, index=False)
    return name


def require(present, reason):
    """Skip where an outside program is missing. CI installs them all, so there it is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, seconds=240):
    """Return the condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value
