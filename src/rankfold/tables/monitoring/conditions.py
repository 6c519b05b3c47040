"""The condition for "running": comparisons of a column with a value, joined by `and`."""

import operator
import re
from typing import Any

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Array, dense
from rankfold.core.model.inputs import names, numerals
from rankfold.errors import ConfigError
from rankfold.tables.blocks import Block
from rankfold.tables.dataset import Dataset

_TESTS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"\s*(.+?)\s*({'|'.join(_TESTS)})\s*([^<>=!]+?)\s*(?:\band\b|$)")
_TRUTHS = {"true": "1", "false": "0"}
_QUOTES = "'\"`"


def stopped_rows(dataset: Dataset, condition: str) -> Array:
    """Where the condition fails. A gap fails nothing, or one dead sensor would stop all alarms."""
    if not condition.strip() or _COMPARISON.sub("", condition).strip() or " or " in condition:
        raise ConfigError(
            f"running is {condition!r}; expected comparisons joined by `and`, "
            "such as `speed > 100 and state == on`."
        )
    stopped = np.zeros(dataset.rows, bool)
    for name, sign, value in _COMPARISON.findall(condition):
        column = _column_named(dataset, name.strip(_QUOTES))
        cells, wanted = _cells(dataset, column), _plain(pd.Series([value]))
        if (number := pd.to_numeric(wanted, errors="coerce")).notna().all():
            if cells.dtype.kind != "f":
                decimal = dataset.inputs.notation.decimal_of(column) or "."
                cells = pd.Series(numerals.parse(_plain(cells), decimal)).replace(np.inf, np.nan)
            wanted = number
        elif cells.dtype.kind == "f" or _TESTS[sign] not in (operator.eq, operator.ne):
            raise ConfigError(f"running compares {name} with {value!r}; expected a number there.")
        else:
            cells = _plain(cells)
        stopped |= (cells.notna() & ~_TESTS[sign](cells, wanted[0])).to_numpy(bool)
    return stopped


def _plain(cells: Any) -> Any:
    texts = cells.astype("str").str.strip(_QUOTES + " ").str.lower()
    return texts.replace(_TRUTHS).where(cells.notna() & (texts != ""))


def _column_named(dataset: Dataset, name: str) -> str:
    found = names.matching(name, (*dataset.features, *dataset.carried))
    if len(set(found)) != 1:
        hint = names.suggestion(name, (*dataset.features, *dataset.carried))
        raise ConfigError(f"running names {name!r}, but {dataset.name} has no such column{hint}.")
    return found[0]


def _cells(dataset: Dataset, name: str) -> Any:
    if name in dataset.absent:
        return pd.Series(np.full(dataset.rows, np.nan))
    if name in dataset.carried or name in dataset.inputs.levels:
        return dataset.column(name).to_pandas()
    blocks = dataset.map_merge(_numbers, operator.add, "Filtering", [name])
    return pd.Series(np.concatenate(blocks))


def _numbers(_: int, block: Block) -> list[Array]:
    return [dense(block.values)[:, 0]]
