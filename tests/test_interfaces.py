"""The command, `Reducer` and the registered model give the same features, or all refuse."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rankfold import Reducer
from rankfold.config.input import InputSettings
from rankfold.core import training
from rankfold.core.fit.options import FitOptions
from rankfold.core.model.io import MODEL
from rankfold.errors import DataError
from rankfold.registry.served import ServedModel
from rankfold.tables import open_table
from rankfold.validation import Contract, check_batch, check_training
from support import factor_table, saved

ROWS = 60
MISSING = ["Bad", "-999"]
NUMBERS = {
    "plain": lambda x: f"{x:.2f}",
    "count": lambda x: f"{round(40 * x + 500)}",
    "dollars": lambda x: f"${round(700 * x + 5000):,}",
    "percent": lambda x: f"{10 * x + 40:.1f}%",
    "comma": lambda x: (
        f"{x + 9:.3f}".replace(".", ",") if x > 0 else f"{x + 9:.1f}".replace(".", ",")
    ),
    "grouped": lambda x: f"{900 * x:,.2f}",
    "accounts": lambda x: f"({-x:.2f})" if x < 0 else f"{x:.2f}",
}
LABELS = {
    "category": lambda x: ["low", "mid", "high", "1"][np.searchsorted([-0.5, 0.5, 2.5], x)],
    "flag": lambda x: "TRUE" if x > 0 else "FALSE",
}
CARRIED = {"id": lambda x: f"r{x:.9f}", "date": lambda x: f"2024-03-{int(abs(x)) + 10}"}


def untidy_table(random):
    """Names, cells, and how many of the first columns are numbers."""
    numbers = ["plain", "plain", *random.choice([*NUMBERS], 3)]
    styles = [*numbers, *random.choice([*LABELS, *CARRIED], random.integers(3))]
    hidden = random.normal(size=(2 * ROWS, 2)) @ random.normal(size=(2, len(styles)))
    hidden = hidden / hidden.std(axis=0) + 0.3 * random.normal(size=hidden.shape)
    writers = [(NUMBERS | LABELS | CARRIED)[style] for style in styles]
    cells = np.array([[w(x) for w, x in zip(writers, row, strict=True)] for row in hidden], object)
    gaps = random.random(cells.shape) < 0.03
    gaps[:, 0] = gaps[:2] = gaps[ROWS : ROWS + 2] = False
    cells[gaps] = random.choice(["", "NA", *MISSING], gaps.sum())
    return [f"Flow {style} {at}" for at, style in enumerate(styles)], cells, len(numbers)


def written(path, names, cells):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([names] * bool(names) + cells.tolist())
    return path


def outcome(function):
    try:
        return np.asarray(function())
    except ValueError as error:
        return error


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_untidy_tables(tmp_path, seed):
    random = np.random.default_rng(seed)
    names, cells, numbers = untidy_table(random)
    header, fault = (
        ("named", "repeated", "none")[seed % 3],
        (None, None, "word", "column")[seed % 4],
    )
    if header == "repeated":
        names[1:3] = names[0], names[0]
    batch = cells[ROWS : ROWS + random.choice([ROWS, 8, 2] if header == "none" else [ROWS, 8, 1])]
    order = np.arange(len(names))
    if header == "named":
        order = random.permutation(order)
    if fault == "word":
        batch[-1, random.integers(numbers)] = "off"
    if fault == "column":
        order = order[order < numbers - 1]
    respelled = [names[at].upper().replace(" ", "_") for at in order]
    history = written(tmp_path / "history.csv", header != "none" and names, cells[:ROWS])
    today = written(tmp_path / "today.csv", header != "none" and respelled, batch[:, order])
    as_pandas = {"header": None if header == "none" else 0}

    settings = InputSettings(categories=True, missing_values=MISSING)
    checked = check_training(open_table(str(history), settings))
    options = FitOptions(n_components=2)
    statistics = training.summarize(checked.dataset.numbers, checked.dataset.inputs, options)
    model = training.fit_model(statistics, training.choose_k(statistics, options), options).model
    MODEL.save(model, tmp_path / "model.npz")
    served = ServedModel(MODEL.load(tmp_path / "model.npz"))
    contract = Contract.from_json(checked.contract.to_json())
    # `Reducer` is told of missing values through pandas. The other two have stored them.
    reducer = Reducer(2).fit(pd.read_csv(history, na_values=MISSING, **as_pandas))

    def scored():
        rows = InputSettings(header_rows=0) if header == "none" else None
        table = open_table(str(today), rows, layout=contract.layout)
        return model.transform(check_batch(table, contract).dataset.resident)

    command, *others = (
        outcome(scored),
        outcome(lambda: served.predict(pd.read_csv(today, **as_pandas))),
        outcome(lambda: served.predict(pd.read_csv(today, dtype=str, **as_pandas))),
        outcome(lambda: reducer.transform(pd.read_csv(today, na_values=MISSING, **as_pandas))),
    )
    assert isinstance(command, DataError) == bool(fault)
    for other in others:
        if fault:
            cause = "'off'" if fault == "word" else "lacks columns"
            assert isinstance(other, ValueError)
            assert cause in str(other)
        else:
            assert_allclose(other, command, atol=1e-9)


@pytest.mark.parametrize(("names", "header"), [(["x", "x", "y", "z"], 0), (None, None)])
def test_a_registered_model_takes_its_own_training_file(rankfold, project, names, header):
    import mlflow

    random = np.random.default_rng(0)
    cells = (random.normal(size=(40, 1)) + 0.3 * random.normal(size=(40, 4))).round(2)
    table = written(project / "table.csv", names, cells)
    rankfold("train", table)
    rankfold("score", table, "--output=scored.csv")
    rankfold("export", "--to=exported")
    found = mlflow.pyfunc.load_model("exported").predict(pd.read_csv(table, header=header))
    assert_allclose(found, pd.read_csv("scored.csv")[found.columns])


def test_a_mixed_table_takes_every_route(rankfold):
    import mlflow

    table = factor_table(rows=900, columns=6)
    table = table.assign(
        grade=pd.cut(table.x0, 4, labels=[*"abcd"]).astype(str).mask(table.index % 50 == 0),
        passed=table.x1 > 10,
        store=table.x2.round().astype(int),
        vector=list(table[["x3", "x4", "x5"]].to_numpy()),
        note=[f"seen {row} times" for row in range(900)],
    ).drop(columns=["x3", "x4", "x5"])
    history, later = saved(table[:600], "history.parquet"), saved(table[600:], "later.parquet")
    batch = table[600:].assign(grade=lambda each: each.grade.replace("a", "unseen"))
    today = saved(batch, "today.parquet")
    chosen = ["--categories", "--category=store", "--set=fit.n_components=3"]
    streamed = ["--model=streamed", "--memory-mb=0", "--set=input.chunk_mb=0.01"]

    def features(*options):
        rankfold("score", today, "--output=scored.parquet", *options)
        return pd.read_parquet("scored.parquet").filter(regex=r"^pc\d")

    def registered():
        rankfold("export", "--to=exported")
        return mlflow.pyfunc.load_model("exported").predict(batch)

    assert rankfold("train", history, *chosen, "--json").json["not_features"].keys() == {"note"}
    rankfold("train", history, *chosen, *streamed)
    reducer = Reducer(3, categories=["store"]).fit(table[:600])
    expected = features()
    assert_allclose(registered(), expected, atol=1e-9)
    assert_allclose(reducer.transform(batch), expected, atol=1e-9)
    assert_allclose(features(*streamed), expected, atol=1e-6)

    assert rankfold("update", later, "--json").json["promoted"]
    updated = features()
    assert_allclose(registered(), updated, atol=1e-9)
    assert_allclose(reducer.partial_fit(table[600:]).transform(batch), updated, atol=1e-6)
