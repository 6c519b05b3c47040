"""The numerical steps."""

from dataclasses import replace

from rankfold.config.names import Reference
from rankfold.config.settings import Settings
from rankfold.core import training
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.summarize import Statistics
from rankfold.core.fit.target import Target
from rankfold.core.monitoring.history import History
from rankfold.core.selection.rules import Chosen
from rankfold.core.stability import bootstrap
from rankfold.core.stats import sampling
from rankfold.registry import versions
from rankfold.tables import Dataset
from rankfold.tables.monitoring.order import plan_of, plan_of_update
from rankfold.tasks.step import say, step


def fit_options(settings: Settings) -> FitOptions:
    champion = settings.promotion.keep_axes and versions.find(Reference(settings.reference.name))
    if not champion:
        return settings.fit
    k = int(champion.tags["n_components"])
    return replace(settings.fit, n_components=k, max_components=None, min_variance=None)


@step
def summarize(
    dataset: Dataset, options: FitOptions, settings: Settings
) -> tuple[Statistics, History]:
    say(f"Fitting {dataset.rows:,} rows x {len(dataset.features):,} columns")
    groups = dataset.codes(settings.groups) if settings.groups else None
    plan = plan_of(dataset, settings)
    return training.summarize_history(
        dataset.numbers, dataset.inputs, options, groups, _target(dataset), plan
    )


@step
def choose_k(statistics: Statistics, options: FitOptions) -> Chosen:
    return training.choose_k(statistics, options)


@step
def fit_model(
    statistics: Statistics, chosen: Chosen, options: FitOptions, history: History
) -> training.Fit:
    return training.fit_model(statistics, chosen, options, history)


@step
def add_rows(fit: training.Fit, dataset: Dataset, settings: Settings) -> training.Fit:
    say(f"Adding {dataset.rows:,} rows")
    plan = plan_of_update(dataset, settings, fit.model.monitor.setup)
    return training.update(fit, dataset.numbers, settings.forget, _target(dataset), plan)


@step
def draw_sample(dataset: Dataset) -> sampling.Sample:
    return sampling.draw(dataset.numbers)


@step
def resample(fit: training.Fit, rows: sampling.Sample) -> bootstrap.Stability | None:
    """Only a fit's own principal components have intervals."""
    return None if fit.inherits or fit.selection.target else bootstrap.bootstrap(fit, rows)


def _target(dataset: Dataset) -> Target | None:
    """The rows of an update need not have one."""
    name = dataset.layout.target
    if not name or name not in dataset.carried:
        return None
    return Target(name, dataset.target(name), dataset.layout.classes)
