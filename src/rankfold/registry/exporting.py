"""A version as a folder, which any MLflow loads by its path without opening the store."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.models import Model as Manifest
from mlflow.types.schema import AnyType, ColSpec, Schema

from rankfold.errors import ConfigError
from rankfold.registry.packaging import MODEL_PATH, load_model
from rankfold.registry.versions import Version, download_files

_NOTE = "exported.txt"


def export(version: Version, folder: Path, signature: bool = False) -> None:
    """Only an empty folder or an earlier export is replaced."""
    target = folder.resolve()
    if target.is_file() or (
        target.exists() and any(target.iterdir()) and not (target / _NOTE).exists()
    ):
        raise ConfigError(f"{folder} exists and is not an exported model. Name a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".rankfold-", dir=target.parent) as scratch:
        new = download_files(version, MODEL_PATH, Path(scratch))
        (new / _NOTE).write_text(f"{version}\n", "utf-8")
        if signature:
            _declare_inputs(new / "MLmodel", version)
        if target.exists():
            target.rename(Path(scratch, "earlier"))
        new.rename(target)


def _declare_inputs(file: Path, version: Version) -> None:
    """Of any type, since MLflow's `double` refuses integers and its `long` refuses gaps."""
    manifest = Manifest.load(file)
    columns = dict.fromkeys(load_model(version).inputs.sources)
    anything = AnyType()  # type: ignore[no-untyped-call]
    manifest.signature.inputs = Schema([ColSpec(anything, name) for name in columns])
    manifest.save(file)
