"""From what the user typed to the files that it means. Light to import."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

from rankfold.config.input import Format
from rankfold.errors import ConfigError, RankfoldError
from rankfold.privacy import VARIABLE, redact_url, without_secrets

FORMATS: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".lvm"], "text"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    **dict.fromkeys([".sas7bdat", ".xpt"], "sas"),
    **dict.fromkeys([".sav", ".zsav"], "spss"),
    ".dta": "stata",
    ".mat": "matlab",
    ".arff": "arff",
    ".npy": "npy",
    ".npz": "npz",
    ".mtx": "mtx",
}
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")

_DATABASE = re.compile(r"(sqlite|postgres|postgresql|mysql|mariadb|mssql|oracle)(\+\w+)?://")
_NO_TABLE = re.compile(
    r"(^|/)(\.|~\$|(_temporary|__macosx)/|(read_?me[^/]*|licen[cs]e|changelog|notice)\.txt$)"
)
"""Hidden files, Office's locks, Spark's unfinished parts, macOS's extras, and notes."""
_DELTA_LOG = "_delta_log"
_LOGS = {
    f"{_DELTA_LOG}/*": "a Delta Lake",
    "metadata/[v0-9]*.metadata.json*": "an Iceberg",
    ".hoodie/*": "a Hudi",
}
"""Such tables keep deleted and superseded rows, and only a log says which files count."""
_INNER = re.compile(r"data|.+=.*")
"""The folders between such a table's own and its files."""
_WILDCARD = re.compile(r"[*?[]")
_CAUSE_LENGTH = 300
"""Characters of a library's complaint. Some go on to quote whole rows."""
_NUMBER_DIGITS = 20
"""As many as a 64-bit counter or a time in a file's name has."""


def is_database(source: str) -> bool:
    return bool(_DATABASE.match(source))


def expand(url: str) -> str:
    """`url` with each `${NAME}` replaced by that environment variable."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"A URL needs the environment variable {match[1]}, which is not set.")
        return quote(os.environ[match[1]], safe="")

    return VARIABLE.sub(value, url)


def file_system_of(url: str) -> tuple[Any, str]:
    """An fsspec file system, and the path in it."""
    import fsspec

    if not url.startswith("s3://"):
        system, path = fsspec.url_to_fs(expand(url))
        return system, path
    # Arrow's client needs no further package, and is the one that writes the output.
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow.fs import FileSystem

    authority, _, key = url.removeprefix("s3://").partition("/")
    store, bucket = FileSystem.from_uri(f"s3://{expand(authority)}")
    key = unquote(expand(key)) if VARIABLE.search(key) else key
    return ArrowFSWrapper(store, skip_instance_cache=True), f"{bucket}/{key}".rstrip("/")


def explain(error: BaseException, source: str) -> str:
    """A library's complaint about `source`, on one line and without secrets."""
    text = without_secrets(str(error), source)
    return " ".join(text.split())[:_CAUSE_LENGTH].rstrip(".") or type(error).__name__


def access_error(error: Exception) -> type[RankfoldError]:
    """What a file system's failure is: the user's to mend, or one that may pass."""
    wrong = FileNotFoundError | NotADirectoryError | PermissionError | ImportError | ValueError
    return ConfigError if isinstance(error, wrong) else RankfoldError


@dataclass(frozen=True)
class Location:
    """One file, or the folder of a Delta Lake table: an absolute path or a URL."""

    address: str = field(repr=False)
    name: str
    is_delta: bool = False
    partitions: tuple[tuple[str, str], ...] = ()
    """The names and values in the folders above it, as in `year=2024/`."""

    @property
    def is_remote(self) -> bool:
        return "://" in self.address

    @property
    def is_web(self) -> bool:
        return self.address.startswith(("http://", "https://"))

    @property
    def file_name(self) -> str:
        # A link's own name tells the format, which that of its target may not.
        return PurePosixPath(self.address.split("?")[0] if self.is_remote else self.name).name


@dataclass(frozen=True)
class Listing:
    tables: list[Location]
    passed_over: list[str] = field(default_factory=list)
    """What else is there."""


def locate(source: str) -> list[Location]:
    """The files of a path, folder, glob or URL, in natural order. A database has none."""
    return [] if is_database(source) else listing_of(source).tables


def listing_of(source: str) -> Listing:
    source = source.removeprefix("file://")
    if source.startswith(("http://", "https://")):  # It has no listing, and its ? is no glob.
        return Listing([Location(source, redact_url(source))])
    try:
        found = _remote(source) if "://" in source else _local(source)
    except RankfoldError:
        raise
    except FileNotFoundError:
        found = Listing([])
    except Exception as error:  # Each file system raises errors of its own.
        message = f"Cannot list {redact_url(source)}: {explain(error, source)}."
        raise access_error(error)(message) from None
    if not found.tables:
        hints = [f" To read a file such as {each}, name it." for each in found.passed_over[:1]]
        raise ConfigError(f"There is no table at {redact_url(source)}.{''.join(hints)}")
    return Listing(
        sorted(found.tables, key=lambda location: natural_order(location.name)),
        sorted(found.passed_over, key=natural_order),
    )


