"""The project's `.rankfold/` folder: what the processes on this machine know of each other.

Nothing in it is needed to use a model. Locks are held by the operating system, so a process that
is killed releases its own.
"""

import re
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

_FOLDER_LETTERS, _PROJECT_DIGITS = 40, 8
"""A project's name is short enough for a list in Prefect, and 32 bits keep it its own."""
_CLAIM_DIGITS = 12
"""48 random bits: no two runs on record get the same tag."""


def state_folder(*parts: str) -> Path:
    root = Path(".rankfold").resolve()
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    ignore = root / ".gitignore"
    if not ignore.exists():
        ignore.write_text("*\n")
    return folder


def lock(name: str) -> FileLock:
    return FileLock(state_folder("locks") / f"{name}.lock")


@contextmanager
def if_free(candidate: FileLock) -> Iterator[bool]:
    """Hold the lock unless someone else does, and say which."""
    try:
        candidate.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        candidate.release()


def project_name() -> str:
    """Tells this project from others on a shared server, even from a copy of it."""
    file, folder = state_folder() / "project", Path.cwd()
    with lock("project"):
        # The path alone would not do: projects on two machines may both be at /app.
        if not file.exists():
            file.write_text(uuid4().hex)
        digest = sha256(file.read_bytes() + bytes(folder)).hexdigest()
    readable = re.sub(r"[^A-Za-z0-9]+", "-", folder.name)[:_FOLDER_LETTERS]
    return f"{readable}-{digest[:_PROJECT_DIGITS]}".lstrip("-")


@dataclass(frozen=True)
class Claim:
    """Marks work as under way. Its tag is on each record that the work opens."""

    scratch: Path

    @property
    def tag(self) -> str:
        return f"process-{self.scratch.name}"

    @property
    def lock_file(self) -> Path:
        return self.scratch.with_suffix(".lock")


_current_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


@contextmanager
def claim() -> Iterator[Claim]:
    """The claim of the work under way, or else a new one.

    It outlives work that does not end well, for the next run to find with `abandoned_claims`.
    """
    if current := _current_claim.get():
        yield current
        return
    new = Claim(state_folder("running") / uuid4().hex[:_CLAIM_DIGITS])
    with FileLock(new.lock_file):
        new.scratch.mkdir()
        token = _current_claim.set(new)
        try:
            yield new
        finally:
            _current_claim.reset(token)
        shutil.rmtree(new.scratch)
    new.lock_file.unlink(missing_ok=True)


def abandoned_claims() -> Iterator[Claim]:
    """Claims whose work has ended badly. Each is removed once the caller has dealt with it."""
    for found in [Claim(path) for path in state_folder("running").iterdir() if path.is_dir()]:
        with if_free(FileLock(found.lock_file)) as free:
            if free and found.scratch.exists():
                yield found
                shutil.rmtree(found.scratch)
        if free:
            found.lock_file.unlink(missing_ok=True)


def create_database(path: Path, library: str, migrate: Callable[[Path], None]) -> None:
    """Make sure that `path` is a whole SQLite database of `library`, whoever else is trying.

    Migrating an empty database takes seconds, so the result is cached for the user's next project.
    """
    if path.exists():
        return
    cache = user_cache_path("rankfold")
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError:  # a service account may have no home
        cache = state_folder()
    empty = cache / f"empty-{library}-{version(library)}.db"
    with FileLock(empty.with_suffix(".lock")):
        if not empty.exists():
            with TemporaryDirectory(dir=cache, ignore_cleanup_errors=True) as folder:
                migrate(Path(folder, "empty.db"))
                _copy_whole(Path(folder, "empty.db"), empty)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _copy_whole(empty, path)


def _copy_whole(source: Path, target: Path) -> None:
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    copy_database(source, partial)
    partial.replace(target)


def copy_database(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
