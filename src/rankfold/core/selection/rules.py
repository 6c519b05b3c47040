"""The choice of k: what each rule says, and why the chosen one was taken."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.summarize import Statistics
from rankfold.core.fit.target import Supervision
from rankfold.core.fit.train import SPARE_COMPONENTS, most_components, principal_components
from rankfold.core.model.cells import Array
from rankfold.core.model.projection import ROUNDING
from rankfold.core.model.scaler import Scaler
from rankfold.core.selection.cross_validation import Curve, Predicted, row_errors
from rankfold.core.selection.shared_rank import SharedRank, find_shared_rank
from rankfold.core.selection.supervised import TargetScores, choose_supervised
from rankfold.core.stats.cores import cores_from_blas
from rankfold.core.stats.eigen import Spectrum, solver_for
from rankfold.core.stats.factor_analysis import FIRST_COUNT, MOST_FACTORS, correlation_weights
from rankfold.core.stats.sketching import sketch
from rankfold.errors import ConfigError

CLOSE = 0.05
"""The share of a held-out row's variance that may be lost, as in the customary 95% rule."""
_KEPT = 0.8
"""A column that no other predicts keeps at least this share of its variance."""
_MOSTLY = 0.5
"""Columns that share less than this are mostly their own, and that is no noise to drop."""
_MOST_IF_HUGE = 100
"""For a table too large to decompose whole: the customary size of a latent semantic space."""
_SHOWN_SHARES = (0.8, 0.9, 0.95, 0.99)
"""The shares of variance that other tools are usually asked for."""
_BARELY = 0.2
"""A column with less of its variance kept is named, since features say little about it."""
_TRACY_WIDOM_95 = 0.98
"""The 95th percentile of that law, for real matrices."""


@dataclass(frozen=True)
class Choice:
    k: int
    reason: str
    curve: Curve | None = None
    """The one that chose k, if that is not the shared rank's."""


@dataclass(frozen=True)
class Evidence:
    """What the rules read. Each is a function of it, and gives None if it lacks components."""

    statistics: Statistics
    shared: SharedRank
    spectrum: Spectrum


Rule = Callable[[Evidence], Choice | None]


@dataclass(frozen=True)
class Selection:
    k: int
    reason: str
    has_structure: bool
    """False where the columns share nothing, so that no reduction is justified."""
    rules: dict[str, int | None]
    """Each rule's k; None where it lies past the components that were computed."""
    error: Array = field(repr=False)
    """The curve that chose k: see `Curve`, whose fields these four are."""
    error_se: Array = field(repr=False)
    predicted: Predicted = "cells"
    goal: float | None = None
    represented: Array = field(default_factory=lambda: np.empty(0), repr=False)
    """Per column: the share of its variance that the k features keep."""
    barely_represented: tuple[str, ...] = ()
    target: TargetScores | None = None

    @property
    def shared(self) -> int | None:
        """How many components the columns share."""
        return self.rules["shared"]

    def representing(self, kept: Array, variances: Array, scaler: Scaler) -> "Selection":
        """Given how much of each scaled column's variance the features keep."""
        whole = np.maximum(scaler.by_column(variances), np.finfo(float).tiny)
        shares = np.minimum(scaler.by_column(kept) / whole, 1)
        barely = (scaler.columns[at] for at in np.flatnonzero(scaler.used & (shares < _BARELY)))
        return replace(self, represented=shares, barely_represented=tuple(barely))

    def __str__(self) -> str:
        rules = ", ".join(f"{rule} {'-' if k is None else k}" for rule, k in self.rules.items())
        return f"{self.reason}\nThe rules side by side: {rules}."


@dataclass(frozen=True)
class Chosen:
    """A selection, with what was found on the way to it and the fit goes on from."""

    selection: Selection
    spectrum: Spectrum
    """The principal components: k and a few more."""
    supervision: Supervision | None = None


@cores_from_blas()
def choose_k(statistics: Statistics, options: FitOptions) -> Chosen:
    if not statistics.labelled:
        return _unsupervised(statistics, options)
    by_target = options.n_components == "cv" and not options.min_variance
    plain = _unsupervised(
        statistics, replace(options, n_components="shared") if by_target else options
    )
    selection, asked = plain.selection, None if by_target else plain.selection.k
    found = choose_supervised(statistics, plain.spectrum, asked)
    if by_target:
        k = min(found.k, options.max_components or found.k)
        reason = found.reason if k == found.k else "max_components allows no more"
        rules = selection.rules | {"cv": found.k}
        selection = replace(selection, k=k, reason=f"k = {k}: {reason}.", rules=rules)
    error, error_se = found.curve.error, found.curve.standard_error
    selection = replace(
        selection,
        error=error,
        error_se=error_se,
        predicted="target",
        goal=None,
        target=found.scores,
    )
    return Chosen(selection, plain.spectrum, found.supervision)


