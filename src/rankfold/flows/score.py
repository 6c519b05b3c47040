"""load -> read -> validate -> transform and write -> assess drift -> log"""

from pathlib import Path, PurePosixPath

from prefect import flow

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.flows import outcomes
from rankfold.flows.recovery import recorded
from rankfold.tasks.data import read, validate
from rankfold.tasks.publish import log_scoring, report_scoring
from rankfold.tasks.score import announce_drift, assess_drift, load_version, transform_and_write


@flow(name="rankfold-score", persist_result=False)
def score(
    data: Source, output: Path, settings: Settings, tags: dict[str, str] | None = None
) -> outcomes.ScoredBatch:
    """Score a batch with `settings.model`. `tags` go on the MLflow run."""
    batch = settings.scoring.batch or PurePosixPath(str(data)).name
    stored, contract = load_version(settings.reference)
    with (
        recorded("score", data, settings) as run,
        read(data, settings, run.scratch, contract) as table,
    ):
        checked = validate(table, settings, contract, run)
        trace = transform_and_write(checked.dataset, stored, output)
        drift = assess_drift(checked.dataset, stored, trace)

        log_scoring(
            run, settings, checked.dataset, stored.version, trace.alarms, drift, batch, output
        )
        run.log(tags=tags)
        facts, published = report_scoring(run, checked, stored, trace, drift, batch)
    if drift.drifted:
        announce_drift(stored, batch, drift, run.id)
    return outcomes.ScoredBatch.of(facts, published, output)
