"""Whether a new model can take the champion's place without surprising anything downstream."""

from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.stability import alignment
from rankfold.wording import listed

_ROUNDING = 1e-12
"""Two exact reconstructions differ by about this much, which is no rise in the error."""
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
    """A registered model that a new one is compared with."""

    version: int
    model: Model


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


def align(
    new: Model, champion: Model, rows: Array, rules: PromotionRules, may_turn: bool = True
) -> Model:
    """Turn the features onto the champion's. `rows` has the new model's columns.

    A model that could not stand in for the champion even so keeps its own principal axes, and is
    only flipped and reordered.
    """
    if not (pair := _features(new, champion, rows)):
        return new
    ours, theirs = pair
    if may_turn and ours.shape == theirs.shape:
        rotation = alignment.rotation_onto(ours, theirs)
        worst = alignment.agreement(ours @ rotation, theirs).min()
        if rules.keep_axes or worst >= rules.min_agreement:
            return new.rotated(rotation)
    return new.rotated(alignment.matching_onto(ours, theirs))


def judge(
    new: Model,
    champion: Incumbent | None,
    rows: Array,
    rules: PromotionRules,
    anchor: Incumbent | None = None,
    after_drift: bool = False,
) -> Decision:
    """Small steps add up, so `anchor`, which downstream models were first given, counts too."""
    if not champion:
        return Decision(True, "there was no champion")
    old = champion.model
    objections = _other_inputs(new, old)
    if not (pair := _features(new, old, rows)):
        reason = "; ".join(objections) or "too few rows can be compared"
        return Decision(False, reason, champion.version)
    if new.n_components != old.n_components:
        objections.append(
            f"it has {new.n_components} features and the champion {old.n_components} "
            "(--keep-axes keeps the champion's)"
        )
    agreement = alignment.agreement(*pair)
    objections += _disagreement(agreement, "the champion", rules)
    error, old_error = alignment.held_out_errors(new, old, rows)
    if error > old_error * (1 + rules.max_error_increase) + _ROUNDING:
        objections.append(f"its error on held-out cells is {error:.3g}, up from {old_error:.3g}")
    if not objections and anchor and (pair := _features(new, anchor.model, rows)):
        other = f"version {anchor.version}, which defined the features,"
        objections += _disagreement(alignment.agreement(*pair), other, rules)
    if after_drift and not rules.after_drift:
        objections.append("it was trained because of drift, which may be a fault")
    if not rules.automatic:
        objections.append("promotion.automatic is off")
    praise = (
        f"its features agree with version {champion.version}'s (at least {agreement.min():.3f}) "
        "and it reconstructs as well"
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


def _features(new: Model, old: Model, rows: Array) -> tuple[Array, Array] | None:
    """Both models' features on the rows that both can score, if there are enough."""
    if len(_needed(old) & set(new.columns)) < len(_needed(old)) * _LEAST_SHARED_COLUMNS:
        return None
    ours, theirs = new.transform(rows), alignment.features_of(old, rows, new.columns)
    both = np.isfinite(theirs).all(axis=1)
    return (ours[both], theirs[both]) if both.sum() > old.n_components else None


def _needed(model: Model) -> set[str]:
    return set(compress(model.columns, model.used))


def _other_inputs(new: Model, old: Model) -> list[str]:
    added, dropped = _needed(new) - _needed(old), _needed(old) - _needed(new)
    changes = [("it also needs", added), ("it no longer uses", dropped)]
    return [f"{change} {listed(sorted(columns))}" for change, columns in changes if columns]


def _disagreement(agreement: Array, other: str, rules: PromotionRules) -> list[str]:
    poor = [f"pc{index + 1}" for index in np.flatnonzero(agreement < rules.min_agreement)]
    if not poor:
        return []
    return [
        f"in {listed(poor)} its agreement with {other} is as low as {agreement.min():.2f}, "
        f"where {rules.min_agreement} is needed"
    ]
