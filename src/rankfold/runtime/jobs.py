"""One flow run for a person who waits: what the command and the Python functions share.

Each job checks what it can before the slow imports.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from rankfold.config.names import DEMO_BATCH, DEMO_TRAINING, Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError, DataError
from rankfold.tables.sinks.destinations import check_destinations, destination_of
from rankfold.tables.sources.locations import locate

if TYPE_CHECKING:
    from rankfold.flows.outcomes import ScoredBatch, Trained, Validated

Connection = AbstractContextManager[object]
Server = Callable[[], Connection]
"""Called before the slow imports, so that a server starts meanwhile. Flows run in its result."""


def train(server: Server, data: Source, settings: Settings) -> "Trained":
    if settings.model != settings.reference.name:
        raise ConfigError(f"Training makes a new version: write {settings.reference.name} alone.")
    connection = _prepared(server, data)
    from rankfold.flows import notices
    from rankfold.flows.train import train

    with _running(connection, "Training", data, settings):
        outcome = train(data, settings)
    assert outcome  # only a schedule's training is ever skipped
    notices.of_training(settings, outcome)
    return outcome


def update(server: Server, data: Source, settings: Settings) -> "Trained":
    connection = _prepared(server, data)
    from rankfold.flows import notices
    from rankfold.flows.update import update

    with _running(connection, "Updating", data, settings):
        outcome = update(data, settings)
    notices.of_training(settings, outcome)
    return outcome


def score(server: Server, data: Source, output: str, settings: Settings) -> "ScoredBatch":
    destination = destination_of(output)
    check_destinations(data, destination, settings)
    connection = _prepared(server, data)
    from rankfold.flows import notices
    from rankfold.flows.score import score

    with _running(connection, "Scoring", data, settings):
        outcome = score(data, destination, settings)
    notices.of_scoring(settings, outcome)
    return outcome


def validate(
    server: Server, data: Source, settings: Settings, as_batch: bool | None
) -> "Validated":
    connection = _prepared(server, data)
    from rankfold.flows.recovery import accounted, tagged
    from rankfold.flows.validate import validate

    _open_store()
    with accounted(), connection, tagged():
        return validate(data, settings, as_batch)


def _prepared(server: Server, data: Source) -> Connection:
    if isinstance(data.table, str) and data.root not in (DEMO_TRAINING, DEMO_BATCH):
        locate(data.root)
    return server()


def _open_store() -> None:
    from rankfold.registry.store import client, store_errors

    with store_errors():
        client()


@contextmanager
def _running(connection: Connection, job: str, data: Source, settings: Settings) -> Iterator[None]:
    from rankfold.flows import notices
    from rankfold.flows.recovery import accounted, tagged

    try:
        with notices.of_failure(settings, job, unless=DataError):
            _open_store()
            with accounted(), connection, tagged():
                yield
    except DataError as error:
        notices.of_rejection(settings, str(data), error)
        raise
