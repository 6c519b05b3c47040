"""The deployments that a settings file asks for."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from rankfold.config.schedules import Schedule
from rankfold.config.settings import Settings
from rankfold.flows.recovery import project_tag
from rankfold.flows.unattended import (
    INBOX_DRIFT_EVENT,
    drift_resource,
    drift_training,
    scheduled_training,
    score_inbox,
    score_new_rows,
)
from rankfold.workspace import project_name


def deployments(
    config: Path, settings: Settings, shared_server: bool
) -> Iterator[RunnerDeployment]:
    def deploy(flow: Any, **when: Any) -> RunnerDeployment:
        return RunnerDeployment.from_flow(
            flow,
            # A server knows a deployment by its flow and its name, whichever project it came from.
            name=f"{config.stem}-{project_name()}" if shared_server else config.stem,
            parameters={"config": str(config)},
            tags=[project_tag()],
            paused=False,  # they were paused when `rankfold up` last stopped
            # A file path would be relative to this folder, and break when the project moves.
            entrypoint_type=EntrypointType.MODULE_PATH,
            **when,
        )

    schedules = settings.schedules
    if schedules.train:
        yield deploy(scheduled_training, schedule=_schedule(schedules.train))
    # These two are for a run by hand. `rankfold up` looks for their work itself.
    if schedules.inbox:
        yield deploy(score_inbox, schedules=[])
    if schedules.new_rows:
        yield deploy(score_new_rows, schedules=[])
    if schedules.retrain_on_drift:
        trigger = DeploymentEventTrigger(
            expect={INBOX_DRIFT_EVENT},
            match=dict(drift_resource(settings)),
            parameters={"config": str(config), "batch": "{{ event.payload.batch }}"},
        )
        yield deploy(drift_training, triggers=[trigger])


def _schedule(schedule: Schedule) -> Any:
    if schedule.cron:
        return Cron(schedule.cron, timezone=schedule.timezone)
    return Interval(timedelta(seconds=schedule.every_seconds or 0), timezone=schedule.timezone)
