"""Holds a dataset's profile to a contract, and words what Great Expectations finds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Array, dense, is_sparse
from rankfold.errors import RankfoldError
from rankfold.tables import names
from rankfold.tables.blocks import Block
from rankfold.tables.dataset import Dataset
from rankfold.tables.profile import Profile, Tail
from rankfold.validation import runner
from rankfold.validation.contract import Contract
from rankfold.validation.result import Problem

_SUGGESTIONS = 12
_TELLING_ROWS = 20
"""Fewer rows say little about a share."""


def column_problems(dataset: Dataset, contract: Contract, training: bool) -> list[Problem]:
    codes = _Codes.of(dataset.profile, np.isin(dataset.features, contract.layout.vouched))
    facts = _facts(dataset, contract, codes, training)
    failed: dict[str, tuple[list[int], bool]] = {}
    for result in runner.run(list(contract.rules), facts):
        if reason := runner.failure_of(result):
            raise RankfoldError(f"The model's contract could not be checked: {reason}")
        config = result.expectation_config
        failed[config.meta["rule"]] = (
            result.result["unexpected_index_list"],
            config.severity == "critical",
        )
    problems = []
    for rule in (each["meta"]["rule"] for each in contract.rules):
        if rule in failed:
            columns, rejects = failed[rule]
            worded = _word(rule, columns, dataset, facts, codes)
            for column, (problem, count, row, advice) in zip(columns, worded, strict=True):
                first_row = None if row is None else int(row) + 1
                count = None if count is None else int(count)
                name = dataset.features[column]
                problems.append(Problem(name, problem, count, first_row, rejects, advice))
    return problems


@dataclass(frozen=True)
class _Codes:
    """For each column, a value like -999 that lies far from all its others."""

    value: Array
    count: Array
    first_row: Array

    @classmethod
    def of(cls, profile: Profile, vouched: Array) -> "_Codes":
        def inner(tail: Tail) -> Array:
            return np.where(tail.repeats, tail.next, tail.end)

        low, high = inner(profile.bottom), -inner(profile.top)
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.where((high > low) & ~vouched, high - low, np.nan)
            # A negative value among positive ones stands out even when it is not far from them.
            alien = (profile.low <= -99) & (low >= 0) & (spread > 0)
            below = profile.bottom.repeats * ((low - profile.low > spread) | alien)
            above = profile.top.repeats * (profile.high - high > spread)
        lower = below >= above
        return cls(
            np.where(lower, profile.low, profile.high),
            np.maximum(below, above),
            np.where(lower, profile.bottom.first_row, profile.top.first_row),
        )


def _facts(dataset: Dataset, contract: Contract, codes: _Codes, training: bool) -> pd.DataFrame:
    """The table that the contract's suite is about."""
    profile, bounds = dataset.profile, contract.bounds
    absent = np.array([name in dataset.absent for name in dataset.features])
    needed = ~absent & (np.array(bounds["may_be_absent"]) == 0)
    empty = profile.gaps.count == profile.rows
    # In a batch a code raises alarms, as it should. In training it would shape the model.
    filled = training & (codes.count >= max(3, profile.rows / 200))
    gone = empty & (profile.rows > np.array(bounds["longest_gap"]))
    telling = needed & ~gone & (profile.rows >= _TELLING_ROWS)
    unusual = (codes.value < bounds["plausible_low"]) | (codes.value > bounds["plausible_high"])
    facts = {
        "absent": absent.astype(int),
        "not_numbers": profile.broken,
        "rows_if_empty": profile.rows * (empty & needed),
        "ends_in_total": _ends_in_total(profile).astype(int),
        "filled_by_code": codes.count * filled,
        "holds_code": codes.count * ~filled * (training | unusual),
        "missing_share": profile.gaps.count / profile.rows * telling,
        "low": profile.low,
        "high": profile.high,
    }
    return pd.DataFrame({**facts, **bounds})


