"""Which columns are features, which are carried to the output, and why."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from rankfold.config.input import DecimalMark, InputSettings
from rankfold.errors import ConfigError
from rankfold.tables import names
from rankfold.tables.blocks import is_number
from rankfold.tables.inference import numerals
from rankfold.tables.inference.traits import Traits

EMPTY = "empty"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|#")
_ID = re.compile(
    r"(.* )?(id|uid|uuid|guid|serial|zip|zipcode|postcode)|index|idx|key|row|#|batch|lot|id [a-z]+"
    r"|(row|line|sample|serial|batch|lot|run|part|order|record|unit|wafer) ?(no|nr|num|number|#|id)"
)
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)|datum|fecha|year")
_TIME = re.compile(r"((elapsed|run|sample) )?time( [a-z]+)?|elapsed( [a-z]+)?|zeit")
_QUANTITY = re.compile(r"[<>~]? ?-?[\d.,]+ ?[^\d\s]*")
_CLOCKS = ((19000101, 21001231), (10**9, 2 * 10**9), (10**12, 2 * 10**12))
"""Dates as 20240131, and Unix time in seconds and in milliseconds."""


@dataclass(frozen=True)
class Layout:
    """What training settled, so that every batch is read in the same way."""

    features: tuple[str, ...]
    carried: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    vouched: tuple[str, ...] = ()
    """Features whose values the user says are all real."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.features, *self.carried, *self.excluded)


@dataclass(frozen=True)
class Wishes:
    """The columns that the user's patterns name."""

    kept: frozenset[str]
    excluded: frozenset[str]
    vouched: frozenset[str]
    eligible: frozenset[str]

    @classmethod
    def of(cls, settings: InputSettings, columns: Sequence[str]) -> "Wishes":
        def named(setting: str) -> frozenset[str]:
            chosen: set[str] = set()
            for pattern in getattr(settings, setting):
                if not (found := names.matching(pattern, columns)):
                    hint = names.suggestion(pattern, columns)
                    listed = ", ".join(columns[:8]) + (", ..." if len(columns) > 8 else "")
                    raise ConfigError(
                        f"input.{setting} names {pattern!r}, but there is no such column{hint}. "
                        f"The columns are {listed}."
                    )
                chosen.update(found)
            return frozenset(chosen)

        kept, vouched = named("keep"), named("numeric")
        eligible = named("include") | vouched if settings.include else frozenset(columns)
        return cls(kept, named("exclude") - kept, vouched, eligible)

    def reason(self, name: str, traits: Traits | None, is_first: bool) -> str | None:
        """Why the column is no feature, or None. Without `traits`, it is plainly numbers."""
        if name in self.kept:
            return "kept"
        if name in self.excluded:
            return "excluded"
        if traits and name not in self.vouched and (guess := _guess(name, traits, is_first)):
            return guess
        return None if name in self.eligible else "not included"


def is_carried(name: str, reason: str) -> bool:
    dropped = reason in ("excluded", "not included") or (reason == EMPTY and names.is_unnamed(name))
    return not dropped


def is_settled(traits: Traits) -> bool:
    """Whether first rows that look like a feature leave no doubt about the rows below."""
    # Whole numbers of one length may be postal codes, whose first leading zero is yet to come.
    one_length = traits.whole and traits.low >= 1000 and traits.high < 10 * traits.low
    return not traits.words and not one_length


def batch_reasons(
    columns: Sequence[str], layout: Layout, settings: InputSettings
) -> Mapping[str, str]:
    """Why each column of a batch that is not one of the model's features is there."""
    kept = {name for pattern in settings.keep for name in names.matching(pattern, columns)}
    excluded = {name for pattern in settings.exclude for name in names.matching(pattern, columns)}
    excluded = excluded.union(layout.excluded) - kept
    features, carried = set(layout.features), kept.union(layout.carried)
    return {
        name: "excluded" if name in excluded else "kept" if name in carried else "new to the model"
        for name in columns
        if name not in features
    }


def _kind_of_text(traits: Traits) -> str:
    if traits.numbers:
        return f"text, but for {traits.numbers:,} of {traits.words + traits.numbers:,} cells"
    if numerals.DATE_OR_TIME.match(traits.example):
        return "date or time"
    return f"text, such as {traits.example!r}" if _QUANTITY.fullmatch(traits.example) else "text"


def _guess(name: str, traits: Traits, is_first: bool) -> str | None:
    if not traits.numbers + traits.words:
        return EMPTY
    if pa.types.is_temporal(traits.kind):
        return "date or time"
    if not is_number(traits.kind) and not numerals.is_text(traits.kind):
        return "category" if pa.types.is_dictionary(traits.kind) else f"of type {traits.kind}"
    if traits.words > traits.numbers:
        return _kind_of_text(traits)
    words = " ".join(_WORD.findall(name)).lower()
    rising = traits.least_step > 0 and traits.numbers >= 8
    if _DATE.fullmatch(words) or (_TIME.fullmatch(words) and rising):
        return "date or time, by its name"
    if not traits.whole:
        return None
    if traits.coded:
        return "id, with leading zeros or over 15 digits"
    if traits.least_step == traits.greatest_step in (1, -1) and traits.numbers >= (
        4 if is_first else 8
    ):
        return "row number"
    if _ID.fullmatch(words) or (names.is_unnamed(name) and not name.startswith("column")):
        return "id, by its name"
    if traits.least_step >= 0 and traits.low < traits.high and traits.numbers >= 10:
        if any(low <= traits.low and traits.high <= high for low, high in _CLOCKS):
            return "date or time, as a number"
        if is_first and rising:
            return "row number, with some left out"
    return None
