"""Numbers as people write them. A gap becomes NaN, and any other text becomes infinity."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankfold.config.input import DecimalMark
from rankfold.core.model.cells import Array
from rankfold.errors import DataError

GAPS = (
    *("", "NA", "N/A", "N.A.", "NaN", "-NaN", "<NA>", "NULL", "\\N", "None", "nil", "missing"),
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "?"),
    *("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"),
    *("#CALC!", "#NV", "#WERT!", "#ZAHL!", "#BEZUG!"),
)
DATE_OR_TIME = re.compile(r"\d+[-/.]\w+[-/.]\d+|\d+:\d\d|\d{4}-\d\d")
Marks = Mapping[str, DecimalMark | None]
"""The decimal mark of each text column, or None while nothing has shown it."""


def _plain(mark: str) -> str:
    return rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?"


def _grouped(mark: str, thousands: str) -> str:
    return rf"[+-]?[1-9]\d{{0,2}}(([{thousands} ']\d{{3}})+|(,\d\d)+,\d{{3}})([{mark}]\d*)?"


PLAIN = _plain(".")
_WRITTEN = {
    ".": f"{_plain('.')}|{_grouped('.', ',')}",
    ",": f"{_plain(',')}|{_grouped(',', '.')}",
}
_DECORATED = r"[\p{Pd}\x{2212}+(\p{Sc}\s]*[.,]?\p{Nd}[^\pL:/]*([eEdD][+-]?\d+)?"
_REWRITES = (
    (r"[\p{Pd}\x{2212}]", "-"),
    (r"\x{2019}", "'"),
    (r"\s*\p{Sc}\s*", ""),
    (r"^\((.*)\)$|^(.*)-$", r"-\1\2"),
    (r"[dD]", "e"),
    (r"\s*%$", "e-2"),
)


def matches(cells: pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found)


def parse(cells: pa.Array, mark: DecimalMark = ".", gaps: Sequence[str] = ()) -> Array:
    """The numbers in `cells`. `mark` decides only those, such as 1,234, that read both ways."""
    text = pc.utf8_trim_whitespace(cells.fill_null(""))
    values = np.full(len(text), np.inf)
    plain = matches(text, _plain(mark))
    values[plain] = _cast(text.filter(plain), mark)
    rest, text = np.flatnonzero(~plain), text.filter(~plain)
    if not len(rest):
        return values
    words = pa.array([word.lower() for word in (*GAPS, *gaps)])
    values[rest[np.asarray(pc.is_in(pc.utf8_lower(text), words))]] = np.nan
    decorated = matches(text, _DECORATED)
    rest, text = rest[decorated], text.filter(decorated)
    for rewritten in (False, True):
        text = _undecorate(text) if rewritten else text
        for tried in (mark, "," if mark == "." else "."):
            if not len(rest):
                return values
            found = matches(text, _WRITTEN[tried])
            digits = pc.replace_substring_regex(text.filter(found), f"[^-+eE0-9{tried}]", "")
            values[rest[found]] = _cast(digits, tried)
            rest, text = rest[~found], text.filter(~found)
    return values


def _cast(text: pa.Array, mark: str) -> Array:
    pointed = text if mark == "." else pc.replace_substring(text, ",", ".")
    return np.asarray(pointed.cast(pa.float64()))


def _undecorate(text: pa.Array) -> pa.Array:
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def end_to_end(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    """Every cell, column after column, so that a wide table costs one call and not many."""
    text = pa.string()
    chunks = [chunk for column in columns for chunk in column.chunks]
    return pa.concat_arrays([chunk if chunk.type == text else chunk.cast(text) for chunk in chunks])


@dataclass(frozen=True)
class MarkFinder:
    """Finds decimal marks from a column's own cells, then its neighbours', then custom."""

    stated: DecimalMark | None = None
    trained: DecimalMark | None = None
    delimiter: str | None = None

    def find(self, table: pa.Table) -> Marks:
        names = [field.name for field in table.schema if is_text(field.type)]
        if self.stated or not names or not table.num_rows:
            return dict.fromkeys(names, self.stated)
        text = pc.utf8_trim_whitespace(end_to_end(table.select(names).columns).fill_null(""))
        odd = ~matches(text, PLAIN) & matches(text, _DECORATED)
        if odd.any():
            text = pc.replace_with_mask(text, pa.array(odd), _undecorate(text.filter(odd)))

        def found(pattern: str) -> Array:
            return matches(text, pattern).reshape(len(names), -1)

        point, comma = found(_WRITTEN["."]), found(_WRITTEN[","])
        numeric = 2 * (point | comma).sum(axis=1) > found(r".*\w.*").sum(axis=1)
        points = (point & ~comma).sum(axis=1) * numeric
        commas = (comma & ~point).sum(axis=1) * numeric
        common = _majority(points.sum(), commas.sum())
        if common is None:
            unclear = found(r"[+-]?[1-9]\d{0,2}[.,]\d{3}") & numeric[:, None]
            if unclear.any():
                # Beside 593, 1,023 is more likely a count than a number cut at three decimals.
                counts = (unclear.any(axis=1) & found(r"[+-]?[1-9]\d{0,2}").any(axis=1)).any()
                examples = text.filter(unclear.ravel()).to_pylist()
                common = self._by_custom({cell[-4] for cell in examples}, bool(counts))
                if common is None:
                    raise DataError(
                        f"Column {names[unclear.any(axis=1).argmax()]!r} holds {examples[0]!r}, "
                        "where the mark could be for decimals or for thousands. "
                        "Set input.decimal to the decimal mark, '.' or ','."
                    )
        return {
            name: _majority(*votes) or common
            for name, *votes in zip(names, points, commas, strict=True)
        }

    def _by_custom(self, seen: set[str], like_counts: bool) -> DecimalMark | None:
        if self.delimiter == ",":
            return "." if seen == {"."} or like_counts else self.trained
        if self.trained or like_counts:
            return self.trained
        if seen == {"."}:
            return "."
        return "," if seen == {","} and self.delimiter == ";" else None


def _majority(points: int, commas: int) -> DecimalMark | None:
    return None if points == commas == 0 else "." if points >= commas else ","


def common_mark(marks: Marks) -> DecimalMark | None:
    found = list(marks.values())
    return _majority(found.count("."), found.count(","))
