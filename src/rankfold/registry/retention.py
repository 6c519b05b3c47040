"""Freeing the space that old runs take."""

import shutil
from dataclasses import dataclass
from datetime import datetime

from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from rankfold.registry import runs, versions
from rankfold.registry.runs import RunRecord
from rankfold.registry.store import client, exclusively, local_database, store_errors, tracking_uri
from rankfold.registry.store.sqlite import drop_details

_KEPT_METRICS = ("rows", "alarms", "events", "peak", "drift")
"""What the history of batches is drawn from."""


@dataclass(frozen=True)
class Pruned:
    runs: int
    bytes: int


@store_errors()
def prune(model: str | None, before: datetime, dry_run: bool = False) -> Pruned:
    """Delete the files of older runs, except those of a version or of a model's latest batch.

    Each run's record stays: it is small, and it is what stops a file from being scored twice.
    """
    sizes = []
    for name in [model] if model else versions.model_names():
        kept = {version.run_id for version in versions.versions(name)}
        kept |= {latest.id for latest in runs.finished_runs(name, kind="score")}
        terms = [
            f"tags.model = '{name}'",
            "tags.process LIKE 'process-%'",  # not a run that the user has put in the experiment
            "attributes.status != 'RUNNING'",
            f"attributes.start_time < {runs.milliseconds_of(before)}",
        ]
        old = [run for run in runs.search(name, *terms) if run.id not in kept]
        sizes += [_prune_run(run, dry_run) for run in old if "pruned" not in run.tags]
        if not dry_run:
            _remove_deleted_versions(name)
    return Pruned(len(sizes), sum(sizes))


def _prune_run(run: RunRecord, dry_run: bool) -> int:
    files = get_artifact_repository(run.artifact_uri, tracking_uri())
    size = _size(files)
    if not dry_run:
        for tag in {"report", "features"} & run.tags.keys():
            client().delete_tag(run.id, tag)
        files.delete_artifacts()  # type: ignore[no-untyped-call]
        if database := local_database():
            drop_details(database, run.id, _KEPT_METRICS)
        client().set_tag(run.id, "pruned", "true")
    return size


def _size(files: ArtifactRepository, path: str | None = None) -> int:
    found = files.list_artifacts(path)
    return sum(_size(files, each.path) if each.is_dir else each.file_size or 0 for each in found)


def _remove_deleted_versions(name: str) -> None:
    if (root := versions.kept_files(name)) and root.exists():
        with exclusively(name):  # or else the files of a version in the making would go
            in_use = {version.run_id for version in versions.versions(name)}
            for folder in root.iterdir():
                if folder.name not in in_use:
                    shutil.rmtree(folder)
