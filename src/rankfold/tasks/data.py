"""Reading a table, and holding it to its contract."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rankfold.config.names import DEMO_BATCH, DEMO_TRAINING, Source
from rankfold.config.settings import Settings
from rankfold.engines import Cluster, Threads
from rankfold.registry.runs import Run
from rankfold.tables import Dataset, open_table
from rankfold.tables.sources.demo import write_demo
from rankfold.tasks.step import TimeRemaining, say, step
from rankfold.validation import Checked, Contract, Rejected, check_batch, check_training


@step
def read(
    data: Source, settings: Settings, scratch: Path, contract: Contract | None = None
) -> Dataset:
    say(f"Reading {data}")
    source, options = data.table, settings.input
    if isinstance(source, str) and source in (DEMO_TRAINING, DEMO_BATCH):
        source = str(write_demo(source, scratch))
    engine: Threads | Cluster
    if settings.dask_scheduler:
        engine = Cluster(settings.dask_scheduler.root, TimeRemaining())
    else:
        engine = Threads(progress=TimeRemaining())
        options = options.model_copy(update={"spool": options.spool or scratch})
    layout = contract.layout if contract else None
    keep_ragged = settings.validation.quarantine is not None
    dataset = open_table(source, options, engine, layout, keep_ragged, _reserved(settings))
    for note in dataset.notes:
        say(note)
    return replace(dataset, name=str(data))


def _reserved(settings: Settings) -> dict[str, str]:
    time = None if settings.time in ("rows", "none") else settings.time
    named = {"target": settings.target, "groups": settings.groups, "time": time}
    return {setting: column for setting, column in named.items() if column}


@step
def validate(
    dataset: Dataset,
    settings: Settings,
    contract: Contract | None = None,
    run: Run | None = None,
    in_time_order: bool = False,
) -> Checked:
    """Without a contract, the table is checked as a training table and gives one."""
    with _rejection_logged(run):
        if contract:
            checked = check_batch(dataset, contract, settings.validation, in_time_order)
        else:
            checked = check_training(dataset, settings.validation)
    if run:
        if settings.validation.quarantine:
            run.changes.append(f"wrote {settings.validation.quarantine}")
        run.log_json("validation.json", checked.result.to_dict())
    return checked


@contextmanager
def _rejection_logged(run: Run | None) -> Iterator[None]:
    try:
        yield
    except Rejected as rejection:
        if run:
            run.log_json("validation.json", rejection.result.to_dict())
        raise
