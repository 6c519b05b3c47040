"""The order of a DataFrame's rows, and events as a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Matrix
from rankfold.core.monitoring.findings import Event
from rankfold.core.monitoring.time_order.timeline import Timeline
from rankfold.errors import DataError

_DETAILS = ("rows", "alarms", "severity", "raised_by", "columns", "directions")


def _times_of(X: Any) -> Any:
    """A frame's index if that is of times, or else its only column of them."""
    if not isinstance(X, pd.DataFrame):
        return None
    if isinstance(X.index, pd.DatetimeIndex):
        return X.index
    dated = [at for at, dtype in enumerate(X.dtypes) if dtype.kind == "M"]
    return pd.DatetimeIndex(X.iloc[:, dated[0]]) if len(dated) == 1 else None


def timeline_of_frame(
    values: Matrix, X: Any, groups: Any, interval: float | None = None
) -> Timeline:
    rows, labelled = values.shape[0], None
    if groups is not None:
        codes, labels = pd.factorize(np.asarray(groups).ravel(), use_na_sentinel=False)
        if len(codes) != rows:
            raise DataError(f"There are {len(codes)} group labels for {rows} rows.")
        labelled = codes, [str(label) for label in labels]
    return Timeline.of(rows, _times_of(X), labelled, interval)


def events_frame(events: list[Event], X: Any, timeline: Timeline) -> Any:
    labels = _times_of(X)
    if labels is None:
        labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(timeline.order))
    rows = np.array([(each.first_row, each.last_row, each.peak_row) for each in events], int)
    ends = zip(("start", "end", "peak"), rows.reshape(-1, 3).T, strict=True)
    details = (*_DETAILS, "group") if timeline.groups is not None else _DETAILS
    return pd.DataFrame(
        {name: labels[at].to_flat_index() for name, at in ends}
        | {name: [getattr(each, name) for each in events] for name in details}
    )
