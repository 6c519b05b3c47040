"""Reading a clean CSV beside pyarrow alone, and validating a wide table.

python -m benchmarks.reading --gigabytes 1
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow.csv
from benchmarks.files import write_table

from rankfold.tables import open_table
from rankfold.validation import check_batch, check_training


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def reading(folder: Path, gigabytes: float, repeats: int) -> None:
    path = write_table(folder / "clean.csv", gigabytes * 1e9, columns=100)
    # In turns, so that a busy spell of the machine falls on both.
    pairs = [
        (
            seconds(lambda: open_table(str(path)).close()),
            seconds(lambda: pyarrow.csv.read_csv(path)),
        )
        for _ in range(repeats)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"Reading {gigabytes:g} GB of CSV: {ours:.2f} s, pyarrow alone {theirs:.2f} s, "
        f"ratio {ours / theirs:.2f} (at most 1.3)"
    )


def validating(folder: Path, columns: int, repeats: int) -> None:
    path = str(write_table(folder / "wide.csv", 2e4 * columns, columns))
    table = open_table(path)
    first = seconds(lambda: check_training(table))
    contract = check_training(table).contract
    batch = open_table(path, layout=contract.layout)
    later = statistics.median(seconds(lambda: check_batch(batch, contract)) for _ in range(repeats))
    print(
        f"Validating {table.rows:,} x {columns:,}: first training check {first:.2f} s, "
        f"a batch {later:.2f} s (under 1 s)"
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--columns", type=int, default=2000, help="of the validated table")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-") as folder:
        validating(Path(folder), options.columns, options.repeats)
        reading(Path(folder), options.gigabytes, options.repeats)


if __name__ == "__main__":
    main()
