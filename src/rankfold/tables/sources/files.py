"""The bytes of a file, unpacked."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rankfold.config.input import Format
from rankfold.errors import DataError, RankfoldError
from rankfold.tables import limits
from rankfold.tables.sources.locations import FORMATS, Location, explain, is_table, natural_order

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

    @property
    def name(self) -> str:
        return f"{self.location.name} ({self.member})" if self.member else self.location.name

    @property
    def format(self) -> Format:
        path = PurePosixPath((self.member or self.location.file_name).lower())
        return FORMATS.get((path.with_suffix("") if self._unpacker else path).suffix, "text")

    @property
    def size(self) -> int:
        """Bytes on disk, to estimate progress. 0 if that would take a request."""
        return 0 if self.location.is_remote else Path(self.location.address).stat().st_size

    @property
    def is_packed(self) -> bool:
        return bool(self.member or self._unpacker)

    @property
    def _unpacker(self) -> Callable[[IO[bytes]], Any] | None:
        return _UNPACKERS.get(PurePosixPath(self.member or self.location.file_name).suffix.lower())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.location.open())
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
            if self.location.is_remote or getattr(error, "filename", None):
                raise DataError(f"{self.name}: It cannot be read: {cause}.") from None
            raise DataError(
                f"{self.name}: It is damaged, cut short, or not what its extension says: {cause}."
            ) from None


def files_at(location: Location) -> list[File]:
    """The file itself, or the tables inside it if it is a zip archive."""
    whole = File(location)
    if not location.file_name.lower().endswith(".zip"):
        return [whole]
    with whole.blamed(), location.open() as stream, zipfile.ZipFile(stream) as archive:
        members = sorted(filter(is_table, archive.namelist()), key=natural_order)
        if not members:
            raise DataError("The archive holds no file with a table's extension, such as .csv.")
    return [File(location, member) for member in members]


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
