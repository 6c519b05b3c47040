"""load -> read -> validate -> add the rows -> align -> log -> register -> decide"""

from prefect import flow

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.core.stability.alignment import ordinary_rows, topped_up
from rankfold.flows import outcomes
from rankfold.flows.recovery import recorded
from rankfold.tasks.data import read, validate
from rankfold.tasks.publish import (
    align,
    decide,
    load_fit,
    log_training,
    register,
    report_training,
    require_new,
)
from rankfold.tasks.train import add_rows, draw_sample


@flow(name="rankfold-update", persist_result=False)
def update(data: Source, settings: Settings) -> outcomes.Trained:
    """Make a new version from the summaries stored with `settings.model` and the new rows alone."""
    base, fit, contract, fingerprints = load_fit(settings)
    with (
        recorded("update", data, settings) as run,
        read(data, settings, run.scratch, contract) as table,
    ):
        require_new(table.fingerprint, fingerprints, base)
        checked = validate(table, settings, contract, run)

        fit = add_rows(fit, checked.dataset, settings.forget)
        sample = draw_sample(checked.dataset)
        rows = topped_up(fit.model, ordinary_rows(fit.model, sample.values))
        fit = align(fit, rows, settings)

        log_training(run, settings, checked.dataset, fit, None)
        fingerprints.append(table.fingerprint)
        tags = {"origin": f"update of {base.number}"}
        version = register(run, base.name, fit, contract, rows, fingerprints, tags)
        decision = decide(version, fit.model, rows, settings.promotion, False)
        return outcomes.Trained.of(
            *report_training(run, checked, fit, sample, None, version, decision)
        )
