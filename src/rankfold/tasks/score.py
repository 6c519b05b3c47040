"""Applying a stored version to a batch."""

from functools import partial
from pathlib import Path

from prefect.events import emit_event

from rankfold.config.names import Reference
from rankfold.core.monitoring import drift
from rankfold.core.stats import sampling
from rankfold.registry import packaging, versions
from rankfold.registry.packaging import Stored
from rankfold.report import Trace
from rankfold.tables import Dataset, write_scored
from rankfold.tasks.scored_rows import score_chunk
from rankfold.tasks.step import say, step
from rankfold.validation import Contract

DRIFT_EVENT = "rankfold.drift.detected"


@step
def load_version(reference: Reference) -> tuple[Stored, Contract]:
    """The alias is resolved here and only here, so a promotion meanwhile changes nothing."""
    stored = packaging.load(versions.resolve(reference))
    return stored, Contract.from_json(stored.contract)


@step
def transform_and_write(dataset: Dataset, stored: Stored, output: Path) -> Trace:
    say(f"Scoring {dataset.rows:,} rows with {stored.version}")
    score = partial(score_chunk, stored.model, stored.version.number, dataset.rows)
    return write_scored(dataset, output, score, Trace.merged)


@step
def assess_drift(dataset: Dataset, stored: Stored, trace: Trace) -> drift.Drift:
    return drift.assess(stored.model, stored.baseline, sampling.draw(dataset.numbers), trace.alarms)


def announce_drift(stored: Stored, batch: str, found: drift.Drift, run_id: str) -> None:
    emit_event(
        DRIFT_EVENT,
        resource={"prefect.resource.id": f"rankfold.model.{stored.version.name}"},
        payload={
            "version": stored.version.number,
            "batch": batch,
            "signals": [signal.name for signal in found.signals if signal.drifted],
            "columns": [entry.column for entry in found.columns[:20]],
            "mlflow_run": run_id,
        },
    )
