"""Which rows of a training table are learned from, and whether their order counts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rankfold.core.fit.summarize import Statistics
from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, is_sparse, row_blocks
from rankfold.core.model.monitor import Setup
from rankfold.core.model.projection import ROUNDING
from rankfold.core.monitoring import upsets
from rankfold.core.monitoring.findings import Grounds, Period
from rankfold.core.monitoring.subset import Subset, rows_at, take
from rankfold.core.monitoring.time_order.learning import TOO_FEW_ROWS, Stretches
from rankfold.core.monitoring.time_order.timeline import Timeline, spans
from rankfold.core.stats.autocorrelation import CLIP, autocorrelation_of, series_of, step_sizes
from rankfold.core.stats.chunks import Table
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.sampling import Sample, spread_positions
from rankfold.errors import DataError

_RESEMBLANCE = 0.15
"""From this mean autocorrelation on, the rows before say enough about a row to be of use."""
_FURTHER = 0.1
"""Two steps go this much further than one where rows have an autocorrelation of about as much."""
_SCREENED_ROWS = (400, 2_000)
"""The least and the most rows in the first look for periods. 3% of them make a run."""
_SEARCHED_ROWS = 4_000
"""Enough to find an upset of a quarter of a percent of the rows."""
_SEARCHED_CELLS = 2_000_000
"""Keeps the search a small part of the fit of a wide table."""
_MOST_GAPS = 0.5
"""A column with a larger share of gaps is not searched for upsets."""
_LISTED_PERIODS = 1_000
"""More stops than anyone reads through. The rest are left out all the same."""

Summarize = Callable[[Table, Array | slice], Statistics]
"""Of a table that holds these rows of the original."""


@dataclass(frozen=True)
class RowPlan:
    """What the user has said about a training table's order and its rows."""

    timeline: Timeline | None = None
    """None if the table has no times, and time order was not asked for."""
    time_order: bool | None = False
    """None leaves it to how much the rows resemble their neighbours."""
    left_out: Mapping[Grounds, Array] = field(default_factory=dict)
    """A truth value for each row."""
    setup: Setup = field(default_factory=Setup)
    seek_upsets: bool = True


@dataclass(frozen=True)
class History:
    periods: tuple[Period, ...] = ()
    stretches: Stretches | None = None
    """Present if alarms are to use time order."""
    setup: Setup = field(default_factory=Setup)
    with_upsets: Sample | None = None
    """Of the rows before any upset was taken out, if one was."""
    rows_left_out: int = 0


def review(table: Table, summarize: Summarize, plan: RowPlan) -> tuple[Statistics, History]:
    """The statistics of the rows to learn from. Their row numbers are those of `table`."""
    if not plan.timeline and not plan.left_out:
        statistics = summarize(table, slice(None))
        if not plan.seek_upsets or not _may_hold_periods(statistics, statistics.sample.values):
            return statistics, History(setup=plan.setup)
    timeline = whole = plan.timeline or Timeline.of(table.shape[0])
    periods: list[Period] = []
    for reason, rows in plan.left_out.items():
        along = spans(rows[whole.order], whole.starts if whole.groups is not None else None)
        periods += [
            _period(whole, whole.order[slice(*span)], reason) for span in along[:_LISTED_PERIODS]
        ]
        timeline = timeline.without(rows)
    if plan.timeline or plan.left_out:
        statistics = _summarize_rows(table, summarize, timeline)

    with_upsets = None
    if found := plan.seek_upsets and _upsets(statistics, timeline, plan):
        with_upsets, is_upset = statistics.sample, np.zeros(table.shape[0], bool)
        for rows, columns in found:
            is_upset[rows] = True
            periods.append(_period(whole, rows, "upset", columns))
        timeline = timeline.without(is_upset)
        statistics = _summarize_rows(table, summarize, timeline)
    stretches = _stretches(table, statistics, timeline, plan.time_order) if plan.timeline else None
    left_out = table.shape[0] - len(timeline.order)
    return statistics, History(tuple(periods), stretches, plan.setup, with_upsets, left_out)


def _summarize_rows(table: Table, summarize: Summarize, timeline: Timeline) -> Statistics:
    if len(timeline.order) == table.shape[0]:
        return summarize(table, slice(None))
    kept = np.sort(timeline.order)
    if len(kept) < 2:
        raise DataError(
            f"Only {len(kept)} of the {table.shape[0]:,} rows would be left to learn from. "
            "Check the settings `running` and `exclude_periods`."
        )
    found = summarize(Subset.of(table, kept), kept)
    sample = replace(found.sample, positions=kept[found.sample.positions])
    return replace(found, sample=sample, gross_rows=kept[found.gross_rows])


