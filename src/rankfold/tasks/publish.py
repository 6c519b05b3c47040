"""The steps that put a fit into the registry, and a run's records and page beside it."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from rankfold import report
from rankfold.config.names import Reference
from rankfold.config.settings import Settings
from rankfold.core.model.cells import Array
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.model import Model
from rankfold.core.monitoring.drift import Drift
from rankfold.core.stability import promotion
from rankfold.core.stability.bootstrap import Stability
from rankfold.core.stability.promotion import Decision, Incumbent
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit
from rankfold.errors import ConfigError, RankfoldError
from rankfold.privacy import redact
from rankfold.registry import champions, held_rows, packaging, records, versions
from rankfold.registry.held_rows import HeldRows
from rankfold.registry.packaging import Stored
from rankfold.registry.runs import REPORT, Run, download, finished_runs
from rankfold.registry.store import tracking_uri
from rankfold.registry.versions import Version
from rankfold.report.summary import kept_share
from rankfold.tables import Dataset
from rankfold.tables.sinks.staging import BatchLabel, Staged
from rankfold.tasks.step import say, step
from rankfold.validation import Checked, Contract
from rankfold.wording import counted

_ROWS_VERIFIED = 50
"""A damaged array changes every row, so a few show it."""
_PAST_BATCHES = 30
"""A month of daily batches, which is as many as the page's chart can label."""

log_training = step(records.log_training)
log_scoring = step(records.log_scoring)


@dataclass(frozen=True)
class Published:
    run_id: str
    page: Path
    summary: report.Summary


@step
def align(fit: Fit, rows: Array, settings: Settings) -> Fit:
    if not (champion := champions.champion(settings.reference.name)):
        return fit
    # Turning would undo a change of the `rotation` setting.
    may_turn = champion.tags.get("rotation") == str(fit.options.rotation)
    old = packaging.load_model(champion)
    return replace(fit, model=promotion.align(fit.model, old, rows, settings.promotion, may_turn))


@step
def load_fit(settings: Settings) -> tuple[Version, Fit, Contract]:
    stored = packaging.load(versions.resolve(settings.reference))
    return stored.version, packaging.load_fit(stored), Contract.from_json(stored.contract)


@step
def only_new_rows(checked: Checked, base: Version) -> tuple[Checked, HeldRows | None]:
    """Without the rows that `base` was fitted on, and the record of those."""
    dataset, held = checked.dataset, held_rows.load(base)
    repeated = ConfigError(f"{base} holds these rows already. They would count twice.")
    if not held:
        if (dataset.name, dataset.rows) in records.tables_of(base):
            raise repeated
        return checked, None
    overlap = held.overlap(dataset.row_hashes())
    if len(overlap.rows) == dataset.rows:
        raise repeated
    if overlap.unknown_share:
        raise ConfigError(
            f"{base} holds about {min(overlap.unknown_share, 1):.0%} of these rows already, and "
            "cannot tell which. They would count twice. Give only the new rows, or train afresh."
        )
    if len(overlap.rows):
        say(f"Leaving out {counted(len(overlap.rows), 'row')} that {base} holds already")
        dataset = dataset.without(overlap.rows)
    return replace(checked, dataset=dataset), held


@step
def log_rows(run: Run, dataset: Dataset, earlier: HeldRows | None = None) -> None:
    held_rows.save(run, HeldRows.of(dataset.row_sketch, earlier))


@step
def register(
    run: Run,
    name: str,
    fit: Fit,
    contract: Contract,
    rows: Array,
    tags: dict[str, str],
) -> Version:
    model = fit.model
    needed = list(compress(model.columns, model.used))
    packaging.save(run, fit, contract.requiring(needed).to_json())
    packaging.verify(run, model, rows[:_ROWS_VERIFIED])
    facts = {
        "rows": fit.rows,
        "columns": len(needed),
        "n_components": model.n_components,
        "explained_variance": f"{kept_share(fit):.4f}",
        "rotation": fit.options.rotation,
    }
    all_tags = packaging.format_tags() | tags | {key: str(value) for key, value in facts.items()}
    return versions.create_version(name, run, packaging.MODEL_PATH, all_tags)


