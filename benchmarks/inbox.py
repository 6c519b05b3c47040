"""Many small files through the inbox of a running `rankfold up`: time, memory and the store."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.measuring import duration, header, row
from benchmarks.processes import RANKFOLD, run
from benchmarks.tables import Process

ROWS, COLUMNS, WAVES = 60, 30, 10
SETTINGS = "schedules: {inbox: {every_seconds: 1}}\ninbox: {settle_seconds: 0}\n"


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def wait(condition, up: subprocess.Popen, log: Path) -> None:
    while not condition():
        if up.poll() is not None or (log.parent / "inbox" / "rejected").exists():
            raise RuntimeError(log.read_text()[-2000:])
        time.sleep(0.5)


def waves(folder: Path, up: subprocess.Popen, files: int, table) -> None:
    """Each wave arrives at once. A file's time is from the last one's move to done/ to its own."""
    inbox, log, size = folder / "inbox", folder / "up.log", max(2, files // WAVES)
    wait(lambda: "Ready" in log.read_text(), up, log)
    header(
        "Files", "Median per file", "Slowest", "Memory of `up`, MB", "mlruns/, MB", "Prefect, MB"
    )
    stored = megabytes(folder / "mlruns")
    for first in range(0, files, size):
        names = [f"{number:05}.csv" for number in range(first, first + size)]
        for name in names:
            table(ROWS).to_csv(folder / name, index=False)
        for name in names:
            (folder / name).rename(inbox / name)
        wait(lambda: not any(inbox.glob("*.csv")), up, log)
        moved = sorted((inbox / "done" / name).stat().st_ctime for name in names)
        times = [later - earlier for earlier, later in pairwise(moved)]
        family = [psutil.Process(up.pid), *psutil.Process(up.pid).children(recursive=True)]
        row(
            f"{first + 1:,} to {first + size:,}",
            duration(statistics.median(times)),
            duration(max(times)),
            f"{sum(process.memory_info().rss for process in family) / 1e6:,.0f}",
            f"{megabytes(folder / 'mlruns'):,.1f}",
            f"{sum(db.stat().st_size for db in folder.glob('.rankfold/prefect.db*')) / 1e6:,.1f}",
        )
    each = (megabytes(folder / "mlruns") - stored) / (first + size) * 1000
    print(f"\nEach file of {ROWS} rows and {COLUMNS} columns adds {each:,.0f} KB to mlruns/.")


def main(options: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks inbox", description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    files, process = parser.parse_args(options).files, Process(COLUMNS)

    def table(rows: int) -> pd.DataFrame:
        return pd.DataFrame(process(rows).round(6)).add_prefix("x")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pipeline_config").mkdir()
        (folder / "pipeline_config" / "default.yaml").write_text(SETTINGS)
        table(5000).to_parquet(folder / "history.parquet")
        run(folder, RANKFOLD, "train", "history.parquet")
        words = [RANKFOLD, "up", "--prefect-port", "0", "--mlflow-port", "0"]
        with (
            (folder / "up.log").open("w") as log,
            subprocess.Popen(words, cwd=folder, stderr=log) as up,
        ):
            try:
                waves(folder, up, files, table)
            finally:
                up.terminate()
