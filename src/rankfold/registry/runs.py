"""MLflow runs: one for each training, update and scoring."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from mlflow.artifacts import download_artifacts
from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as MlflowRun
from mlflow.exceptions import MlflowException

from rankfold.errors import RankfoldError
from rankfold.privacy import redact
from rankfold.registry.store import StoreError, artifact_root, client, store_errors, tracking_uri
from rankfold.workspace import Claim

REPORT = "report.html"
_LONGEST_VALUE = 6000
"""MLflow refuses a longer parameter."""
_FINISHED = "attributes.status = 'FINISHED'"
_PAGE = 1000
"""Runs in one answer, as MLflow has it by default."""


@dataclass(frozen=True)
class RunRecord:
    """A run as the store remembers it."""

    id: str
    started: datetime
    artifact_uri: str
    tags: Mapping[str, str]
    metrics: Mapping[str, float]

    @classmethod
    def of(cls, run: MlflowRun) -> Self:
        started = moment_of(run.info.start_time)
        return cls(run.info.run_id, started, run.info.artifact_uri, run.data.tags, run.data.metrics)


@dataclass(frozen=True)
class Run:
    id: str
    artifact_uri: str
    scratch: Path
    changes: list[str] = field(default_factory=list)
    """What it has done that outlasts a failure, each to follow "it"."""

    @store_errors()
    def log(
        self,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float] | None = None,
        curves: Mapping[str, Sequence[tuple[int, float]]] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> None:
        now = milliseconds_of(datetime.now(UTC))
        single = {name: [(0, value)] for name, value in (metrics or {}).items()}
        series = {**single, **(curves or {})}
        client().log_batch(
            self.id,
            metrics=[
                Metric(name, float(value), now, step)
                for name, points in series.items()
                for step, value in points
            ],
            params=[Param(name, _text(value)) for name, value in (params or {}).items()],
            tags=[RunTag(name, _text(value)) for name, value in (tags or {}).items()],
        )

    @contextmanager
    def artifacts(self, path: str | None = None) -> Iterator[Path]:
        """A folder whose files become artifacts of the run."""
        with TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder)
            with store_errors():
                client().log_artifacts(self.id, folder, path)

    @store_errors()
    def log_file(self, file: Path, path: str | None = None) -> None:
        client().log_artifact(self.id, str(file), path)

    def log_json(self, name: str, content: Any) -> None:
        with self.artifacts() as folder:
            (folder / name).write_text(json.dumps(content, indent=1, ensure_ascii=False), "utf-8")


@contextmanager
def owning_up(changes: list[str]) -> Iterator[list[str]]:
    """A failure in this block tells of the changes that were made before it."""
    try:
        yield changes
    except BaseException as error:
        if changes:
            error.add_note(f"Before it stopped, it {', and '.join(changes)}.")
        raise


@contextmanager
def start_run(model: str, kind: str, claim: Claim, tags: Mapping[str, str]) -> Iterator[Run]:
    """A run in the model's experiment. It is marked finished only if the block ends well."""
    with store_errors():
        all_tags = {"kind": kind, "model": model, "process": claim.tag, **tags}
        info = client().create_run(_experiment(model), tags=all_tags, run_name=kind).info
    run = Run(info.run_id, info.artifact_uri, claim.scratch)
    try:
        with owning_up(run.changes):
            yield run
            with store_errors():
                client().set_terminated(run.id)
    except BaseException as error:
        # If the store is what failed, the next run closes this record.
        with suppress(StoreError), store_errors():
            if isinstance(error, RankfoldError):
                run.log(tags={"error": redact(str(error))})
            client().set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
        raise


@store_errors()
def close_runs_of(claim: Claim) -> None:
    for run in search(None, "attributes.status = 'RUNNING'", f"tags.process = '{claim.tag}'"):
        client().set_terminated(run.id, "KILLED")


@store_errors()
def delete_run(run_id: str) -> None:
    client().delete_run(run_id)


def finished_runs(model: str | None, count: int | None = 1, **tags: str) -> list[RunRecord]:
    """The newest runs with these tags, whose values must hold no quotes: see `search_key`."""
    terms = [f"tags.{name} = '{value}'" for name, value in tags.items()]
    return search(model, _FINISHED, *terms, count=count)


def finished_since(model: str, start: datetime, kind: str) -> list[RunRecord]:
    started = f"attributes.start_time >= {milliseconds_of(start)}"
    return search(model, _FINISHED, f"tags.kind = '{kind}'", started)


@store_errors()
def search(model: str | None, *terms: str, count: int | None = None) -> list[RunRecord]:
    """The runs that meet all of these MLflow filters, the newest first."""
    found = [client().get_experiment_by_name(model)] if model else client().search_experiments()
    experiments = [experiment.experiment_id for experiment in found if experiment]
    records: list[RunRecord] = []
    token = None
    while experiments:
        page = client().search_runs(
            experiments, " AND ".join(terms), max_results=count or _PAGE, page_token=token
        )
        records += map(RunRecord.of, page)
        if count or not (token := page.token):
            break
    return records


@store_errors()
def download(run_id: str, path: str, folder: Path | None = None) -> Path:
    """Without a folder: the artifact where it lies in a local store, or else a temporary copy."""
    address = f"{client().get_run(run_id).info.artifact_uri}/{path}"
    target = str(folder) if folder else None
    return Path(download_artifacts(address, dst_path=target, tracking_uri=tracking_uri()))


def read_json(run_id: str, path: str) -> Any:
    with TemporaryDirectory() as folder:
        return json.loads(download(run_id, path, Path(folder)).read_bytes())


def milliseconds_of(moment: datetime) -> int:
    """Since 1970, which is how MLflow keeps a time."""
    return int(moment.timestamp() * 1000)


def moment_of(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def search_key(text: str) -> str:
    """Stands in for a user's text in a search, since MLflow's filters have no parameters."""
    return sha256(text.encode(errors="surrogateescape")).hexdigest()


def _experiment(name: str) -> str:
    if not (found := client().get_experiment_by_name(name)):
        root = artifact_root()
        try:
            return client().create_experiment(name, (root / name).as_uri() if root else None)
        except MlflowException:
            if not (found := client().get_experiment_by_name(name)):  # or someone else just has
                raise
    if found.lifecycle_stage == "deleted":  # It keeps its name, and takes no new run.
        with suppress(MlflowException):  # someone else just has
            client().restore_experiment(found.experiment_id)
        logging.getLogger("rankfold").info(
            f"Restored the deleted MLflow experiment {name}, which holds this model's runs. "
            "To free space, use `rankfold prune`."
        )
    return str(found.experiment_id)


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:_LONGEST_VALUE]
