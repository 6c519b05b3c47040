"""Whether a column is a measurement, and if not, why not. Values count first, and names second."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import pairwise

from . import names, numerals
from .traits import Storage, Traits

_ONE_DIGIT = 10
"""Numbers of one length lie within this factor of one another."""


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
_ID = re.compile(r"(.* )?(id|uid|uuid|guid|serial|identifier)|id [a-z]+")
_NUMBERED_ID = re.compile(
    r"(.* )?(code|zip|zipcode|postcode|plz|c[oó]digo|codice|identifiant|код|номер)"
    r"|(c[oó]digo|codice|code|код) .*|index|idx|key|row|#|nr|batch|lot|stn|station|지점"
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
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)|datum|fecha")
_TIME = re.compile(r"((elapsed|run|sample) )?time( [a-z]+)?|elapsed( [a-z]+)?|zeit|ts|x value")
"""The last is LabVIEW's."""
_PERIOD = re.compile(
    rf"(19|20)\d\d[-/ ]?(q[1-4]|w\d\d|m\d\d?|{'|'.join(numerals.MONTHS)})"
    r"|q[1-4][-/ ]?(19|20)\d\d",
    re.IGNORECASE,
)
"""A quarter, week or month of some year. As a category, each new one would be an unseen level."""
_GRADES = 12
"""Ratings, school years and bands of a count span fewer whole numbers than this."""
_LEAST_WORDS, _WORDS_PER_NUMBER = 5, 0.1
"""Fewer words among grades may be typos, or a sensor's complaints, and are to be reported."""
_DATE_PARTS = {
    "yyyy|yy|yr|jahr|año|année|年|년": (0, 2999),
    "month|mnth|monat|mes|mois|月|월": (0, 12),
    "day|dd|día|jour|日|일|day of month": (1, 31),
    "doy|day of year|julian day": (0, 366),
    "hour|hh|hr|stunde|hora|heure|时|時|시": (0, 24),
    "minute|分|秒": (0, 60),
}
"""The names of each part of a date, and the range that its values must keep to."""
_LATER_PARTS = {"quarter|qtr|mo": (0, 12), "dy": (1, 31), "week|mm|mn|min|second|sec|ss": (0, 60)}
"""Also metals, units and amounts, so these are parts of a date only next after another part."""
_YEARS = (1800, 2100)
"""From the first long weather records to the end of most projections."""
_QUANTITY = re.compile(r"[<>~]? ?-?[\d.,]+ ?[^\d\s]*|\W*(-?\d[\d.e+-]*[\s,;:|]+){2}.*")
"""A number with a unit, or several numbers."""
_UNIX_TIME = ((10**9, 2 * 10**9), (10**12, 2 * 10**12))
"""In seconds and in milliseconds."""
_PACKED_DATE = re.compile(
    r"(1[89]|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?)?"
)
"""From 202401 to 20240131235959."""
_LAST_MONTH = 209912
"""Up to here, numbers look like dates by chance, unless they are in order too."""
_TELLING_ROWS = 8
"""Fewer values rise in order, or step by one, by chance."""
_TELLING_ROWS_IF_FIRST = 4
"""The first column is so often a row number that less will do."""
_COUNTING_STEPS = 0.8
"""A column that goes up by one in this share of its rows counts them, with skips and restarts."""
_SHORTEST_POSTCODE = 1000
"""Hardly any postcode has fewer than four digits."""


def reasons_of(columns: Sequence[str], traits: Mapping[str, Traits]) -> dict[str, Reason | None]:
    """For those of the columns that have traits. None for a measurement."""
    found: dict[str, Reason | None] = {}
    for before, name in pairwise(["", *columns]):
        if name in traits:
            found[name] = _reason_of(name, traits[name], is_first=not before)
            follows_part = found.get(before) is Reason.TIME and _is_small(traits[before])
            if follows_part and _is_later_part(name, traits[name]):
                found[name] = Reason.TIME
    return found


def _reason_of(name: str, traits: Traits, is_first: bool) -> Reason | None:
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
    is_numbers = traits.words <= traits.numbers and not _is_graded(traits)
    if traits.storage is not Storage.CATEGORY and is_numbers:
        return None
    if numerals.is_ambiguous(traits.example):
        return None  # Its decimal separator changes, which is to be refused and not passed over.
    if _ID.fullmatch(_words_of(name)) or re.fullmatch(numerals.ADDRESS, traits.example):
        return Reason.ID
    if traits.storage is Storage.CATEGORY:
        return Reason.CATEGORY
    if numerals.DATE_OR_TIME.match(traits.example) or _PERIOD.fullmatch(traits.example):
        return Reason.TIME
    if _QUANTITY.fullmatch(traits.example):
        return Reason.NUMBERS_IN_TEXT
    return Reason.MOSTLY_TEXT if traits.numbers else Reason.CATEGORY


