"""A result is first a file that nobody sees. Delivering it is the last step, and a single one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rankfold.config.names import Source
from rankfold.errors import ConfigError, RankfoldError
from rankfold.tables.sinks.destinations import object_path
from rankfold.tables.sinks.output import WriteError, folder_beside, move_into_place
from rankfold.tables.sources.locations import expand, explain, is_database


@dataclass(frozen=True)
class BatchLabel:
    """What tells one batch's rows from another's, where they share a table."""

    model: str
    name: str
    is_chosen: bool
    """Whether the user gave the name. Different files may have the same one."""
    fingerprint: str


class Staged(Protocol):
    @property
    def path(self) -> Path:
        """The local file to write."""

    def deliver(self, batch: BatchLabel) -> str:
        """Put it where it belongs, and say where that is."""


def staged(
    output: Path | Source, table: str | None, scratch: Path
) -> AbstractContextManager[Staged]:
    """Entering fails if the destination is out of reach, so do that before the work."""
    if isinstance(output, Path):
        return _staged_file(output)
    if is_database(output.root):
        from rankfold.tables.sinks.database import staged_table

        return staged_table(output, table or "", scratch)
    return _staged_object(output, scratch)


@dataclass(frozen=True)
class _StagedFile:
    path: Path
    output: Path

    def deliver(self, batch: BatchLabel) -> str:
        move_into_place(self.path, self.output.resolve())
        return str(self.output)


@contextmanager
def _staged_file(output: Path) -> Iterator[Staged]:
    target = output.resolve()
    with folder_beside(target) as folder:
        try:
            yield _StagedFile(folder / output.name, output)
        except WriteError as error:
            if error.path.parent != folder:
                raise
            raise WriteError(target, error.cause) from None


@dataclass(frozen=True)
class _StagedObject:
    path: Path
    url: Source

    def deliver(self, batch: BatchLabel) -> str:
        from pyarrow import fs

        try:
            fs.copy_files(str(self.path), expand(self.url.root))
        except OSError as error:
            raise RankfoldError(
                f"Cannot write {self.url}: {explain(error, self.url.root)}."
            ) from None
        return str(self.url)


@contextmanager
def _staged_object(url: Source, scratch: Path) -> Iterator[Staged]:
    from pyarrow import fs

    try:
        store, key = fs.FileSystem.from_uri(expand(url.root))
    except (OSError, ValueError) as error:
        kind = RankfoldError if isinstance(error, OSError) else ConfigError
        raise kind(f"Cannot write {url}: {explain(error, url.root)}.") from None
    bucket = key.partition("/")[0]
    with suppress(OSError):  # A key may allow writing and no looking, so the upload decides.
        if store.get_file_info(bucket).type == fs.FileType.NotFound:
            raise ConfigError(f"Cannot write {url}: there is no bucket named {bucket}.")
    with folder_beside(scratch / "output") as folder:
        yield _StagedObject(folder / object_path(url.root).name, url)
