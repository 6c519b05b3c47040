"""Holds a dataset's profile to a contract, and words what Great Expectations finds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from rankfold.core.model.cells import Array
from rankfold.core.model.inputs import names, numerals
from rankfold.core.model.inputs.roles import Reason
from rankfold.errors import RankfoldError
from rankfold.tables.dataset import Dataset
from rankfold.validation import cells, runner
from rankfold.validation.cells import SuspectCodes
from rankfold.validation.contract import Contract
from rankfold.validation.result import SHOWN, Problem

_TELLING_ROWS = 20
"""Fewer rows say little about a share."""
_FILLING_ROWS, _FILLING_SHARE = 3, 0.005
"""A code in fewer rows than either is a stray value, which the fit clips."""
_IF_DEAD = "To score without a few such columns, set validation.max_dead_sensors."


class _Wording(NamedTuple):
    problem: str
    cells: int | None = None
    first_row: int | None = None
    """From 0."""
    advice: str = ""


def column_problems(dataset: Dataset, contract: Contract, training: bool) -> list[Problem]:
    """The entries of a list column are reported together, under the column's name."""
    facts = _ColumnFacts.of(dataset, contract, training)
    failed: dict[str, tuple[list[int], bool]] = {}
    for result in runner.run(list(contract.rules), facts.table):
        if reason := runner.failure_of(result):
            raise RankfoldError(f"The model's contract could not be checked: {reason}")
        config = result.expectation_config
        failed[config.meta["rule"]] = (
            result.result["unexpected_index_list"],
            config.severity == "critical",
        )
    problems, sources = [], dataset.inputs.sources
    for rule in (each["meta"]["rule"] for each in contract.rules):
        if rule in failed:
            columns, rejects = failed[rule]
            columns = sorted({sources[column]: column for column in reversed(columns)}.values())
            for column, found in zip(columns, facts.worded(rule, columns), strict=True):
                first_row = None if found.first_row is None else int(found.first_row) + 1
                count = None if found.cells is None else int(found.cells)
                problems.append(
                    Problem(sources[column], found.problem, count, first_row, rejects, found.advice)
                )
    return problems


def gone_empty(dataset: Dataset, contract: Contract) -> Array:
    """The features without any value, for longer than their longest gap in training."""
    profile = dataset.profile
    is_empty = profile.gaps.count == profile.rows
    return is_empty & (profile.rows > np.array(contract.bounds["longest_gap"]))


