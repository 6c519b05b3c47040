"""Deleting the records of old runs from Prefect, whose own vacuum leaves flow runs alone."""

from datetime import datetime

from rankfold.runtime.servers import PrefectSession, configured_server


def prune_flow_runs(before: datetime) -> int:
    """Delete this project's flow runs that ended by then, and say how many there were."""
    with PrefectSession() as session, session.connected():
        from rankfold.flows.recovery import delete_flow_runs

        return delete_flow_runs(before, shared_server=bool(configured_server()))
