"""Reading a clean CSV beside pyarrow alone, and validating a wide table."""

import argparse
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow.csv

from benchmarks.files import write_table
from benchmarks.measuring import duration, header, medians, row, seconds
from rankfold.tables import open_table
from rankfold.validation import check_batch, check_training


def reading(folder: Path, gigabytes: float) -> None:
    path = write_table(folder / "clean.csv", gigabytes * 1e9, columns=100)
    ours, theirs = medians(
        lambda: open_table(str(path)).close(), lambda: pyarrow.csv.read_csv(path), repeats=5
    )
    header("Reading", "Rankfold", "pyarrow alone", "Ratio", "At most")
    row(f"{gigabytes:g} GB of CSV", duration(ours), duration(theirs), f"{ours / theirs:.2f}", 1.3)


def validating(folder: Path, columns: int) -> None:
    path = str(write_table(folder / "wide.csv", 2e4 * columns, columns))
    table = open_table(path)
    header(f"Validating {table.rows:,} x {columns:,}", "Time", "At most")
    row("a training table, first call", duration(seconds(partial(check_training, table))), "1 s")
    contract = check_training(table).contract
    batch = open_table(path, layout=contract.layout)
    row("a batch", duration(medians(partial(check_batch, batch, contract))[0]), "1 s")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--columns", type=int, default=2000, help="of the validated table")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-") as folder:
        validating(Path(folder), options.columns)
        reading(Path(folder), options.gigabytes)
