"""`make kills` runs this with fifty kills."""

import random
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import pandas as pd
import pytest

from rankfold.config.names import Reference
from rankfold.registry import packaging, versions
from support import factor_table, finish, processes_in, saved, start, wait_for

pytestmark = pytest.mark.slow

ROWS = 100_000
COMMANDS = [["train", "table.parquet"], ["score", "table.parquet", "-o", "out/scored.csv"]]


def states(database, query):
    with closing(sqlite3.connect(database, uri=True)) as connection:
        return Counter(state for (state,) in connection.execute(query))


def timed(words):
    """How long the command takes to start its flow, and how long the flow then takes."""
    began, earlier = time.monotonic(), flow_runs()
    process = start(*words)
    wait_for_flow(process, earlier)
    started = time.monotonic()
    finish(process)
    return started - began, time.monotonic() - started


def claims(project):
    return set(project.glob(".rankfold/running/*/"))


def flow_runs():
    with suppress(sqlite3.OperationalError):  # there is no database yet
        return states(
            "file:.rankfold/prefect.db?mode=ro", "SELECT state_type FROM flow_run"
        ).total()
    return 0


def wait_for_flow(process, earlier):
    while process.poll() is None and flow_runs() == earlier:
        time.sleep(0.01)


def test_kills_lose_and_duplicate_nothing(project, request):
    saved(factor_table(rows=ROWS), "table.parquet")
    durations = [timed(words) for words in COMMANDS]
    expected = pd.read_csv("out/scored.csv").filter(like="pc")
    rng, kills, trainings = random.Random(0), 0, 1

    while kills < request.config.getoption("--kills"):
        words, (start_up, flow) = COMMANDS[kills % 2], durations[kills % 2]
        trainings += words[0] == "train"
        earlier = flow_runs()
        process = start(*words)
        if kills % 5 == 4:
            delay = rng.uniform(0, start_up)
        else:  # most of the kills go where the writing is
            wait_for_flow(process, earlier)
            delay = rng.uniform(0, flow)
        with suppress(subprocess.TimeoutExpired):
            process.wait(delay)
        process.kill()
        process.communicate()
        assert process.returncode in (0, -9)
        kills += process.returncode == -9

        wait_for(lambda: not processes_in(project), "the server to stop")
        packaging.load(versions.resolve(Reference("rankfold")))
        pd.testing.assert_frame_equal(pd.read_csv("out/scored.csv").filter(like="pc"), expected)

    finish(start(*COMMANDS[1]))
    assert [file.name for file in (project / "out").iterdir()] == ["scored.csv"]
    assert claims(project) == set()
    stored = versions.versions("rankfold")
    assert len({version.run_id for version in stored}) == len(stored) <= trainings
    for version in stored:
        packaging.load_fit(packaging.load(version))

    runs = states("mlruns/mlflow.db", "SELECT status FROM runs")
    flows = states(".rankfold/prefect.db", "SELECT state_type FROM flow_run")
    tasks = states(".rankfold/prefect.db", "SELECT state_type FROM task_run")
    print(f"{kills} kills, {len(stored)} versions; runs {runs}, flows {flows}, tasks {tasks}")
    assert set(runs) <= {"FINISHED", "KILLED"}
    assert set(flows) | set(tasks) <= {"COMPLETED", "CRASHED"}
    assert flows["CRASHED"]
