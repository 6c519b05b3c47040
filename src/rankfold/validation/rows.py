"""The user's own expectations, which are about the table's rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.metadata_types import FailureSeverity
from great_expectations.expectations.registry import list_registered_expectation_implementations

from rankfold.config.validation import ExpectationSettings
from rankfold.core.model.cells import Array, dense
from rankfold.core.model.inputs import names
from rankfold.core.model.inputs.traits import CELL_SHOWN
from rankfold.errors import ConfigError
from rankfold.tables.dataset import Dataset
from rankfold.validation import runner
from rankfold.validation.result import Problem
from rankfold.validation.types import Compared, comparable, compared_as, typed
from rankfold.wording import LINE_SHOWN

_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_REASON_SHOWN = 100
"""Characters of a library's complaint, which stands in one cell of the table of problems."""


@dataclass(frozen=True)
class Failure:
    problem: Problem
    rows: Array
    """The positions of the rows at fault. Empty if the expectation is about the whole."""


def row_failures(
    dataset: Dataset, wanted: Sequence[ExpectationSettings], excused: Collection[str] = ()
) -> list[Failure]:
    """An expectation about one of the `excused` columns holds where that has no values."""
    if not wanted:
        return []
    present = [name for name in (*dataset.features, *dataset.carried) if name not in dataset.absent]
    dead = [name for name in excused if name not in dataset.carried]
    failures = []
    groups: dict[Compared, list[ExpectationSettings]] = {}
    for settings in wanted:
        _build(settings, present)
        if set(_columns_of(settings.kwargs, [*{*present, *dead}])).intersection(dead):
            continue
        if absent := [
            name for name in _columns_of(settings.kwargs, present) if name not in present
        ]:
            problem = f"column is missing{names.suggestion(absent[0], present)}"
            advice = "One of validation.expectations is about it."
            rejects = settings.severity == "critical"
            failures.append(
                Failure(Problem(absent[0], problem, None, None, rejects, advice), np.empty(0, int))
            )
        else:
            groups.setdefault(compared_as(settings), []).append(settings)
    for compared, group in groups.items():
        frame, misfits = _frame(dataset, present, group, compared)
        failures += [
            _misfit(name, rows, compared, group, present) for name, rows in misfits.items()
        ]
        results = runner.run([_build(each, present) for each in group], frame)
        failures += [_failure(result, present) for result in results]
    return failures


def _respelled(kwargs: dict[str, Any], present: Sequence[str]) -> dict[str, Any]:
    def spelled(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(spelled, value)]
        return names.respell([names.tidy(str(value))], present)[0]

    return {key: spelled(value) if key in _COLUMN_KEYS else value for key, value in kwargs.items()}


def _columns_of(kwargs: dict[str, Any], present: Sequence[str]) -> list[str]:
    values = [value for key, value in _respelled(kwargs, present).items() if key in _COLUMN_KEYS]
    return [name for value in values for name in (value if isinstance(value, list) else [value])]


def _build(settings: ExpectationSettings, present: Sequence[str]) -> Any:
    known = list_registered_expectation_implementations()
    if settings.type not in known:
        close = get_close_matches(settings.type, known, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise ConfigError(f"validation.expectations: there is no {settings.type}.{hint}")
    kwargs = comparable(_respelled(settings.kwargs, present))
    try:
        config = ExpectationConfiguration(
            settings.type, kwargs, severity=FailureSeverity(settings.severity)
        )
        return config.to_domain_obj()
    except Exception as error:  # Great Expectations raises several unrelated classes.
        cause = " ".join(str(error).split())
        raise ConfigError(f"validation.expectations: {settings.type}: {cause}") from None


def _frame(
    dataset: Dataset,
    present: Sequence[str],
    wanted: Sequence[ExpectationSettings],
    compared: Compared,
) -> tuple[pd.DataFrame, dict[str, Array]]:
    """Only the columns that the expectations name, but whole: uniqueness has no partial answer.

    Also the rows, for each column, whose cell is not of the column's type.
    """
    subjects = {name for each in wanted for name in _columns_of(each.kwargs, present)}
    conditions = " ".join(str(each.kwargs.get("row_condition", "")) for each in wanted)
    named = {name for name in present if name in subjects or name in conditions}
    numbers = [
        name for name in dataset.features if name in named and name not in dataset.inputs.levels
    ]
    columns: dict[str, Any] = {}
    misfits = {}
    if numbers:
        blocks = (block for part in dataset.parts for block in part.read(numbers, ()))
        # Copied, since a view would keep all of its block's columns in memory.
        values = np.concatenate([dense(block.values).copy() for block in blocks])
        columns |= zip(numbers, np.where(np.isinf(values), np.nan, values).T, strict=True)
    for name in sorted(named.difference(numbers)):
        columns[name], rows = typed(
            dataset, name, compared if name in subjects else Compared.AS_TRAINED
        )
        if len(rows) and name in subjects:
            misfits[name] = rows
    if any(each.type.startswith("expect_table_column") for each in wanted):
        placeholder = pd.arrays.SparseArray(np.full(dataset.rows, np.nan))
        columns = {name: columns.get(name, placeholder) for name in dataset.columns}
    return pd.DataFrame(columns, index=pd.RangeIndex(dataset.rows)), misfits


def _misfit(
    name: str,
    rows: Array,
    compared: Compared,
    group: Sequence[ExpectationSettings],
    present: Sequence[str],
) -> Failure:
    about = [each for each in group if name in _columns_of(each.kwargs, present)]
    rejects = any(each.severity == "critical" for each in about)
    kind = "date" if compared is Compared.AS_TIMES else "number"
    problem = f"is no {kind}, which {about[0].type} needs"
    return Failure(Problem(name, problem, len(rows), int(rows[0]) + 1, rejects), rows)


def _failure(result: Any, present: Sequence[str]) -> Failure:
    config = result.expectation_config
    stated = ", ".join(
        f"{key}={value}"
        for key, value in config.kwargs.items()
        if key not in (*_COLUMN_KEYS, "batch_id")
    )
    problem = f"fails {config.type}" + (f" ({stated[:LINE_SHOWN]})" if stated else "")
    if reason := runner.failure_of(result):
        problem = f"{config.type} cannot be checked: {' '.join(reason.split())[:_REASON_SHOWN]}"
    elif "observed_value" in result.result:
        problem += f": found {str(result.result['observed_value'])[:CELL_SHOWN]}"
    rows = np.array(result.result.get("unexpected_index_list") or [], int)
    count, first_row = (len(rows), int(rows.min()) + 1) if len(rows) else (None, None)
    column = ", ".join(_columns_of(config.kwargs, present)) or "(table)"
    return Failure(Problem(column, problem, count, first_row, config.severity == "critical"), rows)
