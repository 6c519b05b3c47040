"""The commands that run a flow. Each checks what it can before the slow imports."""

from argparse import Namespace
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from rankfold.config.names import DEMO_BATCH, DEMO_TRAINING, Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.runtime.servers import PrefectSession
from rankfold.tables import check_output
from rankfold.tables.sources.locations import locate
from rankfold.terminal import print_json, tell

_DRIFT_STATUS = 4


def train(arguments: Namespace) -> None:
    settings = arguments.settings
    if settings.model != settings.reference.name:
        raise ConfigError(f"Training makes a new version: write {settings.reference.name} alone.")
    _run(arguments, *_data_or_demo(arguments.data or settings.data, settings, DEMO_TRAINING))


def score(arguments: Namespace) -> int:
    data, settings = _data_or_demo(arguments.data, arguments.settings, DEMO_BATCH)
    output = Path(arguments.output)
    if data.root != DEMO_BATCH:
        check_output(output, data.root)
    outcome = _run(arguments, data, output, settings)
    return _DRIFT_STATUS if outcome.drift and settings.scoring.fail_on_drift else 0


def validate(arguments: Namespace) -> None:
    named = vars(arguments)["set:model"] is not None
    as_batch = False if arguments.training else named or None
    _run(arguments, _located(arguments.data), arguments.settings, as_batch)


def update(arguments: Namespace) -> None:
    _run(arguments, _located(arguments.data), arguments.settings)


def _run(arguments: Namespace, *parameters: Any) -> Any:
    """Run the flow that is named like the command. The imports overlap with Prefect's start."""
    with PrefectSession() as session:
        from rankfold.registry.store import client, store_errors

        flow = getattr(import_module(f"rankfold.flows.{arguments.command}"), arguments.command)
        with store_errors():
            client()
        outcome = session.run(flow, *parameters)
        facts = asdict(outcome)
        tell("\n" + facts.pop("summary"))
        if arguments.json:
            print_json(facts)
    return outcome


def _data_or_demo(
    given: str | Source | None, settings: Settings, demo: str
) -> tuple[Source, Settings]:
    if given:
        return _located(given), settings
    if settings.data and settings.data.root != DEMO_TRAINING:
        raise ConfigError("Name the batch to score: rankfold score DATA --output FILE")
    tell("No DATA was given, so this is the demo: scikit-learn's breast cancer measurements.")
    # Under a name of its own, the demo never becomes the champion that real data must beat.
    if "model" not in settings.model_fields_set:
        settings = settings.model_copy(update={"model": "demo"})
    return Source(demo), settings


def _located(given: str | Source) -> Source:
    data = Source.model_validate(given)
    if data.root not in (DEMO_TRAINING, DEMO_BATCH):
        locate(data.root)
    return data
