"""The roles that the user, the file or the model gives to columns, over what their values say."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rankfold.config.columns import ColumnSettings
from rankfold.core.model.inputs import names, roles
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.inputs.traits import Traits
from rankfold.errors import ConfigError
from rankfold.tables.layout import Layout
from rankfold.wording import COLUMNS_SHOWN


@dataclass(frozen=True)
class Overrides:
    fixed: Mapping[str, Reason]
    """The reasons that do not depend on what a column holds."""
    numbers: Collection[str]
    """Columns that are numbers, whatever they look like."""
    categories: Collection[str]
    eligible: Collection[str]
    """The columns that may be features."""
    target: str | None = None
    every_category: bool = field(default=False, kw_only=True)
    withheld: Collection[str] = field(default=(), kw_only=True)
    """Columns of the model that a batch is to be scored without."""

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

        own = [(key, _only(key, name, columns)) for key, name in _split(reserved, columns)]
        numbers, categories = named("numeric"), named("category")
        fixed = dict.fromkeys(set(declared) - numbers - categories, Reason.DECLARED)
        fixed |= dict.fromkeys(named("exclude"), Reason.EXCLUDED)
        fixed |= dict.fromkeys(named("keep").union(name for _, name in own), Reason.KEPT)
        if target := dict(own).get("target"):
            fixed[target] = Reason.TARGET
        eligible = named("include") | numbers | categories if settings.include else set(columns)
        every = settings.categories or bool(target)
        categories -= fixed.keys()
        return cls(fixed, numbers, categories, eligible, target, every_category=every)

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
        sources = [*dict.fromkeys(layout.inputs.sources)]
        withheld = {name for each in settings.exclude for name in names.matching(each, sources)}
        if len(withheld) == len(sources):
            raise ConfigError("input.exclude leaves none of the columns that the model uses.")
        reasons |= dict.fromkeys(withheld, Reason.EXCLUDED)
        used -= withheld
        fixed = {name: reasons.get(name, Reason.NEW) for name in columns if name not in used}
        categories = layout.inputs.levels.keys() & used.intersection(columns)
        numbers = used - categories
        return cls(fixed, numbers, categories, used, layout.target, withheld=withheld)

    def reasons(
        self, columns: Sequence[str], traits: Mapping[str, Traits]
    ) -> dict[str, Reason | None]:
        """Why each column is not numbers for the model. One without `traits` is plainly numbers."""
        guesses = roles.reasons_of(columns, traits)
        return {name: self.reason(name, guesses.get(name)) for name in columns}

    def reason(self, name: str, guess: Reason | None = None) -> Reason | None:
        if guess is Reason.TIME and self.fixed.get(name) is Reason.DECLARED:
            return guess
        if name in self.fixed:
            is_blank = guess is Reason.EMPTY and names.is_unnamed(name)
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
    more = ", ..." if len(columns) > COLUMNS_SHOWN else ""
    raise ConfigError(
        f"{setting} names {pattern!r}, but there is no such column"
        f"{names.suggestion(pattern, columns)}. "
        f"The columns are {', '.join(columns[:COLUMNS_SHOWN])}{more}."
    )


def _split(reserved: Mapping[str, str], columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The time may be in two columns, given as "Date,Time"."""
    for setting, name in reserved.items():
        is_several = setting == "time" and not names.matching(name, columns)
        for part in name.split(",") if is_several else [name]:
            yield setting, part


def _only(setting: str, name: str, columns: Sequence[str]) -> str:
    first, *others = _named(setting, name, columns)
    if others:
        raise ConfigError(f"{setting} must name one column, not both {first!r} and {others[0]!r}.")
    return first
