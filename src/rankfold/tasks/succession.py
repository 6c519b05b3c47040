"""Whether a new version can take the champion's place without surprising anything downstream."""

from dataclasses import replace
from itertools import compress

import numpy as np

from rankfold.config.names import Reference
from rankfold.config.settings import Promotion, Settings
from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.stability import alignment
from rankfold.core.training import Fit
from rankfold.registry import packaging, versions
from rankfold.registry.versions import Version
from rankfold.report import Standing
from rankfold.report.wording import listed
from rankfold.tasks.step import step
from rankfold.workspace import lock

_ROUNDING = 1e-12


@step
def align(fit: Fit, rows: Array, settings: Settings) -> Fit:
    """Turn the features onto the champion's.

    A model that could not stand in for the champion even so keeps its own principal axes, and is
    only flipped and reordered.
    """
    champion = versions.find(Reference(settings.reference.name))
    pair = champion and _features(fit.model, packaging.load_model(champion), rows)
    if not champion or not pair:
        return fit
    new, old = pair
    # Turning would undo a change of the `rotation` setting.
    if new.shape == old.shape and champion.tags["rotation"] == str(fit.options.rotation):
        rotation = alignment.rotation_onto(new, old)
        worst = alignment.agreement(new @ rotation, old).min()
        if settings.promotion.keep_axes or worst >= settings.promotion.min_agreement:
            return replace(fit, model=fit.model.rotated(rotation))
    return replace(fit, model=fit.model.rotated(alignment.matching_onto(new, old)))


@step
def decide(
    version: Version, model: Model, rows: Array, rules: Promotion, after_drift: bool
) -> Standing:
    """Promote the version, or make it the challenger."""
    with lock(f"model-{version.name}"):
        if champion := versions.find(Reference(version.name)):
            standing = _judge(model, champion, rows, rules, after_drift)
        else:
            standing = Standing(True, "there was no champion")
        if standing.promoted:
            versions.promote(version, standing.reason, champion.anchor if champion else None)
        else:
            versions.make_challenger(version, standing.reason)
        if standing.agreement:
            versions.tag(version, agreement=f"{min(standing.agreement):.4f}")
        versions.tag(version, decided="true")
    return standing


def _judge(
    new: Model, champion: Version, rows: Array, rules: Promotion, after_drift: bool
) -> Standing:
    old = packaging.load_model(champion)
    objections = _other_inputs(new, old)
    if not (pair := _features(new, old, rows)):
        reason = "; ".join(objections) or "too few rows can be compared"
        return Standing(False, reason, champion.number)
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
    objections = objections or _strayed_from_anchor(new, champion, rows, rules)
    if after_drift and not rules.after_drift:
        objections.append("it was trained because of drift, which may be a fault")
    if not rules.automatic:
        objections.append("promotion.automatic is off")
    praise = (
        f"its features agree with version {champion.number}'s (at least {agreement.min():.3f}) "
        "and it reconstructs as well"
    )
    return Standing(
        promoted=not objections,
        reason="; ".join(objections) or praise,
        champion=champion.number,
        agreement=agreement.tolist(),
        error=error,
        champion_error=old_error,
        min_agreement=rules.min_agreement,
    )


def _strayed_from_anchor(new: Model, champion: Version, rows: Array, rules: Promotion) -> list[str]:
    """Small steps add up, so the version that downstream models were first given counts too."""
    if champion.anchor == champion.number:
        return []
    anchor = versions.find(Reference(champion.name, version=champion.anchor))
    pair = anchor and _features(new, packaging.load_model(anchor), rows)
    other = f"version {champion.anchor}, which defined the features,"
    return _disagreement(alignment.agreement(*pair), other, rules) if pair else []


def _features(new: Model, old: Model, rows: Array) -> tuple[Array, Array] | None:
    """Both models' features on the rows that both can score, if there are enough."""
    if len(_needed(old) & set(new.columns)) < len(_needed(old)) / 2:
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


def _disagreement(agreement: Array, other: str, rules: Promotion) -> list[str]:
    poor = [f"pc{index + 1}" for index in np.flatnonzero(agreement < rules.min_agreement)]
    if not poor:
        return []
    return [
        f"in {listed(poor)} its agreement with {other} is as low as {agreement.min():.2f}, "
        f"where {rules.min_agreement} is needed"
    ]
