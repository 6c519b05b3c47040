"""load -> read -> validate -> add the rows -> align -> log -> decide -> register"""

from prefect import flow

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.flows import outcomes
from rankfold.flows.recovery import recorded
from rankfold.registry.store import exclusively
from rankfold.tables.sinks.destinations import check_destinations
from rankfold.tasks.data import read, validate
from rankfold.tasks.pages import report_training
from rankfold.tasks.publish import (
    align,
    decide,
    load_fit,
    log_rows,
    log_training,
    only_new_rows,
    register,
    set_alias,
)
from rankfold.tasks.train import add_rows, draw_sample


@flow(name="rankfold-update", persist_result=False)
def update(data: Source, settings: Settings) -> outcomes.Trained:
    """Make a new version from the summaries stored with `settings.model` and the new rows alone."""
    check_destinations(data, None, settings)
    # Two updates side by side would start from the same version, and one's rows would be lost.
    with exclusively(settings.reference.name):
        return _update(data, settings)


def _update(data: Source, settings: Settings) -> outcomes.Trained:
    base, fit, contract = load_fit(settings)
    with (
        recorded("update", data, settings) as run,
        read(data, settings, run.scratch, contract) as table,
    ):
        checked, held = only_new_rows(validate(table, settings, contract, run), base)

        fit = add_rows(fit, checked.dataset, settings)
        sample = draw_sample(checked.dataset)
        fit = align(fit, sample, settings)

        log_training(run, settings, checked.dataset, fit, None, base)
        log_rows(run, checked.dataset, held)
        tags = {"origin": f"update of {base.number}"}
        decision = decide(fit, sample, settings, base=base)
        version = register(run, base.name, fit, contract, sample, tags)
        report = report_training(run, checked, fit, sample, None, version, decision)
        set_alias(run, version, decision)
    return outcomes.Trained.of(*report, checked)
