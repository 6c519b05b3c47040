"""Where results may be written. Light to import."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from rankfold.config.names import DEMO_BATCH, DEMO_TRAINING, Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.privacy import redact
from rankfold.tables.sources.locations import is_database, locate

EXTENSIONS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet", ".arrow", ".feather", ".xlsx")
_OBJECT_STORES = ("s3", "gs", "gcs", "abfs", "abfss")
"""In these an object appears whole or not at all."""


def destination_of(output: str | Path | Source) -> Path | Source:
    """A URL becomes a `Source`, which shows no secret."""
    if isinstance(output, Path):
        return output
    address = output if isinstance(output, str) else output.root
    address = address.removeprefix("file://")
    return Source(address) if "://" in address else Path(address)


def extension_of(path: PurePosixPath | Path) -> str:
    for extension in EXTENSIONS:
        if path.name.lower().endswith(extension):
            return extension
    raise ConfigError(
        f"Cannot tell what to write to {path.name or path}: end it in {', '.join(EXTENSIONS)}."
    )


def object_path(url: str) -> PurePosixPath:
    """The bucket and the key."""
    return PurePosixPath(
        str(Source(url)).partition("://")[2].partition("?")[0].removeprefix("***@")
    )


def check_destinations(data: Source, output: Path | Source | None, settings: Settings) -> None:
    """Refuse, before anything is read or written, what a run on `data` should not write to."""
    source = data.root if data.table is data.root else ""  # a table in memory is no file
    quarantine = settings.validation.quarantine
    if isinstance(output, Source) and is_database(output.root):
        if not settings.scoring.table:
            raise ConfigError(f"{output} is a database: name the table to write with --table.")
        if re.fullmatch(r"sqlite[+\w]*:///?(:memory:)?", output.root):
            raise ConfigError(f"{output} is a database in memory. Name a file: sqlite:///FILE.")
    elif output and settings.scoring.table:
        raise ConfigError(f"--table names a table in a database, and {output} is no database URL.")
    elif isinstance(output, Source):
        _check_object(output, source)
    for path in (output, quarantine):
        if isinstance(path, Path):
            check_output(path, source)
    if isinstance(output, Path) and quarantine and _same_file(output, quarantine):
        raise ConfigError(f"{output} is both the output and the quarantine file. Rename one.")


def check_output(path: Path | str, source: str) -> None:
    is_local = source and "://" not in source.removeprefix("file://")
    inputs = locate(source) if is_local and source not in (DEMO_TRAINING, DEMO_BATCH) else []
    check_destination(Path(path), (Path(location.address) for location in inputs))
    if (
        inputs
        and Path(source).is_dir()
        and Path(path).resolve().is_relative_to(Path(source).resolve())
    ):
        raise ConfigError(f"{path} is inside {source}, and would be read as input next time.")


def check_destination(path: Path, protected: Iterable[Path]) -> None:
    if path.parts and path.parts[0].endswith(":"):
        shown = redact(str(path).replace(":/", "://", 1))
        raise ConfigError(
            f"{shown} is a URL, and this file is written to a local or mounted folder."
        )
    extension_of(path)
    try:
        path.stat()
    except FileNotFoundError:
        return
    except OSError as error:  # such as a loop of links, or a file in place of a folder
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
    if path.is_dir():
        raise ConfigError(f"{path} is a folder; name a file to write.")
    if any(_same_file(path, each) for each in protected):
        raise ConfigError(f"{path} is read or written by this run already. Choose another name.")


def _check_object(output: Source, source: str) -> None:
    scheme = output.root.partition("://")[0]
    if scheme not in _OBJECT_STORES:
        raise ConfigError(
            f"Cannot write to {output}. The output is a file, a database's URL, or an object at "
            f"{', '.join(f'{each}://' for each in _OBJECT_STORES)}."
        )
    target = object_path(output.root)
    extension_of(target)
    if source.startswith(f"{scheme}://") and target.is_relative_to(object_path(source)):
        raise ConfigError(f"{output} is the input, or inside it. Choose another name.")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
