"""Rankfold: a few stable, versioned features from a wide numeric table."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankfold.api import score, train
    from rankfold.estimator import Reducer

__all__ = ["Reducer", "score", "train"]

_MODULES = {"Reducer": "estimator", "score": "api", "train": "api"}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command starts without loading scikit-learn.
    if name not in _MODULES:
        raise AttributeError(f"module 'rankfold' has no attribute {name!r}")
    return getattr(import_module(f"rankfold.{_MODULES[name]}"), name)
