"""Finds the Prefect server for a run, or starts one that ends with this process."""

import atexit
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from rankfold.errors import RankfoldError
from rankfold.privacy import redact_url, without_secrets
from rankfold.runtime import prefect_internals
from rankfold.terminal import tell
from rankfold.workspace import if_free, lock, state_folder

_STOP_SECONDS = 30
"""Longer than any child allows itself. Only a fork that holds its input open gets this far."""
_ANSWER_SECONDS = 10
"""A server that is slower to say hello would not carry a run either."""


class Child:
    """One of our modules as a process that stops when its standard input closes."""

    def __init__(
        self,
        name: str,
        module: str,
        words: Sequence[str] = (),
        *,
        logged: bool = True,
        **variables: str,
    ) -> None:
        """What it prints goes to a file if `logged`, and else to the terminal."""
        self.name = name
        self.log = state_folder("logs") / f"{name.lower()}.log" if logged else None
        environment = os.environ | variables
        with ExitStack() as stack:
            if self.log:
                environment["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "WARNING"
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"rankfold.runtime.{module}", *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self.log.open("a")) if self.log else None,
                env=environment,
                text=True,
                start_new_session=True,  # on Ctrl-C it must stay until the run's state is stored
            )

    @property
    def has_stopped(self) -> bool:
        return self.process.poll() is not None

    def first_line(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline().strip():
            return str(line)
        raise self.failure()

    def failure(self) -> RankfoldError:
        if not self.log:
            return RankfoldError(f"The {self.name} stopped.")
        last = self.log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return RankfoldError(f"The {self.name} server stopped: {last}\nIts log is {self.log}.")

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()


def bypass_proxy_on_loopback() -> None:
    """Prefect and MLflow would ask `http_proxy` for 127.0.0.1, which is another machine there."""
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        hosts = os.environ.get("no_proxy", os.environ.get("NO_PROXY", "")).split(",")
        if hosts != ["*"]:
            hosts = [*filter(None, hosts), "127.0.0.1", "localhost"]
            os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys(hosts))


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

    return os.environ.get("PREFECT_API_URL") or get_current_settings().api.url


def outside_records() -> list[str]:
    """A sentence for each server, other than the project's own, that is told about its runs."""
    notes = []
    if api := configured_server():
        chosen = "PREFECT_API_URL" if "PREFECT_API_URL" in os.environ else "your Prefect profile"
        notes.append(
            f"Settings, logs and summaries go to the Prefect server at {redact_url(api)}, "
            f"as {chosen} says."
        )
    store = os.environ.get("MLFLOW_TRACKING_URI", "")
    if store and not store.startswith("sqlite:"):
        notes.append(
            f"Models, reports and features go to MLflow at {redact_url(store)}, "
            "as MLFLOW_TRACKING_URI says."
        )
    return notes


@contextmanager
def connected(url: str) -> Iterator[None]:
    """Send the flows of this block to `url`, and report its failure in one message."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: url}), prefect_errors(url):
        with get_client(sync_client=True, httpx_settings={"timeout": _ANSWER_SECONDS}) as client:
            client.hello()
        yield


@contextmanager
def prefect_errors(url: str) -> Iterator[None]:
    import httpx

    try:
        yield
    except RankfoldError:
        raise
    except Exception as error:
        cause: BaseException | None = error  # Prefect wraps some in a RuntimeError
        while cause and not isinstance(cause, httpx.HTTPError):
            cause = cause.__cause__
        if not cause:
            raise
        said = without_secrets(str(cause).partition("\n")[0], url) or type(cause).__name__
        raise RankfoldError(
            f"The Prefect server at {redact_url(url)} failed: {said}\n"
            "Check that it runs and that its disk has room. Without PREFECT_API_URL, the "
            "project uses a server of its own, which logs to .rankfold/logs."
        ) from None


class PrefectSession(ExitStack):
    """Make it before the slow imports: a server of our own starts while they run."""

    def __init__(self) -> None:
        super().__init__()
        bypass_proxy_on_loopback()
        self._own: Child | None = None
        self._own_url = ""
        if not (os.environ.get("PREFECT_API_URL") or running_server()):
            self._start()

    def connected(self) -> AbstractContextManager[None]:
        return connected(configured_server() or running_server() or self._own_server())

    def __exit__(self, *failure: Any) -> None:
        try:
            prefect_internals.flush()
        finally:
            super().__exit__(*failure)

    def _start(self) -> Child:
        self._own, self._own_url = self.enter_context(Child("Prefect", "prefect_server")), ""
        return self._own

    def _own_server(self) -> str:
        # A notebook's session lasts for hours, and may outlive its server.
        server = self._own if self._own and not self._own.has_stopped else self._start()
        self._own_url = self._own_url or f"{server.first_line()}/api"
        return self._own_url


_lasting: dict[Path, PrefectSession] = {}


def lasting_connection() -> AbstractContextManager[None]:
    """For a Python program: the flow that it is in, or else a server that its next call finds."""
    from prefect.runtime import flow_run, task_run

    if flow_run.id or task_run.id:
        return nullcontext()
    if (folder := Path.cwd()) not in _lasting:
        while _lasting:  # a server belongs to one project
            _lasting.popitem()[1].close()
        _lasting[folder] = PrefectSession()
        atexit.register(_lasting[folder].close)
        for note in outside_records():
            tell(note)
    return _quietly(_lasting[folder])


@contextmanager
def _quietly(session: PrefectSession) -> Iterator[None]:
    """Prefect would print two lines for each task, and a traceback for an error that is raised."""

    def ours_only(record: logging.LogRecord) -> bool:
        return "PREFECT_LOGGING_LEVEL" in os.environ or not record.name.startswith("prefect")

    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            handler.addFilter(ours_only)
            stack.callback(handler.removeFilter, ours_only)
        with session.connected():
            yield
