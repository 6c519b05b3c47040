"""Applying a stored version to a batch."""

from functools import partial
from pathlib import Path

import numpy as np
from prefect.events import emit_event

from rankfold.config.names import Reference
from rankfold.config.settings import Settings
from rankfold.core.monitoring import drift
from rankfold.core.monitoring.subset import Subset
from rankfold.core.stats import sampling
from rankfold.registry import last_rows, packaging, versions
from rankfold.registry.packaging import Stored
from rankfold.registry.runs import Run
from rankfold.tables import Dataset
from rankfold.tables.monitoring.order import NONE
from rankfold.tables.monitoring.scoring import Watched, score_and_write
from rankfold.tasks.step import say, step
from rankfold.validation import Contract
from rankfold.wording import counted

DRIFT_EVENT = "rankfold.drift.detected"
_ANNOUNCED_COLUMNS = 20
"""Prefect limits the size of an event."""


@step
def load_version(reference: Reference) -> tuple[Stored, Contract]:
    """The alias is resolved here and only here, so a promotion meanwhile changes nothing."""
    stored = packaging.load(versions.resolve(reference))
    return stored, Contract.from_json(stored.contract)


@step
def transform_and_write(
    dataset: Dataset, stored: Stored, settings: Settings, output: Path, run: Run
) -> Watched:
    version = stored.version
    order = " in time order" if stored.model.monitor.dynamics and settings.time != NONE else ""
    say(f"Scoring {counted(dataset.rows, 'row')} with {version}{order}")
    earlier = partial(last_rows.before, version.name)
    watched = score_and_write(dataset, stored.model, version.number, settings, output, earlier)
    if watched.last_rows:
        last_rows.save(run, watched.last_rows)
    return watched


@step
def assess_drift(dataset: Dataset, stored: Stored, watched: Watched) -> drift.Drift:
    table = dataset.numbers
    if watched.stopped is not None and watched.stopped.any():
        if watched.stopped.all():
            return drift.Drift.unjudged()
        table = Subset.of(table, np.flatnonzero(~watched.stopped))
    return drift.assess(stored.model, stored.baseline, sampling.draw(table), watched.trace.alarms)


def announce_drift(stored: Stored, batch: str, found: drift.Drift, run_id: str) -> None:
    emit_event(
        DRIFT_EVENT,
        resource={"prefect.resource.id": f"rankfold.model.{stored.version.name}"},
        payload={
            "version": stored.version.number,
            "batch": batch,
            "signals": [signal.name for signal in found.signals if signal.drifted],
            "columns": [entry.column for entry in found.columns[:_ANNOUNCED_COLUMNS]],
            "mlflow_run": run_id,
        },
    )
