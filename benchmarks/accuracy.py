"""The choice of k, the estimates of gaps, and the coverage of the bootstrap."""

import runpy
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.measuring import header, row
from benchmarks.tables import SHARED, Process, plant, real_tables
from rankfold import Reducer

OTHER_SHAPES = ((300, 30, 2), (1_000, 300, 10), (60, 400, 3), (10_000, 12, 3), (800, 70, 12))
RULES = ("cv", "parallel", "elbow", "kaiser", "95%")


def planted_rank():
    source = SHARED / "cases" / "planted_rank.py"
    if not source.exists():
        print("The planted-rank cases are not on this machine; skipping them.")
        return
    cases = runpy.run_path(str(source))["cases"]
    rng = np.random.default_rng(0)
    header("Exact k", "Tables", *RULES, "Worst family under cv")
    for title, tables, gaps in (
        ("standard shapes, three seeds", (case for seed in range(3) for case in cases(seed)), 0),
        ("three further seeds", (case for seed in range(101, 104) for case in cases(seed)), 0),
        ("five other shapes", cases(104, OTHER_SHAPES), 0),
        ("standard shapes, 15% of cells hidden", cases(105), 0.15),
    ):
        found = []
        for family, table, rank in tables:
            table[rng.random(table.shape) < gaps] = np.nan
            rules = Reducer().fit(table).selection_.rules
            found.append({"family": family} | {rule: rules[rule] == rank for rule in RULES})
        exact = pd.DataFrame(found).set_index("family")
        families = exact.groupby("family").cv.mean()
        shares = [f"{share:.1%}" for share in exact.mean()]
        row(title, len(exact), *shares, f"{families.idxmin()}, {families.min():.0%}")


def real_choices():
    tables = real_tables()
    if not tables:
        return
    header("k on real tables", *RULES, "Variance kept", "Largest column's share of pc1")
    tables = {
        name: each if name == "Treasury" else each.iloc[:, :-1] for name, each in tables.items()
    }
    for name, table in (tables | {"Tennessee Eastman": plant("d00")}).items():
        reducer = Reducer().fit(table)
        shares = reducer.explained_variance_ratio_.sum(), np.square(reducer.components_[0]).max()
        row(name, *map(reducer.selection_.rules.get, RULES), *(f"{share:.0%}" for share in shares))


def gaps():
    """The best possible fill is the conditional mean under the true covariance."""
    header("15% of cells hidden: closer than median filling", "Rankfold", "Best possible")
    for rows, columns, noise in (
        (1000, 20, 0.25),
        (1000, 20, 1),
        (80, 200, 0.5),
        (20_000, 60, 0.5),
    ):
        process = Process(columns, 4)
        process.loadings /= noise
        table = process(rows)
        truth = Reducer(4).fit_transform(table)
        hidden = process.rng.random(table.shape) < 0.15
        precision = np.linalg.inv(process.loadings.T @ process.loadings + np.eye(columns))
        best = np.where(hidden, 0, table / process.units)
        for cells, gap in zip(best, hidden, strict=True):
            cells[gap] = -np.linalg.solve(precision[np.ix_(gap, gap)], precision[gap] @ cells)
        table[hidden] = np.nan
        errors = []
        for given in (np.where(hidden, np.nanmedian(table, axis=0), table), table, best):
            scores = Reducer(4).fit_transform(given)
            errors.append(np.linalg.norm(truth - scores @ np.linalg.lstsq(scores, truth)[0]))
        ratios = (f"{errors[0] / error:.1f}x" for error in errors[1:])
        row(f"{rows:,} x {columns}, noise {noise / 2:.0%} of the signal", *ratios)


def coverage():
    header("95% intervals, 200 tables each", "Loadings covered", "Variances covered")
    for scaling, rows, columns in (
        ("robust", 300, 12),
        ("robust", 2000, 60),
        ("standard", 300, 12),
        ("standard", 2000, 60),
        ("none", 1000, 30),
    ):
        process = Process(columns, 3, seed=5)
        process.loadings *= [[1.3], [1], [0.8]]
        process.units[:] = 1
        covariance = process.loadings.T @ process.loadings + np.eye(columns)
        deviations = np.sqrt(covariance.diagonal())
        scales = {"robust": 1.349 * deviations, "standard": deviations, "none": process.units}[
            scaling
        ]
        values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        values, vectors = values[:-4:-1], vectors[:, :-4:-1].T
        covered = []
        for _ in range(200):
            table = process(rows)
            reducer = Reducer(3, scaling=scaling).fit(table)
            found = reducer.bootstrap(table)
            truth = vectors * np.sign((vectors * reducer.components_).sum(axis=1, keepdims=True))
            loadings = (found.loading_low <= truth) & (truth <= found.loading_high)
            variances = (found.variance_low <= values) & (values <= found.variance_high)
            covered.append([loadings.mean(), variances.mean()])
        row(
            f"{scaling}, {rows:,} x {columns}",
            *(f"{each:.1%}" for each in np.mean(covered, axis=0)),
        )


def main(arguments: Sequence[str]) -> None:
    warnings.simplefilter("ignore", UserWarning)
    planted_rank()
    real_choices()
    gaps()
    coverage()
