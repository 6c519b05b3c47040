"""The facts of a run, made without Prefect, MLflow or Great Expectations."""

from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from rankfold.config.input import InputSettings
from rankfold.config.settings import Settings
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.target import Target
from rankfold.core.monitoring.drift import assess
from rankfold.core.monitoring.trace import Trace
from rankfold.core.stability.bootstrap import bootstrap
from rankfold.core.stability.promotion import Decision
from rankfold.core.stats.chunks import Chunk
from rankfold.core.stats.sampling import draw
from rankfold.core.training import choose_k, fit_model, summarize_history
from rankfold.report import ScoringFacts, TrainingFacts
from rankfold.tables import open_table
from rankfold.tables.monitoring.order import plan_of
from rankfold.tables.monitoring.scoring import score_and_write
from rankfold.tables.sources.frames import Frame
from rankfold.validation import Checked, Result


def planted(rows, columns, rank=3, seed=0):
    """Tables of one width and rank come from one population, whatever the seed."""
    mixing = np.random.default_rng(0).normal(size=(rank, columns))
    rng = np.random.default_rng(seed + 1)
    return rng.normal(size=(rows, rank)) @ mixing + 0.3 * rng.normal(size=(rows, columns))


def checked_of(values, names=None, carried=None, layout=None, reserved=None, **settings):
    """`values` is an array, a frame or a path."""
    if isinstance(values, np.ndarray):
        names = names or (layout and layout.features) or [f"x{at}" for at in range(values.shape[1])]
        values = pd.DataFrame(values, columns=names).assign(**carried or {})
        settings["keep"] = tuple(carried or ())
    source = Frame(values) if isinstance(values, pd.DataFrame) else str(values)
    dataset = open_table(source, InputSettings(**settings), layout=layout, reserved=reserved)
    return Checked(dataset, None, Result(dataset.rows, ()))


def training_of(values, names=None, carried=None, settings=None, target=None, **options):
    reserved = {"target": target} if target else {}
    checked = checked_of(values, names, carried, reserved=reserved, **settings or {})
    dataset, options = checked.dataset, FitOptions(**options)
    label = target and Target(target, dataset.target(target), dataset.layout.classes)
    plan = plan_of(dataset, Settings())
    table, inputs = dataset.numbers, dataset.inputs
    statistics, history = summarize_history(table, inputs, options, None, label, plan)
    fit = fit_model(statistics, choose_k(statistics, options), options, history)
    stability = None if target else bootstrap(fit, statistics.sample)
    decision = Decision(True, "it is the first")
    return TrainingFacts("plant", 1, checked, fit, statistics.sample, stability, decision)


def trace_of(model, values, chunk_rows=50_000):
    rows = values.shape[0]
    chunks = (Chunk(at, values[at : at + chunk_rows]) for at in range(0, rows, chunk_rows))
    traces = (
        Trace.of(model, chunk, model.monitor.diagnose(chunk.values), rows) for chunk in chunks
    )
    return reduce(Trace.merged, traces)


def scoring_of(training, values, carried=None):
    model, baseline = training.fit.model, training.fit.calibration.baseline
    checked = checked_of(values, None, carried, training.checked.dataset.layout)
    with TemporaryDirectory() as folder:
        output = Path(folder, "scored.parquet")
        watched = score_and_write(checked.dataset, model, 1, Settings(), output, lambda _: ())
    trace, findings, in_order = watched.trace, watched.findings, bool(watched.timeline)
    drift = assess(model, baseline, draw(checked.dataset.numbers), trace.alarms)
    facts = "monday", model, trace, drift, baseline.false_alarm_rate, (), findings, in_order
    return ScoringFacts("plant", 1, checked, *facts)