def natural_order(name: str) -> list[str]:
    """A sort key that puts part-2 before part-10."""
    return [
        part.zfill(_NUMBER_DIGITS) if part.isdigit() else part for part in re.split(r"(\d+)", name)
    ]


def is_table(relative_path: str) -> bool:
    """Whether a file found in a folder or archive is data, and not a note or a marker."""
    path = relative_path.lower()
    return path.endswith((*FORMATS, *COMPRESSIONS)) and not _NO_TABLE.search(path)


def partitions_of(relative_path: str) -> tuple[tuple[str, str], ...]:
    pairs = (folder.partition("=") for folder in relative_path.split("/")[:-1])
    return tuple((unquote(key), unquote(value)) for key, equals, value in pairs if key and equals)


def refuse_logged_tables(
    source: str, paths: Iterable[str], find: Callable[[str], Iterable[str]]
) -> None:
    """Whether any of these files is part of such a table. `find` gives a pattern's matches."""
    folders = {PurePosixPath(path).parent for path in paths if path.endswith(".parquet")}
    roots = {
        next(each for each in (folder, *folder.parents) if not _INNER.fullmatch(each.name))
        for folder in folders
    }
    for root in roots | {folder for folder in folders if folder.name == "data"}:
        for log, kind in _LOGS.items():
            if any(find(str(PurePosixPath(glob.escape(str(root)), log)))):
                cure = (
                    "Name the table's own folder, unpacked, to read it through its log."
                    if _DELTA_LOG in log
                    else "Export the table to Parquet, or pass it as a DataFrame."
                )
                raise ConfigError(
                    f"{redact_url(source)} takes in files of {kind} table, which keep deleted and "
                    f"superseded rows. {cure}"
                )


def _local(source: str) -> Listing:
    path = Path(source).expanduser()
    if (path / _DELTA_LOG).is_dir():
        return Listing([Location(str(path.resolve()), str(path), is_delta=True)])
    if path.is_file():
        return Listing([Location(str(path.resolve()), str(path))])
    if is_folder := path.is_dir():
        root, found = path, list(_walk(path))
    elif path.exists():
        raise ConfigError(f"{source} is a pipe or a device. Save its content to a file first.")
    elif path.is_symlink():
        root, found = path.parent, [path]
    else:
        root, found = _glob(path)
    relative = {each: each.relative_to(root).as_posix() for each in found}
    refuse_logged_tables(source, (each.absolute().as_posix() for each in found), glob.iglob)
    tables: dict[str, Location] = {}
    others = []
    for each in sorted(found, key=Path.is_symlink):
        address = os.path.realpath(each)
        if (is_folder and not is_table(relative[each])) or address in tables:
            others.append(relative[each])
        elif each.is_file():
            tables[address] = Location(address, str(each), False, partitions_of(relative[each]))
        elif each.exists():
            others.append(relative[each])
        else:
            raise ConfigError(f"{each} is a link that leads nowhere, or back to itself.")
    return Listing(list(tables.values()), others)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Everything in a folder, through links too. A link that leads back up is not entered."""
    above |= {folder.resolve()}
    for path in folder.iterdir():
        if path.is_dir() and not any(each.is_relative_to(path.resolve()) for each in above):
            yield from _walk(path, above)
        else:
            yield path


def _glob(pattern: Path) -> tuple[Path, list[Path]]:
    """The folder in which the pattern starts, and its matches."""
    root = Path(*takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
    # Python's ** follows a loop until the path is too long, and two loops for ever.
    if "**" in pattern.parts and root.is_dir() and (loops := [*filter(Path.is_dir, _walk(root))]):
        raise ConfigError(f"{loops[0]} is a link to a folder above it, so ** would never end.")
    found = [Path(each) for each in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207
    return root, [each for each in found if not ("**" in pattern.parts and each.is_dir())]


def _remote(source: str) -> Listing:
    system, path = file_system_of(source)
    system.invalidate_cache()  # An earlier run of this process may have listed the same place.
    whole = Location(source, redact_url(source))
    wildcard = _WILDCARD.search(path)
    # Unlike isdir, which answers no, info fails when the store cannot be reached.
    if not wildcard and system.info(path)["type"] != "directory":
        return Listing([whole])
    root = path[: wildcard.start()].rpartition("/")[0] if wildcard else path.rstrip("/")
    found = system.glob(path, detail=True) if wildcard else system.find(root, detail=True)
    relative = {
        name: name[len(root) :].lstrip("/") for name in found if found[name]["type"] != "directory"
    }
    if not wildcard and any(each.startswith(f"{_DELTA_LOG}/") for each in relative.values()):
        return Listing([replace(whole, is_delta=True)])
    chosen = [each for each in relative if wildcard or is_table(relative[each])]
    refuse_logged_tables(source, chosen, system.glob)
    # Listings drop the host and the credentials, so those are taken from the source again.
    start = source.rfind(path.lstrip("/"))
    if start < 0:
        raise ConfigError(f"Write the path of {whole.name} in full, or name a single file.")
    tables = [
        Location(address, redact_url(address), False, partitions_of(relative[each]))
        for each in chosen
        for address in [source[:start] + each.lstrip("/")]
    ]
    others = [] if wildcard else [name for name in relative.values() if not is_table(name)]
    return Listing(tables, others)
