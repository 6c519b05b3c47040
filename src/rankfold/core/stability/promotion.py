"""Whether a new model can take the champion's place without surprising anything downstream."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.monitoring.drift import Drift, assess
from rankfold.core.stability import alignment, inheritance
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit
from rankfold.wording import listed

_ROUNDING = 1e-12
"""Two exact reconstructions differ by about this much, which is no rise in the error."""
_ERRORS = 2
"""A rise of fewer standard errors may come from which cells happened to be hidden."""
_LEAST_SHARED_COLUMNS = 0.5
"""With fewer of its columns than this share, a model's features are mostly imputed."""


class PromotionRules(Protocol):
    """The `promotion` section of the settings, which describes each of these."""

    @property
    def automatic(self) -> bool: ...
    @property
    def after_drift(self) -> bool: ...
    @property
    def keep_axes(self) -> bool: ...
    @property
    def min_agreement(self) -> float: ...
    @property
    def max_error_increase(self) -> float: ...


@dataclass(frozen=True)
class Incumbent:
    """A registered version that a new one is compared with."""

    version: int
    fit: Fit


@dataclass(frozen=True)
class Decision:
    """Whether a new version becomes the champion, and how it compares with the one before."""

    promoted: bool
    reason: str
    champion: int | None = None
    agreement: tuple[float, ...] = ()
    error: float | None = None
    champion_error: float | None = None
    min_agreement: float | None = None


def align(new: Fit, champion: Incumbent, sample: Sample, rules: PromotionRules) -> Fit:
    """Give the fit features that can stand in for the champion's. `sample` is of its new rows.

    A retrain keeps the champion's own, as long as they serve. An update is there to move them, so
    its own are turned onto the champion's, if that will do. Where neither will, the features are
    only flipped and reordered.
    """
    old = champion.fit
    rows = _rows(new, sample)
    if not (pair := _features(new.model, old.model, rows)):
        return new
    ours, theirs = pair
    turned = None
    # Turning would undo a change of the `rotation` setting.
    if ours.shape == theirs.shape and new.options.rotation == old.options.rotation:
        is_update = _is_update(new, sample)
        model = alignment.keep_axes(new.model, old.model, None if is_update else rows)
        agrees = (
            alignment.agreement(*(_features(model, old.model, rows) or pair)).min()
            >= rules.min_agreement
        )
        if (
            agrees
            and is_update
            and not _is_worse(*alignment.held_out_errors(model, old.model, rows), rules)
        ):
            return replace(new, model=model)
        turned = replace(new, model=model) if agrees or rules.keep_axes else None
    is_alike = not (_other_inputs(new.model, old.model) or _change(new, old, sample, rules))
    if is_alike and (heir := inheritance.inherit(new, old, champion.version, sample)):
        return heir
    return turned or replace(new, model=new.model.rotated(alignment.matching_onto(ours, theirs)))


