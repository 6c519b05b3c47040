"""What `Reducer` is given, in the forms that the core takes."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from rankfold.core.fit.target import Extension, Target
from rankfold.core.model.cells import (
    Array,
    Matrix,
    is_sparse,
)
from rankfold.core.model.inputs.targets import classes_of, target_of


def as_target(y: Any, known: Extension | None = None) -> Target:
    if y is None:
        raise ValueError("A supervised Reducer requires y to be passed, but the target y is None.")
    if not isinstance(y, pd.Series | pd.Categorical):
        y = column_or_1d(np.asarray(y, dtype=None if isinstance(y, np.ndarray) else object))
    column = pd.Series(y).infer_objects()
    name = known.name if known else "y" if column.name is None else str(column.name)
    classes = known.classes if known else classes_of(name, column)
    return Target(name, target_of(name, column, classes), classes)


def as_pandas(frame: Any) -> Any:
    if isinstance(frame, pd.DataFrame):
        return frame
    import pyarrow as pa

    return pa.table(frame).to_pandas()


def unmasked(X: Any) -> Any:
    """A masked cell is a gap. scikit-learn would drop the mask and use what lies under it."""
    return np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X


def canonical(values: Matrix) -> Matrix:
    """Sparse input as a CSR array that stores each cell once."""
    if not is_sparse(values):
        return values
    from scipy.sparse import csr_array

    values = csr_array(values, copy=not values.has_canonical_format)
    values.sum_duplicates()
    return values


def group_codes(groups: Any) -> Array | None:
    return None if groups is None else pd.factorize(np.asarray(groups).ravel())[0]


def index_of(X: Any) -> Any:
    return X.index if isinstance(X, pd.DataFrame) else None
