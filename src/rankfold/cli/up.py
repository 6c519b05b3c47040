"""`rankfold up`: the schedules, with the web pages of Prefect and MLflow."""

import os
import socket
import sys
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path

from rankfold.config.loading import CONFIG_FOLDER, load_settings
from rankfold.config.schedules import Schedules
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.privacy import redact_url
from rankfold.runtime.imports import imports_done
from rankfold.runtime.servers import (
    Child,
    advertised,
    bypass_proxy_on_loopback,
    configured_server,
    outside_records,
)
from rankfold.terminal import tell
from rankfold.workspace import if_free, lock

_CHECK_SECONDS = 0.2
"""Between looks at a child process."""


def up(arguments: Namespace) -> None:
    configs = _scheduled_configs(arguments.config)
    with if_free(lock("up")) as free, ExitStack() as stack, suppress(KeyboardInterrupt):
        if not free:
            raise ConfigError("`rankfold up` is running in this folder already.")
        bypass_proxy_on_loopback()
        children = []
        if not (api := configured_server()):
            words = ["--full", "--port", str(_usable(arguments.prefect_port, "--prefect-port"))]
            children.append(stack.enter_context(Child("Prefect", "prefect_server", words)))
        mlflow_page = os.environ.get("MLFLOW_TRACKING_URI", "")
        if not mlflow_page.startswith("http"):
            port = _usable(arguments.mlflow_port, "--mlflow-port")
            children.append(stack.enter_context(_mlflow_server(port)))
            _wait_for(children[-1], port)
            mlflow_page = f"http://127.0.0.1:{port}"
        words = [sys.executable, "-P", "-m", "rankfold.runtime.scheduler"]
        if api:
            words.append("--shared")
        else:
            api = f"{children[0].first_line()}/api"
            stack.enter_context(advertised(api))
        imports_done()

        lines = [_describe(file, settings) for file, settings in configs.items()]
        lines = lines or [
            f"No file in {CONFIG_FOLDER}/ has `schedules`. `rankfold init` writes one."
        ]
        lines += [*outside_records(), f"Prefect: {redact_url(api.removesuffix('/api'))}"]
        tell("\n".join([*lines, f"MLflow:  {redact_url(mlflow_page)}"]))
        words += ["--", *map(str, configs)]
        scheduler = Child("scheduler", "tether", words, logged=False, PREFECT_API_URL=api)
        children.append(stack.enter_context(scheduler))
        # Better to exit, for a service manager to notice, than to look alive and do nothing.
        while not (stopped := [child for child in children if child.has_stopped]):
            time.sleep(_CHECK_SECONDS)
        raise stopped[0].failure()
    tell("Stopped.")


def _scheduled_configs(given: str | None) -> dict[Path, Settings]:
    given = given or os.environ.get("RANKFOLD_CONFIG")
    files = [Path(given)] if given else sorted(CONFIG_FOLDER.glob("*.y*ml"))
    loaded = {file: load_settings(str(file)) for file in files}
    inboxes: dict[Path, Path] = {}
    for file, settings in loaded.items():
        if settings.schedules.inbox:
            settings.inbox.folder.mkdir(parents=True, exist_ok=True)
            first = inboxes.setdefault(settings.inbox.folder.resolve(), file)
            if first != file:
                raise ConfigError(f"{first} and {file} share an inbox. Change one's inbox.folder.")
    return {file: each for file, each in loaded.items() if each.schedules != Schedules()}


def _usable(port: int, option: str) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        raise ConfigError(
            f"Port {port} is taken or not allowed. Choose another: {option}"
        ) from None


def _mlflow_server(port: int) -> Child:
    from rankfold.registry import store

    with store.store_errors():
        store.client()
    root = store.artifact_root()
    words = [sys.executable, "-P", "-m", "mlflow", "server", "--host", "127.0.0.1"]
    words += ["--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    words += ["--default-artifact-root", root.as_uri()] if root else []
    return Child(
        "MLflow",
        "tether",
        words,
        MLFLOW_BACKEND_STORE_URI=store.tracking_uri(),  # a command line would show its password
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )


def _wait_for(child: Child, port: int) -> None:
    while not child.has_stopped:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(_CHECK_SECONDS)
    raise child.failure()


def _describe(file: Path, settings: Settings) -> str:
    schedules, inbox = settings.schedules, settings.inbox
    lines = [f"{file} (model {settings.model})"]
    if schedules.train:
        lines.append(f"  trains on {settings.data} {schedules.train}")
    if schedules.inbox:
        lines.append(f"  scores {inbox.folder}/ into {inbox.output}/ {schedules.inbox}")
    if table := schedules.new_rows and settings.new_rows:
        lines.append(f"  scores the new rows of {table.source} {schedules.new_rows}")
    if settings.keep_days:
        lines.append(f"  prunes the records of batches older than {settings.keep_days:g} days")
    if schedules.retrain_on_drift:
        lines.append("  retrains when a batch has drifted")
    return "\n".join(lines)
