"""Scored files in MLflow, found again by model and batch."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from rankfold.config.names import Reference
from rankfold.errors import ConfigError
from rankfold.registry import versions
from rankfold.registry.runs import Run, download, finished_runs, search_key
from rankfold.registry.store import client, store_errors
from rankfold.wording import NAMES_SHOWN

_FOLDER = "features"


def log_features(run: Run, output: Path) -> None:
    run.log_file(output, _FOLDER)
    run.log(tags={"features": "true"})


def load_features(model: str, batch: str) -> Any:
    """The scored rows of a batch as a DataFrame, from its latest scoring.

    `model` is a name, or NAME/VERSION or NAME@ALIAS for the rows that one version gave. `batch` is
    the name given with `--batch`, or else that of the file that was scored.
    """
    reference = Reference.parse(model)
    tags = {"features": "true", "batch_key": search_key(batch)}
    if model != reference.name:
        tags["version"] = str(versions.resolve(reference).number)
    runs = finished_runs(reference.name, 1, **tags)
    if not runs:
        recent = [
            run.tags["batch"] for run in finished_runs(reference.name, NAMES_SHOWN, kind="score")
        ]
        hint = f"The latest batches are: {', '.join(recent)}." if recent else "It has scored none."
        raise ConfigError(f"MLflow has no features of batch {batch!r} from {model}. {hint}")
    return features_of(runs[0].id)


def features_of(run_id: str) -> Any:
    """The scored rows of one run, as a DataFrame."""
    with store_errors():
        if "features" not in client().get_run(run_id).data.tags:
            raise ConfigError(
                "MLflow has no copy of these rows: scoring.log_features was off, or the run has "
                "been pruned. Read them from the output."
            )
    with TemporaryDirectory() as folder:
        return _read(next(download(run_id, _FOLDER, Path(folder)).iterdir()))


def _read(file: Path) -> Any:
    suffixes = [suffix.lower() for suffix in file.suffixes]
    if suffixes[-1] == ".parquet":
        return pd.read_parquet(file)
    if suffixes[-1] in (".arrow", ".feather"):
        return pd.read_feather(file)
    # Text does not say what its columns are. Carried ones stay text, so that 007 is not 7.
    as_text = {"dtype": str, "keep_default_na": False, "na_values": [""]}
    if suffixes[-1] == ".xlsx":
        table = pd.read_excel(file, engine="calamine", **as_text)
    else:
        table = pd.read_csv(file, sep="\t" if ".tsv" in suffixes else ",", **as_text)
    numbers = table.filter(regex=r"^(pc\d+|t2|q|distance)$").columns
    table = table.astype({**dict.fromkeys(numbers, float), "model_version": int})
    alarm, is_judged = table["alarm"].str.lower() == "true", table["alarm"].notna()
    return table.assign(
        alarm=alarm if is_judged.all() else alarm.astype("boolean").where(is_judged)
    )
