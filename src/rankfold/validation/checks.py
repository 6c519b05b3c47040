"""Pass, quarantine or reject a dataset."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.config.validation import ValidationSettings
from rankfold.core.model.cells import Array
from rankfold.tables.dataset import Dataset
from rankfold.validation.columns import column_problems
from rankfold.validation.contract import Contract
from rankfold.validation.quarantine import bad_rows, write_quarantine
from rankfold.validation.result import Problem, Rejected, Result
from rankfold.validation.rows import row_failures


@dataclass(frozen=True)
class Checked:
    dataset: Dataset
    """Without any quarantined rows."""
    contract: Contract
    result: Result


def check_training(dataset: Dataset, settings: ValidationSettings | None = None) -> Checked:
    """Check a training table and derive its contract, or raise `Rejected`."""
    return _check(dataset, None, settings or ValidationSettings())


def check_batch(
    dataset: Dataset, contract: Contract, settings: ValidationSettings | None = None
) -> Checked:
    """Check a batch that was opened with `contract.layout`, or raise `Rejected`."""
    return _check(dataset, contract, settings or ValidationSettings())


def _check(dataset: Dataset, stored: Contract | None, settings: ValidationSettings) -> Checked:
    inherited = stored.expectations if stored else ()
    expectations = (*inherited, *(each for each in settings.expectations if each not in inherited))
    failures = row_failures(dataset, expectations)
    bad = bad_rows(dataset, failures) if settings.quarantine else np.empty(0, int)
    too_many = len(bad) > settings.max_quarantined * dataset.rows
    set_aside = bool(len(bad)) and not too_many

    good = dataset.without(bad) if set_aside else dataset
    contract = stored or Contract.of(good, expectations)
    problems = column_problems(good, contract, training=stored is None)
    problems += [
        each.problem for each in (row_failures(good, expectations) if set_aside else failures)
    ]
    if set_aside:
        problems = [_renumbered(problem, bad) for problem in problems]
    if too_many:
        problem = f"more than {settings.max_quarantined:.0%} of the rows are bad"
        advice = "That is too many to quarantine: see validation.max_quarantined."
        problems.insert(0, Problem("(table)", problem, len(bad), int(bad[0]) + 1, True, advice))
    result = Result(dataset.rows, tuple(problems))
    if not result.passed:
        raise Rejected(dataset.name, result)
    if settings.quarantine:
        write_quarantine(dataset, bad, failures, settings.quarantine)
        good = replace(good, protected=(*good.protected, settings.quarantine))
    return Checked(good, contract, replace(result, quarantined=len(bad)))


def _renumbered(problem: Problem, removed: Array) -> Problem:
    """With its row counted as in the source, where the quarantined rows still are."""
    if problem.first_row is None:
        return problem
    above = np.count_nonzero(removed - np.arange(len(removed)) < problem.first_row)
    return replace(problem, first_row=problem.first_row + int(above))
