"""The flows that schedules and events start. Each reads its settings file anew.

They import the other flows only when there is work, so that looking into an empty inbox is cheap.
"""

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
from rankfold.privacy import redact
from rankfold.tables.sources.inbox import Delivery, ready_files
from rankfold.tasks.step import say
from rankfold.terminal import tell
from rankfold.workspace import if_free, lock

INBOX_DRIFT_EVENT = "rankfold.inbox.drifted"


def may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """A store or a disk may recover. Bad data and bad settings stay bad."""
    return not isinstance(state.result(raise_on_failure=False), ConfigError | DataError)


def _announce(message: str) -> None:
    """To the run's log, and to the terminal of `rankfold up`."""
    say(message)
    _show(message)


def _show(message: str) -> None:
    tell(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {message}".replace("\n", "\n" + " " * 21))


def _show_failure(flow: Any, flow_run: Any, state: Any) -> None:
    _show(redact(f"{flow.name} failed: {state.result(raise_on_failure=False)}"))


@flow(name="rankfold-scheduled-training", on_failure=[_show_failure])
def scheduled_training(config: str) -> None:
    """Train on the `data` of a settings file, unless neither has changed."""
    with if_free(lock(f"schedule-{Path(config).stem}")) as free:
        if free:  # or else runs would queue up behind a long one, and crowd out the inbox
            train_patiently(config, None, False)


@flow(name="rankfold-drift-training", on_failure=[_show_failure])
def drift_training(config: str, batch: str) -> None:
    """Train because a batch has drifted: on that batch, or on the `data` of the settings file."""
    train_patiently(config, batch, True)


@flow(name="rankfold-inbox", on_failure=[_show_failure])
def score_inbox(config: str) -> None:
    """Score each file in the inbox once, and set aside those that cannot be."""
    settings = load_settings(config)
    with if_free(lock(f"inbox-{settings.reference.name}")) as free:
        if not free or not (files := ready_files(settings.inbox)):
            return
        from rankfold.flows.recovery import claimed
        from rankfold.registry.versions import resolve

        with claimed():
            resolve(settings.reference)  # without a model no file is at fault, so all of them wait
            states = [deliver(file, settings, return_state=True) for file in files]
    if failures := [state.message or "" for state in states if state.is_failed()]:
        raise RankfoldError(f"{len(failures)} of {len(files)} files stay for now. {failures[0]}")


@task(
    cache_policy=NO_CACHE, retries=3, retry_delay_seconds=[10, 60, 300], retry_condition_fn=may_pass
)
def train_patiently(config: str, batch: str | None, after_drift: bool) -> None:
    from rankfold.flows.recovery import claimed
    from rankfold.flows.train import train

    settings = load_settings(config)
    on_batch = batch and settings.schedules.retrain_on_drift != "data"
    if not (data := Source(str(batch)) if on_batch else settings.data):
        raise ConfigError(f"{config} does not set `data`, so there is nothing to train on.")
    # One at a time, so that a run that starts during another sees its result and is skipped.
    with lock(f"training-{settings.reference.name}"), claimed():
        if outcome := train(data, settings, after_drift, skip_unchanged=True):
            _announce(outcome.summary)


@task(cache_policy=NO_CACHE, retries=1, retry_delay_seconds=5, retry_condition_fn=may_pass)
def deliver(file: Path, settings: Settings) -> None:
    """Score one file. The finished MLflow run is the record that its content has been scored."""
    from rankfold.registry.runs import finished_runs

    delivery, name = Delivery.of(file), settings.reference.name
    if not finished_runs(name, inbox_file=delivery.digest) and not _score(delivery, settings):
        return
    record = finished_runs(name, inbox_file=delivery.digest)[0]
    if record.tags["inbox_stamp"] != delivery.stamp:
        reason = f"The same content was scored as {record.tags['batch']}."
        _announce(f"{file.name} is set aside. {reason}")
        delivery.move_to("duplicates", reason)
        return
    kept = delivery.move_to("done")
    if record.metrics["drift"]:
        resource = {"prefect.resource.id": f"rankfold.model.{name}"}
        emit_event(INBOX_DRIFT_EVENT, resource, payload={"batch": str(kept)})


def _score(delivery: Delivery, settings: Settings) -> bool:
    from rankfold.flows.score import score
    from rankfold.registry.runs import delete_run

    file, output = delivery.path, delivery.output(settings.inbox)
    tags = {"inbox_file": delivery.digest, "inbox_stamp": delivery.stamp}
    try:
        outcome = score(Source(str(file)), output, _settings_for(delivery, settings), tags)
    except (ConfigError, DataError) as error:
        if not delivery.has_changed:
            _announce(f"{file.name} is set aside. {error}")
            delivery.move_to("rejected", str(error))
        return False
    if delivery.has_changed:
        delete_run(outcome.run_id)
        output.unlink()
        _announce(f"{file.name} changed while it was scored, and is left for later.")
        return False
    _announce(outcome.summary)
    return True


def _settings_for(delivery: Delivery, settings: Settings) -> Settings:
    """Each file has its own batch name, and its own quarantine file that no later one replaces."""
    validation = settings.validation
    if validation.quarantine:
        own = validation.quarantine.parent / delivery.output(settings.inbox, "-quarantine").name
        validation = validation.model_copy(update={"quarantine": own})
    scoring = settings.scoring.model_copy(update={"batch": delivery.path.name})
    return settings.model_copy(update={"validation": validation, "scoring": scoring})
