"""What the features are worth to a model downstream, and whether retrains keep them."""

import argparse
import runpy
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.measuring import header, row
from benchmarks.tables import SHARED
from rankfold import Reducer
from rankfold.config.settings import Promotion
from rankfold.core import training
from rankfold.core.fit.options import FitOptions
from rankfold.core.model.inputs import InputSchema
from rankfold.core.stability.promotion import Incumbent, align, judge
from rankfold.engines import ArrayTable

# Further tables from the same source: package, item, label.
FURTHER_TABLES = {
    "credit": ("modeldata", "credit_data", "Status"),
    "concrete": ("modeldata", "concrete", "compressive_strength"),
    "boston": ("MASS", "Boston", "medv"),
    "caravan": ("ISLR", "Caravan", "Purchase"),
    "dementia": ("modeldata", "ad_data", "Class"),
    "jobs": ("modeldata", "hpc_data", "class"),
    "telecom": ("modeldata", "wa_churn", "churn"),
    "spam": ("DAAG", "spam7", "yesno"),
}
ENCODER = "Xenova/all-MiniLM-L6-v2"


class Spiked:
    """Trains on a table in which one number in 200 is off by 20 to 200 standard deviations."""

    def __init__(self, make):
        self.reducer = make()

    def fit(self, table, label):
        self.table, rng = table.copy(), np.random.default_rng(0)
        for name, cells in table.select_dtypes("number").items():
            sizes = rng.uniform(20, 200, len(cells)) * rng.choice([-1, 1], len(cells))
            self.table[name] = cells + (rng.random(len(cells)) < 0.005) * sizes * cells.std()
        self.reducer.fit(self.table, label)
        return self

    def transform(self, table):
        return self.reducer.transform(self.table if table.index.equals(self.table.index) else table)


def scores(cases, tables):
    peer, supervised = partial(cases["peer"], 0.95), partial(Reducer, supervised=True)
    trials = {
        "Rankfold": (Reducer, False),
        "95%": (peer, False),
        "supervised": (supervised, False),
        "all columns": (partial(cases["peer"], None), False),
        "trees: Rankfold": (Reducer, True),
        "trees: 95%": (peer, True),
        "trees: supervised": (supervised, True),
        "spiked: Rankfold": (partial(Spiked, Reducer), False),
        "spiked: 95%": (partial(Spiked, peer), False),
    }
    header("Score (features)", *trials)
    for group in tables:
        found = []
        for name, table in group.items():
            found.append([cases["score"](make, *table, trees) for make, trees in trials.values()])
            row(name, *(f"{score:.1f} ({count:.0f})" for score, count in found[-1]))
        means, medians = np.mean(found, axis=0)[:, 0], np.median(found, axis=0)[:, 1]
        row("**mean (median)**", *map("**{:.1f}** ({:.0f})".format, means, medians))


def values_of(inputs, table):
    return inputs.values_of(table, np.ones(len(inputs.columns), dtype=bool))


def retrain(champion, table):
    inputs, options = InputSchema.infer(table), FitOptions()
    statistics, history = training.summarize_history(
        ArrayTable(values_of(inputs, table)), inputs, options
    )
    fit = training.fit_model(statistics, training.choose_k(statistics, options), options, history)
    if not champion:
        return fit, True
    incumbent, sample = Incumbent(1, champion), statistics.sample
    fit = align(fit, incumbent, sample, Promotion())
    return fit, judge(fit, incumbent, sample, Promotion()).promoted


def loss(old, new, table, label, seen, unseen):
    """Points that a model trained on the old features loses on the new."""

    def features(fit, rows):
        return np.nan_to_num(fit.model.transform(values_of(fit.model.inputs, table.iloc[rows])))

    is_amount = label.dtype.kind == "f"
    model = RidgeCV() if is_amount else LogisticRegression(max_iter=300)
    model.fit(features(old, seen), label.iloc[seen])

    def score(fit):
        rows, truth = features(fit, unseen), label.iloc[unseen]
        if is_amount:
            return r2_score(truth, model.predict(rows))
        return roc_auc_score(truth, model.predict_proba(rows)[:, 1])

    return 100 * (score(old) - score(new))


