"""Alarms: false ones, missed ones, who gets the blame, and how they stand up to real history.

Name some of the functions below as arguments to run only those.
"""

import time
import timeit
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.measuring import header, row
from benchmarks.tables import DATA, KINDS, PLANT_FAULT_START, PLANT_FAULTS, SHARED, Process, plant
from rankfold import Reducer

SEEDS = range(10)
SKAB_TRAINING_ROWS = 400
UNFAULTED = {
    DATA / "iris.data": {},
    DATA / "uci-secom.csv.zip": {"exclude": ["Pass/Fail"]},
    DATA / "daily-treasury-rates.csv": {},
    DATA / "gasoline.csv": {},
    DATA / "AirQualityUCI.csv": {"missing_values": ["-200"]},
    DATA / "age_cp949.csv": {},
    DATA / "seoul_cp949.csv": {},
    DATA / "kamyr-digester.csv": {},
    DATA / "winequality-red.csv": {},
    DATA / "tenx_v3_matrix.mtx.gz": {},
    DATA / "tennessee_eastman" / "d00_te.dat": {},
    SHARED / "cases" / "files" / "rare_flags_self_drift.csv.gz": {},
}


def faults():
    return [plant(f"d{fault:02}_te") for fault in PLANT_FAULTS]


def detection(reducer, runs):
    """The share of each run's faulty rows that raise an alarm."""
    return np.array([reducer.diagnose(run).alarm[PLANT_FAULT_START:].mean() for run in runs])


def tennessee_eastman():
    titles = (
        "k",
        "T2 limit",
        "Q limit",
        "False alarms",
        "Faulty rows missed",
        "Events in each fault",
    )
    header("Tennessee Eastman", *titles)
    runs = faults()
    for title, reducer in {
        "defaults": Reducer(),
        "in time order": Reducer(time_order=True),
        "textbook": Reducer(11, scaling="standard", limits="textbook"),
    }.items():
        limits = reducer.fit(plant("d00")).limits_
        shares = reducer.diagnose(plant("d00_te")).alarm.mean(), 1 - detection(reducer, runs).mean()
        cells = f"{limits.t2:.3f}", f"{limits.q:.3f}", *(f"{share:.1%}" for share in shares)
        events = [str((reducer.events(run).end >= PLANT_FAULT_START).sum()) for run in runs]
        row(title, reducer.n_components_, *cells, " ".join(events))


def short_history():
    header("Training rows", "Fault 5 found", "All faults found", "False alarms")
    runs, history = faults(), plant("d00_te")
    for rows in (100, 150, 200, 259, 260, 400, 519, 520):
        reducer = Reducer().fit(history[:rows])
        found, false = detection(reducer, runs), reducer.diagnose(plant("d00")).alarm.mean()
        row(rows, f"{found[PLANT_FAULTS.index(5)]:.1%}", f"{found.mean():.1%}", f"{false:.1%}")


def skab():
    header("SKAB", "Runs", "F1", "False alarms", "Missed")
    runs = [pd.read_csv(file, sep=";") for file in sorted((DATA / "skab").glob("*.csv"))]
    faulty = np.concatenate([run.anomaly[SKAB_TRAINING_ROWS:] > 0 for run in runs])
    for title, time_order in {"defaults": False, "in time order": True}.items():
        alarms = []
        for run in runs:
            sensors = run.drop(columns=["datetime", "anomaly", "changepoint"])
            reducer = Reducer(time_order=time_order).fit(sensors[:SKAB_TRAINING_ROWS])
            alarms.append(reducer.diagnose(sensors[SKAB_TRAINING_ROWS:]).alarm)
        alarm = np.concatenate(alarms)
        f1 = 2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum())
        shares = alarm[~faulty].mean(), 1 - alarm[faulty].mean()
        row(title, len(runs), f"{f1:.3f}", *(f"{share:.1%}" for share in shares))


def spoiled_history():
    """Each upset is tried at two places. Given: the least detection, and the most false alarms."""
    history, runs, shares = plant("d00_te"), faults(), (0.03, 0.08, 0.15)
    noise = np.random.default_rng(0).normal(size=history.shape) * history.std(axis=0) / 10
    upsets = {
        f"fault {n}": run[PLANT_FAULT_START:] for n, run in zip(PLANT_FAULTS, runs, strict=True)
    }
    for time_order in (False, True):
        clean = detection(Reducer(time_order=time_order).fit(history), runs).mean()
        title = f"Found, {'in time order' if time_order else 'defaults'} (clean: {clean:.1%})"
        header(title, *(f"{share:.0%} of the history" for share in shares))
        for name, upset in (upsets | {"shutdown": noise}).items():
            cells = []
            for rows in (round(share * len(history)) for share in shares):
                found, false = [], []
                for first in (200, 600):
                    spoiled = history.copy()
                    spoiled[first : first + rows] = upset[:rows]
                    reducer = Reducer(time_order=time_order).fit(spoiled)
                    found.append(detection(reducer, runs).mean())
                    false.append(reducer.diagnose(plant("d00")).alarm.mean())
                cells.append(f"{min(found):.1%} ({max(false):.1%} false)")
            row(name, *cells)


def scattered_rows():
    """The first rows of a fault, at random places in the history."""
    history, runs, shares = plant("d00_te"), faults(), (0.03, 0.08, 0.15)
    places = np.random.default_rng(0).permutation(len(history))
    for time_order in (False, True):
        clean = detection(Reducer(time_order=time_order).fit(history), runs).mean()
        title = f"Found, {'in time order' if time_order else 'defaults'} (clean: {clean:.1%})"
        header(title, *(f"{share:.0%} scattered" for share in shares))
        for fault, run in zip(PLANT_FAULTS, runs, strict=True):
            cells = []
            for rows in (round(share * len(history)) for share in shares):
                spoiled = history.copy()
                spoiled[places[:rows]] = run[PLANT_FAULT_START:][:rows]
                reducer = Reducer(time_order=time_order).fit(spoiled)
                false = reducer.diagnose(plant("d00")).alarm.mean()
                cells.append(f"{detection(reducer, runs).mean():.1%} ({false:.1%} false)")
            row(f"fault {fault}", *cells)


