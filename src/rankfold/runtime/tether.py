"""Runs a command, and stops it with all its children when standard input closes."""

import os
import sys
import threading
from contextlib import suppress

import psutil

_GRACE_SECONDS = 5
"""Enough to mark runs as cancelled and to pause schedules."""
_stopping = threading.Lock()


def main() -> int:
    child = psutil.Popen(sys.argv[1:], stdout=sys.stderr)
    threading.Thread(target=_stop_with_parent, args=(child,), daemon=True).start()
    status = child.wait()
    with _stopping:
        return int(status or 0)


def _stop_with_parent(child: psutil.Process) -> None:
    os.read(sys.stdin.fileno(), 1)
    with _stopping:
        family = [child, *child.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        for process in psutil.wait_procs(family, timeout=_GRACE_SECONDS)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    sys.exit(main())
