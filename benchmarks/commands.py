"""Whole commands beside the stock pipeline, and the registered model beside a stock pyfunc.

Each project has run once before it is timed, so that its stores exist.
"""

import argparse
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import httpx
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

from benchmarks.measuring import duration, faster, header, medians, row
from benchmarks.processes import RANKFOLD, run
from benchmarks.tables import SHARED, Process, real_tables

STOCK = SHARED / "peer" / "stock_pipeline.py"
TURNS = int(os.environ.get("TURNS", 3))


def frame(rows, columns):
    return pd.DataFrame(Process(columns)(rows).round(6)).add_prefix("x")


def cases():
    yield "iris", load_iris(as_frame=True).data, "csv"
    yield "200,000 x 100, Parquet", frame(200_000, 100), "parquet"
    yield "200,000 x 100, CSV", frame(200_000, 100), "csv"
    yield "1,000 x 2,000", frame(1000, 2000), "csv"
    if real := real_tables():
        # The stock pipeline rejects a column with over 10% of gaps.
        yield "SECOM's fuller columns", real["SECOM"].dropna(axis=1, thresh=1500), "csv"


def side_by_side(folder, title, ours, theirs):
    turns = [(run(folder, *ours), run(folder, *theirs)) for _ in range(TURNS)]
    own, peer = (sorted(costs)[TURNS // 2] for costs in zip(*turns, strict=True))
    times = (
        duration(own.seconds),
        duration(peer.seconds),
        faster(own.seconds, peer.seconds),
    )
    row(title, *times, f"{own.gigabytes:.2f} / {peer.gigabytes:.2f}")


def train_and_score(folder):
    header("Command", "Rankfold", "Stock pipeline", "Faster", "Peak GB")
    stock = sys.executable, STOCK
    for number, (title, table, extension) in enumerate(cases()):
        file, output = f"table.{extension}", f"scored.{extension}"
        getattr(table, f"to_{extension}")(folder / file, index=False)
        model = f"--model=m{number}"
        training = (RANKFOLD, "train", file, model), (*stock, "train", file, "--home=stock")
        if not number:
            for command in training:
                run(folder, *command)
        side_by_side(folder, f"train, {title}", *training)
        ours = RANKFOLD, "score", file, model, "--output", output
        side_by_side(
            folder, f"score, {title}", ours, (*stock, "score", file, output, "--home=stock")
        )


def quick_answers(folder):
    header("Command", "Time", "At most")
    for words, limit in (
        (["--help"], 0.3),
        (["train", "--scaling=minmax"], 1),
        (["train", "--set=fit.fold=3"], 1),
        (["train", "absent.csv"], 1),
    ):
        call = partial(subprocess.run, [RANKFOLD, *words], cwd=folder, capture_output=True)
        row(f"`rankfold {' '.join(words)}`", duration(medians(call, repeats=5)[0]), f"{limit} s")


@contextlib.contextmanager
def server(folder, command, page):
    """Runs `command`, whose last word is a flag that takes a port, until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*command, str(port)], cwd=folder, start_new_session=True, **quiet
    ) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/{page}")
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, 15)


def on_running_server(folder):
    header("With a Prefect server running, iris", "Rankfold", "Stock pipeline", "Faster", "Peak GB")
    load_iris(as_frame=True).data.to_csv(folder / "iris.csv", index=False)
    start = [
        RANKFOLD.with_name("prefect"),
        "server",
        "start",
        "--no-ui",
        "--host=127.0.0.1",
        "--port",
    ]
    with server(folder, start, "api/health") as address:
        with_server = "env", f"PREFECT_API_URL={address}/api"
        ours, stock = (*with_server, RANKFOLD), (*with_server, sys.executable, STOCK)
        train, score = ("train", "iris.csv"), ("score", "iris.csv")
        side_by_side(folder, "train", (*ours, *train), (*stock, *train, "--home=stock"))
        theirs = *stock, *score, "out.csv", "--home=stock"
        side_by_side(folder, "score", (*ours, *score, "--output=out.csv"), theirs)


def registered_model(folder):
    import mlflow

    table = frame(1000, 2000)
    table.to_parquet(folder / "wide.parquet")
    run(folder, RANKFOLD, "train", "wide.parquet", "--model=wide")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlruns/mlflow.db")
    pipeline = make_pipeline(RobustScaler(), PCA(10)).set_output(transform="pandas").fit(table)

    class Stock(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return pipeline.transform(model_input)

    signature = mlflow.models.infer_signature(table, pipeline.transform(table))
    stock = str(folder / "pyfunc")
    mlflow.pyfunc.save_model(stock, python_model=Stock(), signature=signature, pip_requirements=[])
    addresses = "models:/wide@champion", stock
    header("Registered model, 2,000 columns", "Rankfold", "Stock pyfunc", "Faster")
    models = [mlflow.pyfunc.load_model(address) for address in addresses]
    for title, rows in (("one row", table[:1]), ("1,000 rows", table)):
        ours, theirs = medians(*(partial(model.predict, rows) for model in models), repeats=9)
        row(f"`predict`, {title}", duration(ours), duration(theirs), faster(ours, theirs))

    path = f"PATH={RANKFOLD.parent}{os.pathsep}{os.environ['PATH']}"
    serve = (
        "env",
        path,
        f"MLFLOW_TRACKING_URI={mlflow.get_tracking_uri()}",
        "mlflow",
        "models",
        "serve",
    )
    body = {"dataframe_split": table[:1].to_dict("split", index=False)}
    with contextlib.ExitStack() as stack, httpx.Client(trust_env=False) as client:
        urls = [
            stack.enter_context(
                server(folder, [*serve, "--env-manager=local", "-m", each, "-p"], "ping")
            )
            for each in addresses
        ]
        calls = (
            lambda u=u: client.post(f"{u}/invocations", json=body).raise_for_status() for u in urls
        )
        ours, theirs = medians(*calls, repeats=9)
    row("served, one row", duration(ours), duration(theirs), faster(ours, theirs))


PARTS = {
    "quick": quick_answers,
    "model": registered_model,
    "runs": train_and_score,
    "server": on_running_server,
}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args(arguments).only
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-") as folder:
        os.environ["PREFECT_HOME"] = f"{folder}/prefect"
        os.environ["MLFLOW_LOGGING_LEVEL"] = "ERROR"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in [only] if only else PARTS:
            if name in ("runs", "server") and not STOCK.exists():
                print("The stock pipeline in ../shared/peer is not on this machine; skipping it.")
            else:
                PARTS[name](Path(folder).resolve())
