"""What we rely on in libraries, and they do not promise."""

import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import rankfold
from rankfold.config.schedules import Schedule
from rankfold.runtime import prefect_internals
from rankfold.runtime.servers import connected
from support import prefect_records

DEFERRED = """
import sys
from rankfold.runtime.imports import _SELDOM_USED, _Deferred, imports_begin
imports_begin()
import great_expectations
assert all(isinstance(sys.modules[name], _Deferred) for name in _SELDOM_USED), "they save nothing"
from scipy.stats import norm
from altair import Chart
import scipy.stats
assert norm.cdf(0) == scipy.stats.norm.cdf(0) == 0.5 and Chart().mark_point()
"""


@pytest.mark.slow
def test_deferred_modules_stay_unloaded_until_used_and_then_work():
    subprocess.run([sys.executable, "-c", DEFERRED], check=True)


def test_prefects_internals_are_named_in_one_file():
    internal = re.compile(r"prefect\.(server|_\w+|events\.worker|logging\.handlers)\b")
    sources = Path(rankfold.__file__).parent.rglob("*.py")
    users = {file.name for file in sources if internal.search(file.read_text("utf-8"))}
    assert users == {"prefect_internals.py"}


def test_a_flush_sends_what_waits(prefect_api):
    """The fixture itself has used the other two internals: a migration, and the application."""
    from prefect import flow, get_run_logger
    from prefect.settings import PREFECT_LOGGING_TO_API_BATCH_INTERVAL, temporary_settings

    with connected(prefect_api), temporary_settings({PREFECT_LOGGING_TO_API_BATCH_INTERVAL: 3600}):
        state = flow(lambda: get_run_logger().info("last words"))(return_state=True)
        prefect_internals.flush()
    its_own = {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}
    assert "last words" in str(prefect_records(prefect_api, "logs", logs=its_own))


@pytest.mark.slow
@pytest.mark.parametrize(
    "cron",
    [
        "0 3 * * *",
        "@daily",
        "*/7 1-5 * * mon",
        "0 0 L * *",
        "0 0 LW * *",
        "0 0 13 * 5",
        "R * * * *",
    ],
)
def test_cron_means_to_us_what_it_means_to_prefect(cron):
    import asyncio

    from prefect.server.schemas.schedules import CronSchedule

    start = datetime(2030, 3, 30, 12, 1, 1, tzinfo=UTC)  # the day before the clocks change

    def first_time(find):
        try:
            return find({"cron": cron, "timezone": "Europe/Berlin"})
        except ValueError:
            return None

    ours = first_time(lambda given: Schedule(**given).next_after(start))
    assert ours == first_time(
        lambda given: asyncio.run(CronSchedule(**given).get_dates(1, start))[0]
    )
