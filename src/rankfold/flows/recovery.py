"""Opening a flow's records, and closing those that a killed process left open."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType
from prefect.context import FlowRunContext
from prefect.states import Crashed

from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.registry.runs import Run, close_runs_of, start_run
from rankfold.workspace import Claim, abandoned_claims, claim

_OPEN = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]


@contextmanager
def recorded(kind: str, data: Source, settings: Settings) -> Iterator[Run]:
    """The MLflow run of the current flow."""
    with claimed() as mine:
        tags = {"data": str(data)}
        if (context := FlowRunContext.get()) and context.flow_run:
            tags["prefect_flow_run"] = str(context.flow_run.id)
        with start_run(settings.reference.name, kind, mine, tags) as run:
            yield run


@contextmanager
def claimed() -> Iterator[Claim]:
    """Mark the current flow run as this process's, after tidying up behind dead ones."""
    for dead in abandoned_claims():
        close_runs_of(dead)
        _close_flow_runs_of(dead)
    with claim() as mine:
        flow_run = (context := FlowRunContext.get()) and context.flow_run
        if flow_run and mine.tag not in flow_run.tags:
            with get_client(sync_client=True) as client:
                client.update_flow_run(flow_run.id, tags=[*flow_run.tags, mine.tag])
        yield mine


def _close_flow_runs_of(dead: Claim) -> None:
    its_own = filters.FlowRunFilter(tags=filters.FlowRunFilterTags(all_=[dead.tag]))
    message = "Its process was killed."
    with get_client(sync_client=True) as client:
        for task_run in client.read_task_runs(flow_run_filter=its_own):
            if task_run.state_type in _OPEN:
                client.set_task_run_state(task_run.id, Crashed(message=message), force=True)
        for flow_run in client.read_flow_runs(flow_run_filter=its_own):
            if flow_run.state_type in _OPEN:
                client.set_flow_run_state(flow_run.id, Crashed(message=message), force=True)