def own_rows():
    """As the command does it, but without Prefect and MLflow."""
    from rankfold.config.settings import Settings
    from rankfold.core import training
    from rankfold.core.monitoring.drift import assess
    from rankfold.core.monitoring.subset import rows_at
    from rankfold.core.monitoring.time_order.batches import follow
    from rankfold.core.stats.sampling import draw
    from rankfold.engines import Threads
    from rankfold.tables import open_table
    from rankfold.tables.monitoring.order import plan_of

    titles = "Time order", "Periods", "Rows set aside", "Alarms outside them", "Bad readings"
    header("Scored with its own model", *titles, "Verdict")
    for file, options in UNFAULTED.items():
        settings = Settings(input=options)
        with open_table(str(file), settings.input, Threads()) as dataset:
            table, plan = dataset.numbers, plan_of(dataset, settings)
            fit = training.fit(table, dataset.inputs, settings.fit, plan=plan)
            monitor = fit.model.monitor
            if monitor.dynamics:
                found = follow(monitor, lambda at, t=table: rows_at(t, at), plan.timeline).diagnosis
            else:
                found = monitor.diagnose(rows_at(table, np.arange(dataset.rows)))
            drift = assess(fit.model, fit.calibration.baseline, draw(table), found.alarm.sum())
        aside = np.zeros(len(found.alarm), bool)
        for period in fit.periods:
            first, last = sorted((period.first_row, period.last_row))
            aside[first : last + 1] = True
        aside[fit.calibration.strays] = True
        shares = aside.mean(), found.alarm[~aside].mean(), found.bad.astype(bool).mean()
        cells = (f"{share:.1%}" for share in shares)
        row(file.name, "yes" if monitor.dynamics else "no", len(fit.periods), *cells, drift.verdict)


def clean_history():
    header("Clean histories of 20 with a period set aside", *KINDS)
    for rows, columns in ((300, 8), (1000, 30), (10_000, 10)):
        cells = [
            sum(
                bool(Reducer(time_order=True).fit(Process(columns, 4, kind, seed)(rows)).periods_)
                for seed in range(20)
            )
            for kind in KINDS
        ]
        row(f"{rows:,} x {columns}", *cells)


def frozen_sensors():
    header(
        "Frozen from row 300", "Sensors", "Named within 30 rows", "Healthy rows with a bad reading"
    )
    run = pd.read_csv(DATA / "skab" / "valve1_0.csv", sep=";").iloc[:, 1:9].to_numpy()
    for title, history, later in (
        ("Tennessee Eastman", plant("d00"), plant("d00_te")),
        ("SKAB", run[:400], run[:400]),
    ):
        reducer, named = Reducer(time_order=True).fit(history), 0
        for column in range(later.shape[1]):
            batch = later[:330].copy()
            batch[300:, column] = batch[300, column]
            named += f"x{column} (frozen)" in reducer.diagnose(batch).bad_readings.iloc[-1]
        row(
            title,
            later.shape[1],
            named,
            f"{(reducer.diagnose(later).bad_readings != '').mean():.1%}",
        )


def time_order_cost():
    header("Time in time order, as a multiple of that without", "Features and alarms", "Alarms")
    for rows, columns in ((1_000_000, 8), (300_000, 50), (40_000, 400)):
        process = Process(columns, 4, "in time order")
        history, batch = process(5000), process(rows)
        reducers = [Reducer(time_order=each).fit(history) for each in (False, True)]
        features = least_seconds(reducers[0].transform, batch)
        plain, ordered = (least_seconds(reducer.diagnose, batch) for reducer in reducers)
        ratios = (features + ordered) / (features + plain), ordered / plain
        row(f"{rows:,} x {columns}", *(f"{ratio:.2f}" for ratio in ratios))


def least_seconds(function, batch):
    return min(timeit.repeat(lambda: function(batch), timer=time.process_time, repeat=4, number=1))


def false_alarms():
    header("False alarms %: mean (least to most) of ten tables", *KINDS)
    for rows, columns, gaps, time_order in (
        (5000, 30, 0, False),
        (5000, 30, 0.1, False),
        (500, 30, 0, False),
        (500, 30, 0.1, False),
        (200, 30, 0, False),
        (100, 300, 0, False),
        (5000, 30, 0, True),
        (500, 30, 0.1, True),
    ):
        cells = []
        for kind in KINDS:
            rates = []
            for process in (Process(columns, 4, kind, seed) for seed in SEEDS):
                reducer = Reducer(time_order=time_order).fit(process(rows, gaps))
                rates.append(100 * reducer.diagnose(process(20_000, gaps)).alarm.mean())
            cells.append(f"{np.mean(rates):.2f} ({min(rates):.2f} to {max(rates):.2f})")
        row(f"{rows:,} x {columns}, {gaps:.0%} gaps{', time_order' * time_order}", *cells)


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
    real = [tennessee_eastman, short_history, skab, spoiled_history, scattered_rows]
    real += [own_rows, frozen_sensors]
    simulated = [clean_history, false_alarms, blame, time_order_cost]
    warnings.filterwarnings("ignore", category=UserWarning)  # of tables without shared structure
    for part in real * DATA.is_dir() + simulated:
        if part.__name__ in arguments or not arguments:
            part()