def _is_graded(traits: Traits) -> bool:
    """As 0, 1, 2 and "3+" are: a few whole numbers, and words too many to be mistakes."""
    are_many = traits.words >= max(_LEAST_WORDS, _WORDS_PER_NUMBER * traits.numbers)
    return are_many and traits.whole and 0 < traits.high - traits.low < _GRADES


def _reason_of_numbers(name: str, traits: Traits, is_first: bool) -> Reason | None:
    words = _words_of(name)
    telling = traits.numbers >= _TELLING_ROWS
    varies = traits.low < traits.high
    ordered = telling and traits.least_step >= 0
    signs = [
        _TIME.fullmatch(words),
        ordered and varies,
        any(_is_within(traits, *clock) for clock in _UNIX_TIME),
    ]
    is_year = words == "year" and (name.isalpha() or _is_within(traits, *_YEARS))
    if _DATE.fullmatch(words) or is_year or sum(map(bool, signs)) > 1:
        return Reason.TIME
    if ordered and names.is_unnamed(name) and _is_within(traits, *_YEARS):
        return Reason.TIME
    if not traits.whole:
        return None
    is_packed = _is_packed_date(traits) and (ordered or (telling and traits.low > _LAST_MONTH))
    if (is_packed and varies) or _is_named_part(name, traits, _DATE_PARTS):
        return Reason.TIME
    steps = traits.numbers - 1
    counts = traits.steps_up >= _COUNTING_STEPS * steps or traits.steps_down == steps
    if counts and (telling or (is_first and traits.numbers >= _TELLING_ROWS_IF_FIRST)):
        return Reason.ROW_NUMBER
    if (
        _ID.fullmatch(words)
        or _NUMBERED_ID.fullmatch(words)
        or (varies and words.endswith(_ID_ENDINGS))
    ):
        return Reason.ID
    # A count such as 04 to 12 repeats its values, where ids from 001 on have one row each.
    if traits.padded and (is_first or traits.numbers == traits.high - traits.low + 1):
        return Reason.ID
    return Reason.ROW_NUMBER if is_first and ordered and traits.least_step > 0 else None


def _is_packed_date(traits: Traits) -> bool:
    ends = [f"{each:.0f}" for each in (traits.low, traits.high, traits.first, traits.last)]
    return len(ends[0]) == len(ends[1]) and all(map(_PACKED_DATE.fullmatch, ends))


def _is_later_part(name: str, traits: Traits) -> bool:
    """Without a name, it must climb through all its values, and fall only to start again."""
    skipped = max(0, traits.first - traits.last)  # As from November to February.
    climbs = traits.steps_up >= traits.high - traits.low - skipped and not traits.steps_down
    return _is_small(traits) and (
        climbs if names.is_unnamed(name) else _is_named_part(name, traits, _LATER_PARTS)
    )


def _is_small(traits: Traits) -> bool:
    """Whether it holds whole numbers that could be one part of a date."""
    return traits.whole and traits.numbers > traits.words and _is_within(traits, 0, _YEARS[1])


def _is_named_part(name: str, traits: Traits, parts: Mapping[str, tuple[int, int]]) -> bool:
    return any(_is_within(traits, *span) and _is(part, name) for part, span in parts.items())


def is_settled(traits: Traits) -> bool:
    """Whether first rows that look like a feature leave no doubt about the rows below."""
    # Whole numbers of one length may be postcodes, whose first leading zero is yet to come.
    one_length = (
        traits.whole and traits.low >= _SHORTEST_POSTCODE and traits.high < _ONE_DIGIT * traits.low
    )
    too_few = traits.whole and traits.numbers < _TELLING_ROWS
    return not (traits.words or traits.padded or one_length or too_few)


def _words_of(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is(spellings: str, name: str) -> bool:
    """By the whole name, since "day 3" is a measurement taken on that day."""
    return names.key(name.lstrip("#")) in spellings.replace(" ", "").split("|")


def _is_within(traits: Traits, low: float, high: float) -> bool:
    return low <= traits.low and traits.high <= high
