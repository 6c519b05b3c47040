"""Reads a version in format 1, so that it scores as it did and can be updated."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from rankfold.core import storage
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.io import FACTOR_MODEL, LIMITS, PROJECTION, Record
from rankfold.core.model.model import Model
from rankfold.core.model.monitor import Monitor
from rankfold.core.model.scaler import NOWHERE, Scaler
from rankfold.core.monitoring.baseline import Baseline
from rankfold.core.training import Fit

_UNITS = Record(
    dict,
    columns="columns",
    used="used",
    median="median",
    unit="unit",
    tail_low="tail_low",
    tail_high="tail_high",
)
_MODEL = Record(
    dict,
    scaler=("units", _UNITS),
    center="center",
    scale="scale",
    constants="constants",
    clip="clip",
    factor_model=("gaussian", FACTOR_MODEL),
    projection=("projection", PROJECTION),
    limits=("limits", LIMITS),
)
_BASELINE = Record(
    Baseline,
    columns=("columns", storage.COLUMN_BASELINE),
    autocorrelation="likeness",
    error="error",
    error_deviation="error_deviation",
    column_deviation="column_deviation",
    alarm_rate="alarm_rate",
    false_alarm_rate="false_alarm_rate",
    rows="rows",
)
_SUFFICIENT = Record(
    dict,
    flat="flat",
    sketch=("outline", storage.SKETCH),
    moments=("moments", storage.MOMENTS),
    low_rank=("low_rank", storage.LOW_RANK),
)
_FIT = Record(
    dict,
    options=("options", storage.OPTIONS),
    selection=("selection", storage.SELECTION),
    calibration=("memory", Record(dict, held_out=("held_out", storage.HELD_OUT))),
    sufficient=("memory", _SUFFICIENT),
    rows="rows",
    eigenvalues="eigenvalues",
    total_variance="total_variance",
    solver="solver",
    tamed="tamed",
    missing="missing",
    gross_rows="gross_rows",
    gross_row_count="gross_row_count",
)


def read_model(folder: Path) -> Model:
    parts = _MODEL.load(folder / "model.npz")
    units, limits = parts.pop("scaler"), parts.pop("limits")
    source = np.flatnonzero(units.pop("used"))
    clip = np.full(len(source), parts.pop("clip"))  # one bound for every column
    scaler = Scaler(
        constants=parts.pop("constants"),
        source=source,
        levels=NOWHERE,
        clip_low=-clip,
        clip_high=clip,
        **units,
    )
    codes = tuple(json.loads((folder / "missing_codes.json").read_bytes()))
    inputs = InputSchema(scaler.columns, missing_codes=codes)
    monitor = Monitor(scaler, parts["factor_model"], parts["projection"], limits)
    return Model(inputs=inputs, scaler=scaler, monitor=monitor, **parts)


def read_baseline(file: Path) -> Baseline:
    return _BASELINE.load(file)


def read_fit(file: Path, model: Model, baseline: Baseline) -> Fit:
    parts = _FIT.load(file)
    parts["calibration"]["spike"] = model.monitor.limits.spike
    # The rule that this format calls "cv" is the one now named "shared".
    rules = parts["selection"].rules
    rules["shared"], rules["cv"] = rules["cv"], None
    if parts["options"].n_components == "cv":
        parts["options"] = replace(parts["options"], n_components="shared")
    return storage.assemble(parts, model, baseline)
