"""Row alarms: false ones, missed ones, and who gets the blame."""

from collections.abc import Sequence

import numpy as np

from benchmarks.measuring import header, row
from benchmarks.tables import DATA, KINDS, PLANT_FAULT_START, PLANT_FAULTS, Process, plant
from rankfold import Reducer

SEEDS = range(10)


def tennessee_eastman():
    header("Tennessee Eastman", "k", "T2 limit", "Q limit", "False alarms", "Faulty rows missed")
    faults = np.vstack([plant(f"d{fault:02}_te")[PLANT_FAULT_START:] for fault in PLANT_FAULTS])
    textbook = Reducer(11, scaling="standard", limits="textbook")
    for title, reducer in {"defaults": Reducer(), "textbook": textbook}.items():
        limits = reducer.fit(plant("d00")).limits_
        shares = (
            reducer.diagnose(plant("d00_te")).alarm.mean(),
            1 - reducer.diagnose(faults).alarm.mean(),
        )
        cells = f"{limits.t2:.3f}", f"{limits.q:.3f}", *(f"{share:.1%}" for share in shares)
        row(title, reducer.n_components_, *cells)


def false_alarms():
    header("False alarms %: mean (least to most) of ten tables", *KINDS)
    for rows, columns, gaps in (
        (5000, 30, 0),
        (5000, 30, 0.1),
        (500, 30, 0),
        (500, 30, 0.1),
        (100, 300, 0),
    ):
        cells = []
        for kind in KINDS:
            rates = [
                100
                * Reducer().fit(process(rows, gaps)).diagnose(process(20_000, gaps)).alarm.mean()
                for process in (Process(columns, 4, kind, seed) for seed in SEEDS)
            ]
            cells.append(f"{np.mean(rates):.2f} ({min(rates):.2f} to {max(rates):.2f})")
        row(f"{rows:,} x {columns}, {gaps:.0%} gaps", *cells)


def blame():
    header("Fault in one of 30 columns: blamed on it", *KINDS)
    for size in (3, 5, 10):
        cells = []
        for kind in KINDS:
            process = Process(30, 4, kind)
            table, batch = process(5000), process(5000)
            faulty = process.rng.integers(30, size=len(batch))
            signs = process.rng.choice([-1, 1], len(batch))
            batch[np.arange(len(batch)), faulty] += size * signs * table.std(axis=0)[faulty]
            blamed = Reducer().fit(table).contributions(batch).to_numpy().argmax(axis=1)
            cells.append(f"{np.mean(blamed == faulty):.1%}")
        row(f"{size} standard deviations", *cells)


def main(arguments: Sequence[str]) -> None:
    if DATA.is_dir():
        tennessee_eastman()
    false_alarms()
    blame()
