"""What `mlflow.pyfunc.load_model` runs.

This file and `core/model` are copied into each model under a package name of its own, so a model
needs no Rankfold, and always scores with the code that it was checked with. Hence relative imports.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.model.inputs import matrix_of
from ..core.model.io import from_arrays
from ..core.model.model import Model

MODEL_FILE = "model.npz"
CODES_FILE = "missing_codes.json"


def read_model(folder: Path) -> Model:
    with np.load(folder / MODEL_FILE) as arrays:
        return from_arrays(Model, arrays)


class ServedModel:
    def __init__(self, model: Model, missing_codes: list[float]) -> None:
        self._model = model
        self._missing_codes = missing_codes
        self._features = pd.Index(model.feature_names)

    def predict(self, table: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The features of a frame, matched by name, or of an array with the training columns."""
        model = self._model
        if isinstance(table, dict):  # how MLflow's server hands over {"inputs": {column: values}}
            table = pd.DataFrame({name: np.atleast_1d(values) for name, values in table.items()})
        elif not isinstance(table, pd.DataFrame):
            rows = np.atleast_2d(table.toarray() if hasattr(table, "toarray") else table)
            table = pd.DataFrame(rows, columns=model.columns)
        values = matrix_of(table, model.columns, model.used)
        if self._missing_codes:
            values = np.where(np.isin(values, self._missing_codes), np.nan, values)
        return pd.DataFrame(model.transform(values), table.index, self._features, copy=False)


def _load_pyfunc(data_path: str) -> ServedModel:
    folder = Path(data_path)
    return ServedModel(read_model(folder), json.loads((folder / CODES_FILE).read_bytes()))
