"""What a flow returns: the facts for a program, and in `summary` a few lines for a person."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from rankfold.core.monitoring.findings import Finding
from rankfold.registry.versions import Version
from rankfold.report import ScoringFacts, TrainingFacts
from rankfold.report.summary import by_reason, kept_share
from rankfold.tables.monitoring.scoring import numbered
from rankfold.tasks.pages import Published
from rankfold.validation import Checked
from rankfold.wording import counted, listed


@dataclass(frozen=True)
class Trained:
    model: str
    version: int
    promoted: bool
    promotion_reason: str
    agreement: tuple[float, ...]
    rows: int
    features: tuple[str, ...]
    not_features: dict[str, str]
    likely_labels: tuple[str, ...]
    n_components: int
    reason: str
    explained_variance: float
    target: str | None
    target_score: float | None
    """Held out, of a linear model on the features."""
    target_score_all_columns: float | None
    time_order: bool
    periods: tuple[str, ...]
    """A sentence for each that was set aside."""
    run_id: str
    report: str
    summary: str

    @classmethod
    def of(cls, facts: TrainingFacts, published: Published, checked: Checked) -> Self:
        fit, decision = facts.fit, facts.decision
        features = tuple(name for name in fit.model.columns if name not in fit.left_out)
        target, k = fit.selection.target, fit.model.n_components
        return cls(
            model=facts.name,
            version=facts.version,
            promoted=decision.promoted,
            promotion_reason=decision.reason,
            agreement=tuple(decision.agreement),
            rows=fit.rows,
            features=features,
            not_features={**checked.dataset.reasons, **fit.left_out},
            likely_labels=checked.dataset.likely_labels,
            n_components=fit.model.n_components,
            reason=fit.selection.reason,
            explained_variance=kept_share(fit),
            target=target.name if target else None,
            target_score=float(target.supervised[k])
            if target and k < len(target.supervised)
            else None,
            target_score_all_columns=target.all_columns if target else None,
            time_order=bool(fit.model.monitor.dynamics),
            periods=_told(fit.periods, checked),
            run_id=published.run_id,
            report=str(published.page),
            summary=f"{published.summary.text()}\nReport: {published.page}",
        )


@dataclass(frozen=True)
class ScoredBatch:
    model: str
    version: int
    batch: str
    rows: int
    quarantined: int
    alarms: int
    events: int
    new_events: tuple[str, ...]
    """A sentence for each that begins in this batch."""
    bad_readings: tuple[str, ...]
    changes: tuple[str, ...]
    drift: bool
    verdict: str
    drifted_columns: tuple[str, ...]
    dead_sensors: tuple[str, ...]
    output: str
    run_id: str
    report: str
    summary: str

    @classmethod
    def of(
        cls,
        facts: ScoringFacts,
        published: Published,
        checked: Checked,
        output: str,
        delivered: str,
    ) -> Self:
        found = facts.findings
        lines = [published.summary.text(), f"Output: {delivered}", f"Report: {published.page}"]
        return cls(
            model=facts.name,
            version=facts.version,
            batch=facts.batch,
            rows=checked.dataset.rows,
            quarantined=checked.result.quarantined,
            alarms=facts.trace.alarms,
            events=len(found.events),
            new_events=_told([each for each in found.events if not each.continues], checked),
            bad_readings=_told(found.bad_readings, checked),
            changes=_told(found.changes, checked),
            drift=bool(facts.drift.drifted),
            verdict=facts.drift.verdict,
            drifted_columns=tuple(entry.column for entry in facts.drift.columns),
            dead_sensors=checked.result.dead_sensors,
            output=output,
            run_id=published.run_id,
            report=str(published.page),
            summary="\n".join(lines),
        )


@dataclass(frozen=True)
class Validated:
    model: str | None
    version: int | None
    rows: int
    features: tuple[str, ...]
    likely_labels: tuple[str, ...]
    validation: dict[str, object]
    summary: str

    @classmethod
    def of(cls, checked: Checked, version: Version | None) -> Self:
        dataset, result = checked.dataset, checked.result
        use = f"scored with {version}" if version else "trained on"
        lines = [
            f"{dataset.name} ({counted(dataset.rows, 'row')}) can be {use}.",
            *dataset.advice,
            *_roles(dataset.features, dataset.reasons),
            f"Quarantined {counted(result.quarantined, 'row')}." if result.quarantined else "",
            result.table(),
        ]
        return cls(
            model=version.name if version else None,
            version=version.number if version else None,
            rows=dataset.rows,
            features=dataset.features,
            likely_labels=dataset.likely_labels,
            validation=result.to_dict(),
            summary="\n".join(filter(None, lines)),
        )


def _told(findings: Sequence[Finding], checked: Checked) -> tuple[str, ...]:
    return tuple(str(numbered(each, checked.dataset, first=0)) for each in findings)


def _roles(features: Sequence[str], reasons: Mapping[str, str]) -> Iterator[str]:
    yield f"Columns used: {listed(features, 8)}."
    for reason, columns in by_reason(reasons).items():
        yield f"Not features ({reason}): {listed(columns)}."
