"""The project's Prefect server, run as a child process.

It prints its address once it is ready, and stops when its standard input closes. That happens
however the parent ends, so no kill leaves it behind.
"""

import argparse
import asyncio
import os
import socket
import sys
import threading
from pathlib import Path
from uuid import uuid4

from rankfold.runtime.imports import imports_begin, imports_done
from rankfold.runtime.prefect_internals import create_tables, server_app
from rankfold.workspace import create_database, state_folder

_LAST_EVENTS_SECONDS = 10
"""The longest that a shutdown may take to store the last events."""


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--full", action="store_true", help="with the scheduler and the UI")
    arguments = parser.parse_args()

    ready, orphaned = threading.Event(), threading.Event()
    threading.Thread(target=_watch_parent, args=(ready, orphaned), daemon=True).start()
    listener = socket.create_server(("127.0.0.1", arguments.port))
    # asyncio sets this only on sockets of its own. Without it, each answer's body waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    database = state_folder() / "prefect.db"
    os.environ.update(_settings(address, database))

    imports_begin()
    create_database(database, "prefect", lambda empty: create_tables(_url(empty)))
    asyncio.run(_serve(listener, address, arguments.full, ready, orphaned))
    os._exit(0)


def _watch_parent(ready: threading.Event, orphaned: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    orphaned.set()
    if ready.is_set():
        threading.Event().wait(_LAST_EVENTS_SECONDS)
    os._exit(0)


def _settings(address: str, database: Path) -> dict[str, str]:
    return {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": _url(database),
        # Several commands at once share the file, each through its own server.
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(state_folder("ui")),
    }


def _url(database: Path) -> str:
    return f"sqlite+aiosqlite:///{database}"


async def _serve(
    listener: socket.socket,
    address: str,
    full: bool,
    ready: threading.Event,
    orphaned: threading.Event,
) -> None:
    import httpx
    import uvicorn

    from rankfold.runtime.guard import local_only

    app = local_only(server_app(full))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
    serving = asyncio.create_task(server.serve([listener]))
    # The first requests build the routes and the queries: better now than while a flow waits.
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as client:
        await client.get(f"{address}/api/admin/version")
        await client.get(f"{address}/api/flow_runs/{uuid4()}")
    imports_done()
    ready.set()
    print(address, flush=True)
    await asyncio.to_thread(orphaned.wait)
    await server.shutdown([listener])
    serving.cancel()


if __name__ == "__main__":
    main()