def judge(
    new: Fit,
    champion: Incumbent | None,
    sample: Sample,
    rules: PromotionRules,
    anchor: Incumbent | None = None,
    after_drift: bool = False,
) -> Decision:
    """Small steps add up, so `anchor`, which downstream models were first given, counts too."""
    if not champion:
        return Decision(True, "it is the first version")
    model, old, rows = new.model, champion.fit.model, _rows(new, sample)
    objections = _other_inputs(model, old)
    if not (pair := _features(model, old, rows)):
        reason = "; ".join(objections) or "too few rows can be compared"
        return Decision(False, reason, champion.version)

    if not (objections or _is_update(new, sample)):
        objections += _change(new, champion.fit, sample, rules)
    if model.n_components != old.n_components:
        objections.append(
            f"it has {model.n_components} features and the champion {old.n_components} "
            "(--keep-axes keeps the champion's)"
        )
    agreement = alignment.agreement(*pair)
    objections += _disagreement(agreement, "the champion", rules)
    error, old_error, doubt = alignment.held_out_errors(model, old, rows)
    # Features that are the champion's own cannot reconstruct worse than they do.
    if not new.inherits and _is_worse(error, old_error, doubt, rules):
        objections.append(f"its error on held-out cells is {error:.3g}, up from {old_error:.3g}")
    if not objections and anchor and (pair := _features(model, anchor.fit.model, rows)):
        other = f"version {anchor.version}, which defined the features,"
        objections += _disagreement(alignment.agreement(*pair), other, rules)
    if after_drift and not rules.after_drift:
        objections.append("it was trained because of drift, which may be a fault")
    if not rules.automatic:
        objections.append("promotion.automatic is off")

    praise = (
        f"it keeps the features of version {champion.version}, which still serve"
        if new.inherits
        else f"its features agree with version {champion.version}'s (at least "
        f"{agreement.min():.3f}) and it fits the rows no worse"
    )
    return Decision(
        promoted=not objections,
        reason="; ".join(objections) or praise,
        champion=champion.version,
        agreement=tuple(agreement.tolist()),
        error=error,
        champion_error=old_error,
        min_agreement=rules.min_agreement,
    )


def _is_worse(error: float, old_error: float, doubt: float, rules: PromotionRules) -> bool:
    return error > old_error * (1 + rules.max_error_increase) + _ERRORS * doubt + _ROUNDING


def _is_update(new: Fit, sample: Sample) -> bool:
    return new.rows > sample.table_rows


def _rows(new: Fit, sample: Sample) -> Array:
    rows = alignment.ordinary_rows(new.model, sample.values)
    return alignment.topped_up(new.model, rows) if _is_update(new, sample) else rows


def _change(new: Fit, old: Fit, sample: Sample, rules: PromotionRules) -> list[str]:
    """Two swapped columns among hundreds hardly move the features, yet someone should look."""
    if rules.after_drift or not (drift := _drift(new.model, old, sample)).drifted:
        return []
    where = f" in {listed([entry.column for entry in drift.columns])}" if drift.columns else ""
    return [f"the table differs from the champion's{where}"]


def _drift(new: Model, old: Fit, sample: Sample) -> Drift:
    values, stretch = (
        alignment.translated(rows, new.inputs, old.model.inputs)
        for rows in (sample.values, sample.stretch)
    )
    alarms = old.model.monitor.diagnose(values).alarm.mean() * sample.table_rows
    seen = replace(sample, values=values, stretch=stretch)
    return assess(old.model, old.calibration.baseline, seen, round(alarms))


def _features(new: Model, old: Model, rows: Array) -> tuple[Array, Array] | None:
    """Both models' features on the rows that both can score, if there are enough."""
    if np.isin(old.columns, new.columns)[old.used].mean() < _LEAST_SHARED_COLUMNS:
        return None
    ours, theirs = new.transform(rows), alignment.features_of(old, rows, new.inputs)
    both = np.isfinite(theirs).all(axis=1)
    return (ours[both], theirs[both]) if both.sum() > 1 else None


def _other_inputs(new: Model, old: Model) -> list[str]:
    """A rare flag may stay still in one table and not the next, which changes no input."""

    def needed(model: Model, other: Model) -> list[str]:
        absent = model.used & ~np.isin(model.columns, other.columns)
        return sorted({model.inputs.sources[at] for at in np.flatnonzero(absent)})

    changes = [("it also needs", needed(new, old)), ("it no longer uses", needed(old, new))]
    return [f"{change} {listed(columns)}" for change, columns in changes if columns]


def _disagreement(agreement: Array, other: str, rules: PromotionRules) -> list[str]:
    poor = [f"pc{index + 1}" for index in np.flatnonzero(agreement < rules.min_agreement)]
    if not poor:
        return []
    least = np.floor(100 * agreement.min()) / 100  # or it could be rounded up to what is needed
    return [
        f"its agreement with {other} falls to {least:.2f} in {listed(poor)}, "
        f"where {rules.min_agreement} is needed"
    ]
