"""What a row of the table looks like, and so which rows are data.

A row is reduced to its shape, with one letter for each cell. The table's form is the shape that
holds most of the numbers. In doubt a row is data, since validation then reports it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Self

import numpy as np

from rankfold.core.model.inputs import numerals
from rankfold.tables import limits

Row = Sequence[str]
"""Cells without their outer blanks."""

STATUS = re.compile(
    r"(bad|err|error|fail|failed|fault|invalid|no data|no sample|shutdown|i/o|calib[a-z]*"
    r"|(calc|comm) fail[a-z]*|scan off|intf shut|not connect[a-z]*|pt created|configure"
    r"|out of serv[a-z]*|(over|under) range)\b",
    re.IGNORECASE,
)
"""What instruments and historians write in place of a value."""
_NUMBER = re.compile(
    r"(?:[^\w#.,\[]|(?<![.,])[.,](?=\d))*+"
    r"(?:\d++(?:[\s,.'\u2019]\d{3}(?!\d)|,\d\d(?=,\d))*+(?:[.,]\d*+)?(?:[eEdD][+-]?\d+)?|[iI]nf)\W*+"
)
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?(?:\0(?!\Z)|\Z))++")
_GAPS = frozenset(word.lower() for word in numerals.GAPS)
_COMMENT = re.compile(r"[#!%](?!\d)")
_RULE = re.compile(r"[-=_*]{2,}")
_SUMMARY = re.compile(
    r"((grand|column|overall) )?(totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|count"
    r"|rows|units?|std|sd|stdev|(std\.?|standard) dev(iation)?|summe|gesamt|mittelwert"
    r"|moyenne|totale|promedio|итого|合计|合計|总计|平均|합계|평균)\b\.?",
    re.IGNORECASE,
)
_ALSO_NAMES = ("max", "min", "sd")
"""Among names, one of these is a summary only beside another."""
_MOST_SUMMARIES = 12
"""More rows of numbers than this are no summary, whatever their labels."""
_CORE = (0.5, 0.85)
"""The stretch of the numbers that shows the form: well clear of both preamble and summaries."""
_LONE_NUMBER = 0.9
"""Taken off each row's count, since a line such as "Rows,40" has one number too."""
_ROUNDING = 1e-9
"""A row that ends just where the core does is before it, however the sum was rounded."""


def kind_of(cell: str, gaps: Collection[str] = ()) -> str:
    """A blank, or the first letter of number, gap, date or word."""
    if not cell:
        return " "
    if _NUMBER.fullmatch(cell):
        return "n"
    if cell.lower() in _GAPS or cell.lower() in gaps:
        return "g"
    return "d" if numerals.DATE_OR_TIME.match(cell) else "w"


def is_lone(row: Row) -> bool:
    """Whether it says one thing at most, as a title does that is merged across cells."""
    return len({*row} - {""}) <= 1


@lru_cache(maxsize=16)  # The same few rows are asked about again and again.
def _shape(row: tuple[str, ...], gaps: frozenset[str]) -> str:
    if _PLAIN_NUMBERS.fullmatch("\0".join(row[1:])):  # Most rows, at a tenth of the cost.
        return kind_of(row[0], gaps) + "n" * (len(row) - 1)
    return "".join([kind_of(cell, gaps) for cell in row])


