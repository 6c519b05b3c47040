"""The inbox folder: which files are ready, and where each goes afterwards."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Self

import psutil

from rankfold.config.schedules import Inbox

_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")
_NAME_BYTES = 255
"""The longest name that common file systems take."""
_STEM_BYTES = 60
"""Of a file's name in that of its output: enough to know it by, with room for what is added."""
_REASON = ".reason.txt"
_DIGEST_DIGITS = 12
"""In an output's name: 48 bits tell apart all the files that ever have one name."""


@dataclass(frozen=True)
class Delivery:
    """One file, known by its content."""

    path: Path
    digest: str
    stamp: str
    """Tells this very file from a later one with the same name and content."""

    @classmethod
    def of(cls, path: Path) -> Self:
        """A name that is not UTF-8 can be stored in no record, so the file is renamed first."""
        if (legible := os.fsencode(path.name).decode(errors="replace")) != path.name:
            path = path.rename(_vacant(path.parent, legible.replace("\ufffd", "_")))
        stamp = _stamp(path)
        with path.open("rb") as file:
            return cls(path, file_digest(file, "sha256").hexdigest(), stamp)

    @property
    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp and self.of(self.path).digest != self.digest

    def output(self, inbox: Inbox, label: str = "") -> Path:
        """The same content always gives the same name, so a repeat after a kill adds no file."""
        stem = self.path.name.partition(".")[0].encode()[:_STEM_BYTES].decode(errors="ignore")
        return inbox.output / f"{stem}-{self.digest[:_DIGEST_DIGITS]}{label}.{inbox.format}"

    def move_to(self, folder: str, reason: str | None = None) -> Path:
        """Into a subfolder of the inbox, never over another file."""
        (self.path.parent / folder).mkdir(exist_ok=True)
        room = _NAME_BYTES - len(_REASON) if reason else _NAME_BYTES
        target = _vacant(self.path.parent / folder, self.path.name, room)
        if reason:
            target.with_name(target.name + _REASON).write_text(f"{reason}\n", "utf-8")
        return self.path.rename(target)


def _vacant(folder: Path, name: str, room: int = _NAME_BYTES) -> Path:
    """A path that is not taken. A name that is too long loses its middle, not its extension."""
    copies, wanted = 1, name.encode()
    while True:
        if len(wanted) > room:
            wanted = wanted[: room // 2] + wanted[-(room // 2) :]
        if not (path := folder / wanted.decode(errors="ignore")).exists():
            return path
        copies += 1
        wanted = f"{copies}-{name}".encode()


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
