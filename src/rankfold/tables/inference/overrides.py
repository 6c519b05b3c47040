"""The roles that the user, the file or the model gives to columns, over what their values say."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rankfold.config.columns import ColumnSettings
from rankfold.core.model.inputs import names, roles
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.inputs.traits import Traits
from rankfold.errors import ConfigError
from rankfold.tables.layout import Layout

_COLUMNS_SHOWN = 8


@dataclass(frozen=True)
class Overrides:
    fixed: Mapping[str, Reason]
    """The reasons that do not depend on what a column holds."""
    numbers: Collection[str]
    """Columns that are numbers, whatever they look like."""
    categories: Collection[str]
    eligible: Collection[str]
    """The columns that may be features."""
    first: str
    target: str | None = None
    every_category: bool = field(default=False, kw_only=True)

    @classmethod
    def for_training(
        cls,
        columns: Sequence[str],
        settings: ColumnSettings,
        declared: Collection[str],
        reserved: Mapping[str, str],
    ) -> "Overrides":
        """`declared` are the file's own labels, and `reserved` the columns of other settings."""

        def named(setting: str) -> set[str]:
            patterns = getattr(settings, setting)
            return {name for each in patterns for name in _named(f"input.{setting}", each, columns)}

        own = {setting: _only(setting, name, columns) for setting, name in reserved.items()}
        numbers, categories = named("numeric"), named("category")
        fixed = dict.fromkeys(set(declared) - numbers - categories, Reason.DECLARED)
        fixed |= dict.fromkeys(named("exclude"), Reason.EXCLUDED)
        fixed |= dict.fromkeys(named("keep").union(own.values()), Reason.KEPT)
        if target := own.get("target"):
            fixed[target] = Reason.TARGET
        eligible = named("include") | numbers | categories if settings.include else set(columns)
        every = settings.categories or bool(target)
        categories -= fixed.keys()
        return cls(fixed, numbers, categories, eligible, columns[0], target, every_category=every)

    @classmethod
    def for_batch(
        cls, columns: Sequence[str], settings: ColumnSettings, layout: Layout
    ) -> "Overrides":
        def named(patterns: Sequence[str]) -> list[str]:
            return [name for pattern in patterns for name in names.matching(pattern, columns)]

        reasons = dict.fromkeys(layout.carried, Reason.CARRIED)
        reasons |= dict.fromkeys((*layout.excluded, *named(settings.exclude)), Reason.EXCLUDED)
        reasons |= dict.fromkeys(named(settings.keep), Reason.KEPT)
        if layout.target:
            reasons[layout.target] = Reason.TARGET
        used = {*layout.features, *layout.inputs.sources}
        fixed = {name: reasons.get(name, Reason.NEW) for name in columns if name not in used}
        categories = layout.inputs.levels.keys() & set(columns)
        return cls(fixed, used - categories, categories, used, columns[0], layout.target)

    def reason(self, name: str, traits: Traits | None) -> Reason | None:
        """Why the column is not numbers for the model. Without `traits`, it is plainly numbers."""
        guess = traits and roles.reason_of(name, traits, name == self.first)
        if guess is Reason.TIME and self.fixed.get(name) is Reason.DECLARED:
            return guess
        if name in self.fixed:
            is_blank = traits and not traits.numbers + traits.words and names.is_unnamed(name)
            return Reason.EMPTY if is_blank else self.fixed[name]
        if name in self.categories:
            return Reason.CATEGORY
        if guess and name not in self.numbers:
            return guess
        return None if name in self.eligible else Reason.NOT_INCLUDED

    def encodes(self, name: str) -> bool:
        """Whether the column is a feature, should it be a category."""
        return name in self.categories or (self.every_category and name in self.eligible)


def is_carried(name: str, reason: Reason) -> bool:
    is_padding = reason is Reason.EMPTY and names.is_unnamed(name)
    return reason not in (Reason.EXCLUDED, Reason.NOT_INCLUDED) and not is_padding


def _named(setting: str, pattern: str, columns: Sequence[str]) -> list[str]:
    if found := names.matching(pattern, columns):
        return found
    more = ", ..." if len(columns) > _COLUMNS_SHOWN else ""
    raise ConfigError(
        f"{setting} names {pattern!r}, but there is no such column"
        f"{names.suggestion(pattern, columns)}. "
        f"The columns are {', '.join(columns[:_COLUMNS_SHOWN])}{more}."
    )


def _only(setting: str, name: str, columns: Sequence[str]) -> str:
    first, *others = _named(setting, name, columns)
    if others:
        raise ConfigError(f"{setting} must name one column, not both {first!r} and {others[0]!r}.")
    return first
