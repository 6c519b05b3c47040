"""The flows that schedules and events start. Each reads its settings file anew.

They import the other flows only when there is work, so that looking into an empty inbox is cheap.
"""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from rankfold.config.loading import load_settings
from rankfold.config.names import Source
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.flows import notices
from rankfold.flows.recovery import claimed, idle
from rankfold.privacy import redact
from rankfold.tasks.step import say
from rankfold.terminal import tell
from rankfold.workspace import if_free, lock

RETRY_SECONDS = (10, 60, 300)
"""Enough for a dropped connection, a server's restart, and a machine's."""


def may_pass(error: BaseException) -> bool:
    """A server or a disk may recover. Bad data and bad settings stay bad."""
    return not isinstance(error, ConfigError | DataError)


def explained(error: BaseException) -> str:
    expected = isinstance(error, RankfoldError | OSError)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    return redact("\n".join([message, *getattr(error, "__notes__", ())]))


def announce(message: str) -> None:
    """To the run's log, and to the terminal of `rankfold up`."""
    say(message)
    show(message)


def show(message: str) -> None:
    stamp = f"{datetime.now():%Y-%m-%d %H:%M:%S}  "
    tell(stamp + message.replace("\n", "\n" + " " * len(stamp)))


def _show_failure(flow: Any, _run: Any, state: Any) -> None:
    show(f"{flow.name} failed: {explained(state.result(raise_on_failure=False))}")


@flow(name="rankfold-scheduled-training", on_failure=[_show_failure])
def scheduled_training(config: str) -> None:
    """Train on the `data` of a settings file, unless neither has changed."""
    with if_free(lock(f"schedule-{Path(config).stem}")) as free:
        if free:  # or else runs would queue up behind a long one
            with notices.of_failure(load_settings(config), "The scheduled training"):
                _patiently(_train)(config, None)


@flow(name="rankfold-drift-training", on_failure=[_show_failure])
def drift_training(config: str, batch: str) -> None:
    """Train because a batch has drifted: on that batch, or on the `data` of the settings file."""
    with notices.of_failure(load_settings(config), "The training after drift"):
        _patiently(_train)(config, batch)


@flow(name="rankfold-inbox", on_failure=[_show_failure])
def score_inbox(config: str) -> Any:
    """Score each file in the inbox once, and set aside those that cannot be."""
    from rankfold.flows.inbox import work_through_inbox

    return None if _patiently(work_through_inbox)(config) else idle()


def _patiently(work: Callable[..., Any]) -> Any:
    """`work` as a task that is tried again after a fault that may pass."""
    return task(
        work,
        name=work.__name__.strip("_").replace("_", " "),
        cache_policy=NO_CACHE,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=list(RETRY_SECONDS),
        retry_condition_fn=lambda _task, _run, state: may_pass(state.data),
    )


def _train(config: str, drifted_batch: str | None) -> None:
    from rankfold.flows.train import train

    settings = load_settings(config)
    on_batch = drifted_batch and settings.schedules.retrain_on_drift != "data"
    if not (data := Source(str(drifted_batch)) if on_batch else settings.data):
        raise ConfigError(f"{config} does not set `data`, so there is nothing to train on.")
    # One at a time, so that a run that starts during another sees its result and is skipped.
    with lock(f"training-{settings.reference.name}"), claimed():
        if outcome := train(data, settings, bool(drifted_batch), skip_unchanged=True):
            announce(outcome.summary)
            notices.of_training(settings, outcome)
