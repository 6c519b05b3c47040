"""What `mlflow.pyfunc.load_model` runs.

This file and `core/model` are copied into each model under a package name of its own, so a model
needs no Rankfold, and always scores with the code that it was checked with. Hence relative imports.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from ..core.model.inputs.schema import DEAD_IN_TIME_ORDER
from ..core.model.io import MODEL
from ..core.model.model import Model

MODEL_FILE = "model.npz"


class InputError(MlflowException, ValueError):
    """MLflow's server passes on the message of its own kind of error, and hides any other's."""


class ServedModel:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._features = pd.Index(model.feature_names)
        self.columns = list(dict.fromkeys(model.inputs.sources))
        self._positions = [str(position) for position in range(len(self.columns))]

    def get_raw_model(self) -> "ServedModel":
        return self

    def predict(self, table: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The features of a frame, matched by name, or of an array with the training columns."""
        try:
            return self._predict(self._frame(table), bool(params and params.get("diagnose")))
        except ValueError as error:
            raise InputError(str(error), INVALID_PARAMETER_VALUE) from None

    def _frame(self, table: Any) -> pd.DataFrame:
        if isinstance(table, dict):  # how MLflow's server hands over {"inputs": {column: values}}
            return pd.DataFrame({name: _column(values) for name, values in table.items()})
        if not isinstance(table, pd.DataFrame):
            rows = np.atleast_2d(table.toarray() if hasattr(table, "toarray") else table)
            columns = self._model.inputs.columns  # a list column has one for each entry
            if rows.shape[1] != len(columns):
                raise ValueError(
                    f"Each row has {rows.shape[1]:,} values, and the model takes "
                    f"{len(columns):,}. Pass a frame to match the columns by name."
                )
            return pd.DataFrame(rows, columns=columns)
        names = table.columns
        # Spark's udf(*columns) passes its arguments under the names "0", "1" and so on.
        numbered = len(names) and names[0] == "0" and names.tolist() == self._positions
        if numbered and set(self._positions) != set(self.columns):
            return table.set_axis(self.columns, axis=1)
        return table

    def _predict(self, table: pd.DataFrame, diagnose: bool) -> pd.DataFrame:
        model = self._model
        dead_share = DEAD_IN_TIME_ORDER if model.monitor.dynamics else 0
        values = model.inputs.values_of(table, model.used, dead_share)
        features = pd.DataFrame(model.transform(values), table.index, self._features, copy=False)
        if not diagnose:
            return features
        return features.assign(**model.monitor.columns_of(model.monitor.diagnose(values)))


def _column(values: Any) -> Any:
    cells = np.atleast_1d(values)
    return cells if cells.ndim == 1 else list(cells)


def _load_pyfunc(data_path: str) -> ServedModel:
    return ServedModel(MODEL.load(Path(data_path) / MODEL_FILE))
