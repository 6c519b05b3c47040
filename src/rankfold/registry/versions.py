"""Model versions: making them, and finding them."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

from rankfold.config.names import CHAMPION, Reference
from rankfold.errors import ConfigError, RankfoldError
from rankfold.registry.runs import Run, download, moment_of
from rankfold.registry.store import (
    StoreError,
    artifact_root,
    client,
    ignoring,
    store_errors,
    tracking_uri,
)
from rankfold.wording import NAMES_SHOWN

_ABSENT = "RESOURCE_DOES_NOT_EXIST"
_HISTORY = "history."
_STAMP = "%Y-%m-%d %H.%M.%S.%f"
_LONGEST_TAG = 4000
"""Some of MLflow's stores refuse a tag of more than 5,000 bytes."""
_FILES = ("model", "monitoring", "fit")
_MOST_MODELS = 1000
"""The most that MLflow gives in one answer."""


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    folder: str
    """The address of its files."""
    created: datetime
    tags: Mapping[str, str]

    @classmethod
    def of(cls, found: ModelVersion) -> Self:
        created = moment_of(found.creation_timestamp)
        folder = (found.source or "").rpartition("/")[0]
        return cls(found.name, int(found.version), found.run_id or "", folder, created, found.tags)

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
    models = client().search_registered_models("tags.rankfold = 'true'", max_results=_MOST_MODELS)
    return [model.name for model in models]


@store_errors()
def registered(name: str) -> RegisteredModel | None:
    with ignoring(_ABSENT):
        return client().get_registered_model(name)
    return None


def aliases(name: str) -> dict[str, int]:
    model = registered(name)
    return {alias: int(number) for alias, number in model.aliases.items()} if model else {}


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
    with ignoring(_ABSENT):
        return Version.of(client().get_model_version(reference.name, str(number)))
    return None


def resolve(reference: Reference) -> Version:
    if version := find(reference):
        return version
    name = reference.name
    require_model(name)
    if reference.alias == CHAMPION and reference.version is None:
        raise ConfigError(
            f"{name} has no champion. Go back to the one before with `rankfold rollback {name}`"
            f", or choose one with `rankfold promote {name}/VERSION`."
        )
    raise ConfigError(f"There is no {reference}. `rankfold models {name}` lists what there is.")


def require_model(name: str) -> list[Version]:
    """Its versions. If it has none, the error says which models there are."""
    if found := versions(name):
        return found
    known = get_close_matches(name, model_names(), n=NAMES_SHOWN, cutoff=0)
    hint = f", or choose one with --model: {', '.join(known)}" if known else ""
    raise ConfigError(f"There is no model named {name!r}. Make it with `rankfold train`{hint}.")


@store_errors()
def create_version(name: str, run: Run, path: str, tags: Mapping[str, str]) -> Version:
    folder = run.artifact_uri
    if root := kept_files(name):
        for part in download(run.id, "").iterdir():
            if part.name in _FILES:
                shutil.copytree(part, root / run.id / part.name, copy_function=_link)
        folder = (root / run.id).as_uri()
    with ignoring("RESOURCE_ALREADY_EXISTS"):
        client().create_registered_model(name, tags={"rankfold": "true"})
    version = Version.of(client().create_model_version(name, f"{folder}/{path}", run.id, {**tags}))
    run.changes.append(f"registered {version}")
    return version


def kept_files(name: str) -> Path | None:
    """`mlflow gc` erases a deleted run's files, so a local store keeps its versions' here too.

    A server takes a version's files only from the folder of its run.
    """
    root = artifact_root()
    return root / name / "versions" if root else None


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # not every file system has links
        shutil.copyfile(source, target)


@store_errors()
def file_names(version: Version, folder: str) -> list[str]:
    found = list_artifacts(f"{version.folder}/{folder}", tracking_uri=tracking_uri())
    return [each.path.rpartition("/")[2] for each in found]


def has_files(version: Version) -> bool:
    return bool(file_names(version, "model"))


def download_files(version: Version, path: str, folder: Path) -> Path:
    try:
        with store_errors():
            address = f"{version.folder}/{path}"
            return Path(
                download_artifacts(address, dst_path=str(folder), tracking_uri=tracking_uri())
            )
    except StoreError:
        if has_files(version):
            raise
    raise RankfoldError(
        f"The files of {version} have been deleted, as `mlflow gc` does with a deleted run. Go "
        f"back with `rankfold rollback {version.name}`, or train and promote a new version."
    )


@store_errors()
def tag(version: Version, **tags: object) -> None:
    for key, value in tags.items():
        client().set_model_version_tag(
            version.name, str(version.number), key, str(value)[:_LONGEST_TAG]
        )


def time_of(stamp: str) -> datetime:
    """Of an entry in a version's history."""
    return datetime.strptime(stamp, _STAMP).replace(tzinfo=UTC)


def record(version: Version, event: str) -> None:
    tag(version, **{f"{_HISTORY}{datetime.now(UTC):{_STAMP}}": event})
