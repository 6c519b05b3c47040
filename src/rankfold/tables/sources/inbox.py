"""The inbox folder: which files are ready, and where each goes afterwards."""

import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Self

import psutil

from rankfold.config.schedules import Inbox

_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")


@dataclass(frozen=True)
class Delivery:
    """One file, known by its content."""

    path: Path
    digest: str
    stamp: str
    """Tells this very file from a later one with the same name and content."""

    @classmethod
    def of(cls, path: Path) -> Self:
        stamp = _stamp(path)
        with path.open("rb") as file:
            return cls(path, file_digest(file, "sha256").hexdigest(), stamp)

    @property
    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp and self.of(self.path).digest != self.digest

    def output(self, inbox: Inbox, label: str = "") -> Path:
        """The same content always gives the same name, so a repeat after a kill adds no file."""
        stem = self.path.name.partition(".")[0][:60]
        return inbox.output / f"{stem}-{self.digest[:12]}{label}.{inbox.format}"

    def move_to(self, folder: str, reason: str | None = None) -> Path:
        """Into a subfolder of the inbox, never over another file."""
        target = self.path.parent / folder / self.path.name
        target.parent.mkdir(exist_ok=True)
        copies = 1
        while target.exists():
            copies += 1
            target = target.with_name(f"{copies}-{self.path.name}")
        if reason:
            target.with_name(f"{target.name}.reason.txt").write_text(f"{reason}\n", "utf-8")
        return self.path.rename(target)


def ready_files(inbox: Inbox) -> list[Path]:
    """The files that have arrived in full, oldest first."""
    inbox.folder.mkdir(parents=True, exist_ok=True)
    changed = {}
    for path in inbox.folder.iterdir():
        if path.name.startswith((".", "~$")) or path.name.lower().endswith(_UNFINISHED):
            continue
        with suppress(FileNotFoundError):
            if path.is_file():
                # A copy may carry the original's time of modification, but not its time of change.
                changed[path] = path.stat().st_ctime
    settled = [path for path, at in changed.items() if time.time() - at >= inbox.settle_seconds]
    being_written = _open_for_writing() if settled else set()
    ready = [path for path in settled if str(path.resolve()) not in being_written]
    return sorted(ready, key=lambda path: (changed[path], path))


def _open_for_writing() -> set[str]:
    """A writer on this machine may pause for longer than any settling time."""
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or []
        if getattr(file, "mode", "w") != "r"  # only Linux tells the mode
    }


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_ctime_ns} {path.name}"
