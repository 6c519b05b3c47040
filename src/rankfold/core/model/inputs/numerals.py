"""Numbers as people write them. A gap becomes NaN, and any other text becomes infinity.

`text` is always a Series of strings. Where it holds several columns they lie end to end, so that a
wide table costs one call and not many.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..cells import Array

DecimalSeparator = Literal[".", ","]

GAPS = (
    *("", "NA", "N/A", "N.A.", "NaN", "-NaN", "<NA>", "NULL", "\\N", "None", "nil", "missing"),
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "?", ":"),
    *("***", "****", "*****", "******", ": c", ": m", ": u", ": z", ": @C"),
    *("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"),
    *("#CALC!", "#NV", "#WERT!", "#ZAHL!", "#BEZUG!"),
)
MONTHS = (
    "jan|january|januar|jän|jänner|janv|janvier|ene|enero|gen|gennaio|janeiro|januari",
    "feb|february|februar|févr?|février|febrero|febbraio|fev|fevereiro|februari",
    "mar|march|mär|märz|mrz|mars|marzo|março|mrt|maart",
    "apr|april|avr|avril|abr|abril|aprile",
    "may|mai|mayo|mag|maggio|maio|mei",
    "jun|june|juni|juin|junio|giu|giugno|junho",
    "jul|july|juli|juil|juillet|julio|lug|luglio|julho",
    "aug|august|août|ago|agosto|augustus",
    "sept?|september|septembre|septiembre|set|settembre|setembro",
    "oct|october|okt|oktober|octobre|octubre|ott|ottobre|out|outubro",
    "nov|november|novembre|noviembre|novembro",
    "dec|december|dez|dezember|déc|décembre|dic|diciembre|dicembre|dezembro",
)
"""In English, German, French, Spanish, Italian, Portuguese and Dutch."""
WEEKDAY = "(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_MONTH = rf"(?:{'|'.join(MONTHS)})\.?"
DATE_OR_TIME = re.compile(
    r"\d+[-/.]\w+[-/.]\d+|\d+:\d\d|\d{4}-\d\d|\d{8}(?:T\d| \d\d:?\d\d)"
    r"|\d+\. \d\d?\. \d+|\d{4}[年년] ?\d|\d\d?/(?:19|20)\d\d$"
    rf"|(?i:(?:{WEEKDAY},? )?(?:\d\d?[-. ]*(?:de )?{_MONTH}[- ]?(?:de )?\d\d"
    rf"|{_MONTH} +\d\d?,? \d\d|{_MONTH}[- ](?:19|20)\d\d$|{_MONTH}-\d\d$))"
)
_OTHER: dict[DecimalSeparator, DecimalSeparator] = {".": ",", ",": "."}


def _plain(decimal: str) -> str:
    return rf"[+-]?(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


def _grouped(decimal: str, thousands: str) -> str:
    groups = rf"(?:[{thousands} '][0-9]{{3}})+"
    lakhs = r"|(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    return rf"[+-]?[1-9][0-9]{{0,2}}(?:{groups}{lakhs})(?:[{decimal}][0-9]*)?(?:e-2)?"


PLAIN = _plain(".")
ADDRESS = r"(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
"""An IP address, which can look like a number with points between its thousands."""
_AMBIGUOUS = r"[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*"
"""Such as 1,234, which is about one or about a thousand."""
_WRITTEN = {each: f"{_plain(each)}|{_grouped(each, other)}" for each, other in _OTHER.items()}
_DASHES = "\u2010-\u2015\u2212\ufe58\ufe63\uff0d"
_BLANKS = " \t\u00a0\u2000-\u200a\u202f\u3000"
_CURRENCIES = (
    "$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0\uff04\uffe0\uffe1\uffe5\uffe6"
)
_DIGITS = "0-9\uff10-\uff19"
_AROUND = f"{_DASHES}{_BLANKS}{_CURRENCIES}+()%\uff05\uff0b\\-"
_FLAGS = " b?d?e?p?u?"
"""Eurostat's: a break, another definition, estimated, provisional, unreliable."""
_DECORATED = (
    f"[{_AROUND}]*[.,]?[{_DIGITS}][{_DIGITS}{_AROUND}.,\uff0c\uff0e'\u2019]*"
    f"(?:[eEdD][+-]?[0-9]+|{_FLAGS})?"
)
_REWRITES = (
    (" ", f"{_FLAGS}$", ""),
    (_DASHES, f"[{_DASHES}]", "-"),
    ("\u2019", "\u2019", "'"),
    (_CURRENCIES, f"[ \t]*[{_CURRENCIES}][ \t]*", ""),
    ("(", r"^\((.*)\)$", r"-\1"),
    (f"{_DASHES}-", r"^(.*)-$", r"-\1"),
    ("dD", r"[dD]", "e"),
    ("%", r"[ \t]*%$", "e-2"),
)
"""The characters without which a rewrite has nothing to do, its pattern, and the replacement."""
_POINT_CURRENCY = "[-(]?[$\u00a3\u00a5\u20a9\u20b9] ?-?[1-9][0-9]{0,2},[0-9]{3}[)]?"
"""Where money is counted in dollars, pounds, yen, won or rupees, a comma separates thousands."""
_LONGEST = 400
"""Characters in a number: the largest float, written out. It bounds what a pattern can cost."""


