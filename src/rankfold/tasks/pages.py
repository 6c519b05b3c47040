"""The steps that write a run's page, and its summary in Prefect's UI."""

from dataclasses import dataclass
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from rankfold import report
from rankfold.core.monitoring.drift import Drift
from rankfold.core.stability.bootstrap import Stability
from rankfold.core.stability.promotion import Decision
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit
from rankfold.registry.packaging import Stored
from rankfold.registry.records import BatchRecord
from rankfold.registry.runs import REPORT, Run, download, finished_runs
from rankfold.registry.versions import Version
from rankfold.tables.monitoring.scoring import Watched
from rankfold.tasks.step import step
from rankfold.validation import Checked

_PAST_BATCHES = 30
"""A month of daily batches."""


@dataclass(frozen=True)
class Published:
    run_id: str
    page: Path
    summary: report.Summary


@step
def report_training(
    run: Run,
    checked: Checked,
    fit: Fit,
    sample: Sample,
    stability: Stability | None,
    version: Version,
    decision: Decision,
) -> tuple[report.TrainingFacts, Published]:
    facts = report.TrainingFacts(
        version.name, version.number, checked, fit, sample, stability, decision
    )
    with run.artifacts() as folder:
        report.write_training(facts, folder / REPORT)
        (folder / "plots").mkdir()
        report.write_plots(fit, folder / "plots")
    return facts, _publish(run, report.summarise_training(facts))


@step
def report_scoring(
    run: Run, checked: Checked, stored: Stored, watched: Watched, drift: Drift, batch: str
) -> tuple[report.ScoringFacts, Published]:
    version = stored.version
    facts = report.ScoringFacts(
        version.name,
        version.number,
        checked,
        batch,
        stored.model,
        watched.trace,
        drift,
        stored.baseline.false_alarm_rate,
        [BatchRecord.of(each) for each in finished_runs(version.name, _PAST_BATCHES, kind="score")],
        watched.findings,
        watched.timeline is not None,
    )
    with run.artifacts() as folder:
        report.write_scoring(facts, folder / REPORT)
    return facts, _publish(run, report.summarise_scoring(facts))


def _publish(run: Run, summary: report.Summary) -> Published:
    create_markdown_artifact(summary.markdown(), description=summary.headline)
    run.log(tags={"report": "true"})
    return Published(run.id, download(run.id, REPORT), summary)
