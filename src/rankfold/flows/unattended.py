"""The flows that schedules and events start. Each reads its settings file anew.

They import the other flows only when there is work, so that looking into an empty inbox is cheap.
"""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.events import emit_event

from rankfold.config.loading import load_settings
from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.flows import notices
from rankfold.flows.recovery import claimed, idle
from rankfold.privacy import redact
from rankfold.tasks.step import say
from rankfold.terminal import tell
from rankfold.workspace import if_free, lock, project_name

INBOX_DRIFT_EVENT = "rankfold.inbox.drifted"
_FEWEST_ROWS = 200
"""At a false-alarm rate of 1%, fewer would leave under two rows to place an alarm limit by."""
_ROWS_PER_COLUMN = 5
"""The usual least for loadings that hold on other rows."""
RETRY_SECONDS = (10, 60, 300)
"""Enough for a dropped connection, a server's restart, and a machine's."""


def may_pass(error: object) -> bool:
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


def drift_resource(settings: Settings) -> dict[str, str]:
    """Projects that share a Prefect server may use the same model name."""
    model = settings.reference.name
    return {"prefect.resource.id": f"rankfold.model.{model}", "rankfold.project": project_name()}


def rows_to_retrain(champion_rows: int, columns: int) -> int:
    """The fewest rows in a batch that may become a model. As many as the champion had will do."""
    return min(champion_rows, max(_FEWEST_ROWS, _ROWS_PER_COLUMN * columns))


def ask_for_retraining(settings: Settings, file: Path | None, rows: int) -> None:
    """After a batch has drifted. A deployment listens for the event only if the user opted in."""
    from rankfold.registry.versions import resolve

    champion, choice = resolve(settings.reference).tags, settings.schedules.retrain_on_drift
    needed = rows_to_retrain(int(champion["rows"]), int(champion["columns"]))
    if choice == "data" or (file and rows >= needed):
        emit_event(INBOX_DRIFT_EVENT, drift_resource(settings), payload={"batch": str(file or "")})
    elif choice and file:
        announce(f"No model is trained on {file.name}: it has {rows} of the {needed} rows needed.")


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


@flow(name="rankfold-new-rows", on_failure=[_show_failure])
def score_new_rows(config: str) -> Any:
    """Score the rows that a table has gained since the last time."""
    from rankfold.flows.new_rows import work_through_new_rows

    return None if _patiently(work_through_new_rows)(config) else idle()


def _patiently(work: Callable[..., Any]) -> Any:
    """`work` as a task that is tried again after a fault that may pass."""
    return task(
        name=work.__name__.strip("_").replace("_", " "),
        cache_policy=NO_CACHE,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=list(RETRY_SECONDS),
        retry_condition_fn=lambda _task, _run, state: may_pass(state.data),
    )(work)


def _train(config: str, drifted_batch: str | None) -> None:
    from rankfold.flows.train import train

    settings = load_settings(config)
    on_batch = drifted_batch and settings.schedules.retrain_on_drift != "data"
    if not (data := Source(str(drifted_batch)) if on_batch else settings.data):
        raise ConfigError(f"{config} does not set `data`, so there is nothing to train on.")
    # One at a time, so that a run that starts during another sees its result and is skipped.
    with lock(f"training-{settings.reference.name}"), claimed():
        if outcome := train(data, settings, drifted_batch is not None, skip_unchanged=True):
            announce(outcome.summary)
            notices.of_training(settings, outcome)
