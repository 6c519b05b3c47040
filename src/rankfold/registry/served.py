"""What `mlflow.pyfunc.load_model` runs.

This file and `core/scoring` are copied into each model under a package name of its own, so a model
needs no Rankfold, and always scores with the code that it was checked with. Hence relative imports.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.scoring.arrays import from_arrays
from ..core.scoring.frames import matrix_of
from ..core.scoring.model import Model

MODEL_FILE = "model.npz"


def read_model(folder: Path) -> Model:
    with np.load(folder / MODEL_FILE) as arrays:
        return from_arrays(Model, arrays)


class ServedModel:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._features = pd.Index(model.feature_names)

    def predict(self, table: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The features of a frame, whose columns are matched by name, or of an array."""
        if isinstance(table, dict):  # how MLflow's server hands over {"inputs": {column: values}}
            table = pd.DataFrame({name: np.atleast_1d(values) for name, values in table.items()})
        features = self.model.transform(matrix_of(table, self.model.columns, self.model.used))
        index = table.index if isinstance(table, pd.DataFrame) else None
        return pd.DataFrame(features, index, self._features, copy=False)


def _load_pyfunc(data_path: str) -> ServedModel:
    return ServedModel(read_model(Path(data_path)))
