"""Files and databases to datasets, and results to files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rankfold.tables.dataset import Dataset
    from rankfold.tables.opening import open_table
    from rankfold.tables.sinks.destinations import check_output
    from rankfold.tables.sinks.output import write_scored, write_table

__all__ = ["Dataset", "check_output", "open_table", "write_scored", "write_table"]

_MODULES = {
    "Dataset": "dataset",
    "check_output": "sinks.destinations",
    "open_table": "opening",
    "write_scored": "sinks.output",
    "write_table": "sinks.output",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that checking a path does not wait for NumPy and Arrow."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
