"""One round of the inbox: each file that is ready is scored once, or set aside with the reason."""

from pathlib import Path

from rankfold.config.loading import load_settings
from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.flows import notices
from rankfold.flows.recovery import tagged
from rankfold.flows.unattended import announce, ask_for_retraining, explained
from rankfold.tables.sources.inbox import Delivery, ready_files
from rankfold.tasks.step import steps_folded
from rankfold.wording import counted
from rankfold.workspace import if_free, lock

_SMALL_BYTES = 2**20
"""For a smaller file, Prefect would spend more time and space on its tasks than we on its rows."""


def work_through_inbox(config: str) -> bool:
    """Say whether there was any file. One that meets a passing fault stays for the next round."""
    settings = load_settings(config)
    with if_free(lock(f"inbox-{settings.reference.name}")) as free:
        if not free:
            return False
        with notices.of_failure(settings, "Scoring the inbox"):
            if files := ready_files(settings.inbox):
                _deliver_all(files, settings)
    return bool(files)


def _deliver_all(files: list[Path], settings: Settings) -> None:
    from rankfold.registry.versions import resolve

    resolve(settings.reference)  # without a model no file is at fault, so all of them wait
    faults = []
    for file in files:
        try:
            _deliver(Delivery.of(file), settings)
        except Exception as error:  # one file must not hold up those behind it
            faults.append(error)
    if faults:
        stay = f"{counted(len(faults), 'file')} will be tried again"
        raise RankfoldError(f"{stay}. {explained(faults[0])}") from faults[0]


def _deliver(delivery: Delivery, settings: Settings) -> None:
    """The finished MLflow run is the record that a file's content has been scored."""
    from rankfold.registry.runs import finished_runs

    name = settings.reference.name
    if not (records := finished_runs(name, inbox_file=delivery.digest)):
        if not _score(delivery, settings):
            return
        records = finished_runs(name, inbox_file=delivery.digest)
    record = records[0]
    if record.tags["inbox_stamp"] != delivery.stamp:
        reason = f"The same content was scored as {record.tags['batch']}."
        announce(f"{delivery.path.name} is set aside. {reason}")
        delivery.move_to("duplicates", reason)
        return
    kept = delivery.move_to("done")
    if record.metrics["drift"]:
        ask_for_retraining(settings, kept, int(record.metrics["rows"]))


def _score(delivery: Delivery, settings: Settings) -> bool:
    from rankfold.flows.score import score
    from rankfold.registry.runs import delete_run

    file, output = delivery.path, delivery.output(settings.inbox)
    tags = {"inbox_file": delivery.digest, "inbox_stamp": delivery.stamp}
    own = settings.for_batch(file.name, delivery.output(settings.inbox, "-quarantine").name)
    try:
        with tagged(), steps_folded(file.stat().st_size < _SMALL_BYTES):
            outcome = score(Source(str(file)), output, own, tags)
    except (ConfigError, DataError) as error:
        if not delivery.has_changed:
            announce(f"{file.name} is set aside. {error}")
            delivery.move_to("rejected", str(error))
            notices.of_rejection(settings, file.name, error, delivery.digest)
        return False
    if delivery.has_changed:
        delete_run(outcome.run_id)
        output.unlink()
        announce(f"{file.name} changed while it was scored, and is left for later.")
        return False
    announce(outcome.summary)
    notices.of_scoring(settings, outcome)
    return True