def _unsupervised(statistics: Statistics, options: FitOptions) -> Chosen:
    asked, most = options.n_components, most_components(statistics)
    shared = find_shared_rank(statistics, most if asked == "shared" else MOST_FACTORS)
    rule = _rule(asked)
    stops = asked == "shared" or (asked == "cv" and _stops_at_shared_rank(statistics, shared))
    count, exact = max(FIRST_COUNT, shared.k + SPARE_COMPONENTS), 0
    if stops and shared.k and not options.min_variance:
        exact = shared.k
    elif isinstance(asked, int):
        count = max(count, asked + SPARE_COMPONENTS)
    elif asked in ("cv", "shared", "all"):
        count = most if asked == "all" or not _is_huge(statistics) else max(count, _MOST_IF_HUGE)
    while True:
        evidence = Evidence(statistics, shared, principal_components(statistics, count, exact))
        if choice := _bounded(evidence, rule(evidence), options):
            break
        if count >= most:
            raise ConfigError(
                f"n_components={asked} or min_variance needs more than {most} components, which is "
                f"as far as a search goes with {statistics.shape[1]:,} columns. Give a count."
            )
        count = min(2 * count, most)

    said = {name: each(evidence) for name, each in _RULES.items() if name != "all"}
    rules = {name: each.k if each else None for name, each in said.items()}
    if not shared.is_complete:
        rules["shared"] = None
    curve = choice.curve or shared.curve
    selection = Selection(
        k=choice.k,
        reason=f"k = {choice.k}: {choice.reason}.",
        has_structure=shared.k > 0,
        rules=rules | ({} if shared.k else {"shared": 0}),
        error=curve.error,
        error_se=curve.standard_error,
        predicted=curve.predicted,
        goal=curve.goal,
    )
    if evidence.spectrum.vectors.shape[1] < choice.k:
        return Chosen(selection, principal_components(statistics, choice.k + SPARE_COMPONENTS))
    return Chosen(selection, evidence.spectrum)


def _cross_validated(evidence: Evidence) -> Choice | None:
    statistics, shared, spectrum = evidence.statistics, evidence.shared, evidence.spectrum
    if not shared.k:
        return _shared(evidence)
    if _stops_at_shared_rank(statistics, shared):
        return Choice(shared.k, "the columns share that many components, and the rest is noise")
    errors = row_errors(_all_eigenvalues(evidence), statistics.shape[0])
    # With fewer rows than columns, part of a new row lies outside every component.
    goal = errors[-1] + CLOSE * (1 - errors[-1])
    curve = Curve("rows", errors[: spectrum.rank + 1], np.zeros(spectrum.rank + 1), goal)
    close, computed = int(np.argmax(errors <= goal)), min(spectrum.vectors.shape[1], spectrum.rank)
    # Eigenvalues that were not computed count as noise, which they are not if more may be shared.
    if close > computed or (_is_huge(statistics) and not shared.is_complete):
        reason = "the columns hold more than that, but a table this large gets no more"
        return Choice(computed, reason, curve) if computed >= _MOST_IF_HUGE else None
    needed, column = _for_uncorrelated_columns(evidence, computed)
    # Such a column is a component of its own, which comes before any weaker shared one.
    if needed:
        needed = min(max(needed, shared.k + int(shared.uncorrelated.sum())), computed)
    if needed > max(close, shared.k):
        return Choice(needed, f"fewer would lose {column!r}, which no other column predicts", curve)
    if shared.k >= close:
        return Choice(shared.k, "the columns share that many components, and little else is left")
    aside = f", though the columns share only {shared.k}" if shared.is_complete else ""
    reason = f"fewer would lose over {goal:.0%} of the variance of new rows"
    return Choice(close, reason + aside, curve)


def _stops_at_shared_rank(statistics: Statistics, shared: SharedRank) -> bool:
    if not (shared.k and shared.leaves_noise) or len(statistics.scaler.levels):
        return False
    # In a huge table no affordable k would keep the columns that stand alone.
    return _is_huge(statistics) or (shared.share >= _MOSTLY and not shared.uncorrelated.any())


def _is_huge(statistics: Statistics) -> bool:
    return solver_for(statistics.folds.total) == "randomized"


def _for_uncorrelated_columns(evidence: Evidence, computed: int) -> tuple[int, str]:
    """The least k that keeps each of them, and the column that needs it."""
    scaler, spectrum = evidence.statistics.scaler, evidence.spectrum
    columns = np.unique(scaler.source[evidence.shared.uncorrelated])
    if not len(columns):
        return 0, ""
    own = np.flatnonzero(np.isin(scaler.source, columns))
    own = own[np.argsort(scaler.source[own], kind="stable")]
    parts = np.square(spectrum.vectors[own, :computed]) * spectrum.values[:computed]
    kept = np.add.reduceat(parts, scaler.source[own].searchsorted(columns)).T.cumsum(axis=0)
    enough = kept >= _KEPT * scaler.by_column(evidence.statistics.variances)[columns]
    needed = np.where(enough[-1], enough.argmax(axis=0) + 1, computed)
    return int(needed.max()), scaler.columns[columns[needed.argmax()]]


