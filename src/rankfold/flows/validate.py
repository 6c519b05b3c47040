"""read -> validate, and nothing is stored"""

from prefect import flow

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.flows import outcomes
from rankfold.flows.recovery import changed, claimed
from rankfold.registry.versions import find
from rankfold.tables.sinks.destinations import check_destinations
from rankfold.tasks import data as reading
from rankfold.tasks.score import load_version


@flow(name="rankfold-validate", persist_result=False)
def validate(data: Source, settings: Settings, as_batch: bool | None = None) -> outcomes.Validated:
    """Check a table as a batch for `settings.model`, or as a training table.

    By default it is a batch if that model exists.
    """
    check_destinations(data, None, settings)
    if as_batch is None:
        as_batch = find(settings.reference) is not None
    stored, contract = load_version(settings.reference) if as_batch else (None, None)
    with claimed() as claim, reading.read(data, settings, claim.scratch, contract) as table:
        in_time_order = bool(stored and stored.model.monitor.dynamics)
        checked = reading.validate(table, settings, contract, in_time_order=in_time_order)
        if settings.validation.quarantine:
            changed(f"wrote {settings.validation.quarantine}")
        return outcomes.Validated.of(checked, stored.version if stored else None)
