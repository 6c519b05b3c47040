"""The page of a run in MLflow, and its summary in Prefect's UI."""

from datetime import UTC, datetime
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from rankfold import report
from rankfold.core.monitoring.drift import Drift
from rankfold.core.stability.bootstrap import Stability
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit
from rankfold.privacy import redact
from rankfold.registry.packaging import Stored
from rankfold.registry.runs import REPORT, Run, download, finished_runs
from rankfold.registry.store import tracking_uri
from rankfold.registry.versions import Version
from rankfold.tasks import outcomes
from rankfold.tasks.step import step
from rankfold.validation import Checked

_PAST_BATCHES = 30


@step
def report_training(
    run: Run,
    checked: Checked,
    fit: Fit,
    sample: Sample,
    stability: Stability | None,
    version: Version,
    standing: report.Standing,
) -> outcomes.Trained:
    origin, uri = _origin(checked), redact(tracking_uri())
    facts = report.Training(
        version.name, version.number, origin, fit, sample, stability, standing, uri
    )
    with run.artifacts() as folder:
        report.write_training(facts, folder / REPORT)
        (folder / "plots").mkdir()
        report.write_plots(fit, folder / "plots")
    summary = report.summarise_training(facts)
    return outcomes.Trained.of(facts, summary, run.id, _publish(run, summary))


@step
def report_scoring(
    run: Run,
    checked: Checked,
    stored: Stored,
    trace: report.Trace,
    drift: Drift,
    batch: str,
    output: Path,
) -> outcomes.Scored:
    version = stored.version
    facts = report.Scoring(
        version.name,
        version.number,
        _origin(checked),
        batch,
        stored.model,
        trace,
        drift,
        stored.baseline.false_alarm_rate,
        _past_batches(version.name),
    )
    with run.artifacts() as folder:
        report.write_scoring(facts, folder / REPORT)
    summary = report.summarise_scoring(facts)
    return outcomes.Scored.of(facts, summary, output, run.id, _publish(run, summary))


def _publish(run: Run, summary: report.Summary) -> Path:
    create_markdown_artifact(summary.markdown(), description=summary.headline)
    run.log(tags={"report": "true"})
    return download(run.id, REPORT)


def _origin(checked: Checked) -> report.Origin:
    dataset, result = checked.dataset, checked.result
    findings = [
        report.Finding(each.column, each.problem, each.count, each.first_row)
        for each in result.problems
    ]
    # A column that the user chose to keep is likely a label, and the best one to colour by.
    carried = sorted(dataset.carried, key=lambda name: dataset.reasons.get(name) != "kept")
    return report.Origin(
        dataset.name,
        dataset.rows,
        dataset.notes,
        dataset.reasons,
        findings,
        result.quarantined,
        carried,
        dataset.column,
    )


def _past_batches(model: str) -> list[report.PastBatch]:
    return [
        report.PastBatch(
            run.data.tags["batch"],
            datetime.fromtimestamp(run.info.start_time / 1000, UTC),
            int(run.data.tags["version"]),
            int(run.data.metrics["rows"]),
            int(run.data.metrics["alarms"]),
            bool(run.data.metrics["drift"]),
        )
        for run in finished_runs(model, _PAST_BATCHES, kind="score")
    ]
