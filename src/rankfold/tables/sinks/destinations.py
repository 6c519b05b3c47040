"""Where results may be written. Light to import."""

from collections.abc import Iterable
from pathlib import Path

from rankfold.errors import ConfigError
from rankfold.privacy import redact
from rankfold.tables.sources.locations import locate

EXTENSIONS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet", ".arrow", ".feather", ".xlsx")


def extension_of(path: Path) -> str:
    for extension in EXTENSIONS:
        if path.name.lower().endswith(extension):
            return extension
    raise ConfigError(f"Cannot tell what to write to {path}: end it in {', '.join(EXTENSIONS)}.")


def check_output(path: Path | str, source: str) -> None:
    """Refuse, before any work is done, to write the results for `source` to `path`."""
    check_destination(Path(path), (Path(location.address) for location in locate(source)))
    if Path(source).is_dir() and Path(path).resolve().is_relative_to(Path(source).resolve()):
        raise ConfigError(f"{path} is inside {source}, and would be read as input next time.")


def check_destination(path: Path, protected: Iterable[Path]) -> None:
    if path.parts and path.parts[0].endswith(":"):
        shown = redact(str(path).replace(":/", "://", 1))
        raise ConfigError(f"{shown} is a URL; results are written to a local or mounted folder.")
    extension_of(path)
    if path.is_dir():
        raise ConfigError(f"{path} is a folder; name a file to write.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in protected):
        raise ConfigError(f"{path} is read or written by this run already. Choose another name.")
