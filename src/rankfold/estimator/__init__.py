"""`Reducer`, the scikit-learn face of the numerics."""

import math
import warnings
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from functools import partial
from operator import add
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from pydantic import ValidationError
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, validate_data

from rankfold.core import storage, training
from rankfold.core.fit.folds import plan_folds
from rankfold.core.fit.options import FitOptions, LimitKind, Rotation, RuleName, Scaling
from rankfold.core.model.cells import (
    BATCH_CELLS,
    SAMPLE_CELLS,
    Array,
    Matrix,
    stored_cells,
)
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.inputs.schema import DEAD_IN_TIME_ORDER
from rankfold.core.model.io import MODEL
from rankfold.core.model.model import Model
from rankfold.core.model.monitor import Diagnosis, Setup
from rankfold.core.monitoring.drift import Drift, assess
from rankfold.core.monitoring.events import events_in_order
from rankfold.core.monitoring.history import RowPlan
from rankfold.core.monitoring.subset import take
from rankfold.core.monitoring.time_order import sequence
from rankfold.core.monitoring.time_order.frames import events_frame, timeline_of_frame
from rankfold.core.stability.alignment import keep_axes
from rankfold.core.stability.bootstrap import Stability, bootstrap
from rankfold.core.stats.cores import equal_parts
from rankfold.core.stats.sampling import draw, repeats_for
from rankfold.core.training import Fit
from rankfold.engines import ArrayTable, Threads
from rankfold.errors import ConfigError, DataError
from rankfold.estimator.arguments import (
    as_pandas,
    as_target,
    canonical,
    group_codes,
    index_of,
    unmasked,
)

