"""How many components the columns share, judged on their correlations."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit.summarize import Measured
from rankfold.core.model.cells import Array
from rankfold.core.selection.correlated import copied_columns, linked_columns
from rankfold.core.selection.cross_validation import Curves, cross_validate, standard_error
from rankfold.core.stats.eigen import SMALL, decompose, sketch
from rankfold.core.stats.factor_analysis import FIRST_COUNT, correlation_weights

_VECTOR_CELLS = 6_400_000
_TRACY_WIDOM_95 = 0.98


@dataclass(frozen=True)
class Structure:
    curves: Curves
    by_error: int
    """The k that the held-out error curve gives."""
    parallel: int | None
    """Eigenvalues above the largest that unrelated columns would give; None if all seen are."""
    confirmed: int
    """Leading components that held-out rows confirm."""
    without_loners: int = 0
    """The k needed for what shows once columns that share nothing are set aside."""

    @property
    def k(self) -> int:
        return max(self.by_error, self.confirmed, self.without_loners)


def most_components(rows: float, columns: int) -> int:
    """How far a search goes. It is the full range unless the vectors alone would be huge."""
    return int(min(columns, rows - 1, max(64, _VECTOR_CELLS // columns)))


def find_structure(measured: Measured) -> Structure:
    whole, depth = measured.folds.whole, measured.correlations[1]
    weights = correlation_weights(whole)
    originals = np.unique(copied_columns(whole, weights), return_index=True)[1]
    found = _among(measured, weights, depth)
    if len(originals) == len(weights):
        return found
    # Through its copy a held-out cell would predict itself, so each column counts only once.
    once = np.zeros(len(weights))
    once[originals] = weights[originals]
    distinct = _among(measured, once, 0)
    chosen = distinct if distinct.k else found
    curves = replace(chosen.curves, gaussians=found.curves.gaussians)
    return replace(chosen, curves=curves)


def _among(measured: Measured, weights: Array, depth: int) -> Structure:
    """The structure among the columns that have weight."""
    linked = linked_columns(measured, weights)
    loners = 0 if linked is None else int(np.count_nonzero(weights) - linked.sum())
    # Among many loners a chance component now and then passes the held-out test alone.
    found, _ = _search(measured, weights, depth, strict=loners > 0)
    if linked is None or not loners:
        return found
    if linked.sum() < 2:
        # Folds cannot fully part rows that resemble each other, so they do not decide alone.
        return found if found.parallel != 0 else replace(found, by_error=0, confirmed=0)
    among_linked, values = _search(measured, weights * linked, 0, strict=False)
    k = among_linked.k
    # A loner is a component of its own, with eigenvalue 1, and comes before any weaker one.
    stronger = int(np.count_nonzero(values[:k] >= 1))
    if stronger < k:
        k = k + loners if loners <= linked.sum() else stronger
    return replace(found, without_loners=k)


def parallel_count(measured: Measured) -> int:
    """Parallel analysis alone, searched as far as it needs."""
    whole = measured.folds.whole
    weights = correlation_weights(whole)
    most = most_components(whole.rows, len(weights))
    values = decompose(whole, weights, most, measured.seed).values
    return int(np.count_nonzero(values > _noise_edge(measured, int(np.count_nonzero(weights)))))


def _search(
    measured: Measured, weights: Array, depth: int, *, strict: bool
) -> tuple[Structure, Array]:
    folds, active = measured.folds, int(np.count_nonzero(weights))
    most = max(1, min(most_components(folds.whole.rows, len(weights)), active - 1))
    spectrum, usual_depth = measured.correlations
    count = most if len(weights) <= SMALL else min(most, max(FIRST_COUNT, usual_depth * 5 // 4))
    edge = _noise_edge(measured, active)
    while True:
        curves = cross_validate(measured, weights, count, depth)
        if not depth or len(spectrum.values) < count:
            spectrum = sketch(folds.whole, weights, count, measured.seed)
        above = spectrum.values > edge
        confirmed = _confirmed(measured, curves, above, strict)
        reach = max(curves.best(), confirmed)
        if reach <= 0.8 * count or count == most:
            parallel = None if above.all() and len(above) < most else int(above.sum())
            return Structure(curves, curves.simplest(), parallel, confirmed), spectrum.values
        count = min(2 * count, most)


def _noise_edge(measured: Measured, columns: int) -> float:
    """The 95th percentile of the largest correlation eigenvalue of unrelated columns.

    It is what shuffling the columns estimates, here from Johnstone's (2001) approximation.
    """
    redundancy = measured.redundancy
    likeness = np.sqrt(np.mean(redundancy.likeness**2))
    of_products, of_means = redundancy.inflation(np.array([likeness**2, likeness]))
    paired = measured.folds.whole.rows * measured.observed_share.mean() ** 2
    rows = max(paired / of_products, 2)
    a, b = np.sqrt(rows - 1.5), np.sqrt(max(columns, 1) - 0.5)
    edge = (a + b) * (a + b + _TRACY_WIDOM_95 * np.cbrt(1 / a + 1 / b)) / (rows - 1)
    # Among many slow columns, the slowest swing is a direction that all of them seem to share.
    return float(edge + columns * (of_means - of_products) / paired)


def _confirmed(measured: Measured, curves: Curves, above_edge: Array, strict: bool) -> int:
    redundancy = measured.redundancy
    paired = measured.observed_share.mean() ** 2
    # Estimated gaps and copied rows carry what was learned into the held-out rows.
    leaked = 1 - paired * (1 - redundancy.leaked)
    gains = curves.gains - leaked * np.maximum(curves.fitted_gains, 0)
    least_error = np.sqrt(2 / (measured.folds.whole.rows * redundancy.distinct))
    evidence = gains.mean(axis=0) / np.maximum(standard_error(gains), least_error)
    holds = above_edge[: len(evidence)] & (evidence > 1)
    holds |= evidence > (5 if strict else 3)
    return int(np.argmin(np.append(holds, False)))
