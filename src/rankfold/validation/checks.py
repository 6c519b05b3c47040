"""Pass, quarantine or reject a dataset."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.config.validation import ValidationSettings
from rankfold.core.model.inputs.schema import DEAD_IN_TIME_ORDER
from rankfold.tables.dataset import Dataset
from rankfold.validation import sensors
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
    dataset: Dataset,
    contract: Contract,
    settings: ValidationSettings | None = None,
    in_time_order: bool = False,
) -> Checked:
    """Check a batch that was opened with `contract.layout`, or raise `Rejected`."""
    settings = settings or ValidationSettings()
    share = settings.max_dead_sensors
    if share is None:
        share = DEAD_IN_TIME_ORDER if in_time_order else 0
    left = sensors.tolerate(
        dataset, contract.without(dataset.withheld), share, strays=not settings.quarantine
    )
    checked = _check(left.dataset, left.contract, settings, left.problems, left.dead)
    return replace(checked, contract=contract)


def _check(
    dataset: Dataset,
    stored: Contract | None,
    settings: ValidationSettings,
    known: tuple[Problem, ...] = (),
    dead: tuple[str, ...] = (),
) -> Checked:
    inherited = stored.expectations if stored else ()
    expectations = (*inherited, *(each for each in settings.expectations if each not in inherited))
    excused = (*dead, *dataset.withheld, *filter(None, [dataset.layout.target]))
    failures = row_failures(dataset, expectations, excused)
    bad = bad_rows(dataset, failures) if settings.quarantine else np.empty(0, int)
    read, quarantined = dataset.rows + len(dataset.ragged), len(bad) + len(dataset.ragged)
    too_many = quarantined > settings.max_quarantined * read
    set_aside = bool(len(bad)) and not too_many

    good = dataset.without(bad) if set_aside else dataset
    contract = stored or Contract.of(good, expectations)
    problems = column_problems(good, contract, training=stored is None)
    problems += [
        each.problem
        for each in (row_failures(good, expectations, excused) if set_aside else failures)
    ]
    if set_aside:
        problems = [_renumbered(problem, good) for problem in problems]
    if too_many:
        problem = f"more than {settings.max_quarantined:.0%} of the rows are bad"
        advice = "That is too many to quarantine: see validation.max_quarantined."
        first_row = int(bad[0]) + 1 if len(bad) else None
        problems.insert(0, Problem("(table)", problem, quarantined, first_row, True, advice))
    result = Result(read, (*known, *problems), dead_sensors=dead)
    if not result.passed:
        raise Rejected(dataset.name, result)
    if settings.quarantine:
        write_quarantine(dataset, bad, failures, settings.quarantine)
        good = replace(good, protected=(*good.protected, settings.quarantine))
    return Checked(good, contract, replace(result, quarantined=quarantined))


def _renumbered(problem: Problem, dataset: Dataset) -> Problem:
    if problem.first_row is None:
        return problem
    return replace(problem, first_row=int(dataset.row_numbers(np.array(problem.first_row - 1))))
