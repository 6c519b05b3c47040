"""The batch as a whole: the columns behind its alarms and its drift, and the batches before it."""

from typing import TYPE_CHECKING

import numpy as np

from rankfold.report.columns import largest, names_of
from rankfold.report.facts import ScoringFacts
from rankfold.report.figures import chart
from rankfold.report.figures.chart import Figure, axis, hover, numbers, text
from rankfold.report.summary import signal_value
from rankfold.wording import counted, percent

if TYPE_CHECKING:
    from rankfold.registry.records import BatchRecord

_BLAMED_COLUMNS = 8
_DRIFT_COLUMNS = 20


def blame(facts: ScoringFacts) -> Figure | None:
    counts = facts.trace.blamed
    shown = largest(counts, _BLAMED_COLUMNS)
    if not len(shown):
        return None
    names = names_of(facts.model, shown)
    details = [counted(int(count), "alarm") for count in counts[shown]]
    x_axis = chart.count_axis("alarms", int(counts.max())) | {"showgrid": True}
    return Figure(
        "Columns most often to blame",
        "Each alarm counts once, for the column that adds most to it.",
        chart.ranking(names, counts[shown], details),
        {"xaxis": x_axis, "yaxis": chart.ranking_axis(names)},
        chart.ranking_height(len(names)) - 20,
    )


def column_drift(facts: ScoringFacts) -> Figure:
    ratios, drifted = facts.drift.column_ratios, facts.drift.columns
    shown = largest(ratios, _DRIFT_COLUMNS)
    names = names_of(facts.model, shown)
    said = {
        entry.column: f"{entry.signal} {signal_value(entry.value, entry.signal)}"
        for entry in drifted
    }
    details = [
        f"{said.get(name, 'within its limits')}<br>{ratio:.2f} times the limit"
        for name, ratio in zip(names, ratios[shown], strict=True)
    ]
    bars = chart.ranking(names, ratios[shown], details, ratios[shown] > 1)
    for some in bars:
        signals = [said.get(names[at], "") for at in some["y"]]
        some |= {"text": signals, "textposition": "outside", "constraintext": "none"}
    return Figure(
        "Drift per column",
        "Each column's worst signal, as a multiple of its limit. "
        f"Past a limit: {len(drifted):,} of {counted(len(ratios), 'column')}."
        + f" The highest {len(shown)} are drawn."
        * (len(ratios) > len(shown) == _DRIFT_COLUMNS),
        bars,
        {
            "xaxis": axis("times the limit", range=[0, max(1.1, _room(ratios.max()))]),
            "yaxis": chart.ranking_axis(names),
            "shapes": [chart.rule("x", 1)],
        },
        min(90 + 50 * len(names), chart.ranking_height(_DRIFT_COLUMNS)),
    )


def history(facts: ScoringFacts, earlier: list["BatchRecord"]) -> Figure | None:
    if not earlier:
        return None
    batches = [(each.batch, each.alarms / each.rows, each.drifted) for each in earlier]
    batches.append(
        (facts.batch, facts.trace.alarms / facts.checked.dataset.rows, facts.drift.drifted)
    )
    names, rates, drifted = zip(*batches, strict=True)
    # Marks and not bars, since a batch can drift without a single alarm.
    marks = [
        {
            "name": verdict,
            "x": chosen.tolist(),
            "y": numbers(np.take(rates, chosen)),
            "mode": "markers",
            "marker": {"color": colour, "symbol": symbol, "size": 11},
            "cliponaxis": False,
            **hover(f"{text(names[at])}<br>{percent(rates[at])}, {verdict}" for at in chosen),
        }
        for verdict, chosen, colour, symbol in [
            ("no drift", np.flatnonzero(np.logical_not(drifted)), chart.BLUE, "circle"),
            ("drifted", np.flatnonzero(drifted), chart.RED, "triangle-up"),
        ]
        if len(chosen)
    ]
    line = {"y": numbers(rates), "mode": "lines", "line": {"color": chart.FAINT, "width": 1}}
    top = 1.1 * max(*rates, 2 * facts.false_alarm_rate)
    return Figure(
        "Alarm rate by batch",
        "Oldest first. The last is this batch.",
        [line | {"showlegend": False, "hoverinfo": "skip"}, *marks],
        {
            "xaxis": chart.name_axis(names, range=[-0.5, len(names) - 0.5], tickangle=-45),
            "yaxis": axis("rows with an alarm", tickformat=".1~%", range=[0, top]),
            "shapes": [chart.rule("y", facts.false_alarm_rate, "normal rows", "dot")],
        },
    )


def _room(longest: float) -> float:
    """A bar past its limit is followed by the name of its signal."""
    return float(1.6 * longest if longest > 1 else longest)
