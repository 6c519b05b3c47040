"""Storing a fit as a model version."""

from itertools import compress

from rankfold.config.settings import Settings
from rankfold.core.model.cells import Array
from rankfold.core.training import Fit
from rankfold.errors import ConfigError
from rankfold.registry import packaging, versions
from rankfold.registry.runs import Run, search_key
from rankfold.registry.versions import Version
from rankfold.report.summary import kept_share
from rankfold.tables.blocks import missing_codes
from rankfold.tasks.step import step
from rankfold.validation import Contract
from rankfold.workspace import lock

_ROWS_VERIFIED = 50


def recipe_of(fingerprint: str, settings: Settings) -> str:
    """Equal for two trainings on the same data with the same settings."""
    decisive = {"groups", "input", "validation", "fit", "promotion"}
    return search_key(fingerprint + settings.model_dump_json(include=decisive))


def trained_already(recipe: str, settings: Settings) -> Version | None:
    found = versions.versions(settings.reference.name, recipe=recipe, decided="true")
    return found[-1] if found else None


@step
def load_fit(settings: Settings) -> tuple[Version, Fit, Contract, list[str]]:
    version = versions.resolve(settings.reference)
    fit, fingerprints = packaging.load_fit(version)
    return version, fit, Contract.from_json(packaging.load(version).contract), fingerprints


def require_new(fingerprint: str, fingerprints: list[str], version: Version) -> None:
    if fingerprint in fingerprints:
        raise ConfigError(f"{version} holds this table already. Its rows would count twice.")


@step
def register(
    run: Run,
    name: str,
    fit: Fit,
    contract: Contract,
    rows: Array,
    fingerprints: list[str],
    tags: dict[str, str],
) -> Version:
    model = fit.model
    needed = list(compress(model.columns, model.used))
    codes = sorted(missing_codes(contract.layout.missing_values))
    packaging.save(run, fit, contract.requiring(needed).to_json(), codes, fingerprints)
    packaging.verify(run, model, rows[:_ROWS_VERIFIED])
    facts = {
        "rows": fit.rows,
        "columns": len(needed),
        "n_components": model.n_components,
        "explained_variance": f"{kept_share(fit):.4f}",
        "rotation": fit.options.rotation,
    }
    all_tags = packaging.format_tags() | tags | {key: str(value) for key, value in facts.items()}
    with lock(f"model-{name}"):
        return versions.create_version(name, run, packaging.MODEL_PATH, all_tags)
