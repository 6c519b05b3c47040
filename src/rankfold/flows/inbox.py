"""One round of the inbox: each file that is ready is scored once, or set aside with the reason."""

from pathlib import Path

from prefect.events import emit_event

from rankfold.config.loading import load_settings
from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError, DataError, RankfoldError
from rankfold.flows import notices
from rankfold.flows.recovery import tagged
from rankfold.flows.unattended import announce, explained
from rankfold.tables.sources.inbox import Delivery, ready_files
from rankfold.wording import counted
from rankfold.workspace import if_free, lock, project_name

INBOX_DRIFT_EVENT = "rankfold.inbox.drifted"
_FEWEST_ROWS = 200
"""At a false-alarm rate of 1%, fewer would leave under two rows to place an alarm limit by."""
_ROWS_PER_COLUMN = 5
"""The usual least for loadings that hold on other rows."""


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


def drift_resource(settings: Settings) -> dict[str, str]:
    """Projects that share a Prefect server may use the same model name."""
    model = settings.reference.name
    return {"prefect.resource.id": f"rankfold.model.{model}", "rankfold.project": project_name()}


def rows_to_retrain(champion_rows: int, columns: int) -> int:
    """The fewest rows in a batch that may become a model. As many as the champion had will do."""
    return min(champion_rows, max(_FEWEST_ROWS, _ROWS_PER_COLUMN * columns))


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
        _ask_for_retraining(kept, int(record.metrics["rows"]), settings)


def _score(delivery: Delivery, settings: Settings) -> bool:
    from rankfold.flows.score import score
    from rankfold.registry.runs import delete_run

    file, output = delivery.path, delivery.output(settings.inbox)
    tags = {"inbox_file": delivery.digest, "inbox_stamp": delivery.stamp}
    own = settings.for_batch(file.name, delivery.output(settings.inbox, "-quarantine").name)
    try:
        with tagged():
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


def _ask_for_retraining(file: Path, rows: int, settings: Settings) -> None:
    from rankfold.registry.versions import resolve

    champion = resolve(settings.reference).tags
    needed = rows_to_retrain(int(champion["rows"]), int(champion["columns"]))
    if rows >= needed or settings.schedules.retrain_on_drift == "data":
        emit_event(INBOX_DRIFT_EVENT, drift_resource(settings), payload={"batch": str(file)})
    elif settings.schedules.retrain_on_drift:
        announce(
            f"No model is trained on {file.name}: it has {rows:,} of the {needed:,} rows needed."
        )
