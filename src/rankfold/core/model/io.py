"""Frozen dataclasses to named plain arrays and back, so that nothing is ever pickled."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from .cells import Array

Record = TypeVar("Record")


def to_arrays(record: Any, prefix: str = "") -> dict[str, Array]:
    """Arrays stay arrays, nested records get dotted names, and the rest becomes JSON bytes."""
    arrays: dict[str, Array] = {}
    for field in fields(record):
        name, value = prefix + field.name, getattr(record, field.name)
        if is_dataclass(value):
            arrays |= to_arrays(value, f"{name}.")
        elif isinstance(value, np.ndarray):
            arrays[name] = value
        else:
            text = json.dumps(value, default=lambda number: number.item())
            arrays[f"{name}.json"] = np.array(text.encode())
    return arrays


def from_arrays(kind: type[Record], arrays: Mapping[str, Array], prefix: str = "") -> Record:
    """A field that was not stored takes its default."""
    values: dict[str, Any] = {}
    for field, hint in get_type_hints(kind).items():
        name = prefix + field
        if name in arrays:
            values[field] = arrays[name]
        elif f"{name}.json" in arrays:
            value = json.loads(arrays[f"{name}.json"].item())
            values[field] = tuple(value) if isinstance(value, list) else value
        elif any(key.startswith(f"{name}.") for key in arrays):
            nested: Any = next(filter(is_dataclass, (hint, *get_args(hint))))
            values[field] = from_arrays(nested, arrays, f"{name}.")
    return kind(**values)
