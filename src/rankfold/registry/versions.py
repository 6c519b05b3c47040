"""Model versions, and the aliases that say which is in use."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Self

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from rankfold.config.names import CHALLENGER, CHAMPION, Reference
from rankfold.errors import ConfigError
from rankfold.registry.runs import Run
from rankfold.registry.store import client, store_errors

_HISTORY = "history."


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    created: datetime
    tags: Mapping[str, str]

    @classmethod
    def of(cls, found: ModelVersion) -> Self:
        created = datetime.fromtimestamp(found.creation_timestamp / 1000, UTC)
        return cls(found.name, int(found.version), found.run_id or "", created, found.tags)

    @property
    def anchor(self) -> int:
        """The version whose feature space this one has inherited through automatic promotions."""
        return int(self.tags.get("anchor", self.number))

    @property
    def history(self) -> list[tuple[str, str]]:
        """When the version gained or lost an alias, and why; oldest first."""
        return sorted(
            (key.removeprefix(_HISTORY), text)
            for key, text in self.tags.items()
            if key.startswith(_HISTORY)
        )

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


@store_errors()
def model_names() -> list[str]:
    models = client().search_registered_models("tags.rankfold = 'true'", max_results=1000)
    return [model.name for model in models]


@store_errors()
def aliases(name: str) -> dict[str, int]:
    try:
        found = client().get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return {}
        raise
    return {alias: int(number) for alias, number in found.items()}


@store_errors()
def versions(name: str, **tags: str) -> list[Version]:
    """Oldest first. Tag values must hold no quotes."""
    terms = [f"name = '{name}'", *(f"tags.{key} = '{value}'" for key, value in tags.items())]
    found = client().search_model_versions(" AND ".join(terms))
    return sorted(map(Version.of, found), key=lambda version: version.number)


@store_errors()
def find(reference: Reference) -> Version | None:
    number = reference.version
    if number is None and (number := aliases(reference.name).get(reference.alias)) is None:
        return None
    try:
        return Version.of(client().get_model_version(reference.name, str(number)))
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def resolve(reference: Reference) -> Version:
    if version := find(reference):
        return version
    name = reference.name
    if versions(name):
        raise ConfigError(f"There is no {reference}. `rankfold models {name}` lists what there is.")
    names = model_names()
    known = get_close_matches(name, names, n=5, cutoff=0)
    hint = f", or choose one with --model: {', '.join(known)}" if known else ""
    raise ConfigError(f"There is no model named {name!r}. Make it with `rankfold train`{hint}.")


@store_errors()
def create_version(name: str, run: Run, path: str, tags: Mapping[str, str]) -> Version:
    try:
        client().create_registered_model(name, tags={"rankfold": "true"})
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    source = f"{run.artifact_uri}/{path}"
    return Version.of(client().create_model_version(name, source, run.id, dict(tags)))


@store_errors()
def tag(version: Version, **tags: object) -> None:
    for key, value in tags.items():
        client().set_model_version_tag(version.name, str(version.number), key, str(value)[:4000])


@store_errors()
def make_challenger(version: Version, reason: str) -> None:
    client().set_registered_model_alias(version.name, CHALLENGER, str(version.number))
    _record(version, f"Waits as challenger: {reason}")


@store_errors()
def promote(version: Version, reason: str, anchor: int | None = None) -> Version | None:
    """Make `version` the champion, and return the one it replaces.

    A person who promotes a version accepts its features, so without `anchor` it becomes its own.
    """
    before = find(Reference(version.name))
    if before and before.number == version.number:
        raise ConfigError(f"{version} is the champion already.")
    # These come first, so that a champion can always be rolled back, wherever a kill falls.
    tag(version, anchor=anchor or version.number, replaced=before.number if before else "")
    _make_champion(version, f"Promoted: {reason}")
    if before:
        _record(before, f"Replaced by version {version.number}.")
    return before


@store_errors()
def roll_back(name: str, reason: str) -> tuple[Version, Version]:
    """Return to the version that the champion replaced. Gives the old champion and the new."""
    current = resolve(Reference(name))
    if not (replaced := current.tags.get("replaced")):
        raise ConfigError(
            f"{current} replaced no other version, so there is none to go back to. "
            f"Choose one with `rankfold promote {name}/VERSION`."
        )
    previous = resolve(Reference(name, version=int(replaced)))
    _make_champion(previous, f"Restored in place of version {current.number}: {reason}")
    _record(current, f"Rolled back: {reason}")
    return current, previous


def _make_champion(version: Version, note: str) -> None:
    client().set_registered_model_alias(version.name, CHAMPION, str(version.number))
    _record(version, note)
    if aliases(version.name).get(CHALLENGER) == version.number:
        client().delete_registered_model_alias(version.name, CHALLENGER)


def _record(version: Version, note: str) -> None:
    tag(version, **{f"{_HISTORY}{datetime.now(UTC):%Y-%m-%d %H.%M.%S.%f}": note})