def matches(text: Any, pattern: str, among: Array | None = None) -> Array:
    """Only the cells marked in `among` can match, which spares the pattern the others."""
    if not len(text):  # pandas would still parse the pattern, which takes a millisecond.
        return np.zeros(0, bool)
    if among is None or among.all():
        return np.array(text.str.fullmatch(f"(?:{pattern})", na=False), dtype=bool)
    found = among.copy()
    if found.any():
        found[among] = matches(text[among], pattern)
    return found


def is_ambiguous(cell: str) -> bool:
    return bool(re.fullmatch(_AMBIGUOUS, cell)) and bool(re.fullmatch(_DECORATED, cell.strip()))


def parse(text: Any, decimal: DecimalSeparator = ".", gaps: Sequence[str] = ()) -> Array:
    """The numbers in `text`. `decimal` decides only those, such as 1,234, that read both ways."""
    text = text.fillna("").str.strip()
    values = np.full(len(text), np.inf)
    plain = matches(text, _plain(decimal))
    values[plain] = _cast(text[plain], decimal)
    if plain.all():
        return values
    rest, text = np.flatnonzero(~plain), text[~plain]
    is_gap = np.asarray(text.str.lower().isin([word.lower() for word in (*GAPS, *gaps)]))
    values[rest[is_gap]] = np.nan
    decorated = _is_decorated(text) & ~is_gap
    rest, text = rest[decorated], text[decorated]
    for rewritten in (False, True):
        text = _undecorated(text) if rewritten else text
        for tried in (decimal, _OTHER[decimal]):
            if not len(rest):
                return values
            found = matches(text, _WRITTEN[tried])
            digits = text[found].str.replace(f"[^-+eE0-9{tried}]", "", regex=True)
            values[rest[found]] = _cast(digits, tried)
            rest, text = rest[~found], text[~found]
    return values


def _cast(text: Any, decimal: str) -> Array:
    pointed = text if decimal == "." else text.str.replace(",", ".")
    # On Arrow, the way through pandas' own float type is several times the faster.
    return pointed.astype("Float64").to_numpy(np.float64)


def _is_decorated(text: Any) -> Array:
    return matches(text, _DECORATED, among=np.asarray(text.str.len() <= _LONGEST))


def _undecorated(text: Any) -> Any:
    characters = "".join(set("".join(text.tolist())))
    if (normal := unicodedata.normalize("NFKC", characters)) != characters:
        text = text.str.normalize("NFKC")
    for needed, pattern, replacement in _REWRITES:
        if re.search(f"[{needed}]", normal):
            text = text.str.replace(pattern, replacement, regex=True)
    return text


