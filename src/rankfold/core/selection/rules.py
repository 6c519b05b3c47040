"""The choice of k: what each rule says, and why the chosen one was taken."""

from dataclasses import dataclass, field, replace

import numpy as np

from rankfold.core.fit.options import FitOptions
from rankfold.core.model.cells import Array
from rankfold.core.scaling import Scaled
from rankfold.core.selection.cross_validation import standard_error
from rankfold.core.selection.shared_rank import Structure, most_components, parallel_count
from rankfold.core.stats.eigen import Spectrum, solver_for
from rankfold.core.stats.factor_analysis import FIRST_COUNT, correlation_weights, factors_of
from rankfold.errors import ConfigError

SPARE_COMPONENTS = 10
"""Computed beyond k, to show what was dropped and to give updates room."""
_SHOWN_SHARES = (0.8, 0.9, 0.95, 0.99)
_BARELY = 0.2
_PREDICTABLE = 0.4
_DERIVED = 0.99
_KEPT = 0.75
_RULE_REASONS = {
    "kaiser": "Kaiser's rule keeps the components whose variance is above the average",
    "elbow": "the scree curve bends there",
    "parallel": "parallel analysis keeps the components that unrelated columns would not reach",
}


@dataclass(frozen=True)
class Selection:
    k: int
    reason: str
    has_structure: bool
    """False where the columns share nothing, so that no reduction is justified."""
    rules: dict[str, int | None]
    """Each rule's k; None where it lies past the components that were computed."""
    error: Array = field(repr=False)
    """Held-out error for k = 0, 1, ..., as a share of the error of guessing the mean."""
    error_se: Array = field(repr=False)
    represented: Array = field(repr=False)
    """Per column: the share of its variance that the k components keep."""
    barely_represented: tuple[str, ...]

    def __str__(self) -> str:
        rules = ", ".join(f"{rule} {'-' if k is None else k}" for rule, k in self.rules.items())
        return f"{self.reason}\nThe rules side by side: {rules}."


def choose_k(scaled: Scaled, options: FitOptions) -> Selection:
    structure = scaled.structure
    cv, cv_reason = _cross_validated(scaled, structure)
    spectrum, total = scaled.spectrum(_first_count(scaled, cv)), scaled.variances.sum()
    rules = {
        "cv": cv,
        "kaiser": _kaiser(spectrum, scaled),
        "elbow": _elbow(spectrum.values[: spectrum.rank]),
        "parallel": structure.parallel,
    } | {f"{share:.0%}": _reaching(spectrum, total, share) for share in _SHOWN_SHARES}

    rule = options.n_components
    if rule == "cv":
        k, reason = cv, cv_reason
    elif isinstance(rule, str):
        found = rules[rule]
        if found is None:
            found = rules[rule] = (
                parallel_count(scaled.measured)
                if rule == "parallel"
                else _search(scaled, rule, None)
            )
        k = max(1, found)
        reason = _RULE_REASONS[rule] if found else f"{rule} finds none, and one is the least"
    elif rule < 1:
        k = _search(scaled, f"n_components={rule}", rule)
        reason = f"that many keep {100 * rule:g}% of the variance"
    else:
        k, reason = int(rule), "that count was asked for"
    k, reason = _bounded(scaled, options, k, reason)

    errors = structure.curves.errors / structure.curves.errors[:, 0].mean()
    selection = Selection(
        k=k,
        reason=f"k = {k}: {reason}.",
        has_structure=structure.k > 0,
        rules=rules,
        error=errors.mean(axis=0),
        error_se=standard_error(errors),
        represented=np.empty(0),
        barely_represented=(),
    )
    return with_representation(selection, scaled)


def with_representation(selection: Selection, scaled: Scaled) -> Selection:
    """The selection, with how well its k components represent each column of `scaled`."""
    k, units = selection.k, scaled.survey.units
    spectrum = scaled.spectrum(k)
    kept = np.square(spectrum.vectors[:, :k]) @ spectrum.values[:k]
    shares = np.zeros(len(units.columns))
    shares[units.used] = np.minimum(kept / np.maximum(scaled.variances, np.finfo(float).tiny), 1)
    barely = tuple(units.columns[at] for at in np.flatnonzero(units.used & (shares < _BARELY)))
    return replace(selection, represented=shares, barely_represented=barely)


def _shape(scaled: Scaled) -> tuple[int, int]:
    return round(scaled.measured.folds.whole.rows), len(scaled.scale)


def _first_count(scaled: Scaled, k: int) -> int:
    return min(max(k + SPARE_COMPONENTS, FIRST_COUNT), *_shape(scaled))


