"""load -> read -> validate -> transform -> assess drift -> log -> deliver"""

from pathlib import Path, PurePosixPath

from prefect import flow

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.flows import outcomes
from rankfold.flows.recovery import recorded
from rankfold.tables.sinks.destinations import check_destinations, destination_of
from rankfold.tables.sinks.staging import BatchLabel, staged
from rankfold.tasks.data import read, validate
from rankfold.tasks.pages import report_scoring
from rankfold.tasks.publish import deliver, log_scoring
from rankfold.tasks.score import announce_drift, assess_drift, load_version, transform_and_write


@flow(name="rankfold-score", persist_result=False)
def score(
    data: Source, output: Source | Path, settings: Settings, tags: dict[str, str] | None = None
) -> outcomes.ScoredBatch:
    """Score a batch with `settings.model`. `tags` go on the MLflow run."""
    output, chosen = destination_of(output), settings.scoring.batch
    check_destinations(data, output, settings)
    batch = chosen or PurePosixPath(str(data)).name
    stored, contract = load_version(settings.reference)
    with (
        recorded("score", data, settings) as run,
        staged(output, settings.scoring.table, run.scratch) as result,
        read(data, settings, run.scratch, contract) as table,
    ):
        checked = validate(table, settings, contract, run, bool(stored.model.monitor.dynamics))
        watched = transform_and_write(checked.dataset, stored, settings, result.path, run)
        drift = assess_drift(checked.dataset, stored, watched)

        run.log(tags={"output": str(output), **(tags or {})})
        log_scoring(
            run, settings, checked.dataset, stored.version, watched, drift, batch, result.path
        )
        facts, published = report_scoring(run, checked, stored, watched, drift, batch)
        label = BatchLabel(stored.version.name, batch, bool(chosen), table.fingerprint)
        delivered = deliver(run, result, label)
    if drift.drifted:
        announce_drift(stored, batch, drift, run.id)
    return outcomes.ScoredBatch.of(facts, published, checked, str(output), delivered)