def retrains(tables):
    promoted, losses, swapped, rescaled = [], [], [], []
    for table, label in tables.values():
        # Measurements, and not flags: where nearly every cell is zero, a unit shows in none.
        numbers = table.select_dtypes("number")
        measured = numbers.columns[
            numbers.apply(lambda cells: cells.value_counts().max()) < 0.9 * len(table)
        ]
        for seed in range(3):
            rng = np.random.default_rng(seed)
            first, second = np.array_split(rng.permutation(len(table)), 2)
            champion, later = retrain(None, table.iloc[first])[0], table.iloc[second]
            fit, is_promoted = retrain(champion, later)
            promoted.append(is_promoted)
            if is_promoted:
                losses.append(loss(champion, fit, table, label, first, second))
            one, other = rng.choice(measured, 2, replace=False)
            swapped.append(
                retrain(champion, later.assign(**{one: later[other], other: later[one]}))[1]
            )
            rescaled.append(retrain(champion, later.assign(**{one: later[one] * 2.54}))[1])
    header("Retrains on random halves", "Promoted", "Worst loss downstream")
    row("nothing changed", f"{sum(promoted)} of {len(promoted)}", f"{max(losses):.2f} points")
    row("two columns swapped", f"{sum(swapped)} of {len(swapped)}", "")
    row("one column times 2.54", f"{sum(rescaled)} of {len(rescaled)}", "")


def sentence_embeddings():
    """Of the sentences in Python's and scikit-learn's own documentation."""
    import inspect
    import re
    from pydoc_data.topics import topics

    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from sklearn.utils import all_estimators
    from tokenizers import Tokenizer

    text = " ".join(
        [*topics.values(), *(inspect.getdoc(each) or "" for _, each in all_estimators())]
    )
    found = re.findall(r"[A-Z][\w ,'()-]{40,200}\.", " ".join(text.split()))
    sentences = np.random.default_rng(0).permutation(sorted(set(found)))[:5000].tolist()
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    session = InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"))
    vectors = []
    for sentence in sentences:
        ids = np.array([encode(sentence).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def neighbours(vectors, queries=1000):
    distances = (
        np.square(vectors).sum(axis=1)[queries:] - 2 * vectors[:queries] @ vectors[queries:].T
    )
    return np.argpartition(distances, 10)[:, :10]


def embeddings():
    vectors = sentence_embeddings()
    frame, truth = pd.DataFrame({"embedding": list(vectors)}), neighbours(vectors)

    def recall(features):
        return (
            f"{100 * (neighbours(features)[:, :, None] == truth[:, None]).any(axis=2).mean():.2f}"
        )

    header(
        f"Recall@10 in %, {len(vectors):,} sentences x {vectors.shape[1]}", "k", "Rankfold", "PCA"
    )
    for rule in ("cv", 128, 64, 32):
        reducer = Reducer(rule).fit(frame[1000:])
        peer = PCA(reducer.n_components_, svd_solver="full").fit(vectors[1000:])
        row(
            rule,
            reducer.n_components_,
            recall(reducer.transform(frame)),
            recall(peer.transform(vectors)),
        )


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("scores", "retrains", "embeddings"))
    only, source = parser.parse_args(arguments).only, SHARED / "cases" / "labelled.py"
    warnings.simplefilter("ignore")
    if only in (None, "embeddings"):
        embeddings()
    if not source.exists():
        print("The labelled tables are not on this machine; skipping them.")
        return
    cases = runpy.run_path(str(source))
    further = {name: cases["Recipe"](*recipe) for name, recipe in FURTHER_TABLES.items()}
    tables = [
        {name: cases["load"](each) for name, each in group.items()}
        for group in (cases["TABLES"], further)
    ]
    # On fits this small, waking threads would take longer than the work.
    with threadpool_limits(1):
        if only in (None, "scores"):
            scores(cases, tables)
        if only in (None, "retrains"):
            retrains(tables[0])