def _cross_validated(scaled: Scaled, structure: Structure) -> tuple[int, str]:
    if structure.k == 0:
        reason = "the columns share no structure that held-out rows confirm, so "
        most = most_components(*_shape(scaled))
        if solver_for(scaled.measured.folds.whole) == "randomized":
            most = min(most, FIRST_COUNT)
        rank = scaled.spectrum(_first_count(scaled, most)).rank
        if rank <= most < _shape(scaled)[1] or most == _shape(scaled)[1]:
            return rank, reason + "no reduction is justified and every component is kept"
        return most, reason + "no k is better than another; these are as many as were computed"
    k, reason = structure.by_error, "more would not predict held-out cells better"
    curve = f"the error curve alone would stop at {k}, but"
    if structure.k > k:
        k, reason = structure.k, f"{curve} held-out rows confirm weaker shared components"
    needed, column = _for_predictable_columns(scaled)
    if needed > k:
        return needed, f"{curve} fewer would lose what {column!r} shares with the other columns"
    return k, reason


def _for_predictable_columns(scaled: Scaled) -> tuple[int, str]:
    """The least k at which each column keeps most of what the other columns can tell of it."""
    whole, redundancy = scaled.measured.folds.whole, scaled.measured.redundancy
    spectrum, depth = scaled.measured.correlations
    width = len(scaled.scale)
    rows = whole.rows / redundancy.inflation(redundancy.likeness * redundancy.likeness.mean())
    rows *= scaled.measured.observed_share
    if depth < width:
        return 0, ""
    weights = correlation_weights(whole)
    gaussian = factors_of(whole, weights, spectrum, depth).gaussian()
    predictable = 1 - (gaussian.cell_noise * weights) ** 2 * rows / np.maximum(rows - width, 1)
    # Columns that seldom move look predictable whenever a few of their moves coincide.
    judged = (rows > 3 * width) & (weights > 0) & ~scaled.survey.flat
    judged &= (
        predictable < _DERIVED
    )  # a sum or a copy of other columns is arithmetic, not structure
    columns = np.flatnonzero(judged & (predictable > _PREDICTABLE))
    if not len(columns):
        return 0, ""
    principal = scaled.spectrum(width)
    kept = np.cumsum(np.square(principal.vectors[columns]) * principal.values, axis=1)
    needed = 1 + np.argmax(kept >= (predictable * scaled.variances)[columns, None] * _KEPT, axis=1)
    units = scaled.survey.units
    worst = np.flatnonzero(units.used)[columns[needed.argmax()]]
    return min(int(needed.max()), principal.rank), units.columns[worst]


def _is_whole(spectrum: Spectrum, scaled: Scaled) -> bool:
    return len(spectrum.values) >= min(_shape(scaled))


def _kaiser(spectrum: Spectrum, scaled: Scaled) -> int | None:
    above = spectrum.values > scaled.variances.mean() * (1 + 1e-9)
    return None if above.all() and not _is_whole(spectrum, scaled) else int(above.sum())


def _elbow(values: Array) -> int:
    """Components before the point of the scree curve that lies furthest below its chord."""
    return max(1, int(np.argmax(np.linspace(values[0], values[-1], len(values)) - values)))


def _reaching(spectrum: Spectrum, total: float, share: float) -> int | None:
    reached = np.cumsum(spectrum.values) >= share * total * (1 - 1e-12)
    if reached.any():
        return int(reached.argmax()) + 1
    # The variance that estimated gaps hide belongs to no component of a wide table.
    return spectrum.rank if spectrum.rank < len(spectrum.values) else None


def _search(scaled: Scaled, asked: str, share: float | None) -> int:
    """A share of variance, or Kaiser's count, computing further components until it is known."""
    most = most_components(*_shape(scaled))
    count = _first_count(scaled, 1)
    while True:
        spectrum, total = scaled.spectrum(count), scaled.variances.sum()
        k = _reaching(spectrum, total, share) if share else _kaiser(spectrum, scaled)
        if k is not None:
            return k
        if count >= most:
            raise ConfigError(
                f"{asked} needs more than {most} components, which is as far as a search goes "
                f"with {len(scaled.scale):,} columns. Ask for less, or give a count."
            )
        count = min(2 * count, most)


def _bounded(scaled: Scaled, options: FitOptions, k: int, reason: str) -> tuple[int, str]:
    if options.min_variance:
        least = _search(scaled, f"min_variance={options.min_variance}", options.min_variance)
        if least > k:
            share = f"{100 * options.min_variance:g}%"
            k, reason = least, f"the rule gives {k}, but min_variance asks for {share}"
    if options.max_components and k > options.max_components:
        k, reason = options.max_components, f"{k} would be kept, but max_components allows no more"
    rows, columns = _shape(scaled)
    if k > min(rows, columns):
        raise ConfigError(
            f"n_components={k} is more than the table has: it has {rows:,} usable rows "
            f"and {columns:,} columns that vary. Ask for at most {min(rows, columns):,}."
        )
    return k, reason
