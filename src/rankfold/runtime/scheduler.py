"""The schedules of `rankfold up`, run as a child process so that all they start stops with it.

Prefect starts each training in a process of its own. Looking for new files and rows is done by
threads here: a look that finds nothing leaves no record, and a small batch waits for no import.
"""

import argparse
import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import import_module
from pathlib import Path

from rankfold.config.loading import load_settings
from rankfold.config.schedules import Schedule
from rankfold.config.settings import Settings
from rankfold.errors import RankfoldError
from rankfold.runtime import prefect_internals
from rankfold.runtime.imports import imports_begin, imports_done
from rankfold.runtime.servers import connected, prefect_errors
from rankfold.terminal import tell

_POLL_SECONDS = 2
"""How often Prefect is asked for runs that are due: a retraining after drift waits no longer."""
_DAILY = Schedule(every_seconds=timedelta(days=1).total_seconds())

Job = Callable[[], object]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--shared", action="store_true", help="other projects use the server too")
    parser.add_argument("configs", nargs="*", type=Path)
    arguments = parser.parse_args()
    imports_begin()
    status = 0
    try:
        with connected(os.environ["PREFECT_API_URL"]):
            asyncio.run(_serve(arguments.configs, arguments.shared))
        prefect_internals.flush()
    except RankfoldError as error:
        tell(f"Error: {error}")
        status = error.exit_status
    os._exit(status)  # a batch under way is scored again by the next run


async def _serve(configs: list[Path], shared: bool) -> None:
    from prefect.runner import Runner

    from rankfold.flows.deployments import deployments

    runner = Runner(name="rankfold", query_seconds=_POLL_SECONDS)
    jobs: list[tuple[Job, Schedule]] = []
    for config in configs:
        settings = load_settings(str(config))
        jobs += _jobs(str(config), settings, shared)
        for deployment in deployments(config, settings, shared):
            await runner.aadd_deployment(deployment)
    if jobs:
        import_module("rankfold.flows.score")  # once, before several threads try at the same time
    imports_done()
    serving = asyncio.create_task(runner.start())
    while not (runner.started or serving.done()):  # only then does a stop pause the schedules
        await asyncio.wait([serving], timeout=0.05)
    if runner.started:
        tell("Ready. Ctrl-C stops everything.")
        for job in jobs:
            threading.Thread(target=_with_one_client, args=job, daemon=True).start()
    await serving


def _jobs(config: str, settings: Settings, shared: bool) -> Iterator[tuple[Job, Schedule]]:
    from rankfold.flows.inbox import work_through_inbox

    if settings.schedules.inbox:
        yield partial(work_through_inbox, config), settings.schedules.inbox
    if settings.schedules.new_rows:
        from rankfold.flows.new_rows import work_through_new_rows

        yield partial(work_through_new_rows, config), settings.schedules.new_rows
    if settings.keep_days:
        yield partial(_prune, config, shared), _DAILY


def _prune(config: str, shared: bool) -> None:
    from rankfold.flows.recovery import delete_flow_runs
    from rankfold.registry.retention import prune

    settings = load_settings(config)
    if settings.keep_days:
        before = datetime.now(UTC) - timedelta(days=settings.keep_days)
        prune(settings.reference.name, before)
        delete_flow_runs(before, shared)


def _with_one_client(job: Job, schedule: Schedule) -> None:
    """Making a client for each flow would take a tenth of a small batch's time."""
    from prefect.context import SyncClientContext

    with SyncClientContext.get_or_create():
        _repeat(job, schedule)


def _repeat(job: Job, schedule: Schedule) -> None:
    from rankfold.flows.unattended import RETRY_SECONDS, explained, may_pass, show

    complaint, retries = "", iter(RETRY_SECONDS)
    due = schedule.next_after(datetime.now(UTC)).timestamp() if schedule.cron else 0
    while True:
        time.sleep(max(0, due - time.time()))
        # Waking a moment early must not make the same time due twice.
        due = schedule.next_after(datetime.fromtimestamp(max(due, time.time()), UTC)).timestamp()
        try:
            with prefect_errors(os.environ["PREFECT_API_URL"]):
                job()
        except Exception as error:  # whatever went wrong, the next round must come
            if complaint != (complaint := explained(error)):
                show(complaint)
            if may_pass(error) and (pause := next(retries, None)):
                due = min(due, time.time() + pause)
        else:
            complaint, retries = "", iter(RETRY_SECONDS)


if __name__ == "__main__":
    main()
