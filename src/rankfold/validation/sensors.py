"""Scoring a batch without the few sensors that gave no numbers."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.model.inputs.schema import most_dead, mostly_words
from rankfold.tables.dataset import Dataset
from rankfold.validation.columns import gone_empty
from rankfold.validation.contract import Contract
from rankfold.validation.result import Problem


@dataclass(frozen=True)
class Tolerated:
    dataset: Dataset
    contract: Contract
    problems: tuple[Problem, ...] = ()
    dead: tuple[str, ...] = ()


def tolerate(dataset: Dataset, contract: Contract, share: float, strays: bool) -> Tolerated:
    """With status words as gaps, and without needing the dead sensors, if those are few enough.

    With `strays`, the odd word in a live sensor's column becomes a gap too.
    """
    profile, features = dataset.profile, np.array(dataset.features, object)
    if not share or dataset.is_sparse:
        return Tolerated(dataset, contract)
    needed = np.array(contract.bounds["may_be_absent"]) == 0
    absent = np.array([name in dataset.absent for name in features])
    wordy = mostly_words(profile.broken, profile.gaps.count, profile.rows)
    dead = needed & (absent | wordy | gone_empty(dataset, contract))
    allowed = most_dead(share, needed)
    if dead.sum() > allowed:
        problem = f"{dead.sum():,} of {needed.sum():,} columns give no numbers"
        advice = f"At most {allowed:,} may: see validation.max_dead_sensors."
        return Tolerated(
            dataset, contract, (Problem("(table)", problem, None, None, True, advice),)
        )
    blanked = wordy | (strays & (profile.broken > 0))
    problems = [
        Problem(
            features[at],
            f"{profile.example[at]!r} was taken for a gap",
            int(profile.broken[at]),
            int(profile.first_broken[at]) + 1,
            rejects=False,
        )
        if blanked[at]
        else Problem(features[at], "has no values; scored without it", None, None, rejects=False)
        for at in np.flatnonzero(dead | blanked)
    ]
    if blanked.any():
        dataset = dataset.with_gaps_for_text(features[blanked].tolist())
    contract = contract.without(set(features[dead]))
    return Tolerated(dataset, contract, tuple(problems), tuple(features[dead]))
