"""The steps that put a fit into the registry, and a run's records beside it."""

from dataclasses import replace
from itertools import compress

from rankfold.config.names import Reference
from rankfold.config.settings import Settings
from rankfold.core.model.cells import dense
from rankfold.core.stability import promotion
from rankfold.core.stability.promotion import Decision, Incumbent
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit
from rankfold.errors import ConfigError, RankfoldError
from rankfold.registry import champions, held_rows, packaging, records, versions
from rankfold.registry.held_rows import HeldRows
from rankfold.registry.runs import Run
from rankfold.registry.versions import Version
from rankfold.report.summary import kept_share
from rankfold.tables import Dataset
from rankfold.tables.sinks.staging import BatchLabel, Staged
from rankfold.tasks.step import say, step
from rankfold.validation import Checked, Contract
from rankfold.wording import counted

_ROWS_VERIFIED = 50
"""A damaged array changes every row, so a few show it."""

log_training = step(records.log_training)
log_scoring = step(records.log_scoring)


@step
def align(fit: Fit, sample: Sample, settings: Settings) -> Fit:
    champion = _incumbent(champions.champion(settings.reference.name))
    return promotion.align(fit, champion, sample, settings.promotion) if champion else fit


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
    sample: Sample,
    tags: dict[str, str],
) -> Version:
    model = fit.model
    needed = list(compress(model.columns, model.used))
    packaging.save(run, fit, contract.requiring(needed).to_json())
    packaging.verify(run, model, dense(sample.values[:_ROWS_VERIFIED]))
    facts = {
        "rows": fit.rows,
        "columns": len(needed),
        "n_components": model.n_components,
        "explained_variance": f"{kept_share(fit):.4f}",
    }
    all_tags = packaging.format_tags() | tags | {key: str(value) for key, value in facts.items()}
    return versions.create_version(name, run, packaging.MODEL_PATH, all_tags)


@step
def decide(
    fit: Fit,
    sample: Sample,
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
        fit, _incumbent(champion), sample, rules, _incumbent(anchor), after_drift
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
    return (
        Incumbent(version.number, packaging.load_fit(packaging.load(version))) if version else None
    )


@step
def deliver(run: Run, result: Staged, batch: BatchLabel) -> str:
    """The last step of a scoring, so that a failure in any other leaves the output as it was."""
    delivered = result.deliver(batch)
    run.changes.append(f"wrote {delivered}")
    return delivered
