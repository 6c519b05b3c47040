"""From the command line to a command, and from an error to a message and an exit status."""

import errno
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from rankfold.cli.arguments import parser
from rankfold.errors import RankfoldError
from rankfold.privacy import disable_telemetry, redact
from rankfold.runtime.imports import imports_begin
from rankfold.terminal import tell

_MODULES = {
    **dict.fromkeys(["train", "score", "validate", "update"], "runs"),
    **dict.fromkeys(["models", "promote", "rollback", "report", "export", "prune"], "models"),
    **dict.fromkeys(["init", "settings"], "project"),
    "up": "up",
}


def main() -> NoReturn:
    imports_begin()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # everything is closed, and taking the libraries apart would take seconds


def run(words: Sequence[str]) -> int:
    top = parser()
    arguments = top.parse_args(words)
    if arguments.version:
        from importlib.metadata import version

        print(f"rankfold {version('rankfold')}")
        return 0
    if not arguments.command:
        top.print_help(sys.stderr)
        return 2
    disable_telemetry()
    _route_messages()
    try:
        if arguments.command not in ("init", "up"):
            from rankfold.cli.project import settings_of

            arguments.settings = settings_of(arguments)  # a mistake need not wait for the imports
        module = import_module(f"rankfold.cli.{_MODULES[arguments.command]}")
        return int(getattr(module, arguments.command)(arguments) or 0)
    except (RankfoldError, OSError, MemoryError, KeyboardInterrupt) as error:
        tell("\n".join([_explain(error), *getattr(error, "__notes__", ())]))
        return error.exit_status if isinstance(error, RankfoldError) else 1
    except Exception:
        tell(redact(traceback.format_exc()))
        return 1


def _explain(error: BaseException) -> str:
    match error:
        case KeyboardInterrupt():
            return "Stopped."
        case MemoryError():
            return "Error: out of memory. Lower --memory-mb or input.chunk_mb, and run again."
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return redact(f"Error: {error}. Free some space, then run again.")
    return redact(f"Error: {error}")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _route_messages() -> None:
    """Our own messages go to the terminal. The libraries' do so only if asked for."""
    ours = logging.getLogger("rankfold")
    ours.handlers, ours.propagate = [_Terminal()], False
    ours.setLevel(logging.INFO)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
