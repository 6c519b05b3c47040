"""The choice of k, the estimates of gaps, and the coverage of the bootstrap."""

import runpy
import warnings
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import header, row
from benchmarks.tables import SHARED, Process, plant, real_tables
from rankfold import Reducer
from rankfold.core.selection import shared_rank

OTHER_SHAPES = ((300, 30, 2), (1_000, 300, 10), (60, 400, 3), (10_000, 12, 3), (800, 70, 12))
RULES = ("cv", "shared", "parallel", "elbow", "kaiser", "95%")


def with_total(table):
    """A gross error goes into the total as it would in a spreadsheet."""
    return np.column_stack([table, table.sum(axis=1)])


def planted_rank(cases):
    rng = np.random.default_rng(0)
    header(
        "Exact k",
        "Tables",
        "shared",
        "with a total",
        "cv",
        "cv keeps independent columns",
        *RULES[2:],
    )
    for title, tables, gaps in (
        ("standard shapes, three seeds", (case for seed in range(3) for case in cases(seed)), 0),
        ("three further seeds", (case for seed in range(101, 104) for case in cases(seed)), 0),
        ("five other shapes", cases(104, OTHER_SHAPES), 0),
        ("standard shapes, 15% of cells hidden", cases(105), 0.15),
    ):
        found = []
        for family, table, rank in tables:
            totalled = with_total(table)
            totalled[rng.random(totalled.shape) < gaps] = np.nan
            selection = Reducer().fit(totalled[:, :-1]).selection_
            alone = family in ("pairs", "bystanders")
            found.append(
                [
                    selection.shared == rank,
                    Reducer("shared").fit(totalled).n_components_ == rank,
                    np.nan if alone else selection.k == rank,
                    selection.represented.min() > 0.5 if alone else np.nan,
                    *(selection.rules[rule] == rank for rule in RULES[2:]),
                ]
            )
        row(title, len(found), *(f"{share:.1%}" for share in np.nanmean(found, axis=0)))


def safeguards():
    """Each on the tables that it is there for, and then switched off."""

    def walks(seed):
        return np.random.default_rng(seed).normal(size=(600, 12)).cumsum(axis=0)

    trials = {
        "a total is set aside; 500 x 13 of rank 3, and its total": (
            lambda seed: with_total(Process(13, 3, seed=seed)(500)),
            3,
            "_DERIVED",
            1e-300,
        ),
        "the noise edge; 400 x 30 of rank 3, 40% gaps": (
            lambda seed: Process(30, 3, seed=seed)(400, 0.4),
            3,
            "noise_edge",
            lambda *_: 1,
        ),
        "steps must correlate; 12 independent random walks": (walks, 0, "_WANDERING", 1),
    }
    header("Exact shared rank, 40 tables each", "With the safeguard", "Without")
    for title, (make, rank, name, off) in trials.items():
        shares = []
        for value in (getattr(shared_rank, name), off):
            with patch.object(shared_rank, name, value):
                ranks = [Reducer().fit(make(seed)).selection_.shared for seed in range(40)]
            shares.append(f"{ranks.count(rank) / 40:.0%}")
        row(title, *shares)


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
    if (source := SHARED / "cases" / "planted_rank.py").exists():
        planted_rank(runpy.run_path(str(source))["cases"])
    else:
        print("The planted-rank cases are not on this machine; skipping them.")
    safeguards()
    real_choices()
    gaps()
    coverage()