def _shared(evidence: Evidence) -> Choice | None:
    if k := evidence.shared.k:
        return Choice(k, "more would not predict held-out cells better")
    reason = "the columns share no structure that held-out rows confirm, so"
    if _is_huge(evidence.statistics):
        k = min(_MOST_IF_HUGE, evidence.spectrum.vectors.shape[1])
        return Choice(k, f"{reason} no k is better than another")
    every = _all(evidence)
    return every and Choice(every.k, f"{reason} no reduction is justified and all are kept")


def _all(evidence: Evidence) -> Choice | None:
    spectrum = evidence.spectrum
    if spectrum.rank == len(spectrum.values) < min(evidence.statistics.shape) - 1:
        return None
    return Choice(spectrum.rank, "every component is kept")


def _kaiser(evidence: Evidence) -> Choice | None:
    values = evidence.spectrum.values
    above = values > evidence.statistics.variances.mean() * (1 + np.sqrt(ROUNDING))
    if above.all() and len(values) < min(evidence.statistics.shape):
        return None
    reason = "Kaiser's rule keeps the components whose variance is above the average"
    return Choice(int(above.sum()), reason)


def _elbow(evidence: Evidence) -> Choice:
    """Components before the point of the scree curve that lies furthest below its chord."""
    values = evidence.spectrum.values[: evidence.spectrum.rank]
    chord = np.linspace(values[0], values[-1], len(values))
    return Choice(max(1, int(np.argmax(chord - values))), "the scree curve bends there")


def _parallel(evidence: Evidence) -> Choice | None:
    """Horn's parallel analysis, with Johnstone's approximation in place of shuffling."""
    statistics, values = evidence.statistics, evidence.statistics.correlations.values
    effective, total = statistics.effective, statistics.folds.total
    columns, paired = statistics.shape[1], total.rows * statistics.observed.mean() ** 2
    slowness = np.sqrt(np.mean(effective.autocorrelation**2))
    of_products, of_means = effective.inflation(np.array([slowness**2, slowness]))
    rows = max(paired / of_products, 2)
    a, b = np.sqrt(rows - 1.5), np.sqrt(columns - 0.5)
    edge = (a + b) * (a + b + _TRACY_WIDOM_95 * np.cbrt(1 / a + 1 / b)) / (rows - 1)
    # Among many slow columns, the slowest swing is a direction that all of them seem to share.
    edge += columns * (of_means - of_products) / paired
    if values[-1] > edge and len(values) < min(statistics.shape):
        return None
    reason = "parallel analysis keeps the components that unrelated columns would not reach"
    return Choice(int(np.count_nonzero(values > edge)), reason)


def _parallel_further(evidence: Evidence) -> Choice | None:
    """With as many components of the correlations as there are principal ones."""
    statistics, total = evidence.statistics, evidence.statistics.folds.total
    count = evidence.spectrum.vectors.shape[1]
    correlations = sketch(total, correlation_weights(total), count, statistics.seed)
    return _parallel(replace(evidence, statistics=replace(statistics, correlations=correlations)))


def _share(share: float, evidence: Evidence) -> Choice | None:
    spectrum, reason = evidence.spectrum, f"that many keep {100 * share:g}% of the variance"
    wanted = share * evidence.statistics.variances.sum() * (1 - 10 * ROUNDING)
    if (reached := np.cumsum(spectrum.values) >= wanted).any():
        return Choice(int(reached.argmax()) + 1, reason)
    # The variance that estimated gaps hide belongs to no component of a wide table.
    return Choice(spectrum.rank, reason) if spectrum.rank < len(spectrum.values) else None


_RULES: dict[str, Rule] = {
    "cv": _cross_validated,
    "shared": _shared,
    "all": _all,
    "kaiser": _kaiser,
    "elbow": _elbow,
    "parallel": _parallel,
} | {f"{share:.0%}": partial(_share, share) for share in _SHOWN_SHARES}


def _rule(asked: str | float) -> Rule:
    if isinstance(asked, str):
        return _parallel_further if asked == "parallel" else _RULES[asked]
    if asked < 1:
        return partial(_share, asked)
    return lambda _: Choice(int(asked), "that count was asked for")


def _bounded(evidence: Evidence, choice: Choice | None, options: FitOptions) -> Choice | None:
    least = _share(options.min_variance or 0, evidence)
    if not choice or not least:
        return None
    if not choice.k:
        choice = Choice(1, f"{options.n_components} finds none, and one is the least")
    if least.k > choice.k:
        share = f"{100 * (options.min_variance or 0):g}%"
        choice = Choice(least.k, f"the rule gives {choice.k}, but min_variance asks for {share}")
    if options.max_components and choice.k > options.max_components:
        reason = f"{choice.k} would be kept, but max_components allows no more"
        choice = Choice(options.max_components, reason, choice.curve)
    rows, columns = evidence.statistics.shape
    if choice.k > min(rows, columns):
        raise ConfigError(
            f"n_components={choice.k} is more than the table has: it has {rows:,} usable rows "
            f"and {columns:,} columns that vary. Ask for at most {min(rows, columns):,}."
        )
    return choice


def _all_eigenvalues(evidence: Evidence) -> Array:
    statistics = evidence.statistics
    return evidence.spectrum.completed(statistics.variances.sum(), min(statistics.shape))
