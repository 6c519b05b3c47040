"""Batches as wholes: the columns behind one's alarms and drift, and one batch after another."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from rankfold.report import words
from rankfold.report.columns import largest
from rankfold.report.facts import ScoringFacts, TimelineFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Bar, Figure, Ranking, Spec, axis, hover, text
from rankfold.wording import counted, number, percent

if TYPE_CHECKING:
    from rankfold.registry.records import BatchRecord

_COLUMNS = 10
"""In a ranking. The run's drift.json names all that drifted."""
_BATCHES = 2_000
"""Points in a timeline. More would cover one another, and make a browser slow."""
_LOOKS = {
    "no drift": {"color": chart.BLUE, "symbol": "circle", "size": 8},
    "drifted": {"color": chart.RED, "symbol": "triangle-up", "size": 11},
}


def blame(facts: ScoringFacts) -> Ranking | None:
    counts = facts.trace.blamed
    bars = [
        Bar(facts.model.columns[at], counts[at], counted(int(counts[at]), "alarm"))
        for at in largest(counts, _COLUMNS)
    ]
    caption = "Each alarm counts once, for the column that adds most to it."
    return Ranking("Columns most often to blame", caption, bars) if bars else None


def column_drift(facts: ScoringFacts) -> Ranking | None:
    drifted = facts.drift.columns
    bars = [
        Bar(
            f"{each.column}: {words.SIGNALS[each.signal].title}", ratio, number(ratio), flagged=True
        )
        for each in drifted[:_COLUMNS]
        for ratio in [each.value / each.limit]
    ]
    caption = "What changed in each column, as a multiple of that signal's limit (the line)."
    caption += f" These are the first {len(bars)} of {len(drifted):,}." * (len(drifted) > len(bars))
    return Ranking("Drift per column", caption, bars, 1) if bars else None


def recent(facts: ScoringFacts, earlier: list["BatchRecord"]) -> Figure | None:
    """`earlier` is oldest first."""
    if not earlier:
        return None
    names = [*(each.batch for each in earlier), facts.batch]
    rates = [*map(_alarm_rate, earlier), facts.trace.alarms / facts.checked.dataset.rows]
    drifted = [*(each.drifted for each in earlier), facts.drift.drifted]
    said = [f"{text(name)}<br>{percent(rate)}" for name, rate in zip(names, rates, strict=True)]
    count = len(earlier)
    return Figure(
        "Alarm rate by batch",
        "The last is this batch.",
        _marks(list(range(count, -1, -1)), rates, drifted, said),
        {
            "xaxis": chart.count_axis("batches ago", count, range=[count + 0.4, -0.4])
            | {"zeroline": False},
            "yaxis": chart.share_axis("alarm rate", max(*rates, 2 * facts.false_alarm_rate)),
            "shapes": [chart.rule("y", facts.false_alarm_rate, "normal rate", "dot")],
        },
        240,
    )


def timeline(facts: TimelineFacts) -> list[Figure]:
    batches, changes = _notable(facts), facts.changes
    x, drifted = [_place(each.when) for each in batches], [each.drifted for each in batches]
    said = [
        f"{text(each.batch)}, version {each.version}<br>{counted(each.alarms, 'alarm')} in "
        f"{counted(each.rows, 'row')}, {counted(len(each.events), 'event')}"
        for each in batches
    ]
    moments = [batches[0].when, batches[-1].when, *(when for when, _, _ in changes)]
    margin = max((max(moments) - min(moments)) / 25, timedelta(seconds=5))
    span = [_place(min(moments) - margin), _place(max(moments) + margin)]
    frame = {
        "xaxis": axis("scored at (UTC)", type="date", range=span, showgrid=False),
        "margin": {"l": 66},
        "shapes": [
            chart.rule("x", _place(when), "" if at else "new champion", "dot")
            for at, (when, _, _) in enumerate(changes)
        ],
    }
    rates = [*map(_alarm_rate, batches)]
    peaks = np.array([each.peak for each in batches], dtype=float)
    events = [len(each.events) for each in batches]
    charts: list[tuple[str, str, Any, Spec]] = [
        (
            "Alarm rate",
            "The share of each batch's rows that raised an alarm.",
            rates,
            chart.share_axis("alarm rate", max(*rates, 0.01)),
        ),
        (
            "Worst row",
            "Each batch's most abnormal row, as a multiple of the limit.",
            peaks,
            chart.statistic_axis("times the limit", peaks, 1),
        ),
        (
            "Events",
            "How many each batch has.",
            events,
            chart.count_axis("events", max(events), rangemode="tozero"),
        ),
    ]
    return [
        Figure(
            title, caption, _marks(x, y, drifted, said), frame | {"yaxis": y_axis}, 190, {}, True
        )
        for at, (title, caption, y, y_axis) in enumerate(charts)
        if not at or np.nansum(y)
    ]


def _notable(facts: TimelineFacts) -> list["BatchRecord"]:
    """Of too many batches, the worst of each run of neighbours."""
    batches, step = facts.batches, -(-len(facts.batches) // _BATCHES)
    return [
        max(batches[at : at + step], key=lambda b: (b.drifted, len(b.events), _alarm_rate(b)))
        for at in range(0, len(batches), step)
    ]


def _alarm_rate(batch: "BatchRecord") -> float:
    return batch.alarms / max(batch.rows, 1)


def _place(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M:%S}"


def _marks(x: list[Any], y: Any, drifted: list[bool], said: list[str]) -> list[Spec]:
    """Marks and not bars, since a batch can drift without a single alarm."""
    parts = np.flatnonzero(np.logical_not(drifted)), np.flatnonzero(drifted)
    return [
        chart.line("", x, y, chart.FAINT) | {"mode": "lines", "hoverinfo": "skip"},
        *(
            chart.marks(name, [x[at] for at in part], np.take(y, part), look)
            | {"cliponaxis": False, **hover(said[at] for at in part)}
            for (name, look), part in zip(_LOOKS.items(), parts, strict=True)
            if len(part)
        ),
    ]
