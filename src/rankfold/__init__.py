"""Rankfold: a few stable, versioned features from a wide numeric table."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankfold.estimator import Reducer

__all__ = ["Reducer"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command starts without loading scikit-learn.
    if name == "Reducer":
        from rankfold.estimator import Reducer

        return Reducer
    raise AttributeError(f"module 'rankfold' has no attribute {name!r}")
