"""Each kind of table, and of file, through each interface that takes it: small and large.

Calls are timed in one process after a first call, and commands as whole processes.
"""

import argparse
import contextlib
import os
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import rankfold
from benchmarks.estimator import with_categories
from benchmarks.measuring import duration, header, medians, row, seconds
from benchmarks.processes import RANKFOLD, run
from benchmarks.tables import Process

SIZES, COLUMNS = (2_000, 200_000), 30
RUNS = "`rankfold.train`", "`rankfold.score`", "`train`", "`score`"


def numbers(rows, gaps=0, kind="Gaussian"):
    return pd.DataFrame(Process(COLUMNS, 5, kind)(rows, gaps).round(4)).add_prefix("x")


def timed(table):
    return table.assign(time=pd.date_range("2024-01-01", periods=len(table), freq="min"))


def tables(rows):
    """A title, the table, and its options: for `Reducer`, and as settings."""
    rng, plain = np.random.default_rng(0), numbers(rows)
    yield "numbers", plain, {}, {}
    yield "5% gaps", numbers(rows, 0.05), {}, {}
    priced = {name: plain[name].map("${:,.2f}".format) for name in plain.columns[:5]}
    yield "five columns like $7,440.00", plain.assign(**priced), {}, {}
    yield "ten categories", with_categories(plain, 10, rng), {}, {"categories": True}
    yield "a list column of 64", plain.assign(vector=list(Process(64)(rows))), {}, {}
    labelled = plain.assign(y=plain.x0 / plain.x0.std() + rng.normal(size=rows))
    yield "a target", labelled, {"supervised": True}, {"target": "y"}
    history = numbers(rows, kind="in time order")
    yield "time order", timed(history), {"time_order": True}, {"time": "time"}
    history.iloc[rows // 2 : rows * 11 // 20, :3] += 8 * history.std().iloc[:3]
    yield "time order and an upset", timed(history), {"time_order": True}, {"time": "time"}


def among_titles(table, path):
    header_row, body = table.to_csv(index=False).split("\n", 1)
    units = ",".join(["kg/h"] * COLUMNS)
    path.write_text(f"Station 4\nExported daily\n\n{header_row}\n{units}\n{body}\nEnd of data\n")


def ragged(table, path):
    lines = table.to_csv(index=False).splitlines()
    lines[500::500] = [line + ",1,2" for line in lines[500::500]]
    path.write_text("\n".join(lines))


def long(table, path):
    timed(table).melt("time", var_name="tag").sort_values("time").to_csv(path, index=False)


def arff(table, path):
    names = "".join(f"@attribute {name} numeric\n" for name in table)
    path.write_text(f"@relation r\n{names}@data\n{table.to_csv(index=False, header=False)}")


def hive(table, path):
    table.assign(day=np.arange(len(table)) % 20).to_parquet(path, partition_cols=["day"])


def delta(table, path):
    from deltalake import write_deltalake

    write_deltalake(path, table)


def spss(table, path):
    from pyreadstat import write_sav

    write_sav(table, path)


FILES = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "among-titles.csv": among_titles,
    "ragged.csv": ragged,
    "gbk-decimal-commas.csv": lambda table, path: table.add_prefix("反应器温度").to_csv(
        path, sep=";", decimal=",", encoding="gbk", index=False
    ),
    "long.csv": long,
    "array.json": lambda table, path: table.to_json(path, orient="records"),
    "stata.dta": lambda table, path: table.to_stata(path, write_index=False),
    "spss.sav": spss,
    "matlab.mat": lambda table, path: savemat(path, {"x": table.to_numpy()}),
    "weka.arff": arff,
    "rows.svm": lambda table, path: dump_svmlight_file(table, np.zeros(len(table)), str(path)),
    "hive": hive,
    "delta": delta,
}


def through_runs(data, file, model, settings):
    flags = [f"--{name}" + f"={value}" * (value is not True) for name, value in settings.items()]
    calls = (
        partial(rankfold.train, data, model, **settings),
        partial(rankfold.score, data, model, output="scored.parquet", **settings),
    )
    train, score = ((RANKFOLD, job, file, f"--model={model}") for job in ("train", "score"))
    if "quarantine" in settings:
        score += tuple(flags)
    commands = (*train, *flags), (*score, "--output=scored.parquet")
    return [*map(seconds, calls), *(run(Path.cwd(), *words).seconds for words in commands)]


def kinds_of_table():
    header("Table", "Rows", "`fit`", "`transform`", "`events`", "`predict`", *RUNS, "`update`")
    for rows in SIZES:
        for number, (title, table, options, settings) in enumerate(tables(2 * rows)):
            table, later = table.iloc[::2].reset_index(drop=True), table.iloc[1::2]
            model, reducer = f"table-{rows}-{number}", rankfold.Reducer(**options)
            given = table.drop(columns="y", errors="ignore")
            table.to_parquet("table.parquet", index=False)
            later.to_parquet("later.parquet", index=False)
            runs = through_runs(table, "table.parquet", model, settings)
            run(Path.cwd(), RANKFOLD, "export", model, "--to", model)
            calls = medians(
                partial(reducer.fit, given, table.get("y")),
                partial(reducer.transform, given),
                partial(reducer.events, given),
                partial(mlflow.pyfunc.load_model(model).predict, given),
            )
            update = run(Path.cwd(), RANKFOLD, "update", "later.parquet", f"--model={model}")
            row(title, f"{rows:,}", *map(duration, [*calls, *runs, update.seconds]))


def kinds_of_file():
    header("File", "Rows", *RUNS)
    for rows in SIZES:
        for number, (name, write) in enumerate(FILES.items()):
            write(numbers(rows), file := Path(f"{rows}-{name}"))
            settings = {"quarantine": "set-aside.csv"} if write is ragged else {}
            times = through_runs(file, file, f"file-{rows}-{number}", settings)
            row(name, f"{rows:,}", *map(duration, times))


PARTS = {"tables": kinds_of_table, "files": kinds_of_file}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args(arguments).only
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-") as folder, contextlib.chdir(folder):
        os.environ["PREFECT_HOME"] = f"{folder}/prefect"
        rankfold.train(numbers(300), "first")
        rankfold.score(numbers(300), "first")
        for part in [PARTS[only]] if only else PARTS.values():
            part()
