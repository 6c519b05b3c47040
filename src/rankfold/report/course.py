"""Where rows lie on a chart that runs along a table: at their times, or else at their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.monitor import Setup
from rankfold.core.monitoring.findings import Event, Period
from rankfold.core.monitoring.time_order.timeline import CLOCK_CHANGE
from rankfold.report.carried import row_times
from rankfold.report.figures.chart import SHADING_AXIS, Spec, axis, text
from rankfold.tables import Dataset

_AROUND = 20
"""Rows shown on each side of a short event: enough to see what was normal."""


@dataclass(frozen=True)
class Course:
    positions: Array
    places: Array
    axis: Spec

    @classmethod
    def of(
        cls, dataset: Dataset, setup: Setup, positions: Array, parts: Sequence[Event | Period] = ()
    ) -> Self:
        """For these rows, and the ends of these parts."""
        ends = [row for part in parts for row in (part.first_row, part.last_row)]
        positions = np.union1d(positions, [0, dataset.rows - 1, *ends])
        times = row_times(dataset, setup, positions)
        if times is not None and (places := _in_order(times, positions)) is not None:
            title = f"time ({text(str(times.tz))})" if times.tz else "time"
            span = [str(end) for end in np.sort(places)[[0, -1]]]
            return cls(positions, places, axis(title, range=span, showgrid=False, type="date"))
        places = dataset.row_numbers(positions)
        rows = [0, int(places[-1]) + 1]
        return cls(positions, places, axis("row", range=rows, showgrid=False, tickformat=",~f"))

    def at(self, positions: Array | Sequence[int]) -> list[Any]:
        return self.places[np.searchsorted(self.positions, positions)].tolist()

    def spans(self, parts: Sequence[Event | Period]) -> list[Any]:
        return [self.at([part.first_row, part.last_row]) for part in parts]

    def around(self, event: Event) -> list[Any]:
        """A range that shows the event, and as many drawn rows again before and after it."""
        first, last = np.sort(np.searchsorted(self.positions, [event.first_row, event.last_row]))
        margin = max(int(last - first), _AROUND)
        return sorted(self.places.take([first - margin, last + margin], mode="clip").tolist())

    def layout(self, y_axis: Spec, *rules: Spec) -> Spec:
        # One margin for all, so that a row is at the same place in every chart.
        frame = {"xaxis": self.axis, "margin": {"l": 66}, **SHADING_AXIS}
        return frame | {"yaxis": y_axis, "shapes": rules}


def _in_order(times: Any, positions: Array) -> Array | None:
    """Their own zone's clock, if it goes up or down. A blank goes between its neighbours."""
    known = times.notna()
    if not known.any():
        return None
    ticks = times[known].tz_localize(None).as_unit("ms").asi8
    onward = ticks * np.sign(ticks[-1] - ticks[0])
    setback = (np.maximum.accumulate(onward) - onward).max()
    if np.timedelta64(setback, "ms") > CLOCK_CHANGE or setback >= np.ptp(onward) / 2:
        return None
    filled = np.interp(positions, positions[known], ticks).astype(np.int64).astype("datetime64[ms]")
    return np.asarray(np.datetime_as_string(filled, "ms" if (ticks % 1000).any() else "s"))
