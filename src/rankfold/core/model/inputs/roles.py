"""Whether a column is a measurement, and if not, why not. Values count first, and names second."""

import re
from enum import StrEnum

from . import names, numerals
from .traits import Storage, Traits


class Reason(StrEnum):
    """Why a column is no feature. The value is the wording, and nothing branches on it."""

    KEPT = "carried as you asked"
    CARRIED = "carried, as in training"
    TARGET = "the target"
    EXCLUDED = "excluded"
    NOT_INCLUDED = "not among the included columns"
    NEW = "new to the model"
    DECLARED = "index or label"
    EMPTY = "empty"
    TIME = "date or time"
    ROW_NUMBER = "row number"
    ID = "id"
    CATEGORY = "category"
    FREE_TEXT = "ids or free text"
    MOSTLY_TEXT = "more text than numbers"
    NUMBERS_IN_TEXT = "numbers with other text in the same cell"
    OTHER_TYPE = "neither numbers nor text"

    @property
    def may_be_category(self) -> bool:
        """Whether that depends only on how often the column's labels repeat."""
        return self in (Reason.CATEGORY, Reason.MOSTLY_TEXT, Reason.NUMBERS_IN_TEXT)


_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|#")
_ID = re.compile(r"(.* )?(id|uid|uuid|guid|serial)|id [a-z]+")
_NUMBERED_ID = re.compile(
    r"(.* )?(code|zip|zipcode|postcode|plz|c[oó]digo|codice|identifiant|код|номер)"
    r"|(c[oó]digo|codice|code|код) .*|index|idx|key|row|#|nr|batch|lot"
    r"|(row|line|sample|serial|batch|lot|run|part|order|record|unit|wafer|station) ?"
    r"(no|nr|num|number|#|id)"
)
"""Names that make an id of whole numbers. Text under such a name may well be a category."""
_ID_ENDINGS = (
    "nummer",
    "kennung",
    "编号",
    "編號",
    "编码",
    "代码",
    "代碼",
    "序号",
    "序號",
    "番号",
    "コード",
    "번호",
    "코드",
)
"""Of names in languages that join their words. A weaker sign, so the values must vary too."""
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)|datum|fecha|year")
_TIME = re.compile(r"((elapsed|run|sample) )?time( [a-z]+)?|elapsed( [a-z]+)?|zeit")
_DATE_PARTS = {
    "yyyy|yy|yr|jahr|año|année|年|년": (0, 2999),
    "month|mo|monat|mes|mois|月|월": (0, 12),
    "day|dd|dy|día|jour|日|일|day of month": (1, 31),
    "doy|day of year|julian day": (0, 366),
    "hour|hh|hr|stunde|hora|heure|时|時|시": (0, 24),
    "minute|mm|mn|second|ss|分|秒": (0, 60),
}
"""The names of each part of a date, and the range that its values must keep to."""
_QUANTITY = re.compile(r"[<>~]? ?-?[\d.,]+ ?[^\d\s]*|\W*(-?\d[\d.e+-]*[\s,;:|]+){2}.*")
"""A number with a unit, or several numbers."""
_CLOCKS = ((19000101, 21001231), (10**9, 2 * 10**9), (10**12, 2 * 10**12))
"""Dates as 20240131, and Unix time in seconds and in milliseconds."""
_TELLING_ROWS = 8
"""Fewer values rise in order, or step by one, by chance."""
_TELLING_ROWS_IF_FIRST = 4
"""The first column is so often a row number that less will do."""
_COUNTING_STEPS = 0.8
"""A column that goes up by one in this share of its rows counts them, with skips and restarts."""
_SHORTEST_POSTCODE = 1000


def reason_of(name: str, traits: Traits, is_first: bool = False) -> Reason | None:
    """None for a measurement."""
    if not traits.numbers + traits.words:
        return Reason.EMPTY
    if names.is_index(name) and (traits.whole or name.startswith("__")):
        return Reason.ID
    return reason_by_type(name, traits) or _reason_of_numbers(name, traits, is_first)


def reason_by_type(name: str, traits: Traits) -> Reason | None:
    """None if the cells can be taken as numbers, whatever those may mean."""
    if traits.storage is Storage.TIME:
        return Reason.TIME
    if traits.storage is Storage.OTHER:
        return Reason.OTHER_TYPE
    if traits.coded and traits.whole and traits.numbers > traits.words:
        return Reason.ID
    if 2 * traits.addresses > traits.numbers + traits.words:
        return Reason.ID
    if traits.storage is not Storage.CATEGORY and traits.words <= traits.numbers:
        return None
    if numerals.is_ambiguous(traits.example):
        return None  # Its decimal separator changes, which is to be refused and not passed over.
    if _ID.fullmatch(_words_of(name)):
        return Reason.ID
    if traits.storage is Storage.CATEGORY:
        return Reason.CATEGORY
    if numerals.DATE_OR_TIME.match(traits.example):
        return Reason.TIME
    if _QUANTITY.fullmatch(traits.example):
        return Reason.NUMBERS_IN_TEXT
    return Reason.MOSTLY_TEXT if traits.numbers else Reason.CATEGORY


def _reason_of_numbers(name: str, traits: Traits, is_first: bool) -> Reason | None:
    words = _words_of(name)
    telling = traits.numbers >= _TELLING_ROWS
    rising = telling and traits.least_step > 0
    if _DATE.fullmatch(words) or (_TIME.fullmatch(words) and rising):
        return Reason.TIME
    if not traits.whole:
        return None
    if any(_is_within(traits, *_DATE_PARTS[part]) for part in _DATE_PARTS if _is(part, name)):
        return Reason.TIME
    steps = traits.numbers - 1
    counts = traits.steps_up >= _COUNTING_STEPS * steps or traits.steps_down == steps
    if counts and (telling or (is_first and traits.numbers >= _TELLING_ROWS_IF_FIRST)):
        return Reason.ROW_NUMBER
    varies = traits.low < traits.high
    if (
        _ID.fullmatch(words)
        or _NUMBERED_ID.fullmatch(words)
        or (varies and words.endswith(_ID_ENDINGS))
    ):
        return Reason.ID
    # A count such as 04 to 12 repeats its values, where ids from 001 on have one row each.
    if traits.padded and (is_first or traits.numbers == traits.high - traits.low + 1):
        return Reason.ID
    ordered = telling and varies and traits.least_step >= 0
    if ordered and any(_is_within(traits, *clock) for clock in _CLOCKS):
        return Reason.TIME
    return Reason.ROW_NUMBER if is_first and rising else None


def is_settled(traits: Traits) -> bool:
    """Whether first rows that look like a feature leave no doubt about the rows below."""
    # Whole numbers of one length may be postcodes, whose first leading zero is yet to come.
    one_length = traits.whole and traits.low >= _SHORTEST_POSTCODE and traits.high < 10 * traits.low
    too_few = traits.whole and traits.numbers < _TELLING_ROWS
    return not (traits.words or traits.padded or one_length or too_few)


def _words_of(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is(spellings: str, name: str) -> bool:
    """By the whole name, since "day 3" is a measurement taken on that day."""
    return names.key(name.lstrip("#")) in spellings.replace(" ", "").split("|")


def _is_within(traits: Traits, low: float, high: float) -> bool:
    return low <= traits.low and traits.high <= high
