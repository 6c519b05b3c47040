"""The last rows of each scored batch, kept with its run for the batch that follows on."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.monitoring.time_order.batches import LastRows
from rankfold.core.monitoring.time_order.timeline import PAUSE, SECOND, Timeline
from rankfold.core.storage import LAST_ROWS
from rankfold.registry import runs
from rankfold.registry.runs import Run

_FILE = "last_rows.npz"
_MOST_RUNS = 200
"""More than a plant has machines that each send a file of their own for the same hour."""


def save(run: Run, last_rows: LastRows) -> None:
    with run.artifacts() as folder:
        LAST_ROWS.save(last_rows, folder / _FILE)
    first, last = _extent(last_rows.times)
    run.log(metrics={"last_rows_from": first, "last_rows_to": last})


def before(model: str, timeline: Timeline) -> Iterator[LastRows]:
    """Of the finished scorings that end near enough in time for a batch to follow on."""
    if timeline.times is None or not timeline.interval:
        return
    first, last = _extent(timeline.times)
    terms = [
        "attributes.status = 'FINISHED'",
        f"metrics.last_rows_to >= {first - PAUSE * timeline.interval - 1:f}",
        f"metrics.last_rows_from <= {last + 1:f}",
    ]
    for run in runs.search(model, *terms, count=_MOST_RUNS):
        if "pruned" not in run.tags:
            with TemporaryDirectory() as folder:
                yield LAST_ROWS.load(runs.download(run.id, _FILE, Path(folder)))


def _extent(times: Array) -> tuple[float, float]:
    """In seconds since 1970."""
    seconds = (times - np.datetime64(0, "s")) / SECOND
    return float(seconds.min()), float(seconds.max())
