"""The facts of a run, made with the numerical core alone."""

from functools import reduce

import numpy as np
import pyarrow as pa

from rankfold.core.fit.options import FitOptions
from rankfold.core.model.inputs import InputSchema
from rankfold.core.monitoring.drift import assess
from rankfold.core.stability.bootstrap import bootstrap
from rankfold.core.stability.promotion import Decision
from rankfold.core.stats.chunks import Chunk
from rankfold.core.stats.sampling import draw
from rankfold.core.training import choose_k, fit_model, summarize
from rankfold.engines import ArrayTable, Threads
from rankfold.report import Origin, Scoring, Trace, Training


def planted(rows, columns, rank=3, seed=0):
    """Tables of one width and rank come from one population, whatever the seed."""
    mixing = np.random.default_rng(0).normal(size=(rank, columns))
    rng = np.random.default_rng(seed + 1)
    return rng.normal(size=(rows, rank)) @ mixing + 0.3 * rng.normal(size=(rows, columns))


def origin_of(values, carried=None, name="table.csv", **more):
    carried = {key: pa.array(cells) for key, cells in (carried or {}).items()}
    return Origin(
        name,
        values.shape[0],
        carried=list(carried),
        column=lambda key, positions: carried[key].take(positions),
        **more,
    )


def training_of(values, names=None, carried=None, **options):
    names = names or [f"x{index}" for index in range(values.shape[1])]
    options = FitOptions(**options)
    statistics = summarize(ArrayTable(values, Threads()), InputSchema(tuple(names)), options)
    fit = fit_model(statistics, *choose_k(statistics, options), options)
    stability, decision = bootstrap(fit, statistics.sample), Decision(True, "there was no champion")
    origin = origin_of(values, carried)
    return Training("plant", 1, origin, fit, statistics.sample, stability, decision)


def trace_of(model, values, chunk_rows=50_000):
    rows = values.shape[0]
    chunks = (Chunk(at, values[at : at + chunk_rows]) for at in range(0, rows, chunk_rows))
    traces = (
        Trace.of(model, chunk, model.monitor.diagnose(chunk.values), rows) for chunk in chunks
    )
    return reduce(Trace.merged, traces)


def scoring_of(training, values, carried=None):
    fit = training.fit
    trace = trace_of(fit.model, values)
    drift = assess(
        fit.model, fit.calibration.baseline, draw(ArrayTable(values, Threads())), trace.alarms
    )
    return Scoring("plant", 1, origin_of(values, carried), "monday", fit.model, trace, drift, 0.01)
