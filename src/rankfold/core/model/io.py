"""The stored form of a model: named plain arrays and JSON, so that nothing is ever pickled.

Each `Record` lists an object's attributes, and the name under which each is stored. Those names
are the file format: an attribute can be renamed, and they cannot.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .cells import Array
from .dynamics import Dynamics
from .factor_model import FactorModel
from .inputs import InputSchema
from .model import Model
from .monitor import Limits, Monitor, Setup
from .projection import Arcsinh, Projection
from .scaler import Scaler


class Record:
    """`attribute="name"`, or `attribute=("name", Record)` for an object within the object."""

    def __init__(self, build: Callable[..., Any], **names: "str | tuple[str, Record]") -> None:
        self._build, self._names = build, names

    def save(self, value: Any, file: Path) -> None:
        np.savez(file, **self.to_arrays(value))  # type: ignore[arg-type]

    def load(self, file: Path) -> Any:
        with np.load(file) as arrays:
            return self.from_arrays(arrays)

    def to_arrays(self, value: Any, prefix: str = "") -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for attribute, name in self._names.items():
            part = getattr(value, attribute)
            if isinstance(name, tuple):
                arrays |= {} if part is None else name[1].to_arrays(part, f"{prefix}{name[0]}.")
            elif isinstance(part, np.ndarray):
                arrays[prefix + name] = part
            else:
                text = json.dumps(part, default=_plain)
                arrays[f"{prefix}{name}.json"] = np.array(text.encode())
        return arrays

    def from_arrays(self, arrays: Mapping[str, Array], prefix: str = "") -> Any:
        """None if nothing of it was stored. A name that is absent gets its default."""
        parts = {}
        for attribute, name in self._names.items():
            if isinstance(name, tuple):
                parts[attribute] = name[1].from_arrays(arrays, f"{prefix}{name[0]}.")
            elif prefix + name in arrays:
                parts[attribute] = arrays[prefix + name]
            elif f"{prefix}{name}.json" in arrays:
                part = json.loads(arrays[f"{prefix}{name}.json"].item())
                parts[attribute] = tuple(part) if isinstance(part, list) else part
        return self._build(**parts) if any(part is not None for part in parts.values()) else None


def _plain(value: Any) -> Any:
    if isinstance(value, InputSchema):
        return value.to_json()
    return value.item() if isinstance(value, np.generic) else vars(value)


def _model(inputs: Mapping[str, Any], own_monitor: Mapping[str, Any], **parts: Any) -> Model:
    shared = {name: parts[name] for name in ("scaler", "factor_model")}
    watching = Monitor(**shared | {name: own for name, own in own_monitor.items() if own})
    return Model(inputs=InputSchema.from_json(inputs), monitor=watching, **parts)


SCALER = Record(
    Scaler,
    columns="columns",
    constants="constants",
    source="source",
    levels="levels",
    median="median",
    unit="unit",
    tail_low="tail_low",
    tail_high="tail_high",
    clip_low="clip_low",
    clip_high="clip_high",
)
FACTOR_MODEL = Record(FactorModel, mean="mean", noise="noise", factors="factors")
ARCSINH = Record(Arcsinh, columns="columns", slope="slope", shift="shift")
PROJECTION = Record(
    Projection,
    mean="mean",
    weights="weights",
    axes="axes",
    variances="variances",
    rotation="rotation",
    whiten="whiten",
    arcsinh=("arcsinh", ARCSINH),
)
LIMITS = Record(
    Limits, t2="t2", q="q", distance="distance", spike="spike", familiar_spike="familiar_spike"
)
DYNAMICS = Record(
    Dynamics,
    coefficients="coefficients",
    innovations=("innovations", FACTOR_MODEL),
    sudden_limit="sudden_limit",
    usual_log="usual_log",
    lasting_limit="lasting_limit",
    shift_limits="shift_limits",
    shift_clips="shift_clips",
    frozen_after="frozen_after",
    dead_after="dead_after",
    wander_loadings="wander_loadings",
    wander_noise="wander_noise",
)
SETUP = Record(
    Setup,
    time="time",
    day_first="day_first",
    interval="interval",
    groups="groups",
    running="running",
)
MONITOR = Record(
    dict,
    scaler=("scaler", SCALER),
    factor_model=("factor_model", FACTOR_MODEL),
    projection=("projection", PROJECTION),
    limits=("limits", LIMITS),
    dynamics=("dynamics", DYNAMICS),
    setup=("setup", SETUP),
)
MODEL = Record(
    _model,
    inputs="inputs",
    scaler=("scaler", SCALER),
    center="center",
    scale="scale",
    factor_model=("factor_model", FACTOR_MODEL),
    projection=("projection", PROJECTION),
    own_monitor=("monitor", MONITOR),
)
