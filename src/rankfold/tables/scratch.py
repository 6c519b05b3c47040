"""Temporary folders that do not pile up when a process is killed."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock


class Scratch:
    """A new folder, locked while in use. Making one removes its unlocked predecessors."""

    def __init__(self, parent: Path | None, prefix: str) -> None:
        parent = (parent or Path(tempfile.gettempdir())).resolve()
        parent.mkdir(parents=True, exist_ok=True)
        for folder in parent.iterdir():
            # OSError covers both a lock that is held and a folder of another user.
            with suppress(OSError):
                if folder.name.startswith(prefix) and (folder / "locked").exists():
                    with FileLock(folder / "lock", timeout=0):
                        shutil.rmtree(folder)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        lock = FileLock(self.path / "lock", thread_local=False)
        lock.acquire()
        (self.path / "locked").touch()
        self.remove = weakref.finalize(self, _remove, self.path, lock)


def _remove(folder: Path, lock: FileLock) -> None:
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)
