"""From what the user typed to the files that it means. Light to import."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote

from rankfold.config.input import Format
from rankfold.errors import ConfigError
from rankfold.privacy import redact

FORMATS: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat", ".data"], "text"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    ".npy": "npy",
    ".npz": "npz",
    ".mtx": "mtx",
}
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")

_DATABASE = re.compile(r"(sqlite|postgres|postgresql|mysql|mariadb|mssql|oracle)(\+\w+)?://")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def is_database(source: str) -> bool:
    return bool(_DATABASE.match(source))


def expand(url: str) -> str:
    """`url` with each `${NAME}` replaced by that environment variable."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"{redact(url)} needs the environment variable {match[1]}.")
        return quote(os.environ[match[1]], safe="")

    return _VARIABLE.sub(value, url)


def explain(error: BaseException, source: str) -> str:
    """A library's complaint about `source`, on one line and without secrets."""
    text = " ".join(str(error).split()) or type(error).__name__
    for name in _VARIABLE.findall(source):
        if secret := os.environ.get(name):
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return redact(text)[:300].rstrip(".")


@dataclass(frozen=True)
class Location:
    """One file: an absolute path or a URL."""

    address: str = field(repr=False)
    name: str

    @property
    def is_remote(self) -> bool:
        return "://" in self.address

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.address.split("?")[0] if self.is_remote else self.address).name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.is_remote:
            import fsspec

            with fsspec.open(expand(self.address), expand=False) as stream:
                yield stream
        else:
            with Path(self.address).open("rb") as stream:
                yield stream


def locate(source: str) -> list[Location]:
    """The files of a path, folder, glob or URL, in natural order. A database has none."""
    if is_database(source):
        return []
    found = _remote(source) if "://" in source else _local(source)
    if not found:
        raise ConfigError(f"There is no table at {redact(source)}.")
    return sorted(found, key=lambda location: natural_order(location.name))


def natural_order(name: str) -> list[str]:
    """A sort key that puts part-2 before part-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def is_table(relative_path: str) -> bool:
    """Whether a file found in a folder or archive is data, and not a note or a marker."""
    path = PurePosixPath(relative_path.lower())
    aside = any(part.startswith((".", "_", "~$", "readme", "license")) for part in path.parts)
    return not aside and (path.suffix in FORMATS or path.suffix in COMPRESSIONS)


def _local(source: str) -> list[Location]:
    path = Path(source).expanduser()
    if path.is_dir():
        paths = [each for each in path.rglob("*") if is_table(each.relative_to(path).as_posix())]
    elif path.exists():
        if not path.is_file():
            raise ConfigError(f"{source} is a pipe or a device. Save its content to a file first.")
        paths = [path]
    else:
        paths = [Path(each) for each in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    return [Location(str(each.resolve()), str(each)) for each in paths if each.is_file()]


def _remote(source: str) -> list[Location]:
    if source.startswith("file://"):
        return _local(source.removeprefix("file://"))
    if source.startswith(
        ("http://", "https://")
    ):  # A web address has no listing, and ? is no glob.
        return [Location(source, redact(source))]
    import fsspec

    try:
        system, path = fsspec.url_to_fs(expand(source))
        if system.isdir(path):
            found = [each for each in system.find(path) if is_table(each[len(path) :].lstrip("/"))]
        else:
            found = system.glob(path)
    except Exception as error:  # Each file system raises errors of its own.
        raise ConfigError(f"Cannot open {redact(source)}: {explain(error, source)}.") from None
    # Listings drop the host and the credentials, so those are taken from the source again.
    start = source.rfind(path.lstrip("/"))
    if start < 0:
        return [Location(source, redact(source))] if found else []
    addresses = [source[:start] + each.lstrip("/") for each in found]
    return [Location(address, redact(address)) for address in addresses]
