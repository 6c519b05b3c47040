"""The stored form of a fit, beyond that of its model: see `model/io.py`."""

from typing import Any

from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.summarize import SufficientStatistics
from rankfold.core.fit.target import Extension, Supervision
from rankfold.core.model.io import ARCSINH, Record
from rankfold.core.model.model import Model
from rankfold.core.monitoring.baseline import Baseline, ColumnBaseline
from rankfold.core.monitoring.calibration import Calibration
from rankfold.core.monitoring.findings import Period
from rankfold.core.monitoring.limits import HeldOut
from rankfold.core.monitoring.time_order.batches import LastRows
from rankfold.core.selection.rules import Selection
from rankfold.core.selection.supervised import TargetScores
from rankfold.core.stats.covariance import LowRank, Moments
from rankfold.core.stats.quantile_sketch import QuantileSketch
from rankfold.core.training import Fit

MOMENTS = Record(Moments, rows="rows", sums="sums", products="products")
LOW_RANK = Record(LowRank, rows="rows", mean="mean", loadings="loadings", variances="variances")
SKETCH = Record(QuantileSketch, points="points", weight="weight")
HELD_OUT = Record(HeldOut, t2="t2", q="q", distance="distance", spiked="spiked")
COLUMN_BASELINE = Record(
    ColumnBaseline,
    means="means",
    deviations="deviations",
    jumps="jumps",
    inflation="inflation",
    uncertainty="uncertainty",
)
BASELINE = Record(
    Baseline,
    columns=("columns", COLUMN_BASELINE),
    autocorrelation="autocorrelation",
    error="error",
    error_deviation="error_deviation",
    column_deviation="column_deviation",
    alarm_rate="alarm_rate",
    false_alarm_rate="false_alarm_rate",
    rows="rows",
    component_changes="component_changes",
    upset_signals="upset_signals",
    upset_columns="upset_columns",
)
OPTIONS = Record(
    FitOptions,
    n_components="n_components",
    scaling="scaling",
    max_components="max_components",
    min_variance="min_variance",
    rotation="rotation",
    whiten="whiten",
    false_alarm_rate="false_alarm_rate",
    limits="limits",
    keep_upsets="keep_upsets",
    folds="folds",
    random_state="random_state",
)
TARGET_SCORES = Record(
    TargetScores,
    name="name",
    metric="metric",
    supervised="supervised",
    unsupervised="unsupervised",
    all_columns="all_columns",
)
EXTENSION = Record(
    Extension,
    name="name",
    classes="classes",
    center="center",
    scale="scale",
    arcsinh=("arcsinh", ARCSINH),
)
SUPERVISION = Record(
    Supervision,
    extension=("extension", EXTENSION),
    moments=("moments", MOMENTS),
    transformed="transformed",
    depth="depth",
    predictive="predictive",
)
SELECTION = Record(
    Selection,
    k="k",
    reason="reason",
    has_structure="has_structure",
    rules="rules",
    error="error",
    error_se="error_se",
    predicted="predicted",
    goal="goal",
    represented="represented",
    barely_represented="barely_represented",
    target=("target", TARGET_SCORES),
)
CALIBRATION = Record(dict, held_out=("held_out", HELD_OUT), spike="spike", strays="strays")
SUFFICIENT = Record(
    dict,
    flat="flat",
    embedding="embedding",
    sketch=("sketch", SKETCH),
    moments=("moments", MOMENTS),
    low_rank=("low_rank", LOW_RANK),
    supervision=("supervision", SUPERVISION),
)
FIT = Record(
    dict,
    options=("options", OPTIONS),
    selection=("selection", SELECTION),
    calibration=("calibration", CALIBRATION),
    sufficient=("sufficient", SUFFICIENT),
    rows="rows",
    eigenvalues="eigenvalues",
    total_variance="total_variance",
    solver="solver",
    tamed="tamed",
    missing="missing",
    gross_rows="gross_rows",
    gross_row_count="gross_row_count",
    explained="explained",
    periods="periods",
)


LAST_ROWS = Record(
    LastRows,
    columns="columns",
    values="values",
    times="times",
    groups="groups",
    ends_event="ends_event",
)


def assemble(parts: dict[str, Any], model: Model, baseline: Baseline) -> Fit:
    sufficient = parts.pop("sufficient")
    moments, low_rank = sufficient.pop("moments"), sufficient.pop("low_rank")
    periods = [each | {"columns": tuple(each["columns"])} for each in parts.pop("periods", ())]
    return Fit(
        periods=tuple(Period(**each) for each in periods),
        model=model,
        calibration=Calibration(baseline, **parts.pop("calibration")),
        sufficient=SufficientStatistics(model.scaler, covariance=moments or low_rank, **sufficient),
        **parts,
    )
