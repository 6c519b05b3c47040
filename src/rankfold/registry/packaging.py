"""The stored form of a model version: plain arrays and JSON, never a pickle.

    model/              an MLflow model that loads without Rankfold
      code/             the scoring source
      data/rankfold/    input schema, scaler, loadings and limits; the format's number
    monitoring/         the contract and the drift baseline, for `rankfold score`
    fit/fit.npz         the summaries that `rankfold update` continues from

What a release has stored must open in every later one. `tests/registry/format_*` hold them to it.
"""

import json
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version as installed
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.models import Model as Manifest
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from rankfold.core import storage
from rankfold.core.model.cells import Array
from rankfold.core.model.io import MODEL
from rankfold.core.model.model import Model
from rankfold.core.monitoring.baseline import Baseline
from rankfold.core.training import Fit
from rankfold.errors import ConfigError, RankfoldError
from rankfold.registry import format_1, formats
from rankfold.registry.formats import FORMAT
from rankfold.registry.runs import Run, download
from rankfold.registry.served import MODEL_FILE
from rankfold.registry.store import store_errors
from rankfold.registry.versions import Version, download_files

MODEL_PATH = "model"
_DATA = "rankfold"
_EXPORT_NOTE = "exported.txt"
_REQUIREMENTS = ["mlflow", "numpy", "pandas", "scipy"]
_PARAMETERS = ParamSchema([ParamSpec("diagnose", "boolean", False)])
_LISTED_NAMES = 2000
"""MLflow reads metadata with a slow YAML parser whenever it loads the model."""
_ROUNDING = 1e-9
"""Of the largest feature: the same sums, taken in another order, differ by far less."""
_DIGEST_DIGITS = 12
"""48 bits: no two releases of the scoring code will share a name."""


@dataclass(frozen=True)
class Stored:
    """What scoring needs of a version."""

    version: Version
    model: Model
    baseline: Baseline
    contract: str


def format_tags() -> dict[str, str]:
    return {"format": str(FORMAT), "rankfold_version": installed("rankfold")}


def save(run: Run, fit: Fit, contract: str) -> None:
    with run.artifacts() as folder, TemporaryDirectory(dir=run.scratch) as parts:
        data = _new_folder(Path(parts, _DATA))
        MODEL.save(fit.model, data / MODEL_FILE)
        (data / "format.json").write_text(json.dumps(format_tags()))
        code = _copy_scoring_code(Path(parts))
        outputs = Schema([ColSpec("double", name) for name in fit.model.feature_names])
        # MLflow warns that there is no input example, which would be a row of the user's data.
        with store_errors(), warnings.catch_warnings(action="ignore", category=UserWarning):
            mlflow.pyfunc.save_model(
                folder / MODEL_PATH,
                loader_module=f"{code.name}.registry.served",
                code_paths=[str(code)],
                data_path=str(data),
                # An input signature would refuse integers, or gaps, and is slow when wide.
                signature=ModelSignature(outputs=outputs, params=_PARAMETERS),
                metadata=_metadata(fit.model),
                pip_requirements=[f"{name}=={installed(name)}" for name in _REQUIREMENTS],
            )
        baseline_file = _new_folder(folder / "monitoring") / "baseline.npz"
        storage.BASELINE.save(fit.calibration.baseline, baseline_file)
        (folder / "monitoring" / "contract.json").write_text(contract, "utf-8")
        storage.FIT.save(fit, _new_folder(folder / "fit") / "fit.npz")


def verify(run: Run, model: Model, rows: Array) -> None:
    """Load the model back from the store as a downstream user would, and compare its features."""
    folder = download(run.id, MODEL_PATH, _new_folder(run.scratch / run.id))
    loaded = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    found = loaded.predict(model.inputs.frame_of(rows))
    expected = model.transform(rows)
    tolerance = _ROUNDING * np.nanmax(np.abs(expected), initial=0)
    if not np.allclose(np.asarray(found), expected, rtol=0, atol=tolerance, equal_nan=True):
        raise RankfoldError(
            "The model read back from the store gives other features than the one just fitted, so "
            "it was not registered. Check the store's disk, then train again."
        )


def load_model(version: Version) -> Model:
    with _fetched(version, f"{MODEL_PATH}/data/{_DATA}") as folder:
        return _reader(version).read_model(folder)


def load(version: Version) -> Stored:
    model = load_model(version)
    with _fetched(version, "monitoring") as folder:
        contract = (folder / "contract.json").read_text("utf-8")
        return Stored(
            version, model, _reader(version).read_baseline(folder / "baseline.npz"), contract
        )


def load_fit(stored: Stored) -> Fit:
    with _fetched(stored.version, "fit") as folder:
        reader = _reader(stored.version)
        return reader.read_fit(folder / "fit.npz", stored.model, stored.baseline)


def export(version: Version, folder: Path, signature: bool = False) -> None:
    """As a folder that any MLflow loads by its path. Only an earlier export is replaced."""
    target = folder.resolve()
    if target.is_file() or (
        target.exists() and any(target.iterdir()) and not (target / _EXPORT_NOTE).exists()
    ):
        raise ConfigError(f"{folder} exists and is not an exported model. Name a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".rankfold-", dir=target.parent) as scratch:
        new = download_files(version, MODEL_PATH, Path(scratch))
        (new / _EXPORT_NOTE).write_text(f"{version}\n", "utf-8")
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


def _reader(version: Version) -> Any:
    return format_1 if version.tags["format"] == "1" else formats


@contextmanager
def _fetched(version: Version, path: str) -> Iterator[Path]:
    if "format" not in version.tags:
        raise ConfigError(f"{version} was not made by Rankfold. Choose another name with --model.")
    if int(version.tags["format"]) > FORMAT:
        raise RankfoldError(
            f"{version} is in model format {version.tags['format']}, from Rankfold "
            f"{version.tags.get('rankfold_version')}. This release reads formats up to {FORMAT}: "
            "upgrade Rankfold to use it."
        )
    with TemporaryDirectory() as folder:
        yield download_files(version, path, Path(folder))


def _metadata(model: Model) -> dict[str, Any]:
    inputs = model.inputs
    columns = list(dict.fromkeys(inputs.sources))
    if len(columns) + sum(map(len, inputs.levels.values())) > _LISTED_NAMES:
        return format_tags()
    needed = set(compress(inputs.sources, model.used))
    return {
        **format_tags(),
        "input_columns": columns,
        "optional_columns": [name for name in columns if name not in needed],
        "categories": {name: list(levels) for name, levels in inputs.levels.items()},
        "list_lengths": dict(inputs.lengths),
    }


def _copy_scoring_code(folder: Path) -> Path:
    """The package is named by its content, so that one process can load models of any releases."""
    root = Path(__file__).parents[1]
    files = [*sorted(root.glob("core/model/**/*.py")), root / "registry" / "served.py"]
    digest = sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    package = folder / f"rankfold_scoring_{digest[:_DIGEST_DIGITS]}"
    for file in files:
        target = package / file.relative_to(root)
        shutil.copyfile(file, _new_folder(target.parent) / target.name)
    for parent in (package, package / "core", package / "registry"):
        (parent / "__init__.py").touch()
    return package


def _new_folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    return path