@dataclass(frozen=True)
class _ColumnFacts:
    dataset: Dataset
    table: pd.DataFrame
    """What the contract's suite is about: a row for each feature."""
    codes: SuspectCodes
    unknown: tuple[Array, Array]
    training: bool

    @classmethod
    def of(cls, dataset: Dataset, contract: Contract, training: bool) -> "_ColumnFacts":
        profile, bounds, inputs = dataset.profile, contract.bounds, dataset.inputs
        exempt = {*contract.layout.vouched, *inputs.levels, *inputs.lengths}
        codes = SuspectCodes.of(profile, np.array([name in exempt for name in inputs.sources]))
        unknown = cells.unknown_levels(dataset)
        absent = np.array([name in dataset.absent for name in dataset.features])
        needed = ~absent & (np.array(bounds["may_be_absent"]) == 0)
        # In a batch a code raises alarms, as it should. In training it would shape the model.
        filled = codes.count >= max(_FILLING_ROWS, _FILLING_SHARE * profile.rows)
        filled &= training & ~codes.may_be_real
        telling = needed & ~gone_empty(dataset, contract) & (profile.rows >= _TELLING_ROWS)
        unusual = (codes.value < bounds["plausible_low"]) | (codes.value > bounds["plausible_high"])
        facts = {
            "absent": absent.astype(int),
            "not_numbers": profile.broken,
            "rows_if_empty": profile.rows * ((profile.gaps.count == profile.rows) & needed),
            "ends_in_total": cells.ends_in_total(profile).astype(int),
            "filled_by_code": codes.count * filled,
            "holds_code": codes.count * ~filled * (training | unusual),
            "missing_share": profile.gaps.count / profile.rows * telling,
            "unknown_share": unknown[0] / profile.rows * (telling | _all_were_known(contract)),
            "low": profile.low,
            "high": profile.high,
        }
        return cls(dataset, pd.DataFrame({**facts, **bounds}), codes, unknown, training)

    def worded(self, rule: str, columns: list[int]) -> Iterator[_Wording]:
        if rule in ("too_low", "too_high"):
            return self._out_of_range(rule == "too_high", columns)
        # Looking for a similar name is slow, and only the first problems are shown.
        return (self._word(rule, column, order < SHOWN) for order, column in enumerate(columns))

    def _word(self, rule: str, column: int, is_shown: bool) -> _Wording:
        profile = self.dataset.profile
        match rule:
            case "absent":
                new = (name for name, why in self.dataset.reasons.items() if why is Reason.NEW)
                hint = (
                    names.suggestion(self.dataset.inputs.sources[column], new) if is_shown else ""
                )
                advice = f"A batch needs every column that the model uses. {_IF_DEAD}"
                return _Wording(f"column is missing{hint}", advice=advice)
            case "not_numbers":
                problem, advice = self._not_a_number(column)
                return _Wording(
                    problem, profile.broken[column], profile.first_broken[column], advice
                )
            case "gone_empty":
                return _Wording("column has gone empty", profile.rows, 0, _IF_DEAD)
            case "often_missing":
                problem = (
                    f"{self.table['missing_share'][column]:.0%} missing, far more than in training"
                )
                return _Wording(problem, profile.gaps.count[column], profile.gaps.first_row[column])
            case "unknown_levels":
                problem = "levels that training had seldom or never"
                return _Wording(problem, self.unknown[0][column], self.unknown[1][column])
            case "ends_in_total":
                advice = "Delete the row of totals: it is not a sample."
                return _Wording(
                    "the last row is the total of the others", 1, profile.rows - 1, advice
                )
        code = f"{self.codes.value[column]:.10g}"
        return _Wording(
            f"{code} may be a code for a missing value"
            if self.codes.may_be_real[column]
            else f"{code} looks like a code for a missing value",
            self.codes.count[column],
            self.codes.first_row[column],
            f"If {code} means missing, add it to input.missing_values (--missing={code}). "
            "If it is real, list the column in input.numeric.",
        )

    def _not_a_number(self, column: int) -> tuple[str, str]:
        profile, inputs = self.dataset.profile, self.dataset.inputs
        cell, aside = profile.example[column], "set the rows aside with --quarantine FILE"
        if length := inputs.lengths.get(inputs.sources[column]):
            return f"no list of {length:,} finite numbers", f"Correct the cells, or {aside}."
        if numerals.is_ambiguous(cell):
            return (
                f"the decimal separator changes: {cell!r}",
                "Write each column with one decimal separator. If these separate thousands, "
                "set input.decimal to the decimal one.",
            )
        advice = f"Correct the cells, name words that mean a gap with --missing, or {aside}."
        if self.training:
            advice += " If the column is no amount, use --keep or --category."
        if not profile.first_broken[column]:
            advice += " If row 1 holds units, set input.header_rows."
        is_infinite = cell.strip(" +-").lower() in ("inf", "infinity")
        return "infinity" if is_infinite else f"text among numbers: {cell!r}", advice

    def _out_of_range(self, above: bool, columns: list[int]) -> Iterator[_Wording]:
        dataset = self.dataset
        bounds = self.table["plausible_high" if above else "plausible_low"].to_numpy()[columns]
        found: list[tuple[int | None, int | None]] = [(None, None)] * len(columns)
        if not dataset.is_sparse:
            found = list(zip(*cells.beyond(dataset, np.array(columns), bounds, above), strict=True))
        for bound, (count, row) in zip(bounds, found, strict=True):
            side, end = ("above", "most") if above else ("below", "least")
            problem = f"{side} {bound:.6g}, the {end} that training makes plausible"
            yield _Wording(problem, count, row)


def _all_were_known(contract: Contract) -> Array:
    """Where training had no rare level, one unseen level is news in a batch of any size."""
    return np.asarray(np.equal(contract.bounds.get("greatest_unknown_share", 0), 0))