def _may_hold_periods(statistics: Statistics, values: Matrix) -> bool:
    rows, columns = values.shape
    if rows < upsets.LEAST_ROWS or is_sparse(values) or not statistics.scaler.numbers:
        return False
    chosen = spread_positions(
        rows, min(rows, int(np.clip(CACHE_CELLS // columns, *_SCREENED_ROWS)))
    )
    scaler = statistics.scaler
    z = np.empty((len(chosen), scaler.numbers), np.float32)

    def read(some: slice) -> None:
        found = scaler.z_scores(take(values, chosen[some]))[:, : scaler.numbers]
        z[some] = found.clip(-CLIP, CLIP, out=found)

    on_all_cores(read, row_blocks(z, CACHE_CELLS), z.size)
    return bool(upsets.change_with_time(z).max() > 1)


def _upsets(
    statistics: Statistics, timeline: Timeline, plan: RowPlan
) -> list[tuple[Array, tuple[str, ...]]]:
    """The rows of each, and the columns that it shows in."""
    sample, scaler, order = statistics.sample, statistics.scaler, timeline.order
    ranks = np.argsort(order)[np.searchsorted(np.sort(order), sample.positions)]
    most = int(np.clip(_SEARCHED_CELLS // len(scaler.source), _SCREENED_ROWS[0], _SEARCHED_ROWS))
    chosen = np.argsort(ranks)[spread_positions(len(ranks), min(len(ranks), most))]
    values, ranks = sample.values[chosen], ranks[chosen]
    if not _may_hold_periods(statistics, values):
        return []
    z = np.ascontiguousarray(scaler.z_scores(values))
    # A column that is mostly estimated would look abnormal wherever it was measured.
    columns = np.flatnonzero(np.isnan(z[:, : scaler.numbers]).mean(axis=0) <= _MOST_GAPS)
    z[upsets.lone_spikes(z)] = np.nan
    statistics.factor_model.fill(z, np.flatnonzero(np.isnan(z)))
    if not plan.timeline and upsets.is_stacked(z[:, columns]):
        return []
    is_in_time = bool(plan.timeline) or _flows(series_of(values, scaler))
    found = upsets.find_upsets(z[:, columns], is_in_time) if len(columns) else []

    # Between two sampled rows, the edge of a period is not known. It gets the benefit of the doubt.
    edges = np.concatenate([[-1], ranks, [len(order)]])
    periods = []
    for upset in found:
        rows = order[edges[upset.first] + 1 : edges[upset.end + 1]]
        # The end of a table that is merely sorted holds a class, or a column's tail.
        is_sorting = not is_in_time and (upset.first == 0 or upset.end == len(z))
        if not is_sorting and not _is_a_machine(rows, timeline):
            periods.append(
                (rows, tuple(scaler.columns[at] for at in scaler.source[columns[upset.columns]]))
            )
    return periods


def _flows(series: Array) -> bool:
    """In a series in time, two steps go further than one. In a sorted table they do not."""
    one, two = step_sizes(series, 1), step_sizes(series, 2)
    return bool(np.median((two - one) / np.maximum(one, ROUNDING)) > _FURTHER)


def _is_a_machine(rows: Array, timeline: Timeline) -> bool:
    """A machine that is unlike the others for most of its history is not upset."""
    if timeline.groups is None:
        return False
    sizes = np.bincount(timeline.groups)
    return bool((2 * np.bincount(timeline.groups[rows], minlength=len(sizes)) > sizes).any())


def _stretches(
    table: Table, statistics: Statistics, timeline: Timeline, wanted: bool | None
) -> Stretches | None:
    if wanted is False:
        return None
    stretches = Stretches.of(partial(rows_at, table), timeline, table.shape[1])
    if wanted and not stretches.are_long_enough:
        raise DataError(TOO_FEW_ROWS)
    resemblance = autocorrelation_of(series_of(stretches.values, statistics.scaler)).mean()
    is_useful = stretches.are_long_enough and resemblance >= _RESEMBLANCE
    return stretches if wanted or is_useful else None


def _period(
    timeline: Timeline, rows: Array, reason: Grounds, columns: tuple[str, ...] = ()
) -> Period:
    first, last = int(rows[0]), int(rows[-1])
    start, end = timeline.time_of(first), timeline.time_of(last)
    return Period(first, last, len(rows), reason, columns, start, end, timeline.group_of(first))
