"""Tables larger than memory, through the `rankfold` command, beside the streaming peers.

Each table is run at a tenth of its size too. Every time is that of one whole process, imports
included. Prefect's server is a process of its own, whose memory is not added.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.files import FACTORS, write_table
from benchmarks.measuring import duration, faster, header, row
from benchmarks.processes import RANKFOLD, Cost, run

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
# dask-ml would hold NumPy back, so it gets an environment of its own.
APART = RANKFOLD.with_name("uv"), "run", "--quiet", "--isolated", "--no-project", "--with=dask-ml"
PEERS = {
    "StandardScaler + IncrementalPCA": ([sys.executable], INCREMENTAL_PCA),
    "dask-ml's RobustScaler + PCA": ([*APART, "--python", sys.executable, "python"], DASK_ML),
}


def compare_with_peers(folder: Path, table: Path, ours: Cost) -> None:
    header("Peer on the same file, k given", "Time", "Peak GB", "Rankfold is faster")
    for name, (python, script) in PEERS.items():
        try:
            run(folder, *python, "-c", script.split("\n\n")[0])  # installs and compiles the imports
            theirs = run(folder, *python, "-c", script, table)
        except RuntimeError as error:
            row(name, f"fails: {str(error).splitlines()[-1]}", "", "")
        else:
            ratio = faster(ours.seconds, theirs.seconds)
            row(name, duration(theirs.seconds), f"{theirs.gigabytes:.2f}", ratio)


def measure(folder: Path, extension: str, gigabytes: float, columns: int, peers: bool) -> None:
    header(f"{extension}, {columns} columns", "train", "Peak GB", "score", "Peak GB")
    figures = []
    for size in (gigabytes / 10, gigabytes):
        table = write_table(folder / f"table.{extension}", size * 1e9, columns)
        model = f"--model={extension}-{len(figures)}"
        train = run(folder, RANKFOLD, "train", table, model)
        score = run(folder, RANKFOLD, "score", table, model, "--output=scored.parquet")
        cells = ((duration(each.seconds), f"{each.gigabytes:.2f}") for each in (train, score))
        row(f"{size:g} GB", *(cell for pair in cells for cell in pair))
        figures.append((train.seconds, train.gigabytes, score.seconds, score.gigabytes))
    row("ten times the rows", *(f"{b / a:.2f}x" for a, b in zip(*figures, strict=True)))
    if peers:
        compare_with_peers(folder, table, train)
    table.unlink()


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parquet", type=float, default=8, help="gigabytes; 0 skips it")
    parser.add_argument("--csv", type=float, default=4, help="gigabytes; 0 skips it")
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--folder", type=Path, help="where the tables are made, and deleted")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-", dir=options.folder) as name:
        folder = Path(name).resolve()
        run(folder, RANKFOLD, "train")  # The first run creates the stores, which no later one does.
        if options.parquet:
            measure(folder, "parquet", options.parquet, options.columns, not options.no_peers)
        if options.csv:
            measure(folder, "csv", options.csv, options.columns, peers=False)