def _ends_in_total(profile: Profile) -> Array:
    """True for one column, if in most columns the last row is the sum of the rows above."""
    last = profile.last_row
    # Small counts add up by chance.
    with np.errstate(invalid="ignore"):
        telling = np.isfinite(last) & ((np.abs(last) > 20) | (last % 1 > 0))
        sums = telling & (np.abs(profile.total - 2 * last) <= 1e-3 * np.abs(last))
    found = profile.rows >= 4 and sums.sum() >= 2 and 2 * sums.sum() >= telling.sum()
    return np.asarray(found & (np.arange(len(last)) == sums.argmax()))


def _word(
    rule: str, columns: list[int], dataset: Dataset, facts: pd.DataFrame, codes: _Codes
) -> Iterator[tuple[str, int | None, int | None, str]]:
    """For each column: the problem, its count, its first row (from 0), and what to do."""
    profile = dataset.profile
    if rule in ("too_low", "too_high"):
        yield from _out_of_range(rule == "too_high", columns, dataset, facts)
        return
    unknown = [name for name in dataset.carried if name not in dataset.layout.carried]
    for order, column in enumerate(columns):
        if rule == "absent":
            hint = names.suggestion(dataset.features[column], unknown * (order < _SUGGESTIONS))
            yield (
                f"column is missing{hint}",
                None,
                None,
                "A batch needs every feature of the model.",
            )
        elif rule == "not_numbers":
            cell = profile.example[column]
            is_infinite = cell.strip(" +-").lower() in ("inf", "infinity")
            yield (
                "infinity" if is_infinite else f"text among numbers: {cell!r}",
                profile.broken[column],
                profile.first_broken[column],
                "Correct the cells, name words that mean a gap in input.missing_values, or set "
                "rows aside with validation.quarantine. In training, input.keep carries a column."
                + (
                    " If row 1 holds units, set input.header_rows."
                    if not profile.first_broken[column]
                    else ""
                ),
            )
        elif rule == "gone_empty":
            yield "column has gone empty", profile.rows, 0, ""
        elif rule == "often_missing":
            problem = f"{facts['missing_share'][column]:.0%} missing, far more than in training"
            yield problem, profile.gaps.count[column], profile.gaps.first_row[column], ""
        elif rule == "ends_in_total":
            advice = "Delete the row of totals: it is not a sample."
            yield "the last row is the total of the others", 1, profile.rows - 1, advice
        else:
            code = f"{codes.value[column]:.10g}"
            yield (
                f"{code} looks like a code for a missing value",
                codes.count[column],
                codes.first_row[column],
                f"If {code} means missing, add it to input.missing_values (--missing={code}). "
                "If it is real, list the column in input.numeric.",
            )


def _out_of_range(
    above: bool, columns: list[int], dataset: Dataset, facts: pd.DataFrame
) -> Iterator[tuple[str, int | None, int | None, str]]:
    bounds = facts["plausible_high" if above else "plausible_low"].to_numpy()[columns]
    found: list[tuple[int | None, int | None]] = [(None, None)] * len(columns)
    if dataset.resident is None or not is_sparse(dataset.resident):
        counts, rows = dataset.map_merge(
            partial(_beyond, bounds, above),
            _merge_beyond,
            "Checking ranges",
            [dataset.features[column] for column in columns],
        )
        found = list(zip(counts, rows, strict=True))
    for bound, (count, row) in zip(bounds, found, strict=True):
        yield f"{'above' if above else 'below'} the plausible {bound:.6g}", count, row, ""


def _beyond(bounds: Array, above: bool, start: int, block: Block) -> tuple[Array, Array]:
    values = dense(block.values)
    beyond = (values > bounds if above else values < bounds) & np.isfinite(values)
    return beyond.sum(axis=0), start + beyond.argmax(axis=0)


def _merge_beyond(first: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    return first[0] + later[0], np.where(first[0], first[1], later[1])
