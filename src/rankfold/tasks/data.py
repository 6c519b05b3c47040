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
    source, options = data.root, settings.input
    if source in (DEMO_TRAINING, DEMO_BATCH):
        source = str(write_demo(source, scratch))
    if settings.groups and not contract:
        options = options.model_copy(update={"keep": (*options.keep, settings.groups)})
    engine: Threads | Cluster
    if settings.dask_scheduler:
        engine = Cluster(settings.dask_scheduler.root, TimeRemaining())
    else:
        engine = Threads(progress=TimeRemaining())
        options = options.model_copy(update={"spool": options.spool or scratch})
    dataset = open_table(source, options, engine, contract.layout if contract else None)
    for note in dataset.notes:
        say(note)
    return replace(dataset, name=str(data))


@step
def validate(
    dataset: Dataset, settings: Settings, contract: Contract | None = None, run: Run | None = None
) -> Checked:
    """Without a contract, the table is checked as a training table and gives one."""
    with _rejection_logged(run):
        if contract:
            checked = check_batch(dataset, contract, settings.validation)
        else:
            checked = check_training(dataset, settings.validation)
    if run:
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
