"""Control charts: a statistic along the rows, against its limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankfold.core.model.cells import Array, dense
from rankfold.core.model.monitor import STATISTICS, Monitor
from rankfold.core.monitoring.subset import rows_at
from rankfold.core.monitoring.trace import TracedRows
from rankfold.core.stats.sampling import spread_positions
from rankfold.report.columns import largest, names_of, normal_bands
from rankfold.report.course import Course
from rankfold.report.facts import ScoringFacts, TrainingFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, Spec, axis, hover, text
from rankfold.report.listings import FAR_PAST, main_events
from rankfold.report.points import Points
from rankfold.tables.blocks import Block
from rankfold.wording import number, percent

_SHARE_SPANS = 10
"""Spans to a point of the alarm rate, which would be all noise over a few rows."""
_BLAMED_COLUMNS = 3
"""Drawn with their own values: as many as one alarm names."""
_SET_ASIDE_ROWS = 300
"""Of the periods set aside, drawn beside the 2,000 others: their share is 15% at most."""
_CROWDED = 200
"""More alarms than this get smaller marks, or they would hide the line."""
_SEVERITY = "times the limit"


def t2_rule(monitor: Monitor, in_time_order: bool, direction: str = "y") -> Spec:
    if not in_time_order:
        return chart.rule(direction, monitor.limits.t2, "T² limit")
    return chart.rule(direction, monitor.limits.t2, "T² guide (raises no alarm)", "dot")


def residual_rule(monitor: Monitor) -> Spec:
    """Q's limit raises alarms only under textbook limits. Otherwise the distance does."""
    if np.isinf(monitor.limits.distance):
        return chart.rule("y", monitor.limits.q, "Q limit")
    return chart.rule("y", monitor.limits.q, "Q guide (raises no alarm)", "dot")


def history(facts: TrainingFacts, points: Points) -> Figure:
    """The training rows as the model judges them, with the periods that it did not learn from."""
    dataset, monitor = facts.checked.dataset, facts.fit.model.monitor
    periods = facts.fit.periods
    positions, judged = points.positions, [points.scored]
    if periods:
        ends = [sorted((period.first_row, period.last_row)) for period in periods]
        rows = np.unique(np.concatenate([np.arange(first, last + 1) for first, last in ends]))
        rows = rows[spread_positions(len(rows), min(len(rows), _SET_ASIDE_ROWS))]
        values = rows_at(dataset.only(rows).numbers, np.arange(len(rows)))
        positions, judged = np.r_[positions, rows], [*judged, monitor.diagnose(values)]
    positions, order = np.unique(positions, return_index=True)
    severity = np.concatenate([each.severity for each in judged])[order]
    causes = monitor.name_causes(np.concatenate([each.causes for each in judged])[order])
    course = Course.of(dataset, monitor.setup, positions, periods)
    said = [
        f"row {row:,}: {number(value)}<br>{text(cause)}"
        for row, value, cause in zip(dataset.row_numbers(positions), severity, causes, strict=True)
    ]
    return Figure(
        "The history",
        "How abnormal the model finds each of its training rows, taken by itself."
        + " It did not learn from the shaded periods." * bool(periods),
        [
            chart.line("", course.at(positions), severity) | hover(said),
            *chart.shading("set aside", course.spans(periods), chart.WARM),
        ],
        course.layout(chart.statistic_axis(_SEVERITY, severity, 1), chart.rule("y", 1, "limit")),
        240,
    )