@step
def decide(
    model: Model,
    rows: Array,
    settings: Settings,
    after_drift: bool = False,
    base: Version | None = None,
) -> Decision:
    """`base` is the version that an update continued."""
    name = settings.reference.name
    champion = champions.champion(name)
    if not champion and champions.has_had_champion(name):
        return Decision(False, "the champion was deleted, so there is nothing to check it against")
    if (
        base
        and champion
        and champion.number != base.number
        and settings.reference == Reference(name)
    ):
        raise _overtaken(name)
    anchor = champions.anchor_of(champion) if champion else None
    rules = settings.promotion
    return promotion.judge(
        model, _incumbent(champion), rows, rules, _incumbent(anchor), after_drift
    )


@step
def set_alias(run: Run, version: Version, decision: Decision) -> None:
    """The last step of a flow, so that a failure in any other leaves the champion as it was."""
    if decision.agreement:
        versions.tag(version, agreement=f"{min(decision.agreement):.4f}")
    champion = versions.find(Reference(version.name))
    if not decision.promoted:
        champions.make_challenger(version, decision.reason)
    elif decision.champion != (champion.number if champion else None):
        raise _overtaken(version.name)
    else:
        anchor = champion.anchor if champion else None
        champions.promote(version, decision.reason, anchor, run.changes)
    versions.tag(version, decided="true")


def _overtaken(name: str) -> RankfoldError:
    """No lock reaches MLflow's web page, or another project on the same server."""
    return RankfoldError(f"Someone else changed the champion of {name} meanwhile. Run this again.")


def _incumbent(version: Version | None) -> Incumbent | None:
    return Incumbent(version.number, packaging.load_model(version)) if version else None


@step
def report_training(
    run: Run,
    checked: Checked,
    fit: Fit,
    sample: Sample,
    stability: Stability | None,
    version: Version,
    decision: Decision,
) -> tuple[report.Training, Published]:
    origin, uri = _origin(checked), redact(tracking_uri())
    facts = report.Training(
        version.name, version.number, origin, fit, sample, stability, decision, uri
    )
    with run.artifacts() as folder:
        report.write_training(facts, folder / REPORT)
        (folder / "plots").mkdir()
        report.write_plots(fit, folder / "plots")
    return facts, _publish(run, report.summarise_training(facts))


@step
def report_scoring(
    run: Run,
    checked: Checked,
    stored: Stored,
    trace: report.Trace,
    drift: Drift,
    batch: str,
) -> tuple[report.Scoring, Published]:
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
    return facts, _publish(run, report.summarise_scoring(facts))


@step
def deliver(run: Run, result: Staged, batch: BatchLabel) -> str:
    """The last step of a scoring, so that a failure in any other leaves the output as it was."""
    delivered = result.deliver(batch)
    run.changes.append(f"wrote {delivered}")
    return delivered


def _publish(run: Run, summary: report.Summary) -> Published:
    create_markdown_artifact(summary.markdown(), description=summary.headline)
    run.log(tags={"report": "true"})
    return Published(run.id, download(run.id, REPORT), summary)


def _origin(checked: Checked) -> report.Origin:
    dataset, result = checked.dataset, checked.result
    findings = [
        report.Finding(each.column, each.problem, each.count, each.first_row)
        for each in result.problems
    ]
    # A column that the user chose to keep is likely a label, and the best one to colour by.
    carried = sorted(dataset.carried, key=lambda name: dataset.reasons[name] is not Reason.KEPT)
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
            run.tags["batch"],
            run.started,
            int(run.tags["version"]),
            int(run.metrics["rows"]),
            int(run.metrics["alarms"]),
            bool(run.metrics["drift"]),
        )
        for run in finished_runs(model, _PAST_BATCHES, kind="score")
    ]
