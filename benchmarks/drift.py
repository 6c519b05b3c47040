"""Drift verdicts on clean and on faulty batches, beside Evidently's default verdict."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.measuring import header, row
from benchmarks.tables import KINDS, Process
from rankfold import Reducer

COLUMNS, TRAINING_ROWS = 20, 5000
BATCHES = {50: 25, 200: 25, 1000: 25, 10_000: 10, 1_000_000: 1}
"""Rows, and how many batches of that size each kind of table gets."""
PEER_BATCHES = {50: 2, 200: 2, 1000: 3, 10_000: 1}
FAULTS = ("none", "shift", "unit", "swap", "stuck", "correlation")
EVIDENTLY = """
import json, sys, numpy as np, pandas as pd
from evidently import Report
from evidently.metrics import DriftedColumnsCount

def share_drifted(file):
    tables = (pd.DataFrame(table).rename(columns=str) for table in np.load(file).values())
    return Report([DriftedColumnsCount()]).run(*tables).dict()["metrics"][0]["value"]["share"]

print(json.dumps([float(share_drifted(file)) for file in sys.argv[1:]]))
"""


def spoil(batch, fault, process):
    one, other = process.rng.choice(COLUMNS, 2, replace=False)
    if fault == "shift":  # half a deviation, in a tenth of the columns
        batch[:, [one, other]] += batch[:, [one, other]].std(axis=0) / 2
    elif fault == "unit":  # kilograms to pounds
        batch[:, one] *= 2.2
    elif fault == "swap":
        batch[:, [one, other]] = batch[:, [other, one]]
    elif fault == "stuck":
        batch[:, one] = batch[0, one]
    elif fault == "correlation":
        batch[:, one] = process.rng.permutation(batch[:, one])
    return batch


def trials(batches):
    for (rows, count), kind in product(batches.items(), KINDS):
        for seed in range(count):
            process = Process(COLUMNS, 4, kind, seed)
            process.units[:] = 1  # so that a swap does not give itself away by its units
            training = process(TRAINING_ROWS)
            yield rows, training, [spoil(process(rows), fault, process) for fault in FAULTS]


def show(title, verdicts):
    header(title, "Batches each", *FAULTS)
    for rows, found in verdicts.items():
        row(f"{rows:,} rows", len(found), *(f"{share:.0%}" for share in np.mean(found, axis=0)))


def evidently():
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-") as folder:
        files, sizes = [], []
        for rows, training, batches in trials(PEER_BATCHES):
            sizes.append(rows)
            for batch in batches:
                files.append(Path(folder, f"{len(files)}.npz"))
                np.savez(files[-1], batch, training)
        # In an environment of its own, because it needs an older pandas and Plotly.
        isolated = [
            "run",
            "--quiet",
            "--isolated",
            "--no-project",
            "--with=evidently>=0.7,pandas<3",
        ]
        command = [
            sys.executable,
            "-m",
            "uv",
            *isolated,
            "python",
            "-Wignore",
            "-c",
            EVIDENTLY,
            *files,
        ]
        shares = np.reshape(json.loads(subprocess.check_output(command)), (len(sizes), -1))
    for title, verdicts in {
        "half the columns (default)": shares >= 0.5,
        "any column": shares > 0,
    }.items():
        show(
            f"Evidently, {title}", {rows: verdicts[np.equal(sizes, rows)] for rows in PEER_BATCHES}
        )


def main(arguments: Sequence[str]) -> None:
    verdicts = {rows: [] for rows in BATCHES}
    for rows, training, batches in trials(BATCHES):
        reducer = Reducer().fit(training)
        verdicts[rows].append([reducer.drift(batch).drifted for batch in batches])
    show("Rankfold: share called drift", verdicts)
    evidently()
