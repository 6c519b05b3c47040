"""The commands that run a flow."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from rankfold.config.names import DEMO_BATCH, DEMO_TRAINING, Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.runtime import jobs
from rankfold.runtime.imports import imports_done
from rankfold.terminal import print_json, tell

_DRIFT_STATUS = 4
"""The next exit status after those in `errors.py`, so that a script can tell them apart."""


def train(arguments: Namespace) -> None:
    given = arguments.data or arguments.settings.data
    _run(arguments, jobs.train, *_data_or_demo(given, arguments.settings, DEMO_TRAINING))


def score(arguments: Namespace) -> int:
    data, settings = _data_or_demo(arguments.data, arguments.settings, DEMO_BATCH)
    outcome = _run(arguments, jobs.score, data, arguments.output, settings)
    return _DRIFT_STATUS if outcome.drift and settings.scoring.fail_on_drift else 0


def validate(arguments: Namespace) -> None:
    named = vars(arguments)["set:model"] is not None
    as_batch = False if arguments.training else named or None
    _run(arguments, jobs.validate, Source(arguments.data), arguments.settings, as_batch)


def update(arguments: Namespace) -> None:
    _run(arguments, jobs.update, Source(arguments.data), arguments.settings)


def _run(arguments: Namespace, job: Callable[..., Any], *parameters: Any) -> Any:
    """The result is printed before the server has stopped, which takes a moment."""
    with ExitStack() as stack:
        outcome = job(lambda: _server(stack), *parameters)
        facts = asdict(outcome)
        tell("\n" + facts.pop("summary"))
        if arguments.json:
            print_json(facts)
    return outcome


def _server(stack: ExitStack) -> jobs.Connection:
    from rankfold.runtime.servers import PrefectSession, outside_records

    session = stack.enter_context(PrefectSession())

    @contextmanager
    def connection() -> Iterator[None]:
        imports_done()
        for note in outside_records():
            tell(note)
        with session.connected():
            yield

    return connection()


def _data_or_demo(
    given: str | Source | None, settings: Settings, demo: str
) -> tuple[Source, Settings]:
    if given:
        return Source.model_validate(given), settings
    if settings.data and settings.data.root != DEMO_TRAINING:
        raise ConfigError("Name the batch to score: rankfold score DATA --output FILE")
    tell("No DATA was given, so this is the demo: scikit-learn's breast cancer measurements.")
    # Under a name of its own, the demo never becomes the champion that real data must beat.
    if "model" not in settings.model_fields_set:
        settings = settings.model_copy(update={"model": "demo"})
    return Source(demo), settings