@dataclass(frozen=True)
class BatchCharts:
    """The charts that run along a batch. Each has one point for each of the trace's spans."""

    facts: ScoringFacts

    @cached_property
    def course(self) -> Course:
        facts = self.facts
        positions = np.r_[self._starts, facts.trace.kept.positions]
        return Course.of(
            facts.checked.dataset, facts.model.monitor.setup, positions, facts.findings.events
        )

    def alarms(self) -> list[Figure]:
        trace = self.facts.trace
        if not trace.span_rows.any():
            return []
        rows = self._highest(trace.kept.severity)
        # The highest of many normal rows is nearly always an alarm, so marking them says nothing.
        marked = rows.alarm if trace.is_whole else np.isin(rows.positions, trace.worst().positions)
        marks = chart.marks(
            "alarm" if trace.is_whole else "among the worst rows",
            self.course.at(rows.positions[marked]),
            rows.severity[marked],
            chart.ALARM | ({"size": 4} if marked.sum() > _CROWDED else {}),
        ) | hover(self._said(rows[marked], rows.severity[marked]))
        figure = self._figure(
            "Alarms",
            "The statistic in which a row is most abnormal, as a multiple of that one's limit.",
            [self._line(rows, rows.severity), *[marks] * bool(marked.any())],
            chart.statistic_axis(_SEVERITY, rows.severity, 1),
            chart.rule("y", 1, "limit"),
        )
        return [figure] if trace.is_whole else [figure, self._alarm_rate()]

    def blamed_columns(self) -> list[Figure]:
        """Their own values, which takes one more pass over just these columns."""
        model, dataset, count = self.facts.model, self.facts.checked.dataset, len(self._starts)
        bands = dict(zip(model.columns, normal_bands(model), strict=True))
        names = [name for name in self._suspects() if np.isfinite(bands[name]).all()]
        if not (names := names[:_BLAMED_COLUMNS]):
            return []
        extents = partial(_span_extents, dataset.rows, count)
        lowest, highest = dataset.map_merge(extents, _widest, "Drawing", names)
        figures, x = [], self.course.at(self._starts)
        for name, low, high in zip(names, lowest.T, highest.T, strict=True):
            line = chart.line("each row", x, low, digits=10)
            if not self.facts.trace.is_whole:
                both = np.column_stack([low, high]).ravel()
                line = chart.line("lowest and highest", np.repeat(x, 2).tolist(), both, digits=10)
            floor, ceiling = np.repeat(bands[name][:, None], 2, axis=1)
            band = chart.band(self.course.axis["range"], floor, ceiling, "normal")
            band["line"]["width"] = 1  # a constant's band has no height
            caption = "Its own values. At least nine training values in ten lay in the band."
            figures.append(self._figure(name, caption, [band, line], axis("value", zeroline=False)))
        return figures

    def statistics(self) -> list[Figure]:
        trace, monitor = self.facts.trace, self.facts.model.monitor
        charts = [
            (
                "T²",
                "How far a row is from the centre, along the directions that the columns share.",
                t2_rule(monitor, self.facts.in_time_order),
            ),
            ("Q", "How much of a row lies outside those directions.", residual_rule(monitor)),
            (
                "Distance",
                "How badly a row fits the usual relations between all columns. It sees a fault in "
                "a quiet column that Q would drown.",
                chart.rule("y", monitor.limits.distance, "limit"),
            ),
        ]
        figures = []
        for at, (title, caption, rule) in enumerate(charts):
            if not (np.isfinite(rule["y0"]) and trace.kept.statistics[:, at].any()):
                continue
            rows = trace.peaks(at)
            values = rows.statistics[:, at]
            data = [self._line(rows, values)]
            if not trace.is_whole:
                typical = self._by_span(trace.typical(at))
                data.append(chart.line("typical row", self.course.at(self._starts), typical))
                values = np.r_[values, typical]
            y_axis = chart.statistic_axis(title, values, rule["y0"])
            figures.append(self._figure(title, caption, data, y_axis, rule))
        return figures

    @cached_property
    def _starts(self) -> Array:
        """The first row of each span."""
        count = len(self.facts.trace.span_rows)
        return -(-np.arange(count) * self.facts.trace.batch_rows // count)

    @cached_property
    def _stripes(self) -> list[Spec]:
        trace, course = self.facts.trace, self.course
        is_out = 2 * trace.span_rows < np.diff(self._starts, append=trace.batch_rows)
        turns = np.flatnonzero(np.diff(is_out, prepend=False, append=False))
        outages = np.r_[self._starts, trace.batch_rows - 1][turns].reshape(-1, 2)
        silence = "no data, or not running" if self.facts.findings.not_running else "no data"
        return [
            *chart.shading("event", course.spans(self.facts.findings.events), chart.WARM),
            *chart.shading(silence, [(*course.at(ends),) for ends in outages], chart.GREY),
        ]

    def _figure(
        self, title: str, caption: str, data: Sequence[Spec], y_axis: Spec, *rules: Spec
    ) -> Figure:
        layout = self.course.layout(y_axis, *rules)
        return Figure(title, caption, [*data, *self._stripes], layout, 200, linked=True)

    def _suspects(self) -> list[str]:
        """Each event's first cause, then what drifted, and the events' other causes."""
        facts = self.facts
        causes = [event.columns for event in main_events(facts.findings)]
        worst = facts.trace.worst()
        wild = worst.causes[worst.severity >= FAR_PAST, 0]
        names = [
            *(name for columns in causes for name in columns[:1]),
            *(entry.column for entry in facts.drift.columns),
            *(name for columns in causes for name in columns[1:]),
            *names_of(facts.model, wild[wild >= 0]),
            *(each.column for each in facts.findings.changes),
            *(each.column for each in facts.findings.bad_readings),
        ]
        if not names and facts.drift.drifted:
            names = names_of(facts.model, largest(facts.trace.blamed, _BLAMED_COLUMNS))
        return list(dict.fromkeys(names))

    def _highest(self, values: Array) -> TracedRows:
        kept = self.facts.trace.kept
        spans = np.searchsorted(self._starts, kept.positions, "right")
        order = np.lexsort((-values, spans))
        return kept[order[np.unique(spans[order], return_index=True)[1]]]

    def _by_span(self, values: Any, otherwise: Any = np.nan) -> Array:
        """From one value for each span that has data, to one for every span."""
        result = np.full(len(self._starts), otherwise)
        result[self.facts.trace.span_rows > 0] = values
        return result

    def _line(self, rows: TracedRows, values: Array) -> Spec:
        is_whole = self.facts.trace.is_whole
        name, colour = ("each row", chart.BLUE) if is_whole else ("highest row", chart.FAINT)
        x = self.course.at(self._by_span(rows.positions, self._starts))
        said = self._by_span(self._said(rows, values), np.array("", object))
        return chart.line(name, x, self._by_span(values), colour) | hover(said)

    def _said(self, rows: TracedRows, values: Array) -> list[str]:
        numbers = self.facts.checked.dataset.row_numbers(rows.positions).tolist()
        said = [f"row {n:,}: {number(v)}" for n, v in zip(numbers, values.tolist(), strict=True)]
        causes = self.facts.model.monitor.name_causes(rows.causes)
        for at in np.flatnonzero(rows.alarm).tolist():
            said[at] += (
                f"<br>alarm raised by {STATISTICS[rows.raised_by[at]]}<br>{text(causes[at])}"
            )
        return said

    def _alarm_rate(self) -> Figure:
        trace, usual = self.facts.trace, self.facts.false_alarm_rate
        starts = np.arange(0, len(self._starts), _SHARE_SPANS)
        rows, alarms = np.add.reduceat([trace.span_rows, trace.span_alarms], starts, axis=1)
        rates = alarms / np.where(rows > 0, rows, np.nan)
        said = (
            f"{count:,} of {total:,} rows: {percent(rate)}" if total else ""
            for count, total, rate in zip(alarms, rows, rates, strict=True)
        )
        return self._figure(
            "Alarm rate",
            "The share of rows that raised an alarm, along the batch.",
            [chart.line("", self.course.at(self._starts[starts]), rates, chart.RED) | hover(said)],
            chart.share_axis("alarm rate", max(float(np.nanmax(rates)), 2 * usual)),
            chart.rule("y", usual, "normal rate", "dot"),
        )


def _span_extents(rows: int, count: int, start: int, block: Block) -> Array:
    """(2, spans, columns): the lowest and highest values, NaN where this block has none."""
    values = dense(block.values)
    spans, firsts = np.unique((start + np.arange(block.rows)) * count // rows, return_index=True)
    extents = np.full((2, count, values.shape[1]), np.nan)
    extents[:, spans] = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    return extents


def _widest(first: Array, second: Array) -> Array:
    return np.stack([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
