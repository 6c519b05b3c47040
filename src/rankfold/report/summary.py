"""The few sentences that open a page, and that stand in for it in a terminal and in Prefect."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import bdtrc

from rankfold.core.model.cells import Array
from rankfold.core.training import Fit
from rankfold.report import words
from rankfold.report.columns import largest, names_of
from rankfold.report.facts import ScoringFacts, TimelineFacts, TrainingFacts
from rankfold.report.listings import FAR_PAST, logged_events, main_events
from rankfold.report.words import NAMED
from rankfold.validation import Result
from rankfold.wording import counted, listed, number, percent

_TOO_MANY, _CHANCE = 2.5, 0.001
"""Alarms are news at this multiple of the normal rate, if chance gives so many this seldom."""


@dataclass(frozen=True)
class Summary:
    headline: str
    attention: tuple[str, ...]
    """What the reader may have to act on, the worst first."""
    lines: tuple[str, ...]

    def text(self) -> str:
        return "\n".join([f"{self.headline}.", *self.attention, *self.lines])

    def markdown(self) -> str:
        blocks = [f"## {_literal(self.headline)}"]
        if self.attention:
            blocks.append("\n".join(f"- {_literal(item)}" for item in self.attention))
        return "\n\n".join([*blocks, *map(_literal, self.lines)]) + "\n"


def summarise_training(facts: TrainingFacts) -> Summary:
    model = facts.fit.model
    used, columns = int(model.used.sum()), counted(len(model.columns), "column")
    some = f"{used:,} of " * (used < len(model.columns))
    return Summary(
        f"{some}{columns} became {counted(model.n_components, 'feature')}",
        (*_training_news(facts), *_quarantine(facts.checked.result)),
        tuple(_training_lines(facts)),
    )


def summarise_scoring(facts: ScoringFacts) -> Summary:
    trace, drift, events = facts.trace, facts.drift, facts.findings.events
    judged, usual = int(trace.span_rows.sum()), facts.false_alarm_rate
    too_many = (
        trace.alarms > _TOO_MANY * usual * judged
        and bdtrc(trace.alarms - 1, judged, usual) < _CHANCE
    )
    far_past = [*_far_past(facts)]
    verdicts = [
        (not judged, "The batch has no row to judge"),
        (drift.drifted, "The batch has drifted"),
        (events, f"The batch has {counted(len(events), 'event')}"),
        (far_past, "The batch has rows far past the limit"),
        (too_many, "The batch has more alarms than normal"),
        (not drift.judged, "The batch is too small to judge drift"),
        (True, "The batch still fits the model"),
    ]
    headline = next(verdict for holds, verdict in verdicts if holds)
    model = f"{facts.name}/{facts.version}"
    lines = [f"{model} scored {counted(facts.checked.dataset.rows, 'row')} of {facts.batch}."]
    if judged:
        rate = percent(trace.alarms / judged)
        raised = f"{trace.alarms:,} ({rate})" if trace.alarms else "None"
        lines[0] += f" {raised} raised an alarm; about {100 * usual:g}% is normal."
    if judged and not drift.drifted and (events or far_past or too_many):
        whole = "is too small to judge drift" if not drift.judged else "as a whole has not drifted"
        lines.append(f"The batch {whole}.")
    if idle := facts.findings.not_running:
        lines.append(f"Not judged, since the process was not running: {counted(idle, 'row')}.")
    news = [*_events(facts), *_drift(facts), *far_past]
    if too_many and not events and trace.blamed.any():
        blamed = words.columns(names_of(facts.model, largest(trace.blamed, NAMED)))
        news.append(f"Most often to blame for the alarms: {blamed}.")
    result = facts.checked.result
    news += [*_sensors(facts), *_quarantine(result)]
    return Summary(headline, tuple(news), (*lines, *_validation(result)))


def summarise_timeline(facts: TimelineFacts) -> Summary:
    batches = facts.batches
    drifted = [each for each in batches if each.drifted]
    events = logged_events(facts)
    rows, alarms = (sum(each) for each in zip(*((b.rows, b.alarms) for b in batches), strict=True))
    of_all = "the only batch" if len(batches) == 1 else f"{len(batches):,} batches"
    news = []
    if drifted:
        columns = Counter(name for each in drifted for name in each.drifted_columns)
        common = words.columns([name for name, _ in columns.most_common()])
        news.append(f"The latest to drift was {drifted[-1].batch}.")
        news[0] += f" The columns that drifted most often: {common}." * bool(columns)
    for batch, event in events[:1]:
        news.append(f"The latest event, in {batch}, {words.when(event)}: {words.cause(event)}.")
    versions = [each.version for each in batches]
    used = [str(now) for before, now in pairwise([None, *versions]) if now != before]
    headline = f"No drift found in {of_all}"
    if drifted:
        headline = f"Drift in {f'{len(drifted):,} of ' * (len(batches) > 1)}{of_all}"
    return Summary(
        headline + (f", but {counted(len(events), 'event')}" if events and not drifted else ""),
        tuple(news),
        (
            f"{counted(alarms, 'alarm')} in {counted(rows, 'row')} "
            f"({percent(alarms / max(rows, 1))}).",
            f"Scored by version{'s' * (len(used) > 1)} {listed(used)}.",
        ),
    )


def remarks(facts: TrainingFacts) -> Iterator[str]:
    """Worth knowing and no cause to act, so they are on the page alone."""
    fit = facts.fit
    if barely := fit.selection.barely_represented:
        yield f"The features keep little of {words.columns(barely)}."
    if count := fit.gross_row_count:
        numbers = _first_rows(facts, fit.gross_rows, count)
        yield f"Left out as too extreme to learn from: {counted(count, 'row')} ({numbers})."
    turned = ", varimax rotation" * bool(fit.options.rotation) + ", whitened" * fit.options.whiten
    yield f"Scaling: {fit.options.scaling}{turned}. Solver: {fit.solver}."


def kept_share(fit: Fit) -> float:
    return float(fit.explained_variance_ratio.sum())


def by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for column, reason in reasons.items():
        grouped[reason].append(column)
    return grouped


def _training_news(facts: TrainingFacts) -> Iterator[str]:
    fit, dataset, version = facts.fit, facts.checked.dataset, f"{facts.name}/{facts.version}"
    if not facts.decision.promoted:
        yield f"{version} waits as challenger, and is not in use: {facts.decision.reason}."
        yield f"To use it all the same: rankfold promote {version}"
    yield from dataset.advice
    if not fit.selection.has_structure:
        yield "The columns share no structure, so any reduction loses information."
    if upsets := [each for each in fit.periods if each.reason == "upset"]:
        longest, rows = max(upsets, key=lambda each: each.rows), sum(each.rows for each in upsets)
        among = f" in {len(upsets):,} periods. The longest" if len(upsets) > 1 else ""
        yield (
            f"Did not learn from {counted(rows, 'abnormal row')}{among}: "
            f"{words.when(longest, dataset)} ({words.why_set_aside(longest)})."
        )
    if count := len(strays := fit.calibration.strays):
        first = _first_rows(facts, strays, count)
        yield (
            f"Alarms did not learn from {counted(count, 'scattered abnormal row')} ({first}), so "
            "rows like them will raise alarms. If they are normal, train with --keep-upsets."
        )


def _first_rows(facts: TrainingFacts, positions: Array, count: int) -> str:
    numbers = facts.checked.dataset.row_numbers(positions[:NAMED])
    return ", ".join(map(str, numbers)) + ", ..." * (count > len(numbers))


def _training_lines(facts: TrainingFacts) -> Iterator[str]:
    fit, model, decision = facts.fit, facts.fit.model, facts.decision
    k, version = model.n_components, f"{facts.name}/{facts.version}"
    learned = fit.rows - sum(each.rows for each in fit.periods)
    why = fit.selection.reason.removeprefix(f"k = {k}: ")
    yield (
        f"{'The feature keeps' if k == 1 else 'The features keep'} {percent(kept_share(fit))} "
        f"of the variance of {counted(learned, 'row')}. Why {k:,}: {why}"
    )
    if (scores := fit.selection.target) and k < min(
        len(scores.supervised), len(scores.unsupervised)
    ):
        yield (
            f"Held-out {scores.metric} for {scores.name}: {scores.supervised[k]:z.2f}, against "
            f"{scores.unsupervised[k]:z.2f} from as many principal components and "
            f"{scores.all_columns:z.2f} from all columns."
        )
    if decision.promoted and decision.champion is None:
        yield f"{version} is the champion, the version that scores batches."
    elif decision.promoted:
        yield f"{version} is the new champion: {decision.reason}."
    if levels := list(model.inputs.levels):
        count = len(model.scaler.source)
        yield (
            f"Used as categories: {words.columns(levels)}. "
            f"With a column for each level, {count:,} columns were reduced."
        )
    if unused := by_reason({**facts.checked.dataset.reasons, **fit.left_out}):
        groups = (f"{words.columns(names)} ({reason})" for reason, names in unused.items())
        yield f"Not features: {'; '.join(groups)}."
    cells = [(fit.missing * model.used, "missing cell"), (fit.tamed, "extreme cell")]
    if estimated := [_cells(model.columns, *each) for each in cells if each[0].any()]:
        yield f"Estimates stand in for {' and '.join(estimated)}."
    if model.monitor.dynamics:
        by = " and ".join(map(repr, model.monitor.setup.time))
        order = f"time order, by {by}" if by else "time order"
        yield f"The rows are in {order}, so alarms also use the rows before."
    if asked := sum(each.rows for each in fit.periods if each.reason != "upset"):
        yield f"Left out as excluded or not running: {counted(asked, 'row')}."
    yield from _validation(facts.checked.result)


def _cells(columns: Sequence[str], counts: Array, noun: str) -> str:
    most = "most " if np.count_nonzero(counts) > 1 else ""
    worst = words.column(columns[int(counts.argmax())])
    return f"{counted(int(counts.sum()), noun)} ({most}in {worst})"


def _events(facts: ScoringFacts) -> Iterator[str]:
    named, count = main_events(facts.findings)[:NAMED], len(facts.findings.events)
    for event in named:
        when = words.when(event, facts.checked.dataset)
        peak = f"up to {number(event.severity, 2)} times the limit"
        title = "Event, continued" if event.continues else "Event"
        yield f"{title}, {when}: {words.cause(event)} ({peak})."
    if count > len(named):
        yield f"And {counted(count - len(named), 'smaller event')}."


def _drift(facts: ScoringFacts) -> Iterator[str]:
    drift = facts.drift
    if drift.columns:
        changes = [
            f"{words.column(each.column)} ({words.SIGNALS[each.signal].title})"
            for each in drift.columns
        ]
        yield f"Drifted: {listed(changes, NAMED)}."
    elif drift.drifted:
        tripped = [words.SIGNALS[each.name].title for each in drift.signals if each.drifted]
        yield f"Drift shows in no one column, but in: {listed(tripped)}."


def _far_past(facts: ScoringFacts) -> Iterator[str]:
    """The worst row, unless the events that are named are about as bad."""
    worst = facts.trace.worst()
    told = [event.severity for event in main_events(facts.findings)[:NAMED]]
    if len(worst.positions) and worst.severity[0] >= FAR_PAST * max([1, *told]):
        row = facts.checked.dataset.row_numbers(worst.positions)[0]
        causes = words.columns(names_of(facts.model, worst.causes[0][worst.causes[0] >= 0]))
        blamed = f", because of {causes}" * bool(causes)
        yield f"Row {row:,} is {number(worst.severity[0], 2)} times the limit{blamed}."


def _sensors(facts: ScoringFacts) -> Iterator[str]:
    findings, dataset = facts.findings, facts.checked.dataset
    if empty := dataset.rows - int(facts.trace.span_rows.sum()) - findings.not_running:
        yield f"{counted(empty, 'row')} had no value at all, and got no features."
    if dead := facts.checked.result.dead_sensors:
        yield f"Scored without {words.columns(dead)}, which gave no numbers."
    if bad := [
        f"{words.column(each.column)} ({each.kind}, in {counted(each.rows, 'row')})"
        for each in findings.bad_readings
        if each.column not in dead
    ]:
        yield f"Bad readings: {listed(bad, NAMED)}."
    if changes := [
        f"{words.column(each.column)} ({words.change(each)})" for each in findings.changes
    ]:
        yield f"Constant in training, and changed: {listed(changes, NAMED)}."


def _quarantine(result: Result) -> Iterator[str]:
    if result.quarantined:
        yield f"Quarantined {counted(result.quarantined, 'row')} that failed validation."


def _validation(result: Result) -> Iterator[str]:
    if result.warnings:
        first, others = result.warnings[0], len(result.warnings) - 1
        more = f", and {counted(others, 'more finding')}" * bool(others)
        yield f"Validation noted: {words.column(first.column)} ({first.problem}){more}."


def _literal(text: str) -> str:
    """Markdown that shows as this very text: no tag, link, emphasis or new block."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))