def missing_codes(missing_values: Sequence[str]) -> tuple[float, ...]:
    """Those of the user's missing values that are numbers."""
    if not missing_values:
        return ()
    codes = parse(pd.Series(missing_values, dtype="str"))
    codes = codes[np.isfinite(codes)]
    with np.errstate(over="ignore"):  # A file of 32-bit floats holds -999.9 only roughly.
        rough = codes.astype(np.float32)
    return tuple(sorted({*codes.tolist(), *rough[np.isfinite(rough)].tolist()}))


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers, as far as it has shown."""

    usual: DecimalSeparator | None = None
    exceptions: Mapping[str, DecimalSeparator] = field(default_factory=dict)
    """The columns with another decimal separator than the usual one."""
    precise: frozenset[str] = frozenset()
    """Columns with three decimals and no thousands. There, 20,516 below 19.518 is no thousand."""

    def decimal_of(self, name: str) -> DecimalSeparator | None:
        return self.exceptions.get(name, self.usual)

    def to_json(self) -> dict[str, Any]:
        precise = sorted(self.precise)
        return {"usual": self.usual, "exceptions": dict(self.exceptions), "precise": precise}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Notation":
        return cls(stored["usual"], stored["exceptions"], frozenset(stored["precise"]))


@dataclass(frozen=True)
class NumberReader:
    """Reads the text columns of one table.

    A column's decimal separator is taken from its own cells. Where they do not show it, it is the
    one of training, unless the other columns show that this table is written otherwise; then it is
    theirs. Failing all that, custom decides.
    """

    gaps: Sequence[str] = ()
    trained: Notation = Notation()
    stated: DecimalSeparator | None = None
    delimiter: str | None = ","
    beside_floats: bool = False
    """Other columns of the table were read as floats already, and so with a decimal point."""
    found: Notation | None = None
    """What the first rows showed, if anything."""

    def after(self, text: Any, names: Sequence[str]) -> "NumberReader":
        """The reader of the rows below these first ones."""
        if self.stated:
            return replace(self, found=Notation(self.stated))
        notation = self._notation(text, names)
        return replace(self, found=notation if notation.usual else None)

    def read(self, text: Any, names: Sequence[str]) -> Array:
        """(columns, rows). A cell whose separator is in doubt is not read as a number."""
        notation = self.found or self.after(text, names).found or self.trained
        decimals = np.array([notation.decimal_of(name) or "." for name in names])
        values = np.empty((len(names), len(text) // len(names)))
        for decimal in set(decimals.tolist()):
            alike = decimals == decimal
            cells = text if alike.all() else text[np.repeat(alike, values.shape[1])]
            read = parse(cells, decimal, self.gaps).reshape(alike.sum(), -1)
            if not self.stated:
                precise = np.array([name in notation.precise for name in names])[alike]
                read[_in_doubt(cells, read, decimal, precise)] = np.inf
            values[alike] = read
        return values

    def _notation(self, text: Any, names: Sequence[str]) -> Notation:
        if not (_contain(text, ".").any() or _contain(text, ",").any()):
            return Notation()
        text = text.fillna("").str.strip()
        points, commas, is_numeric = _evidence(text, len(names))
        own = [_majority(*votes) for votes in zip(points.sum(1), commas.sum(1), strict=True)]
        trained = [self.trained.decimal_of(name) for name in names]
        common = _majority(points.sum(), commas.sum())
        if self.delimiter == "," and (points.any() or self.beside_floats):
            common = "."  # Between commas, a column with a decimal comma is the exception.
        usual = self.trained.usual
        if common is None:
            decimals = self._by_custom(text, names, is_numeric)
            usual = _commonest(decimals)
        elif usual and all(mine in (None, then) for mine, then in zip(own, trained, strict=True)):
            decimals = trained
        else:
            decimals, usual = [mine or common for mine in own], common
        pairs = list(zip(names, decimals, strict=True))
        precise = {each: _is_precise(text, len(names), each) for each in set(decimals) if each}
        shown = (name for at, (name, each) in enumerate(pairs) if each and precise[each][at])
        exceptions = {name: each for name, each in pairs if each and each != usual}
        return Notation(usual, exceptions, self.trained.precise.union(shown))

    def _by_custom(
        self, text: Any, names: Sequence[str], is_numeric: Array
    ) -> list[DecimalSeparator | None]:
        unclear = matches(text, _AMBIGUOUS).reshape(len(names), -1) & is_numeric[:, None]
        if not unclear.any():
            return [None] * len(names)
        examples = text[unclear.ravel()]
        seen = {each for each in _OTHER if _contain(examples, each).any()}
        # Beside 593, 1,023 is more likely a count than a number cut at three decimals.
        small = matches(text, r"[+-]?[1-9][0-9]{0,2}").reshape(len(names), -1)
        like_counts = (unclear.any(axis=1) & small.any(axis=1)).any()
        if self.delimiter == "," and seen == {"."}:
            return ["."] * len(names)
        if self.trained.usual:
            return [self.trained.decimal_of(name) for name in names]
        if like_counts if self.delimiter == "," else seen == {"."} and not like_counts:
            return ["."] * len(names)
        if self.delimiter == ";" and seen == {","} and not like_counts:
            return [","] * len(names)
        name = names[int(unclear.any(axis=1).argmax())]
        raise AmbiguousNumber(
            f"Column {name!r} holds {examples.iloc[0]!r}, where "
            "the separator could be for decimals or for thousands."
        )


class AmbiguousNumber(ValueError):
    """Each interface adds its own cure to the message."""


def _evidence(text: Any, columns: int) -> tuple[Array, Array, Array]:
    """The cells that need a decimal point, those that need a comma, and the columns of numbers."""
    point = matches(text, PLAIN)
    comma = matches(text, _WRITTEN[","], among=point)
    odd = ~point
    odd[odd] = _is_decorated(text[odd])
    bare = text[odd]
    if len(bare):
        digits = _undecorated(bare)
        point[odd] = matches(digits, _WRITTEN["."])
        comma[odd] = matches(digits, _WRITTEN[","]) & ~matches(bare, f"{ADDRESS}|{_POINT_CURRENCY}")
    point, comma = point.reshape(columns, -1), comma.reshape(columns, -1)
    filled = ~np.asarray(text.isin(GAPS)).reshape(columns, -1)
    is_numeric = 2 * (point | comma).sum(axis=1) > filled.sum(axis=1)
    return point & ~comma & is_numeric[:, None], comma & ~point & is_numeric[:, None], is_numeric


def _is_precise(text: Any, columns: int, decimal: DecimalSeparator) -> Array:
    fractional = _contain(text, decimal)
    fine = matches(text, rf" *[+-]?[0-9]{{1,3}}[{decimal}][0-9]{{3,}} *", among=fractional)
    grouped = fractional & _contain(text, _OTHER[decimal])
    return np.asarray(
        fine.reshape(columns, -1).any(axis=1) & ~grouped.reshape(columns, -1).any(axis=1)
    )


def _in_doubt(text: Any, values: Array, decimal: DecimalSeparator, precise: Array) -> Array:
    """The cells read as thousands, in columns where that separator may well mean decimals."""
    other = _OTHER[decimal]
    separated = _contain(text, other) & np.isfinite(values).ravel()
    doubt = matches(text, _AMBIGUOUS, among=separated)
    if doubt.any():
        contrary = matches(text, f"[^{other}]*[{other}][^.,]*", among=separated & ~doubt)
        suspect = contrary.reshape(values.shape).any(axis=1) | precise
        doubt &= np.repeat(suspect | _is_precise(text, len(values), decimal), values.shape[1])
    return doubt.reshape(values.shape)


def _contain(text: Any, character: str) -> Array:
    return np.asarray(text.str.contains(character, regex=False, na=False), dtype=bool)


def _majority(points: int, commas: int) -> DecimalSeparator | None:
    return None if points == commas == 0 else "." if points >= commas else ","


def _commonest(decimals: Iterable[DecimalSeparator | None]) -> DecimalSeparator | None:
    found = list(decimals)
    return _majority(found.count("."), found.count(","))