def _pattern(label: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", label))


def _is_marked(row: Row) -> bool:
    return bool(row and _COMMENT.match(row[0]) and row[0].lower() not in _GAPS)


@dataclass(frozen=True)
class Form:
    kinds: str
    """What each column usually holds."""
    usual: int
    """How many numbers a row usually has."""
    words: Counter[tuple[int, str]]
    """Those seen in rows with numbers, each with its column."""
    gaps: frozenset[str]

    @classmethod
    def of(cls, rows: Iterable[Row], missing_values: Iterable[str]) -> Self:
        gaps = frozenset(word.lower() for word in missing_values)
        rows = [row for row in rows if any(row)]
        limits.check_columns(min(map(len, rows), default=0))
        shaped = [(row, _shape(tuple(row), gaps)) for row in rows]
        numbered = [(row, shape) for row, shape in shaped if "n" in shape]
        shaped = [each for each in numbered if not _is_marked(each[0])] or numbered or shaped
        weights = np.array([max(shape.count("n"), 1) - _LONE_NUMBER for _, shape in shaped])
        widths = np.array([len(shape) for _, shape in shaped], int)
        width = int(np.bincount(widths, weights, 1).argmax())
        limits.check_columns(width)
        if not width:
            return cls("", 0, Counter(), gaps)
        shaped = [each for each in shaped if len(each[0]) == width]
        reached = np.cumsum(weights[widths == width])
        ends = np.multiply(_CORE, reached[-1]) * (1 + _ROUNDING)
        low, high = np.searchsorted(reached, ends, "right")
        core = [shape for _, shape in shaped[low : high + 1]]
        letters = np.array([*"".join(core)]).reshape(len(core), width)
        votes = np.array([(letters == kind).sum(axis=0) * (kind != " ") for kind in " ndw"])
        kinds = "".join(" ndw"[winner] for winner in votes.argmax(axis=0))
        words = Counter(
            (column, row[column])
            for row, shape in shaped
            if shape.count("n") > row.count("1") or "w" not in shape[1:]
            for column in (found.start() for found in re.finditer("w", shape))
        )
        return cls(kinds, int(np.median([shape.count("n") for shape in core])), words, gaps)

    @property
    def width(self) -> int:
        return len(self.kinds)

    @cached_property
    def numeric(self) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if kind == "n"]

    @cached_property
    def used(self) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if kind != " "]

    @cached_property
    def _key(self) -> int:
        """The column that says which sample a row is: the first of words or dates, if any."""
        return next((column for column in self.used if self.kinds[column] != "n"), 0)

    @cached_property
    def _labels(self) -> set[str]:
        """The patterns of the words in that column."""
        return {_pattern(word) for column, word in self.words if column == self._key}

    def shape(self, row: Row) -> str:
        return _shape(tuple(row), self.gaps)

    def measures(self, row: Row) -> str:
        """The shape of the cells where the table has numbers. Any of a ragged row's may be."""
        shape = self.shape(row)
        if len(row) != self.width:
            return shape[self.kinds[:1] != "n" :]
        pairs = zip(self.kinds, shape, strict=True)
        return "".join([own for usual, own in pairs if usual == "n" or usual + own == " n"])

    def is_full(self, row: Row) -> bool:
        """Whether it has about as many numbers as the others."""
        return 2 * self.shape(row).count("n") >= max(1, self.usual)

    def is_typical(self, row: Row) -> bool:
        if len(row) != self.width or not self.is_full(row) or not self.is_data(row):
            return False
        measures = self.measures(row)
        wordy = measures.count("w") + measures.count("d") > measures.count("n")
        return not wordy and (self.kinds[0] == "w" or kind_of(row[0], self.gaps) != "w")

    def is_dated(self, row: Row) -> bool:
        return any(a == b == "d" for a, b in zip(self.kinds, self.shape(row), strict=False))

    def is_title(self, row: Row) -> bool:
        """Above a table without a header, where a short line is no row that was cut."""
        lone = is_lone(row) and "w" in self.shape(row) and self.width > 1
        ragged = len(row) != self.width and ("w" in self.measures(row) or not self.is_full(row))
        return lone or (ragged and any(row))

    def is_comment(self, row: Row) -> bool:
        return _is_marked(row) and not (
            len(row) == self.width and _pattern(row[0]) in self._labels and self.is_full(row)
        )

    def is_data(self, row: Row, below: bool = False) -> bool:
        """Below the table there are no units, so a row of words is more likely data."""
        if not any(row) or all(_RULE.fullmatch(cell) for cell in row if cell):
            return False
        if not self.numeric:
            return len(row) == self.width or len(row) > 1
        if self._is_foreign(row):
            return False
        fits = len(row) == self.width
        if self.is_dated(row) or (not fits and re.fullmatch(r"\d\S*", row[0])):
            return True
        measures = self.measures(row)
        numbers, words = measures.count("n"), measures.count("w") + measures.count("d")
        cells = [(column, row[column]) for column in self.numeric] if fits and words else []
        if any(STATUS.match(cell) or self.words[at, cell] > numbers for at, cell in cells):
            return True
        if numbers > (words > 0) * row.count("1"):  # Among words, 1 is the unit of a ratio.
            opens_with_word = self.kinds[0] == "n" and self.shape(row[:1]) == "w"
            if words > numbers:
                return fits and not opens_with_word
            return self.is_full(row) or not opens_with_word
        return fits and self._is_sample_without_numbers(row, words, below)

    def _is_sample_without_numbers(self, row: Row, words: int, below: bool) -> bool:
        """Or else it is units, a title or a footnote, padded to the table's width."""
        label, labelled = row[self._key], self.kinds[self._key] == "w"
        if labelled and ((self._key, label) in self.words or re.fullmatch(r"\S*\d", label)):
            return True
        alike = labelled and _pattern(label) in self._labels
        gaps = [row[at] for at in self.numeric if kind_of(row[at], self.gaps) == "g"]
        if not words:  # Above the table, a dash means that a column has no unit.
            described = sum(map(bool, row)) > len(gaps) + 1
            return alike or (labelled and described) or any(below or gap != "-" for gap in gaps)
        is_one_word = words > 1 and len({row[at] for at in self.numeric}) == 1  # Such as ND.
        if (is_one_word and alike) or 2 * (words + len(gaps)) < len(self.numeric):
            return alike
        return below and (alike or (self.kinds[self._key] == "n" and words > 1))

    def margin(self, rows: Iterable[Row], below: bool = False) -> int:
        """How many of these rows, taken from the outside in, are not the table's."""
        outside = list(takewhile(lambda row: not self.is_data(row, below), rows))
        full = [
            position
            for position, row in enumerate(outside)
            if len(row) == self.width and self.is_full(row) and not self.is_comment(row)
        ]
        labels = [next(filter(None, outside[position])).lower() for position in full]
        is_name = len(labels) == 1 and labels[0] in _ALSO_NAMES and "a" in self._labels
        is_group = len(set(labels)) < len(labels) or len(labels) > _MOST_SUMMARIES
        return full[0] if is_name or is_group else len(outside)

    def _is_foreign(self, row: Row) -> bool:
        """Whether its label makes it a comment, a summary or a row of codes."""
        if self.is_comment(row):
            return True
        first = next((column for column, cell in enumerate(row) if cell), 0)
        return any(self._has_foreign_label(row, at) for at in {first, self._key} if at < len(row))

    def _has_foreign_label(self, row: Row, column: int) -> bool:
        label = row[column]
        is_level = self.words[column, label] > 1  # Such as Total, beside Male and Female.
        is_name = label.lower() in _ALSO_NAMES
        if kind_of(label, self.gaps) != "w" or (is_level if self.is_full(row) else is_name):
            return False
        usual = self.kinds[column : column + 1]
        # "Total cholesterol" may be one of the labels, but not one of the numbers.
        is_summary = (_SUMMARY.fullmatch if usual == "w" else _SUMMARY.match)(label)
        return bool(is_summary) or label.endswith(":") or (usual == "d" and column == 0)
