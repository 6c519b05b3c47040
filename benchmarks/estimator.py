"""`Reducer` beside scikit-learn and process-improve, in one process and on the same threads."""

import argparse
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

from benchmarks.measuring import duration, extra_megabytes, header, medians, row, seconds, verdict
from benchmarks.tables import Process, real_tables
from rankfold import Reducer


def peer(k, *first):
    return make_pipeline(*first, RobustScaler(), PCA(k, random_state=0))


def compare_fit(title, table, target, *first, k=None):
    k = k or Reducer().fit(table).n_components_
    works = partial(Reducer().fit, table), partial(peer(k, *first).fit, table)
    values = np.nan_to_num(np.asarray(table, dtype=np.float64))
    values = values.T if len(values) < values.shape[1] else values  # the smaller of X'X and XX'
    ours, theirs, floor = medians(*works, lambda: values.T @ values)
    memory = " / ".join(f"{extra_megabytes(work):,.0f}" for work in works)
    times = duration(ours), duration(theirs), verdict(ours, theirs, target)
    row(title, k, *times, f"{ours / floor:.1f}x", memory)


def fitting():
    header("Whole fit", "k", "Rankfold", "scikit-learn, k given", "Faster", "X'X", "Extra MB")
    tall = Process(100)(1_000_000)
    compare_fit("1,000,000 x 100", tall, 6)
    compare_fit("the same, column order", np.asfortranarray(tall), 2)
    compare_fit("the same, a DataFrame", pd.DataFrame(tall).rename(columns=str), 2)
    compare_fit("the same, float32", tall.astype(np.float32), 2)
    del tall
    compare_fit("the same, 5% missing", Process(100)(1_000_000, 0.05), 3, SimpleImputer())
    compare_fit("the same, heavy-tailed", Process(100, kind="heavy-tailed")(1_000_000), 2)
    compare_fit("200,000 x 500", Process(500)(200_000), 4)
    compare_fit("20,000 x 2,000", Process(2000)(20_000), 2)
    compare_fit("500 x 50,000", Process(50_000)(500), 2)
    compare_fit("5,000 x 50", Process(50, 5)(5_000), 2)
    for name, table in real_tables().items():
        title = f"{name}, {len(table):,} x {table.shape[1]}"
        compare_fit(title, table, 2, *[SimpleImputer()] * bool(table.isna().any(axis=None)))


def choosing():
    from process_improve.multivariate import PCA as Peer

    header("Choosing k, 5,000 x 50", "Rankfold", "process-improve", "Faster")
    table = pd.DataFrame(Process(50, 5)(5_000))
    [ours] = medians(partial(Reducer().fit, table))
    times = {
        scheme: medians(partial(Peer.select_n_components, table, cv_scheme=scheme))[0]
        for scheme in ("ckf", "sacv", "gcv")
    }
    fastest, default = min(times, key=times.get), seconds(partial(Peer.select_n_components, table))
    row("its default (one run)", duration(ours), duration(default), verdict(ours, default, 500))
    times = duration(ours), duration(times[fastest]), verdict(ours, times[fastest], 2)
    row(f"its fastest ({fastest})", *times)


def applying():
    header("transform, 100 columns", "Rankfold", "scikit-learn", "Faster")
    process = Process(100)
    training, batch = process(20_000), process(1_000_000)
    frame = pd.DataFrame(batch).rename(columns=str)
    for title, given, target in (
        ("1,000,000 rows", batch, 4),
        ("the same, a DataFrame", frame, 2),
        ("the same, float32", batch.astype(np.float32), 2),
        ("one row", batch[:1], 5),
        ("one row, a DataFrame", frame[:1], 2),
    ):
        named = isinstance(given, pd.DataFrame)
        table = pd.DataFrame(training, columns=frame.columns) if named else training
        fitted = Reducer().fit(table), peer(10).fit(table)
        ours, theirs = medians(*(partial(each.transform, given) for each in fitted), repeats=5)
        row(title, duration(ours), duration(theirs), verdict(ours, theirs, target))

    header("Other calls, 100 columns", "Time", "Extra MB")
    reducer, gapped = Reducer().fit(training), process(1_000_000, 0.05)
    for title, work in {
        "transform, 1,000,000 rows, 5% missing": partial(reducer.transform, gapped),
        "diagnose, 1,000,000 rows": partial(reducer.diagnose, batch),
        "drift, 1,000,000 rows": partial(reducer.drift, batch),
        "contributions, 100,000 rows": partial(reducer.contributions, batch[:100_000]),
        "bootstrap, 1,000,000 rows": partial(Reducer().fit(batch).bootstrap, batch),
        "partial_fit, 100,000 rows": partial(reducer.partial_fit, batch[:100_000]),
    }.items():
        row(title, duration(medians(work)[0]), f"{extra_megabytes(work):,.0f}")


def sparse_input():
    header("Sparse, 100,000 x 50,000 at 0.1%", "k", "Time", "Extra MB")
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(100_000), 50)
    topical = rows % 10 * 500 + rng.integers(500, size=len(rows))
    columns = np.where(rng.random(len(rows)) < 0.5, topical, rng.integers(50_000, size=len(rows)))
    table = sparse.csr_array((rng.exponential(size=len(rows)), (rows, columns)))
    reducer = Reducer().fit(table)
    k = reducer.n_components_
    theirs = make_pipeline(RobustScaler(with_centering=False), PCA(k, random_state=0))
    for title, work in {
        "Rankfold, whole fit": partial(reducer.fit, table),
        "scikit-learn, k given": partial(theirs.fit, table),
        "Rankfold, transform": partial(reducer.transform, table),
        "Rankfold, diagnose": partial(reducer.diagnose, table),
    }.items():
        row(title, k, duration(seconds(work)), f"{extra_megabytes(work):,.0f}")


PARTS = {"fit": fitting, "k": choosing, "apply": applying, "sparse": sparse_input}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args(arguments).only
    warnings.simplefilter("ignore")
    for part in [PARTS[only]] if only else PARTS.values():
        part()