_ACCEPTED = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class Reducer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scaling, PCA and the choice of k, for tables with gaps, spikes and dead columns.

    Takes arrays, DataFrames (matched by column name) and sparse matrices. NaN is a gap, as is a
    masked cell. A frame's categories, booleans and lists are encoded, and its ids, free text and
    dates are left out.

    Parameters
    ----------
    n_components : "cv", "shared", "all", "kaiser", "elbow", "parallel", a share or a count
    supervised : choose the features for `y`, an amount or a class, by partial least squares
    categories : further columns to encode as categories, such as integer codes
    scaling : "robust" (median and IQR, with outliers tamed), "standard" or "none"
    max_components, min_variance : bounds on whatever `n_components` gives; the first wins
    rotation : None or "varimax"
    whiten : give every feature unit variance
    false_alarm_rate : the share of normal rows for which `diagnose` raises an alarm
    limits : "held_out", or "textbook" for the F and Jackson-Mudholkar limits
    time_order : alarms use the rows before, as they come or by the frame's times; features never do
    keep_upsets : also learn from periods that the rest of the table does not explain
    folds : for cross-validation and for the limits
    forget : the share of the earlier rows' weight that each `partial_fit` drops
    random_state : a seed or a RandomState for the sample and the solver; None is 0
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
    tamed_ : array (columns,), counts of cells so far out that they were treated as gaps
    gross_rows_ : positions of rows that were left out as gross errors
    stray_rows_ : positions of scattered abnormal rows that alarms did not learn from
    periods_ : the upsets that were set aside

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> Reducer().fit_transform(load_wine().data).shape
    (178, 10)
    """

    def __init__(
        self,
        n_components: RuleName | int | float = "cv",
        *,
        supervised: bool = False,
        categories: Collection[Any] | None = None,
        scaling: Scaling = "robust",
        max_components: int | None = None,
        min_variance: float | None = None,
        rotation: Rotation | None = None,
        whiten: bool = False,
        false_alarm_rate: float = 0.01,
        limits: LimitKind = "held_out",
        time_order: bool = False,
        keep_upsets: bool = False,
        folds: int = 5,
        forget: float = 0.0,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.supervised = supervised
        self.categories = categories
        self.scaling = scaling
        self.max_components = max_components
        self.min_variance = min_variance
        self.rotation = rotation
        self.whiten = whiten
        self.false_alarm_rate = false_alarm_rate
        self.limits = limits
        self.time_order = time_order
        self.keep_upsets = keep_upsets
        self.folds = folds
        self.forget = forget
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rows that share a label in `groups` stay in one fold, and in time order each label has a
        sequence of its own. A weight of 2 counts twice.
        """
        options = self._options()
        values, inputs = self._training_values(X)
        codes, target = group_codes(groups), as_target(y) if self.supervised else None
        plan = RowPlan(seek_upsets=sample_weight is None)
        if self.time_order:
            if sample_weight is not None:
                raise ConfigError("sample_weight repeats rows, so it cannot go with time_order.")
            timeline = timeline_of_frame(values, X, groups)
            plan = RowPlan(timeline, True, setup=Setup(interval=timeline.interval))
        if sample_weight is not None:
            rows = repeats_for(sample_weight, values)
            values, codes = values[rows], None if codes is None else codes[rows]
            target = target and replace(target, labels=target.labels[rows])
        fit = training.fit(self._table(values), inputs, options, codes, target, plan)
        if (
            not target
            and options.n_components in ("cv", "shared")
            and len(inputs.columns) > 1
            and not fit.selection.has_structure
        ):
            warnings.warn(fit.selection.reason, stacklevel=2)
        return self._adopt(fit)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from further rows. The first call fixes the columns, k and the features' axes."""
        if not hasattr(self, "_fit"):
            return self.fit(X, y)
        table = self._table(self._values(X))
        supervision = self._fit.sufficient.supervision
        target = as_target(y, supervision.extension) if supervision and y is not None else None
        fit = training.update(self._fit, table, self.forget, target)
        return self._adopt(replace(fit, model=keep_axes(fit.model, self._model)))

    def transform(self, X: Any) -> Array:
        """(rows, k). Gaps are estimated, and a row with nothing observed gives NaN.

        The features are float32 if the table is.
        """
        values = self._values(X)
        return self._filled(self._model.transform, values, self.n_components_, values.dtype)

    def inverse_transform(self, X: Any) -> Array:
        """(rows, columns), in the columns' own units. A category has its likeliest level."""
        model = self._model
        features = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")
        if features.shape[1] != model.n_components:
            raise ValueError(f"X has {features.shape[1]} features; expected {model.n_components}.")
        values = model.inverse_transform(features)
        return np.asarray(model.inputs.frame_of(values) if model.inputs.levels else values)

    def diagnose(self, X: Any, groups: Any = None) -> Any:
        """A DataFrame of `t2`, `q`, `distance`, `alarm`, `top_columns` and `bad_readings`.

        A row with nothing observed is not judged, and its `alarm` is NA.
        """
        found = self._diagnosis(self._values(X), X, groups)
        return pd.DataFrame(self._model.monitor.columns_of(found), index_of(X), copy=False)

    def events(self, X: Any, groups: Any = None) -> Any:
        """A DataFrame with a row for each run of alarms, and the columns to blame for it.

        `start`, `end` and `peak` are times if the table has them, or else labels of its rows.
        """
        values, monitor = self._values(X), self._model.monitor
        timeline = timeline_of_frame(values, X, groups, monitor.setup.interval)
        found = self._diagnosis(values, X, groups)
        return events_frame(events_in_order(monitor, found, timeline), X, timeline)

    def contributions(self, X: Any) -> Any:
        """A DataFrame, rows by input columns: how much each cell adds to its row's alarm."""
        shares = self._filled(
            self._model.monitor.contributions, self._values(X), len(self._labels), float
        )
        return pd.DataFrame(shares, index=index_of(X), columns=self._labels, copy=False)

    def drift(self, X: Any, groups: Any = None) -> Drift:
        """One verdict on the rows as a batch, with each signal and the columns responsible."""
        values = self._values(X)
        if not values.shape[0]:
            raise DataError("The batch has no rows, so there is nothing to judge.")
        alarms = int(self._diagnosis(values, X, groups).alarm.sum())
        return assess(
            self._model, self._fit.calibration.baseline, draw(self._table(values)), alarms
        )

    def bootstrap(self, X: Any, groups: Any = None) -> Stability:
        """Given the fitted table: 95% intervals, and a verdict on each component."""
        if self._fit.selection.target:
            raise ConfigError(
                "bootstrap is about principal components; this Reducer is supervised."
            )
        sample = draw(self._table(self._values(X)), self._fit.options.random_state)
        labels = plan_folds(sample, self._model.scaler, self.folds, group_codes(groups))[2]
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
        tags.target_tags.required = self.supervised
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The fit travels in its stored form, which holds no class of ours and outlasts renames."""
        state = dict(super().__getstate__())
        if fit := state.get("_fit"):
            state["_fit"] = MODEL.to_arrays(fit.model, "model.") | storage.FIT.to_arrays(fit)
            state["_fit"] |= storage.BASELINE.to_arrays(fit.calibration.baseline, "baseline.")
            del state["selection_"], state["limits_"], state["left_out_"], state["periods_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if arrays := state.get("_fit"):
            model = MODEL.from_arrays(arrays, "model.")
            baseline = storage.BASELINE.from_arrays(arrays, "baseline.")
            self._adopt(storage.assemble(storage.FIT.from_arrays(arrays), model, baseline))

    def _options(self) -> FitOptions:
        chosen = {each.name: getattr(self, each.name) for each in fields(FitOptions)}
        if isinstance(self.random_state, np.random.RandomState):
            chosen["random_state"] = self.random_state.randint(np.iinfo(np.int32).max)
        chosen["random_state"] = chosen["random_state"] or 0
        try:
            return FitOptions(**chosen)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise ConfigError(f"{first['loc'][0]} is {first['input']!r}: {problem}.") from None

    @property
    def _model(self) -> Model:
        if not hasattr(self, "_fit"):
            raise NotFittedError("This Reducer is not fitted yet. Call `fit` first.")
        return self._fit.model

    def _adopt(self, fit: Fit) -> Self:
        model, scaler = fit.model, fit.model.scaler
        self._fit, self.periods_, self.stray_rows_ = fit, fit.periods, fit.calibration.strays
        self.n_components_ = model.n_components
        self.components_ = model.components
        self.explained_variance_ = model.explained_variance
        self.explained_variance_ratio_ = fit.explained_variance_ratio
        self.center_, self.scale_ = model.center, model.scale
        offset = scaler.median - model.center[scaler.source] + model.projection.mean * scaler.unit
        offset[scaler.numbers :] = 0
        self.mean_ = scaler.by_column(offset) / model.scale
        self.selection_, self.solver_, self.limits_ = (
            fit.selection,
            fit.solver,
            model.monitor.limits,
        )
        self.left_out_, self.tamed_, self.gross_rows_ = (
            {**model.inputs.ignored, **fit.left_out},
            fit.tamed,
            fit.gross_rows,
        )
        return self

    def _training_values(self, X: Any) -> tuple[Matrix, InputSchema]:
        self._by_name = hasattr(X, "columns")
        if not self._by_name:
            X = canonical(validate_data(self, unmasked(X), **_ACCEPTED))
            self._labels: list[Any] = [f"x{index}" for index in range(X.shape[1])]
            if self.categories:
                raise ConfigError("categories names columns, so X must be a DataFrame.")
            return X, InputSchema(tuple(self._labels))
        frame = as_pandas(X)
        inputs = InputSchema.infer(frame, self.categories or ())
        if not inputs.columns:
            raise DataError("The table has no column of numbers or of categories.")
        labels = frame.columns.tolist()
        given = dict(zip(map(str, labels), labels, strict=True))
        self._labels = [given.get(name, name) for name in inputs.columns]
        # Like scikit-learn, call them names only if they are text.
        self.n_features_in_ = len(labels)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)
        return inputs.values_of(frame, np.ones(len(inputs.columns), dtype=bool)), inputs

    def _values(self, X: Any) -> Matrix:
        model = self._model
        if self._by_name and hasattr(X, "columns"):
            dead_share = DEAD_IN_TIME_ORDER if model.monitor.dynamics else 0
            return model.inputs.values_of(as_pandas(X), model.used, dead_share)
        if model.inputs.levels or model.inputs.lengths or model.inputs.ignored:
            raise ValueError("This Reducer was fitted on more than numbers; pass it a DataFrame.")
        named = hasattr(self, "feature_names_in_")
        # Validation costs many times what one row does, and a plain array needs none.
        plain = type(X) is np.ndarray and X.dtype.char in "df" and X.ndim == 2 and len(X)
        if plain and not named and X.shape[1] == self.n_features_in_:
            return X
        return canonical(validate_data(self, unmasked(X), reset=False, **_ACCEPTED))

    def _table(self, values: Matrix) -> ArrayTable:
        return ArrayTable(values, Threads(effective_n_jobs(self.n_jobs)))

    def _in_parts[Done](self, function: Callable[[slice], Done], values: Matrix) -> list[Done]:
        if (cells := stored_cells(values)) <= BATCH_CELLS:
            return [function(slice(None))]
        parts = equal_parts(values.shape[0], 2 * math.ceil(cells / (2 * SAMPLE_CELLS)))
        engine = self._table(values).engine
        return engine.map_merge(lambda rows: [function(rows)], parts, add, "Scoring")

    def _diagnosis(self, values: Matrix, X: Any, groups: Any) -> Diagnosis:
        monitor, found = self._model.monitor, Diagnosis.blank(values.shape[0])
        if monitor.dynamics:
            timeline = timeline_of_frame(values, X, groups, monitor.setup.interval)
            read = partial(take, values)
            self._in_parts(partial(sequence.diagnose, monitor, read, timeline, found), values)
        else:
            self._in_parts(lambda rows: monitor.diagnose(values[rows], found[rows]), values)
        return found

    def _filled(
        self, fill: Callable[[Matrix, Array], Array], values: Matrix, width: int, dtype: Any
    ) -> Array:
        """Each thread writes its own rows of the result, which spares joining them."""
        result = np.empty((values.shape[0], width), dtype)
        self._in_parts(lambda rows: fill(values[rows], result[rows]), values)
        return result
