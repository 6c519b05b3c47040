"""`Reducer` beside scikit-learn and process-improve, in one process and on the same threads."""

import argparse
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, RobustScaler, StandardScaler

from benchmarks.measuring import duration, extra_megabytes, faster, header, medians, row, seconds
from benchmarks.tables import Process, real_tables
from rankfold import Reducer


def peer(k, table, scaler=RobustScaler):
    """One fit that is told k, with what else the table needs."""
    if sparse.issparse(table):
        centring = "with_centering" if scaler is RobustScaler else "with_mean"
        return make_pipeline(scaler(**{centring: False}), PCA(k, random_state=0))
    is_frame = isinstance(table, pd.DataFrame)
    numbers = table.select_dtypes("number") if is_frame else table
    steps = [*[SimpleImputer()] * bool(np.isnan(np.asarray(numbers)).any()), scaler()]
    if numbers.shape != table.shape:
        levels = OneHotEncoder(sparse_output=False)
        steps = [
            ColumnTransformer([("numbers", make_pipeline(*steps), [*numbers])], remainder=levels)
        ]
    return make_pipeline(*steps, PCA(k, random_state=0))


def compare_fit(title, table, repeats=3, tenth=False):
    k = Reducer().fit(table).n_components_
    fits = [Reducer(), peer(k, table), peer(k, table, StandardScaler)]
    ours, *theirs = medians(*(partial(each.fit, table) for each in fits), repeats=repeats)
    cells = [f"{duration(each)}, {each / ours:.1f}x" for each in theirs]
    if tenth:
        [less] = medians(partial(Reducer().fit, table[: len(table) // 10]), repeats=repeats)
        cells.append(f"{ours / less:.1f}x")
    row(title, k, duration(ours), *cells)
    return ours, theirs[0]


def embeddings(rows, columns, rng, exponent=0.6, dtype=np.float32):
    """Eigenvalues that fall as a power law."""
    sizes = np.arange(1, columns + 1, dtype=dtype) ** -exponent
    depth = min(rows, columns)
    axes = np.linalg.qr(rng.standard_normal((columns, depth), dtype))[0]
    return (rng.standard_normal((rows, depth), dtype) * sizes[:depth]) @ axes.T


def with_categories(numbers, count, rng):
    levels = {
        f"c{at}": pd.Categorical.from_codes(
            rng.integers(size, size=len(numbers)), [*"abcdefghijkl"]
        )
        for at, size in enumerate(rng.integers(2, 13, count))
    }
    return pd.DataFrame(numbers).rename(columns=str).assign(**levels)


def topics(rng):
    rows = np.repeat(np.arange(100_000), 50)
    topical = rows % 10 * 500 + rng.integers(500, size=len(rows))
    columns = np.where(rng.random(len(rows)) < 0.5, topical, rng.integers(50_000, size=len(rows)))
    return sparse.csr_array((rng.exponential(size=len(rows)), (rows, columns)))


def fitting():
    rng = np.random.default_rng(0)
    header("Whole fit", "k", "Rankfold", "RobustScaler + PCA", "StandardScaler + PCA")
    for rows, columns in (
        (900_000, 80),
        (160_000, 450),
        (24_000, 1_800),
        (600, 30_000),
        (8_000, 6_000),
    ):
        compare_fit(f"{rows:,} x {columns:,}", Process(columns)(rows))
    compare_fit("100,000 x 400, 20% gaps", Process(400)(100_000, 0.2))
    compare_fit("embeddings, 60,000 x 768 float32", embeddings(60_000, 768, rng))
    compare_fit("embeddings, 12,000 x 3,072 (one run)", embeddings(12_000, 3_072, rng), 1)
    compare_fit("sparse, 100,000 x 50,000 (one run)", topics(rng), 1)
    mixed = with_categories(Process(30)(500_000), 20, rng)
    compare_fit("500,000 rows, 30 numbers and 20 categories", mixed)
    compare_fit("3,000 x 40", Process(40, 5)(3_000))
    if secom := [table for name, table in real_tables().items() if name == "SECOM"]:
        compare_fit("SECOM, 1,567 x 590", secom[0].iloc[:, :-1])


def supervised():
    table = Process(200)(200_000)
    target = (table / table.std(axis=0)) @ np.random.default_rng(0).normal(size=200)
    target += np.random.default_rng(1).normal(size=len(table)) * target.std() / 2
    search = GridSearchCV(PLSRegression(), {"n_components": [1, 2, 5, 10]}, cv=5)
    [ours] = medians(partial(Reducer(supervised=True).fit, table, target))
    theirs = seconds(partial(search.fit, table, target))
    header("Supervised", "Rankfold", "PLSRegression, 5 folds over four counts (one run)")
    row("200,000 x 200", duration(ours), f"{duration(theirs)}, {theirs / ours:.1f}x")


def sweep(seed):
    """Thirty random shapes of 1 to 20 million cells, to find cliffs."""
    rng, ratios = np.random.default_rng(seed), []
    peers = "RobustScaler + PCA", "StandardScaler + PCA"
    header("Random shape", "k", "Rankfold", *peers, "Times that of a tenth of the rows")
    for _ in range(30):
        columns = int(10 ** rng.uniform(1, 3.7))
        rows = max(int(10 ** rng.uniform(6, 7.3)) // columns, 50)
        kind, dtype = rng.choice(["factors", "power law"]), rng.choice([np.float32, np.float64])
        gaps, categories = rng.choice([0, 0, 0.01, 0.1]), rng.choice([0, 0, 0, 5])
        if kind == "factors":
            table = Process(columns, int(rng.integers(2, min(columns // 3, 30))))(rows).astype(
                dtype
            )
        else:
            table = embeddings(rows, columns, rng, dtype=dtype)
        table[rng.random(table.shape) < gaps] = np.nan
        title = f"{rows:,} x {columns:,}, {kind}, {dtype.__name__}, {gaps:.0%} gaps"
        title += f", {categories} categories" * bool(categories)
        table = with_categories(table, categories, rng) if categories else table
        ours, theirs = compare_fit(title, table, repeats=1, tenth=True)
        ratios.append(theirs / ours)
    spread = ", ".join(f"{each:.1f}x" for each in np.quantile(ratios, [0, 0.5, 1]))
    row("least, median and most", "", "", spread, "", "")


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
    row("its default (one run)", duration(ours), duration(default), faster(ours, default))
    times = duration(ours), duration(times[fastest]), faster(ours, times[fastest])
    row(f"its fastest ({fastest})", *times)


def compare_transform(title, fitted, given):
    cells = np.asarray(given)
    product = partial(np.matmul, cells, fitted[0].components_.T.astype(cells.dtype))
    works = (*(partial(each.transform, given) for each in fitted), product)
    ours, theirs, bare = medians(*works, repeats=5, pause=0.2 * (len(cells) > 1))
    row(title, duration(ours), f"{duration(theirs)}, {theirs / ours:.1f}x", duration(bare))


def applying():
    header("transform", "Rankfold", "RobustScaler + PCA", "The bare product")
    process = Process(100)
    training, batch, gapped = process(20_000), process(1_000_000), process(1_000_000, 0.05)
    frame = pd.DataFrame(batch).rename(columns=str)
    for title, given in {
        "1,000,000 x 100": batch,
        "the same, a DataFrame": frame,
        "the same, float32": batch.astype(np.float32),
        "the same, 5% gaps": gapped,
        "one row": batch[:1],
        "one row, a DataFrame": frame[:1],
    }.items():
        named = isinstance(given, pd.DataFrame)
        table = pd.DataFrame(training, columns=frame.columns) if named else training
        fitted = Reducer().fit(table), peer(10, given).fit(table)
        compare_transform(title, fitted, given)
    vectors = embeddings(60_000, 768, np.random.default_rng(0))
    reducer = Reducer().fit(vectors)
    fitted = reducer, peer(reducer.n_components_, vectors).fit(vectors)
    compare_transform("embeddings, 60,000 x 768 float32", fitted, vectors)

    header("Other calls, 100 columns", "Time", "Extra MB")
    reducer = Reducer().fit(training)
    for title, work in {
        "diagnose, 1,000,000 rows": partial(reducer.diagnose, batch),
        "drift, 1,000,000 rows": partial(reducer.drift, batch),
        "contributions, 100,000 rows": partial(reducer.contributions, batch[:100_000]),
        "bootstrap, 1,000,000 rows": partial(Reducer().fit(batch).bootstrap, batch),
        "partial_fit, 100,000 rows": partial(reducer.partial_fit, batch[:100_000]),
    }.items():
        row(title, duration(medians(work)[0]), f"{extra_megabytes(work):,.0f}")


PARTS = {"fit": fitting, "k": choosing, "apply": applying, "supervised": supervised}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--sweep", type=int, metavar="SEED", help="thirty random shapes instead")
    chosen = parser.parse_args(arguments)
    only = chosen.only
    warnings.simplefilter("ignore")
    if chosen.sweep is not None:
        sweep(chosen.sweep)
        return
    for part in [PARTS[only]] if only else PARTS.values():
        part()
