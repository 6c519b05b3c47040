"""A flow's records: opening them, closing those that a killed process left open, deleting them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING

from prefect import get_client, tags
from prefect.client.schemas import filters
from prefect.client.schemas.objects import State, StateType
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, Crashed

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.workspace import Claim, abandoned_claims, claim, project_name

if TYPE_CHECKING:  # MLflow is imported only when there is work
    from rankfold.registry.runs import Run

_OPEN = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
_IDLE = "Idle"
_changes: ContextVar[list[str]] = ContextVar("changes")


def project_tag() -> str:
    return f"project-{project_name()}"


@contextmanager
def tagged() -> Iterator[Claim]:
    """Flows that start in this block are this process's and this project's from the first."""
    with claim() as mine, tags(mine.tag, project_tag()):
        yield mine


@contextmanager
def recorded(kind: str, data: Source, settings: Settings) -> Iterator["Run"]:
    """The MLflow run of the current flow."""
    from rankfold.registry.runs import start_run

    with claimed() as mine:
        labels = {"data": str(data)}
        if flow_run.id:
            labels["prefect_flow_run"] = flow_run.id
        with start_run(settings.reference.name, kind, mine, labels) as run:
            try:
                yield run
            finally:
                changed(*run.changes)


@contextmanager
def accounted() -> Iterator[None]:
    """A failure tells what the flows of this block changed.

    A run tells that too, but Prefect may fail after it, or put its own error in the run's place.
    """
    from rankfold.registry.runs import owning_up

    token = _changes.set([])
    try:
        yield
    except BaseException as error:
        with owning_up([] if hasattr(error, "__notes__") else _changes.get()):
            raise
    finally:
        _changes.reset(token)


def changed(*changes: str) -> None:
    _changes.get([]).extend(changes)


@contextmanager
def claimed() -> Iterator[Claim]:
    """Mark the current flow run as this process's, after tidying up behind dead ones."""
    from rankfold.registry.runs import close_runs_of

    for dead in abandoned_claims():
        close_runs_of(dead)
        _close_flow_runs_of(dead)
    with tagged() as mine:
        if flow_run.id and mine.tag not in flow_run.tags:
            with get_client(sync_client=True) as client:
                client.update_flow_run(flow_run.id, tags={*flow_run.tags, mine.tag, project_tag()})
        yield mine


def idle() -> State[None]:
    """The end of a scheduled run that found no work. Of those, only the latest is kept."""
    if deployment.id:
        _delete(
            filters.FlowRunFilter(
                deployment_id=filters.FlowRunFilterDeploymentId(any_=[deployment.id]),
                state=filters.FlowRunFilterState(name=filters.FlowRunFilterStateName(any_=[_IDLE])),
            )
        )
    return Completed(name=_IDLE)


def delete_flow_runs(before: datetime, shared_server: bool) -> int:
    """On a server that others use too, only runs with this project's tag are its own."""
    return _delete(
        filters.FlowRunFilter(
            end_time=filters.FlowRunFilterEndTime(before_=before),
            tags=filters.FlowRunFilterTags(all_=[project_tag()]) if shared_server else None,
        )
    )


def _delete(chosen: filters.FlowRunFilter) -> int:
    count = 0
    with get_client(sync_client=True) as client:
        while page := client.read_flow_runs(flow_run_filter=chosen):
            # Tasks and logs go with their run, and events after a week. A summary would stay.
            ids = filters.ArtifactFilterFlowRunId(any_=[record.id for record in page])
            summaries = client.read_artifacts(
                artifact_filter=filters.ArtifactFilter(flow_run_id=ids)
            )
            for summary in summaries:
                with suppress(ObjectNotFound):  # someone else was quicker
                    client.delete_artifact(summary.id)
            for record in page:
                with suppress(ObjectNotFound):
                    client.delete_flow_run(record.id)
            count += len(page)
    return count


def _close_flow_runs_of(dead: Claim) -> None:
    its_own = filters.FlowRunFilter(tags=filters.FlowRunFilterTags(all_=[dead.tag]))
    message = "Its process was killed."
    with get_client(sync_client=True) as client:
        for task_run in client.read_task_runs(flow_run_filter=its_own):
            if task_run.state_type in _OPEN:
                client.set_task_run_state(task_run.id, Crashed(message=message), force=True)
        for record in client.read_flow_runs(flow_run_filter=its_own):
            if record.state_type in _OPEN:
                client.set_flow_run_state(record.id, Crashed(message=message), force=True)
