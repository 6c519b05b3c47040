"""Every use of what Prefect does not document, each with the reason that it stays.

tests/operations/test_libraries.py fails when one of them changes.
"""

import asyncio
from typing import Any

_FLUSH_SECONDS = 10
"""A server that has not taken the last records by then is gone, and the command must end."""


def server_app(full: bool) -> Any:
    """The server as an ASGI application, with its scheduler and its pages if `full`.

    `prefect server start` offers no place for a check of Host and Origin, nor for a port that
    is bound before the imports.
    """
    from prefect.server.api.server import create_app

    return create_app(ephemeral=not full)


def create_tables(database_url: str) -> None:
    """Migrate a database other than the server's, to be copied into each new project.

    `prefect server database upgrade` would cost a second process and all its imports.
    """
    from prefect.server.database import provide_database_interface
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import temporary_database_config

    with temporary_database_config(AioSqliteConfiguration(connection_url=database_url)):
        asyncio.run(provide_database_interface().create_db())


def flush() -> None:
    """Send the task states, events and logs that wait in the background.

    Prefect does so only as the interpreter exits, by when a server of our own has stopped.
    """
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=_FLUSH_SECONDS)
    APILogWorker.drain_all(timeout=_FLUSH_SECONDS)
