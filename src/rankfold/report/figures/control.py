"""Control charts: each statistic along the batch, against its limit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.report.carried import timeline
from rankfold.report.facts import ScoringFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, Spec, axis, hover, numbers, text
from rankfold.wording import number, percent

_SHARE_SPANS = 10
"""Spans to a point of the alarm rate, which would be all noise over a few rows."""


@dataclass(frozen=True)
class _Course:
    """Where the trace's rows lie on the horizontal axis."""

    positions: Array
    places: Array
    axis: Spec

    def at(self, positions: Array) -> list[Any]:
        places: list[Any] = self.places[np.searchsorted(self.positions, positions)].tolist()
        return places


def control_charts(facts: ScoringFacts) -> list[Figure]:
    if not len(facts.trace.kept.positions):
        return []
    course, limits = _course(facts), facts.model.monitor.limits
    charts = [
        (
            "T²",
            "How far a row is from the centre, along the directions that the features keep.",
            chart.rule("y", limits.t2, "limit"),
        ),
        ("Q", "How much of a row the features miss.", chart.residual_rule(limits)),
        (
            "Distance",
            "How badly a row fits the usual relations between all columns. It sees a fault in a "
            "quiet column that Q would drown.",
            chart.rule("y", limits.distance, "limit"),
        ),
    ]
    figures = [
        _control_chart(facts, course, statistic, title, caption, rule)
        for statistic, (title, caption, rule) in enumerate(charts)
        if np.isfinite(rule["y0"]) and facts.trace.kept.statistics[:, statistic].any()
    ]
    return figures if facts.trace.is_whole else [_alarm_rate(facts, course), *figures]


def _course(facts: ScoringFacts) -> _Course:
    positions = facts.trace.kept.positions
    if times := timeline(facts.checked.dataset, positions):
        places = np.datetime_as_string(times.values)
        ends, options = sorted(places[[0, -1]].tolist()), {"type": "date"}
        title = chart.label(times.column)
    else:
        places, title = positions + 1, "row"
        ends, options = [0, facts.trace.batch_rows + 1], {"tickformat": ",~f"}
    return _Course(positions, places, axis(title, range=ends, showgrid=False, **options))


def _control_chart(
    facts: ScoringFacts, course: _Course, statistic: int, title: str, caption: str, rule: Spec
) -> Figure:
    trace, rows = facts.trace, facts.trace.peaks(statistic)
    values, causes = rows.statistics[:, statistic], facts.model.monitor.name_causes(rows.causes)
    x = course.at(rows.positions)
    details = np.array(
        [
            f"row {position + 1:,}: {number(value)}<br>{text(cause)}"
            for position, value, cause in zip(rows.positions, values, causes, strict=True)
        ],
        dtype=object,
    )
    data: list[Spec] = [
        {
            "name": "each row" if trace.is_whole else "highest row",
            "x": x,
            "y": numbers(values),
            "mode": "lines" if len(x) > 60 else "lines+markers",
            "line": {"color": chart.BLUE if trace.is_whole else chart.FAINT, "width": 1},
            **hover(details),
        }
    ]
    # The highest of many normal rows is nearly always an alarm, and marking them all says nothing.
    marked = rows.alarm
    if not trace.is_whole:
        marked = np.isin(rows.positions, trace.worst().positions)
        typical = trace.typical(statistic)
        line = {"color": chart.BLUE, "width": 1.2}
        data.append(
            {"name": "typical row", "x": x, "y": numbers(typical), "mode": "lines", "line": line}
            | hover(map(number, typical))
        )
        values = np.concatenate([values, typical])
    if marked.any():
        data.append(
            {
                "name": "row with an alarm, for any reason"
                if trace.is_whole
                else "among the worst rows",
                "x": course.at(rows.positions[marked]),
                "y": numbers(rows.statistics[marked, statistic]),
                "mode": "markers",
                "marker": chart.ALARM | ({"size": 4} if marked.sum() > 200 else {}),
                "cliponaxis": False,
                **hover(details[marked]),
            }
        )
    y_axis = chart.statistic_axis(title, values, rule["y0"])
    return Figure(title, caption, data, _layout(course, y_axis, rule), 240)


def _alarm_rate(facts: ScoringFacts, course: _Course) -> Figure:
    trace = facts.trace
    filled = trace.span_rows > 0
    starts = np.arange(0, filled.sum(), _SHARE_SPANS)
    rows = np.add.reduceat(trace.span_rows[filled], starts)
    alarms = np.add.reduceat(trace.span_alarms[filled], starts)
    line = {
        "name": "alarm rate",
        "x": course.at(trace.peaks(0).positions[starts]),
        "y": numbers(alarms / rows),
        "mode": "lines",
        "line": {"color": chart.RED, "width": 1.5, "shape": "hv"},
        **hover(
            f"{count:,} of {total:,} rows: {percent(count / total)}"
            for count, total in zip(alarms, rows, strict=True)
        ),
    }
    top = 1.06 * max(float((alarms / rows).max()), 2 * facts.false_alarm_rate)
    y_axis = axis("rows with an alarm", tickformat=".1~%", range=[0, top])
    rule = chart.rule("y", facts.false_alarm_rate, "normal rows", "dot")
    caption = "The share of rows that raised an alarm, along the batch."
    return Figure("Alarm rate", caption, [line], _layout(course, y_axis, rule), 220)


def _layout(course: _Course, y_axis: Spec, rule: Spec) -> Spec:
    return {
        "xaxis": course.axis,
        "yaxis": y_axis,
        "shapes": [rule],
        "showlegend": True,
        "margin": {"l": 70},  # the same for all, so that a row is at one place in every chart
    }
