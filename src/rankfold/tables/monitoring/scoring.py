"""Score a dataset and write it. Parts of this run on workers, so it imports no Prefect."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.config.settings import Settings
from rankfold.core.model.cells import Array, Matrix
from rankfold.core.model.model import Model
from rankfold.core.model.monitor import Diagnosis
from rankfold.core.monitoring.events import Notes
from rankfold.core.monitoring.findings import Finding, Findings
from rankfold.core.monitoring.subset import rows_at
from rankfold.core.monitoring.time_order.batches import LastRows, follow
from rankfold.core.monitoring.time_order.timeline import Timeline
from rankfold.core.monitoring.trace import Trace
from rankfold.core.stats.chunks import Chunk
from rankfold.errors import ConfigError
from rankfold.tables.dataset import Dataset
from rankfold.tables.monitoring.conditions import stopped_rows
from rankfold.tables.monitoring.order import NONE, setup_for_batch, timeline_of
from rankfold.tables.sinks.output import write_scored


@dataclass(frozen=True)
class Watched:
    """What came of scoring a batch, beside the scored file."""

    trace: Trace
    findings: Findings
    peak: float
    """The worst row's statistic, as a multiple of its limit."""
    stopped: Array | None
    """A truth value for each row, if there is a condition for running."""
    timeline: Timeline | None
    last_rows: LastRows | None


def score_and_write(
    dataset: Dataset,
    model: Model,
    version: int,
    settings: Settings,
    output: Path,
    earlier: Callable[[Timeline], Iterable[LastRows]],
) -> Watched:
    """`earlier` gives the ends of those scored batches that this one may follow on from."""
    monitor = model.monitor
    if settings.time not in (None, NONE) and not monitor.dynamics:
        raise ConfigError(
            "--time is set, but this version was not trained in time order. "
            "Train it with --time, or score it without."
        )
    setup = setup_for_batch(dataset, settings, monitor.setup)
    stopped = stopped_rows(dataset, setup.running) if setup.running else None
    timeline = followed = None
    if monitor.dynamics and settings.time != NONE:
        timeline = timeline_of(dataset, setup)
        followed = follow(monitor, partial(_read, dataset), timeline, stopped, earlier(timeline))

    kind = np.float32 if dataset.is_single_precision else np.float64
    scorer = _Scorer(
        model, version, dataset.rows, kind, stopped, followed.diagnosis if followed else None
    )
    trace, notes = write_scored(dataset, output, scorer.columns, _merged)
    # A change is news once: not if the batch before had the new value already.
    changes = [
        change
        for column, change in notes.changes.items()
        if not (followed and change.after in followed.before[:, column])
    ]
    findings = Findings(
        tuple(followed.events if followed else notes.events(model.columns)),
        tuple(sorted(notes.bad.values(), key=lambda each: -each.rows)),
        tuple(changes),
        0 if stopped is None else int(stopped.sum()),
    )
    peak = float(trace.kept.severity.clip(max=np.finfo(np.float32).max).max(initial=0))
    return Watched(
        trace, findings, peak, stopped, timeline, followed.last_rows if followed else None
    )


def numbered[Kind: Finding](finding: Kind, dataset: Dataset, first: int = 1) -> Kind:
    """With its rows numbered as in the input, which may have had rows quarantined, from `first`."""
    rows = {name: row for name, row in vars(finding).items() if name.endswith("_row")}
    numbers = dataset.row_numbers(np.array(list(rows.values()))) - 1 + first
    return replace(finding, **dict(zip(rows, numbers.tolist(), strict=True)))


def _read(dataset: Dataset, positions: Array) -> Matrix:
    """Only the parts that hold these rows are read."""
    if dataset.resident is not None:
        return rows_at(dataset.numbers, positions)
    wanted, order = np.unique(positions, return_inverse=True)
    return rows_at(dataset.only(wanted).numbers, order)


@dataclass(frozen=True)
class _Scorer:
    model: Model
    version: int
    rows: int
    kind: type
    stopped: Array | None
    in_time_order: Diagnosis | None
    """Of the whole batch, as chunks are written in any order."""

    def columns(self, chunk: Chunk) -> tuple[dict[str, Any], tuple[Trace, Notes]]:
        model, monitor = self.model, self.model.monitor
        found = self._diagnosis(chunk)
        features: Array = model.transform(chunk.values).astype(self.kind, copy=False)
        columns = {
            **dict(zip(model.feature_names, features.T, strict=True)),
            "t2": found.t2,
            "q": found.q,
            "distance": found.distance,
            "alarm": pa.array(found.alarm, mask=~found.judged),
            "top_columns": pa.array(monitor.name_causes(found.causes), pa.string()),
            "bad_readings": pa.array(monitor.name_bad_readings(found.bad), pa.string()),
            "model_version": np.full(len(found.t2), self.version),
        }
        trace = Trace.of(model, chunk, found, self.rows)
        return columns, (trace, Notes.of(monitor, chunk.start, chunk.values, found))

    def _diagnosis(self, chunk: Chunk) -> Diagnosis:
        rows = slice(chunk.start, chunk.start + chunk.values.shape[0])
        if self.in_time_order:
            return self.in_time_order[rows]
        if self.stopped is None:
            return self.model.monitor.diagnose(chunk.values)
        found, running = Diagnosis.blank(chunk.values.shape[0]), np.flatnonzero(~self.stopped[rows])
        found[running] = self.model.monitor.diagnose(chunk.values[running])
        return found


def _merged(first: tuple[Trace, Notes], later: tuple[Trace, Notes]) -> tuple[Trace, Notes]:
    return first[0].merged(later[0]), first[1].merged(later[1])
