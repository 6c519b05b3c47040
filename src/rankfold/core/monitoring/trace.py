"""A summary of scored rows that can be merged chunk by chunk and never grows.

The batch is cut into equal spans of rows. Each span keeps its highest row on each statistic, so a
single spike among millions of rows is still drawn.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.model.monitor import Diagnosis
from rankfold.core.stats.chunks import Chunk

SPANS = 2_000
"""About one for each pixel of a chart."""
WORST_ROWS = 20
"""As many as a page lists."""
TRACED = ("t2", "q", "distance")


@dataclass(frozen=True)
class TracedRows:
    """Some scored rows, in the batch's order."""

    positions: Array
    statistics: Array
    """(rows, 3), in the order of `TRACED`."""
    alarm: Array
    severity: Array
    raised_by: Array
    causes: Array
    signs: Array
    cells: Array
    """The values in the columns that `causes` names."""

    def __getitem__(self, chosen: Array) -> "TracedRows":
        return TracedRows(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def followed_by(self, later: "TracedRows") -> "TracedRows":
        pairs = ((getattr(self, each.name), getattr(later, each.name)) for each in fields(self))
        return TracedRows(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Trace:
    batch_rows: int
    kept: TracedRows
    span_rows: Array
    """Per span: rows in which anything was observed."""
    span_alarms: Array
    span_logs: Array
    """(spans, 3): sums of logarithms, for a typical level that spikes do not move."""
    blamed: Array
    """Per column: in how many alarms it is the first cause."""

    @classmethod
    def of(cls, model: Model, chunk: Chunk, scored: Diagnosis, batch_rows: int) -> Self:
        observed = np.flatnonzero(scored.judged)
        statistics = np.column_stack([getattr(scored, name)[observed] for name in TRACED])
        statistics = np.nan_to_num(statistics, copy=False)
        positions, alarm, causes = chunk.start + observed, scored.alarm[observed], scored.causes
        causes = causes[observed]
        cells = np.full(causes.shape, np.nan)
        row, rank = np.nonzero(causes >= 0)
        if len(row):
            cells[row, rank] = chunk.values[observed[row], causes[row, rank]]
        rows = TracedRows(
            positions,
            statistics,
            alarm,
            scored.severity[observed],
            scored.raised_by[observed],
            causes,
            scored.signs[observed],
            cells,
        )

        spans, count = _spans(positions, batch_rows), min(batch_rows, SPANS)
        logs = np.log(np.maximum(statistics, np.finfo(np.float32).tiny))
        return cls(
            batch_rows,
            _thinned(rows, batch_rows),
            np.bincount(spans, minlength=count),
            np.bincount(spans[alarm], minlength=count),
            np.column_stack([np.bincount(spans, each, count) for each in logs.T]),
            np.bincount(causes[causes[:, 0] >= 0, 0], minlength=len(model.columns)),
        )

    def merged(self, later: "Trace") -> "Trace":
        return Trace(
            self.batch_rows,
            _thinned(self.kept.followed_by(later.kept), self.batch_rows),
            self.span_rows + later.span_rows,
            self.span_alarms + later.span_alarms,
            self.span_logs + later.span_logs,
            self.blamed + later.blamed,
        )

    @property
    def alarms(self) -> int:
        return int(self.span_alarms.sum())

    @property
    def is_whole(self) -> bool:
        """Whether each span is a single row."""
        return self.batch_rows <= SPANS

    def worst(self) -> TracedRows:
        return self.kept[_worst(self.kept)]

    def peaks(self, statistic: int) -> TracedRows:
        """The highest row of each span that has any."""
        spans = _spans(self.kept.positions, self.batch_rows)
        return self.kept[_peaks(self.kept.statistics[:, statistic], spans)]

    def typical(self, statistic: int) -> Array:
        """The geometric mean of each span that has any row."""
        filled = self.span_rows > 0
        return np.exp(self.span_logs[filled, statistic] / self.span_rows[filled])


def _spans(positions: Array, batch_rows: int) -> Array:
    return positions * min(batch_rows, SPANS) // batch_rows


def _thinned(rows: TracedRows, batch_rows: int) -> TracedRows:
    spans = _spans(rows.positions, batch_rows)
    peaks = [_peaks(values, spans) for values in (*rows.statistics.T, rows.severity)]
    return rows[np.unique(np.concatenate([*peaks, _worst(rows)]))]


def _peaks(values: Array, spans: Array) -> Array:
    """Where the first maximum of each span is. `spans` ascends."""
    starts = np.flatnonzero(np.diff(spans, prepend=-1))
    highest = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(spans)))
    at_peak = np.flatnonzero(values == highest)
    return at_peak[np.searchsorted(at_peak, starts)]


def _worst(rows: TracedRows) -> Array:
    alarms = np.flatnonzero(rows.alarm)
    return alarms[np.argsort(-rows.severity[alarms], kind="stable")[:WORST_ROWS]]
