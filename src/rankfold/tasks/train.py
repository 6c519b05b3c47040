"""The numerical steps."""

from dataclasses import replace

from rankfold.config.names import Reference
from rankfold.config.settings import Settings
from rankfold.core import training, updating
from rankfold.core.fit.options import FitOptions
from rankfold.core.scaling import Scaled
from rankfold.core.selection.rules import Selection
from rankfold.core.stability import bootstrap
from rankfold.core.stats import sampling
from rankfold.registry import versions
from rankfold.tables import Dataset
from rankfold.tasks.step import say, step


def fit_options(settings: Settings) -> FitOptions:
    champion = settings.promotion.keep_axes and versions.find(Reference(settings.reference.name))
    if not champion:
        return settings.fit
    k = int(champion.tags["n_components"])
    return replace(settings.fit, n_components=k, max_components=None, min_variance=None)


@step
def scale(dataset: Dataset, options: FitOptions, groups: str | None) -> Scaled:
    say(f"Fitting {dataset.rows:,} rows x {len(dataset.features):,} columns")
    codes = dataset.codes(groups) if groups else None
    return training.scale(dataset.numbers, dataset.features, options, codes)


@step
def choose_k(scaled: Scaled, options: FitOptions) -> Selection:
    return training.choose_k(scaled, options)


@step
def fit_model(scaled: Scaled, selection: Selection, options: FitOptions) -> training.Fit:
    return training.fit_model(scaled, selection, options)


@step
def add_rows(fit: training.Fit, dataset: Dataset, forget: float) -> training.Fit:
    say(f"Adding {dataset.rows:,} rows")
    return updating.update(fit, dataset.numbers, forget)


@step
def draw_sample(dataset: Dataset) -> sampling.Sample:
    return sampling.draw(dataset.numbers)


@step
def resample(fit: training.Fit, rows: sampling.Sample) -> bootstrap.Stability:
    return bootstrap.bootstrap(fit, rows)
