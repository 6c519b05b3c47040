"""What the features are worth to a classifier: balanced accuracy in 5-fold cross-validation."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.measuring import header, row, seconds
from benchmarks.tables import PLANT_FAULT_START, PLANT_FAULTS, plant, real_tables
from rankfold import Reducer
from rankfold.core.model.scaler import NO_CLIP

COMPARED = ["Rankfold", "same k", "95%", "all columns"]
POLICIES = ["Rankfold", "left alone", "estimated"]


def labelled_tables():
    names = ("iris", "wine", "breast_cancer", "digits")
    tables = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}
    real = real_tables()
    if real:
        real["red wine"] = real["red wine"].drop_duplicates()  # or test rows would be seen before
        for name in ("red wine", "gasoline", "SECOM"):
            values = real[name].to_numpy(float)
            label = values[:, -1]
            tables[name] = values[:, :-1], label > (5 if name == "red wine" else np.median(label))
        runs = [plant(f"d{fault:02}_te")[PLANT_FAULT_START::3] for fault in (0, *PLANT_FAULTS)]
        tables["Tennessee Eastman"] = np.vstack(runs), np.repeat(range(len(runs)), len(runs[0]))
    return tables


def spiked(table, rng):
    """One cell in 200 is thrown off by 20 to 200 standard deviations."""
    sizes = rng.uniform(20, 200, table.shape) * rng.choice([-1, 1], table.shape)
    return table + (rng.random(table.shape) < 0.005) * sizes * np.nanstd(table, axis=0)


def spikes_estimated(model, table):
    table, units = table.copy(), model.units
    far = units.in_tails(units.deviations(table), np.arange(len(units.unit))) > model.limits.spike
    table[:, units.used] = np.where(far, np.nan, table[:, units.used])
    return np.nan_to_num(model.transform(table))


def reductions(training):
    def peer(*last):
        steps = SimpleImputer(strategy="median"), StandardScaler(), *last
        return make_pipeline(*steps).fit(training).transform

    model = Reducer().fit(training)._fit.model
    return {
        "Rankfold": model.transform,
        "left alone": replace(model, clip=NO_CLIP).transform,
        "estimated": partial(spikes_estimated, model),
        "same k": peer(PCA(model.n_components, svd_solver="full")),
        "95%": peer(PCA(0.95)),
        "all columns": peer(),
    }


def trials(name, table, labels):
    rng = np.random.default_rng(0)
    splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(table, labels)
    for fit, test in splits:
        for dirty in (False, True):
            training = spiked(table[fit], rng) if dirty else table[fit]
            tests = {"clean": table[test]}
            if dirty:
                tests = {
                    "spikes in training": table[test],
                    "spikes in both": spiked(table[test], rng),
                }
            for method, transform in reductions(training).items():
                features = transform(training)
                learner = LogisticRegression(max_iter=500, class_weight="balanced")
                classifier = make_pipeline(StandardScaler(), learner)
                taken = seconds(partial(classifier.fit, features, labels[fit]))
                for case, rows in tests.items():
                    score = balanced_accuracy_score(
                        labels[test], classifier.predict(transform(rows))
                    )
                    yield name, case, method, 100 * score, features.shape[1], taken


def main(arguments: Sequence[str]) -> None:
    warnings.simplefilter("ignore")
    # On fits this small, waking BLAS threads would take longer than the work.
    with threadpool_limits(1):
        found = pd.DataFrame(
            (trial for name, table in labelled_tables().items() for trial in trials(name, *table)),
            columns=["table", "case", "method", "accuracy", "features", "seconds"],
        )
    means = found.groupby(["case", "table", "method"], sort=False).mean().unstack(sort=False)
    for case in ("clean", "spikes in training"):
        part = means.loc[case]
        header(f"Accuracy % (features, classifier's training time saved), {case}", *COMPARED)
        for name, each in part.iterrows():
            saved = 1 - each["seconds"] / each["seconds"]["all columns"]
            columns = each["accuracy"][COMPARED], each["features"][COMPARED], saved[COMPARED]
            cells = map("{:.1f} ({:.0f}, {:.0%})".format, *columns)
            row(name, *cells)
        row("mean", *part["accuracy"][COMPARED].mean().round(1))
    header("Mean accuracy % when an extreme cell is", "clipped", *POLICIES[1:])
    for case, part in means["accuracy"].groupby("case", sort=False):
        row(case, *part[POLICIES].mean().round(1))
