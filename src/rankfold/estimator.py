"""`Reducer`, the scikit-learn face of the numerics."""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from operator import add
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, validate_data

from rankfold.core.fit.folds import plan_folds
from rankfold.core.fit.options import FitOptions, LimitKind, Rotation, Rule, Scaling
from rankfold.core.model.cells import Array, Matrix, is_sparse, row_blocks, stored_cells
from rankfold.core.model.inputs import matrix_of, numbers_of
from rankfold.core.model.model import Model, Scored
from rankfold.core.monitoring.drift import Drift, assess
from rankfold.core.stability.bootstrap import Stability, bootstrap
from rankfold.core.stats.sampling import draw
from rankfold.core.training import Fit, choose_k, fit_model, scale
from rankfold.core.updating import update
from rankfold.engines import ArrayTable, Threads
from rankfold.errors import DataError

Result = TypeVar("Result")
_THREAD_CELLS = 4_000_000
_ACCEPTED = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class Reducer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scaling, PCA and the choice of k, for tables with gaps, spikes and dead columns.

    Takes arrays, DataFrames (matched by column name) and sparse matrices. NaN is a gap, as is a
    masked cell.

    Parameters
    ----------
    n_components : "cv", "kaiser", "elbow", "parallel", a share of variance, or a count
    scaling : "robust" (median and IQR, with outliers tamed), "standard" or "none"
    max_components, min_variance : bounds on whatever `n_components` gives; the first wins
    rotation : None or "varimax"
    whiten : give every feature unit variance
    false_alarm_rate : the share of normal rows for which `diagnose` raises an alarm
    limits : "held_out", or "textbook" for the F and Jackson-Mudholkar limits
    folds : for cross-validation and for the limits
    forget : the share of the earlier rows' weight that each `partial_fit` drops
    random_state : seeds the sample and the randomized solver; None is 0, so a fit always repeats
    n_jobs : threads, as in joblib

    Attributes
    ----------
    n_components_ : int
    components_ : array (k, columns); a column that is left out has zero weight
    explained_variance_, explained_variance_ratio_ : array (k,)
    center_, scale_ : array (columns,)
    mean_ : array (columns,), of the scaled columns
    selection_ : the error curve, what each rule says, and the reason for k
    solver_ : "covariance", "gram" or "randomized"
    limits_ : the alarm limits
    left_out_ : dict, from a column's name to the reason
    tamed_ : array (columns,), counts of cells that were clipped or treated as gaps
    gross_rows_ : positions of rows that were left out as gross errors

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> Reducer().fit_transform(load_wine().data).shape
    (178, 3)
    """

    def __init__(
        self,
        n_components: Rule | int | float = "cv",
        *,
        scaling: Scaling = "robust",
        max_components: int | None = None,
        min_variance: float | None = None,
        rotation: Rotation | None = None,
        whiten: bool = False,
        false_alarm_rate: float = 0.01,
        limits: LimitKind = "held_out",
        folds: int = 5,
        forget: float = 0.0,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.scaling = scaling
        self.max_components = max_components
        self.min_variance = min_variance
        self.rotation = rotation
        self.whiten = whiten
        self.false_alarm_rate = false_alarm_rate
        self.limits = limits
        self.folds = folds
        self.forget = forget
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None, groups: Any = None) -> Self:
        """Rows that share a label in `groups` stay in one fold. `y` is ignored."""
        chosen = {each.name: getattr(self, each.name) for each in fields(FitOptions)}
        chosen["random_state"] = self.random_state or 0
        options = FitOptions(**chosen)
        values, names = self._training_values(X)
        scaled = scale(self._table(values), names, options, _codes(groups))
        selection = choose_k(scaled, options)
        if options.n_components == "cv" and not selection.has_structure and len(names) > 1:
            warnings.warn(selection.reason, stacklevel=2)
        return self._adopt(fit_model(scaled, selection, options))

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Learn from further rows. The first call fixes the columns in use and k."""
        if not hasattr(self, "_fit"):
            return self.fit(X)
        return self._adopt(update(self._fit, self._table(self._values(X)), self.forget))

    def transform(self, X: Any) -> Array:
        """(rows, k). Gaps are estimated, and a row with nothing observed gives NaN."""
        return self._filled(self._model.transform, self._values(X), self.n_components_)

    def inverse_transform(self, X: Any) -> Array:
        """(rows, columns), in the columns' own units."""
        model = self._model
        features = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")
        if features.shape[1] != model.n_components:
            raise ValueError(f"X has {features.shape[1]} features; expected {model.n_components}.")
        return model.inverse_transform(features)

    def diagnose(self, X: Any) -> Any:
        """A DataFrame of `t2`, `q`, `distance`, `alarm` and `top_columns` for each row."""
        parts = self._scored(self._values(X))
        frame = pd.DataFrame(
            {
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in ("t2", "q", "distance", "alarm")
            },
            index=_index_of(X),
        )
        causes = np.concatenate([part.causes for part in parts])
        return frame.assign(top_columns=self._model.name_causes(causes))

    def contributions(self, X: Any) -> Any:
        """A DataFrame, rows by input columns: how much each cell adds to its row's alarm."""
        shares = self._filled(self._model.contributions, self._values(X), self.n_features_in_)
        return pd.DataFrame(shares, index=_index_of(X), columns=self._labels, copy=False)

    def drift(self, X: Any) -> Drift:
        """One verdict on the rows as a batch, with each signal and the columns responsible."""
        values = self._values(X)
        if not values.shape[0]:
            raise DataError("The batch has no rows, so there is nothing to judge.")
        alarms = sum(int(part.alarm.sum()) for part in self._scored(values))
        return assess(self._model, self._fit.baseline, draw(self._table(values)), alarms)

    def bootstrap(self, X: Any, groups: Any = None) -> Stability:
        """Given the fitted table: 95% intervals, and a verdict on each component."""
        sample = draw(self._table(self._values(X)), self._fit.options.random_state)
        labels = plan_folds(sample, self._model.units, self.folds, _codes(groups))[2]
        return bootstrap(self._fit, replace(sample, groups=labels))

    def loadings(self, kind: Literal["direction", "correlation"] = "direction") -> Any:
        """A DataFrame, components by columns: V, or V times the roots of the eigenvalues."""
        model = self._model
        return pd.DataFrame(model.loadings(kind), index=model.feature_names, columns=self._labels)

    def top_columns(self, count: int = 5) -> dict[str, list[Any]]:
        """For each component, the columns that weigh most in it."""
        sizes = self.loadings().abs().loc[:, self._model.used]
        return {name: row.nlargest(count).index.tolist() for name, row in sizes.iterrows()}

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names = self._model.feature_names
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(input_features)}"
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_")
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        if not hasattr(self, "_fit"):
            raise NotFittedError("This Reducer is not fitted yet. Call `fit` first.")
        return self._fit.model

    def _adopt(self, fit: Fit) -> Self:
        model, units = fit.model, fit.model.units
        self._fit = fit
        self.n_components_ = model.n_components
        self.components_ = model.components
        self.explained_variance_ = model.explained_variance
        self.explained_variance_ratio_ = model.explained_variance / fit.total_variance
        self.center_, self.scale_ = model.center, model.scale
        offset = units.median - model.center[units.used] + model.projection.mean * units.unit
        self.mean_ = model.widen(offset) / model.scale
        self.selection_, self.solver_, self.limits_ = fit.selection, fit.solver, model.limits
        self.left_out_, self.tamed_, self.gross_rows_ = fit.left_out, fit.tamed, fit.gross_rows
        return self

    def _training_values(self, X: Any) -> tuple[Matrix, list[str]]:
        if isinstance(X, pd.DataFrame):
            names = [str(name) for name in X.columns]
            for name in pd.Index(names)[pd.Index(names).duplicated()][:1]:
                raise ValueError(f"Several columns are named {name!r}; each needs its own name.")
            values = check_array(numbers_of(X), estimator=self, **_ACCEPTED)
            validate_data(self, X.set_axis(names, axis=1), skip_check_array=True)
            self._labels = X.columns
            return values, names
        values = _canonical(validate_data(self, _unmasked(X), **_ACCEPTED))
        generated = [f"x{index}" for index in range(values.shape[1])]
        self._labels = pd.Index(getattr(self, "feature_names_in_", generated))
        return values, self._labels.tolist()

    def _values(self, X: Any) -> Matrix:
        model = self._model
        named = hasattr(self, "feature_names_in_")
        if named and hasattr(X, "columns"):
            frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame.from_arrow(X)
            if frame.columns.identical(self._labels):
                return numbers_of(frame)
            return matrix_of(frame, model.columns, model.used)
        # Validation costs many times what one row does, and a plain array needs none.
        plain = type(X) is np.ndarray and X.dtype.char in "df" and X.ndim == 2 and len(X)
        if plain and not named and X.shape[1] == self.n_features_in_:
            return X
        return _canonical(validate_data(self, _unmasked(X), reset=False, **_ACCEPTED))

    def _table(self, values: Matrix) -> ArrayTable:
        return ArrayTable(values, Threads(effective_n_jobs(self.n_jobs)))

    def _in_parts(self, function: Callable[[slice], Result], values: Matrix) -> list[Result]:
        if stored_cells(values) <= _THREAD_CELLS:
            return [function(slice(None))]
        parts = list(row_blocks(values, _THREAD_CELLS))
        engine = self._table(values).engine
        return engine.map_merge(lambda rows: [function(rows)], parts, add, "Scoring")

    def _scored(self, values: Matrix) -> list[Scored]:
        return self._in_parts(lambda rows: self._model.score(values[rows]), values)

    def _filled(self, fill: Callable[[Matrix, Array], Array], values: Matrix, width: int) -> Array:
        """Each thread writes its own rows of the result, which spares joining them."""
        result = np.empty((values.shape[0], width))
        self._in_parts(lambda rows: fill(values[rows], result[rows]), values)
        return result


def _unmasked(X: Any) -> Any:
    """A masked cell is a gap. scikit-learn would drop the mask and use what lies under it."""
    return np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X


def _canonical(values: Matrix) -> Matrix:
    """Sparse input as a CSR array that stores each cell once."""
    if not is_sparse(values):
        return values
    from scipy.sparse import csr_array

    values = csr_array(values, copy=not values.has_canonical_format)
    values.sum_duplicates()
    return values


def _codes(groups: Any) -> Array | None:
    return None if groups is None else pd.factorize(np.asarray(groups).ravel())[0]


def _index_of(X: Any) -> Any:
    return X.index if isinstance(X, pd.DataFrame) else None
