"""The few sentences that open a page, and that stand in for it in Prefect's UI."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rankfold.core.model.cells import Array
from rankfold.core.training import Fit
from rankfold.report.columns import largest
from rankfold.report.facts import ScoringFacts, TrainingFacts
from rankfold.validation import Result
from rankfold.wording import counted, listed, number, percent

_FINDINGS_SHOWN = 3


@dataclass(frozen=True)
class Summary:
    headline: str
    lines: tuple[str, ...]
    attention: tuple[str, ...]

    def text(self) -> str:
        return "\n".join([f"{self.headline}.", *self.lines, *self.attention])

    def markdown(self) -> str:
        blocks = [f"## {_literal(self.headline)}", *map(_literal, self.lines)]
        if self.attention:
            items = "\n".join(f"- {_literal(item)}" for item in self.attention)
            blocks += ["### Needs attention", items]
        return "\n\n".join(blocks) + "\n"


def summarise_training(facts: TrainingFacts) -> Summary:
    fit, model, decision = facts.fit, facts.fit.model, facts.decision
    columns, k = int(model.used.sum()), model.n_components
    role = "is the champion" if decision.promoted else "waits as challenger"
    return Summary(
        f"{counted(columns, 'column')} became {counted(k, 'feature')}",
        (
            f"{'It keeps' if k == 1 else 'They keep'} {percent(kept_share(fit))} of the variance "
            f"of {counted(fit.rows, 'row')}.",
            f"Why {fit.selection.reason}",
            f"{facts.name}/{facts.version} {role}: {decision.reason}.",
            *[f"To use it all the same: rankfold promote {facts.name}/{facts.version}"]
            * (not decision.promoted),
        ),
        (
            *facts.checked.dataset.advice,
            *_doubts(facts),
            *_treatment(fit),
            *_findings(facts.checked.result),
        ),
    )


def summarise_scoring(facts: ScoringFacts) -> Summary:
    trace, drift, rows = facts.trace, facts.drift, facts.checked.dataset.rows
    lines = [
        f"{facts.name}/{facts.version} raised {counted(trace.alarms, 'alarm')} on "
        f"{counted(rows, 'row')} of {facts.batch}. That is {percent(trace.alarms / rows)}, where "
        f"normal rows give about {100 * facts.false_alarm_rate:g}%."
    ]
    rate = next(signal for signal in drift.signals if signal.name == "alarm rate")
    if 2 * facts.false_alarm_rate < rate.value <= rate.limit:
        lines.append(f"For this model and batch size, up to {percent(rate.limit)} is no drift.")
    if trace.blamed.any():
        lines.append(f"Most often to blame: {_largest(facts.model.columns, trace.blamed)}.")
    attention = []
    if tripped := [signal for signal in drift.signals if signal.drifted]:
        signals = ", ".join(
            f"{signal.name} {signal_value(signal.value, signal.name)} "
            f"(limit {signal_value(signal.limit, signal.name)})"
            for signal in tripped
        )
        attention.append(f"Past their limits: {signals}.")
    if drift.columns:
        attention.append(f"Columns responsible: {listed([e.column for e in drift.columns])}.")
    if empty := rows - int(trace.span_rows.sum()):
        attention.append(f"{counted(empty, 'row')} had no value at all, and got no features.")
    if dead := facts.checked.result.dead_sensors:
        attention.append(f"Scored without {listed(dead)}, which gave no numbers.")
    headline = "The batch has drifted" if drift.drifted else "The batch still fits the model"
    return Summary(headline, tuple(lines), (*attention, *_findings(facts.checked.result)))


def kept_share(fit: Fit) -> float:
    return float(fit.model.explained_variance.sum() / fit.total_variance)


def signal_value(value: float, signal: str) -> str:
    """A drift signal's value or limit, with its unit."""
    if signal in ("alarm rate", "share missing", "constant moved"):
        return percent(value)
    return number(value) + {"rotation": "°", "reconstruction error": "x"}.get(signal, " sd")


def by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for column, reason in reasons.items():
        grouped[reason].append(column)
    return grouped


def _doubts(facts: TrainingFacts) -> Iterator[str]:
    fit = facts.fit
    if not fit.selection.has_structure:
        yield "The columns share no structure, so any reduction loses information."
    if barely := fit.selection.barely_represented:
        yield f"The features barely represent {counted(len(barely), 'column')}: {listed(barely)}."
    if facts.stability:
        verdicts = zip(fit.model.feature_names, facts.stability.verdicts, strict=True)
        if mixed := [name for name, verdict in verdicts if verdict.startswith("interchangeable")]:
            yield f"Another sample could mix {listed(mixed)} with others: read none of them alone."


def _treatment(fit: Fit) -> Iterator[str]:
    columns = fit.model.columns
    for reason, names in by_reason(fit.left_out).items():
        yield f"Left out {counted(len(names), 'column')} ({reason}): {listed(names)}."
    if tamed := int(fit.tamed.sum()):
        yield f"Tamed {counted(tamed, 'extreme cell')}, most in {_largest(columns, fit.tamed)}."
    if count := fit.gross_row_count:
        rows = listed([str(row + 1) for row in fit.gross_rows[:5]])
        first = "the first are " * (count > 5)
        yield f"Left out {counted(count, 'row')} as too extreme to fit on: {first}{rows}."
    gaps = fit.missing * fit.model.used
    if missing := int(gaps.sum()):
        yield f"Estimated {counted(missing, 'missing cell')}, most in {_largest(columns, gaps)}."


def _findings(result: Result) -> Iterator[str]:
    if result.quarantined:
        yield f"Quarantined {counted(result.quarantined, 'row')}. Row numbers count the others."
    if result.problems:
        notes = [f"{each.column or 'the table'} ({each.problem})" for each in result.problems]
        yield f"Validation noted {listed(notes, _FINDINGS_SHOWN)}."


def _largest(columns: Sequence[str], counts: Array) -> str:
    return ", ".join(f"{columns[at]} ({int(counts[at]):,})" for at in largest(counts, 3))


def _literal(text: str) -> str:
    """Markdown that shows as this very text: no tag, link, emphasis or new block."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))
