"""Finds the Prefect server for a command, or starts one that ends with it."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rankfold.errors import RankfoldError
from rankfold.privacy import redact
from rankfold.runtime.imports import imports_done
from rankfold.workspace import claim, if_free, lock, state_folder

Outcome = TypeVar("Outcome")


class Child:
    """One of our modules as a process that stops when its standard input closes."""

    def __init__(self, name: str, module: str, words: Sequence[str] = (), **variables: str) -> None:
        self.name = name
        self.log = state_folder("logs") / f"{name.lower()}.log"
        environment = {**os.environ, "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING"}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"rankfold.runtime.{module}", *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment | variables,
                text=True,
                start_new_session=True,  # on Ctrl-C it must stay until the run's state is stored
            )

    def first_line(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline().strip():
            return str(line)
        raise self.failure()

    def failure(self) -> RankfoldError:
        last = self.log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return RankfoldError(f"The {self.name} server stopped: {last}\nIts log is {self.log}.")

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


@contextmanager
def advertised(url: str) -> Iterator[None]:
    """Let other commands find the server of `rankfold up`, whose lock the caller holds."""
    _address_file().write_text(url)
    # A lock tells that the address is live. It does not follow a copy of the folder, or a kill.
    with lock("serving"):
        yield


def running_server() -> str | None:
    with lock("looking"), if_free(lock("serving")) as free:
        return None if free else _address_file().read_text()


def _address_file() -> Path:
    return state_folder() / "prefect-address"


def configured_server() -> str | None:
    """The API that the user has chosen, in a variable, a profile or a settings file of Prefect."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def connected(url: str) -> Iterator[None]:
    import httpx
    from prefect import get_client
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: url}):
        try:
            with get_client(sync_client=True, httpx_settings={"timeout": 10}) as client:
                client.hello()
            yield
        except httpx.HTTPError as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise RankfoldError(
                redact(f"The Prefect server at {url} failed: {cause}\n")
                + "Check that it runs and that its disk has room. Without PREFECT_API_URL, the "
                "project uses a server of its own, which logs to .rankfold/logs."
            ) from None
        finally:
            # Task states and logs are sent in the background.
            EventsWorker.drain_all(timeout=10)
            APILogWorker.drain_all(timeout=10)


class PrefectSession(ExitStack):
    """Enter it before the slow imports: a server of our own starts while they run."""

    def __init__(self) -> None:
        super().__init__()
        self._url = os.environ.get("PREFECT_API_URL") or running_server()
        self._own = None if self._url else self.enter_context(Child("Prefect", "prefect_server"))

    def run(self, flow: Callable[..., Outcome], *parameters: Any) -> Outcome:
        from prefect import tags

        imports_done()
        url = configured_server() or self._url
        if not url:
            assert self._own
            url = f"{self._own.first_line()}/api"
        mine = self.enter_context(claim())
        with connected(url), tags(mine.tag):
            return flow(*parameters)
