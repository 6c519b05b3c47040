"""Tables larger than memory, through the `rankfold` command, beside the streaming peers.

python -m benchmarks.scale --parquet 8 --csv 4

Each table is run at a tenth of its size too. Every time is that of a whole process, imports
included. Memory is that process's peak resident size; Prefect's server is a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.files import FACTORS, write_table

INCREMENTAL_PCA = f"""
import sys
import pyarrow.parquet
from sklearn.decomposition import IncrementalPCA
from sklearn.preprocessing import StandardScaler

def chunks():
    for batch in pyarrow.parquet.ParquetFile(sys.argv[1]).iter_batches():
        yield batch.to_pandas().to_numpy()

scaler, pca = StandardScaler(), IncrementalPCA({FACTORS})
for chunk in chunks():
    scaler.partial_fit(chunk)
for chunk in chunks():
    pca.partial_fit(scaler.transform(chunk))
"""
DASK_ML = f"""
import sys
import dask.dataframe
from dask_ml.decomposition import PCA
from dask_ml.preprocessing import RobustScaler

table = dask.dataframe.read_parquet(sys.argv[1]).to_dask_array(lengths=True)
PCA({FACTORS}).fit(RobustScaler().fit_transform(table))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.gigabytes:5.2f} GB"


def run(folder: Path, *command: object) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"exit status {process.returncode}: {log.read()[-500:]}")
    return Cost(elapsed, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def rankfold(folder: Path, *words: object) -> Cost:
    return run(folder, Path(sys.executable).with_name("rankfold"), *words)


def compare_with_peers(folder: Path, table: Path, ours: Cost) -> None:
    peers = [("IncrementalPCA", "sklearn", INCREMENTAL_PCA, 3), ("dask-ml", "dask_ml", DASK_ML, 2)]
    for name, module, script, target in peers:
        if not find_spec(module):
            print(f"  {name} is not installed")
            continue
        try:
            theirs = run(folder, sys.executable, "-c", script, table)
        except RuntimeError as error:
            print(f"  {name} does not run: {str(error).splitlines()[-1]}")
        else:
            ratio = theirs.seconds / ours.seconds
            print(f"  {name:14} {theirs}  we are {ratio:.1f}x as fast (at least {target}x)")


def measure(folder: Path, extension: str, gigabytes: float, columns: int, peers: bool) -> None:
    costs = []
    for size in (gigabytes / 10, gigabytes):
        table = write_table(folder / f"table.{extension}", size * 1e9, columns)
        model = f"--model={extension}-{len(costs)}"
        train = rankfold(folder, "train", table, model)
        score = rankfold(folder, "score", table, model, "--output=scored.parquet")
        print(f"{size:g} GB {extension}: train {train}, score {score} (at most 1.5 GB)", flush=True)
        costs.append((train, score))
    for name, small, large in zip(("train", "score"), *costs, strict=True):
        print(
            f"  {name} at ten times the rows: {large.seconds / small.seconds:.1f}x the time "
            f"(at most 11x), {large.gigabytes / small.gigabytes:.2f}x the memory (at most 1.2x)"
        )
    if peers:
        compare_with_peers(folder, table, train)
    table.unlink()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parquet", type=float, default=8, help="gigabytes; 0 skips it")
    parser.add_argument("--csv", type=float, default=4, help="gigabytes; 0 skips it")
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--folder", type=Path, help="where the tables are made, and deleted")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-", dir=options.folder) as name:
        folder = Path(name).resolve()
        rankfold(folder, "train")  # The first run creates the stores, which no later one does.
        if options.parquet:
            measure(folder, "parquet", options.parquet, options.columns, not options.no_peers)
        if options.csv:
            measure(folder, "csv", options.csv, options.columns, peers=False)


if __name__ == "__main__":
    main()
