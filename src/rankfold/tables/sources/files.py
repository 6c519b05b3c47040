"""The bytes of a file, unpacked."""

import bz2
import errno
import fnmatch
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rankfold.config.input import Format
from rankfold.errors import DataError, RankfoldError
from rankfold.tables import limits
from rankfold.tables.sources.locations import (
    FORMATS,
    Location,
    explain,
    is_table,
    natural_order,
    partitions_of,
    refuse_logged_tables,
)
from rankfold.tables.sources.remote import open_remote, remote_version

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


@dataclass(frozen=True)
class File:
    location: Location
    member: str | None = None
    """The file's name inside a zip archive."""
    download: Path | None = None
    """Where the copy of a web address lies, for as long as it is being read."""

    @property
    def path(self) -> Path | None:
        """Where the bytes are on this machine, packed or not."""
        return self.download if self.location.is_remote else Path(self.location.address)

    @property
    def partitions(self) -> dict[str, str]:
        return dict(self.location.partitions + partitions_of(self.member or ""))

    @property
    def name(self) -> str:
        return f"{self.location.name} ({self.member})" if self.member else self.location.name

    @property
    def format(self) -> Format:
        if self.location.is_delta:
            return "delta"
        path = PurePosixPath((self.member or self.location.file_name).lower())
        return FORMATS.get((path.with_suffix("") if self._unpacker else path).suffix, "text")

    @property
    def size(self) -> int:
        """Bytes on disk, to estimate progress. 0 if that would take a request."""
        return self.path.stat().st_size if self.path else 0

    def version(self) -> object:
        """Something that changes when the file does."""
        if not self.path:
            return remote_version(self.location.address)
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    @contextmanager
    def unchanged(self, version: object) -> Iterator[None]:
        """Checked afterwards, and after a failure too, which a change would explain."""
        try:
            yield
        except Exception:
            self._require(version)
            raise
        self._require(version)

    def _require(self, version: object) -> None:
        with suppress(FileNotFoundError):
            if self.version() == version:
                return
        raise RankfoldError("It changed while it was being read. Run again once it is complete.")

    @property
    def is_packed(self) -> bool:
        return bool(self.member or self._unpacker)

    @property
    def _unpacker(self) -> Callable[[IO[bytes]], Any] | None:
        return _UNPACKERS.get(PurePosixPath(self.member or self.location.file_name).suffix.lower())

    def open_packed(self) -> AbstractContextManager[IO[bytes]]:
        return self.path.open("rb") if self.path else open_remote(self.location.address)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.open_packed())
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                check_archive(archive)
                stream = stack.enter_context(archive.open(self.member))
            if self._unpacker:
                unpacked = stack.enter_context(self._unpacker(stream))
                stream = io.BufferedReader(_Bounded(unpacked, stream))
            yield stream

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        with self.open() as stream:
            yield io.BytesIO(stream.read()) if self.is_packed else stream

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a failure to read into one message that names this file."""
        try:
            yield
        except RankfoldError as error:
            raise type(error)(f"{self.name}: {error}") from None
        except MemoryError:
            raise
        except UnicodeError as error:
            raise DataError(
                f"{self.name}: Its text cannot be decoded ({error}). "
                "Set input.encoding, for example to cp1252 or cp949."
            ) from None
        except Exception as error:  # Each format's library raises errors of its own.
            cause = explain(error, self.location.address)
            # The system's own errors have a number. A damaged file can only cause a wild seek.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise RankfoldError(f"{self.name}: It cannot be read: {cause}.") from None
            raise DataError(
                f"{self.name}: It is damaged, cut short, or not what its extension says: {cause}."
            ) from None


def unpacked(whole: File) -> tuple[list[File], list[str]]:
    """The file itself or, of a zip archive, the tables and the names of the other members."""
    if not whole.location.file_name.lower().endswith(".zip"):
        return [whole], []
    with whole.blamed(), whole.open_packed() as stream, zipfile.ZipFile(stream) as archive:
        members = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        members.sort(key=natural_order)
        if not any(map(is_table, members)):
            raise DataError("The archive holds no file with a table's extension, such as .csv.")
    refuse_logged_tables(whole.name, members, partial(fnmatch.filter, members))
    tables = [replace(whole, member=member) for member in members if is_table(member)]
    return tables, [member for member in members if not is_table(member)]


def check_archive(archive: zipfile.ZipFile) -> None:
    entries = archive.infolist()
    limits.check_expansion(
        sum(entry.compress_size for entry in entries), sum(entry.file_size for entry in entries)
    )


class _Bounded(io.RawIOBase):
    """An unpacked stream that stops once it has expanded past the limit."""

    def __init__(self, unpacked: io.BufferedIOBase, packed: IO[bytes]) -> None:
        self._unpacked, self._packed = unpacked, packed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        limits.check_expansion(self._packed.tell(), self._unpacked.tell())
        return count
