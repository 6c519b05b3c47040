"""read -> validate -> summarize -> choose k -> fit -> align -> bootstrap -> decide -> register"""

from prefect import flow

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.flows import outcomes
from rankfold.flows.recovery import recorded
from rankfold.registry.records import recipe_of, trained_already
from rankfold.registry.store import exclusively
from rankfold.tables.sinks.destinations import check_destinations
from rankfold.tasks.data import read, validate
from rankfold.tasks.pages import report_training
from rankfold.tasks.publish import (
    align,
    decide,
    log_rows,
    log_training,
    register,
    set_alias,
)
from rankfold.tasks.step import say
from rankfold.tasks.train import choose_k, fit_model, fit_options, resample, summarize


@flow(name="rankfold-train", persist_result=False)
def train(
    data: Source, settings: Settings, after_drift: bool = False, skip_unchanged: bool = False
) -> outcomes.Trained | None:
    """Train a new version of `settings.model`. Returns None if the training was skipped."""
    check_destinations(data, None, settings)
    name = settings.reference.name
    with recorded("train", data, settings) as run, read(data, settings, run.scratch) as table:
        if skip_unchanged and (existing := trained_already(recipe_of(table, settings), settings)):
            say(f"Skipped: {existing} was trained on the same data with the same settings.")
            run.log(tags={"kind": "skipped"})
            return None
        checked = validate(table, settings, run=run)

        options = fit_options(settings)
        statistics, history = summarize(checked.dataset, options, settings)
        fit = fit_model(statistics, choose_k(statistics, options), options, history)
        sample = statistics.sample
        fit = align(fit, sample, settings)
        stability = resample(fit, sample)

        log_training(run, settings, checked.dataset, fit, stability)
        log_rows(run, checked.dataset)
        tags = {"recipe": recipe_of(table, settings), "origin": "drift" if after_drift else "train"}
        with exclusively(name):
            decision = decide(fit, sample, settings, after_drift)
            version = register(run, name, fit, checked.contract, sample, tags)
            report = report_training(run, checked, fit, sample, stability, version, decision)
            set_alias(run, version, decision)
    return outcomes.Trained.of(*report, checked)
