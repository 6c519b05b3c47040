"""The stored step from a user's columns to a model's values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..cells import Array
from . import lists, names, numerals, series
from .categories import MOST_LABELS, OTHER, LabelCounts, encode
from .numerals import Notation, NumberReader
from .roles import Reason, reason_by_type
from .traits import CELL_SHOWN, Storage

DEAD_IN_TIME_ORDER = 0.1
"""The share of its sensors that a model of a running plant does without. One is always down."""
_FEWEST_WITH_A_SPARE = 5
"""From this many sensors on, one may be dead though that is more than the share."""
_NAMES_SHOWN = 5
"""In a message: as many as fit on a line."""
_FEW_ROWS = 16
"""So few that making objects of their cells costs less than asking for the columns' types."""


class _Match(NamedTuple):
    labels: Any
    """A frame's columns."""
    positions: Mapping[str, int]
    order: Array | None
    """Of the model's columns in the frame. Empty if they are in place; None if one is absent."""


@dataclass(frozen=True)
class InputSchema:
    """The only code that turns a user's columns into the model's values.

    The values have one float column for each of `columns`, and NaN is a gap. A category holds the
    position of its level in `levels`, or the count of those levels for a rare or unseen one.
    """

    columns: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The known levels of each column that is a category, the most frequent first."""
    missing_codes: tuple[float, ...] = ()
    missing_words: tuple[str, ...] = ()
    """What the user says is a gap, as it was written."""
    lengths: Mapping[str, int] = field(default_factory=dict)
    """Of each list column. Its entries are the columns `name[0]`, `name[1]`, ..."""
    notation: Notation = field(default_factory=Notation)
    ignored: Mapping[str, str] = field(default_factory=dict)
    """The training table's other columns, each with the reason."""

    @classmethod
    def infer(cls, frame: Any, categories: Collection[Any] = ()) -> "InputSchema":
        """Every column that is numbers, a category or lists. `categories` names further ones."""
        found = names.number_repeats([str(label) for label in frame.columns])
        named = {_only_match(str(label), found) for label in categories}
        others = {
            name: frame.iloc[:, at]
            for at, (name, dtype) in enumerate(zip(found, frame.dtypes, strict=True))
            if name in named or dtype.kind not in "fiuc" or dtype == "category"
        }
        lengths = {
            name: lists.usual_length(others.pop(name))
            for name in [*others]
            if lists.holds_lists(others[name])
        }
        has_floats = any(dtype.kind == "f" for dtype in frame.dtypes)
        reasons, notation = _reasons_of(
            {n: c for n, c in others.items() if n not in named}, has_floats
        )
        reasons |= {name: Reason.OTHER_TYPE for name, length in lengths.items() if not length}
        counts = {
            name: LabelCounts.of(column, limit=label_limit(name in named))
            for name, column in others.items()
            if name in named or (name in reasons and reasons[name].may_be_category)
        }
        reasons = reasons_after(reasons, counts)
        levels = {
            name: each.levels
            for name, each in counts.items()
            if name in named or reasons[name] is Reason.CATEGORY
        }
        ignored = {name: reasons[name] for name in found if name in reasons and name not in levels}
        lengths = {name: length for name, length in lengths.items() if length}
        columns = with_entries((name for name in found if name not in ignored), lengths)
        return cls(columns, levels, lengths=lengths, notation=notation, ignored=ignored)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """For each of `columns`, the user's column that it comes from."""
        owners = {
            entry: name
            for name, length in self.lengths.items()
            for entry in lists.entry_names(name, length)
        }
        return tuple(owners.get(column, column) for column in self.columns)

    @cached_property
    def known(self) -> tuple[str, ...]:
        """Every name that a table's columns are matched against."""
        return tuple(dict.fromkeys((*self.sources, *self.columns, *self.ignored)))

    @cached_property
    def gaps(self) -> tuple[str, ...]:
        return (*self.missing_words, *map(repr, self.missing_codes))

    @property
    def reader(self) -> NumberReader:
        return NumberReader(self.gaps, self.notation)

    def values_of(self, frame: Any, required: Array, dead_share: float = 0) -> Array:
        """(rows, columns). A column that is not `required` may be absent.

        With `dead_share`, words among numbers are gaps, and that share of the required columns may
        be absent or mostly words. A frame of just these columns, as floats, is not copied.
        """
        match = self._latest[0]
        if not frame.columns.equals(match.labels):
            match = self._matched(frame.columns, required, dead_share)
        if match.order is not None and not (self.levels or self.lengths):
            values = _as_floats(frame.take(match.order, axis=1) if len(match.order) else frame)
            if values is not None:
                return self.with_gaps(values)
        return self._converted(frame, match.positions, required, dead_share)

    def with_gaps(self, numbers: Array) -> Array:
        """With NaN for each missing code. Not for the codes of categories."""
        if not self.missing_codes:
            return numbers
        return np.where(np.isin(numbers, self.missing_codes), np.nan, numbers)

    def codes_of(self, name: str, column: Any) -> Array:
        return encode(column, self.levels[name], self.gaps)

    def labels_of(self, name: str, codes: Array) -> Array:
        """The levels that a category's codes stand for, `OTHER` for the rest, and None for gaps."""
        labels = np.array([*self.levels[name], OTHER, None], object)
        return labels[np.where(np.isnan(codes), -1, codes).astype(int)]

    def frame_of(self, values: Array) -> Any:
        """A DataFrame whose `values_of` are these."""
        frame = pd.DataFrame(values, columns=self._labels)
        for name in self.levels:
            frame[name] = self.labels_of(name, frame[name].to_numpy())
        return frame

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "missing_codes": list(self.missing_codes),
            "missing_words": list(self.missing_words),
            "lengths": dict(self.lengths),
            "notation": self.notation.to_json(),
            "ignored": {name: str(reason) for name, reason in self.ignored.items()},
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "InputSchema":
        return cls(
            columns=tuple(stored["columns"]),
            levels={name: tuple(levels) for name, levels in stored["levels"].items()},
            missing_codes=tuple(stored["missing_codes"]),
            missing_words=tuple(stored["missing_words"]),
            lengths=stored["lengths"],
            notation=Notation.from_json(stored["notation"]),
            ignored=stored["ignored"],
        )

    @cached_property
    def _labels(self) -> Any:
        return pd.Index(self.columns, dtype="str")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.columns)}

    @cached_property
    def _latest(self) -> list[_Match]:
        """A service sends the same columns each time, and matching costs more than a row does."""
        return [_Match(self._labels, self._places, np.empty(0, int))]

    def _matched(self, labels: Any, required: Array, dead_share: float) -> _Match:
        positions = self._positions(labels.tolist(), required, most_dead(dead_share, required))
        if not positions.keys() >= set(self.sources):
            return _Match(labels, positions, None)
        order = np.array([positions[name] for name in self.sources])
        in_order = np.array_equal(order, np.arange(len(labels)))
        self._latest[0] = match = _Match(labels, positions, order[:0] if in_order else order)
        return match

    def _positions(self, labels: Sequence[Any], required: Array, spare: int) -> dict[str, int]:
        """Where each of the model's columns, or the list that it is an entry of, is in a frame."""
        known = set(self.known)
        own = [label if label in known else names.tidy(str(label)) for label in labels]
        found = names.respell(names.number_repeats(own), self.known)
        if len(set(own)) < len(own):
            used = {old for old, new in zip(own, found, strict=True) if new in self._places}
            for old, new in zip(own, found, strict=True):
                if old in used and new not in known:
                    raise ValueError(f"{own.count(old)} columns are named {old!r}; expected one.")
        wanted = {*self.sources, *self.columns}
        positions = {name: at for at, name in enumerate(found) if name in wanted}
        absent = {
            source: None
            for column, source, needed in zip(self.columns, self.sources, required, strict=True)
            if needed and source not in positions and column not in positions
        }
        unknown = [name for name in found if name not in known]
        if len(absent) > spare:
            raise ValueError(_absence([*absent], unknown))
        if any(map(str.isdigit, unknown)) and all(map(names.is_unnamed, self.columns)):
            raise ValueError(width_mismatch("The table", len(found), len(known)))
        return positions

    def _converted(
        self, frame: Any, positions: Mapping[str, int], required: Array, dead_share: float
    ) -> Array:
        dtypes = frame.dtypes.tolist()
        pieces: list[tuple[Any, Array]] = []
        typed, others = {}, {}
        for name, at in positions.items():
            if name in self.lengths:
                first = self._places[f"{name}[0]"]
                entries = self.with_gaps(_entries(name, frame.iloc[:, at], self.lengths[name]))
                pieces.append((slice(first, first + self.lengths[name]), entries))
            elif name in self.levels:
                codes = self.codes_of(name, frame.iloc[:, at])
                pieces.append((self._places[name], codes.astype(np.float32)))
            elif dtypes[at].kind in "fiub":
                typed[name] = at
            else:
                others[name] = frame.iloc[:, at]
        if typed:
            single = all(dtypes[at] == np.float32 for at in typed.values())
            numbers = frame.take([*typed.values()], axis=1)
            numbers = numbers.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
            pieces.append(([self._places[name] for name in typed], self.with_gaps(numbers)))
        if others:
            numbers = series.numbers_of(others, self.reader)[0].T
            dead = {name for name, each in zip(others, numbers.T, strict=True) if _is_dead(each)}
            pairs = zip(self.sources, required, strict=True)
            lost = sum(used and (name in dead or name not in positions) for name, used in pairs)
            # A column that was empty in training may turn out to be one of text.
            may_hold_words = ~required[[self._places[name] for name in others]]
            may_hold_words |= bool(dead_share) and lost <= most_dead(dead_share, required)
            numbers[np.isinf(numbers) & may_hold_words] = np.nan
            require_numbers(others, numbers)
            pieces.append(([self._places[name] for name in others], self.with_gaps(numbers)))
        if len(pieces) == 1 and pieces[0][0] == slice(0, len(self.columns)):
            return pieces[0][1]
        kinds = [piece.dtype for _, piece in pieces if piece.ndim == 2] or [np.dtype(np.float64)]
        shape = len(frame), len(self.columns)
        values = np.full(shape, np.nan, np.result_type(*kinds), order="F")  # as frames are
        for place, piece in pieces:
            values[:, place] = piece
        return values


def with_entries(columns: Iterable[str], lengths: Mapping[str, int]) -> tuple[str, ...]:
    """`columns`, with each list column replaced by its entries."""
    return tuple(
        each
        for name in columns
        for each in (lists.entry_names(name, lengths[name]) if name in lengths else [name])
    )


def most_dead(share: float, required: Array) -> int:
    """How many of the required columns may give no numbers."""
    count = int(np.count_nonzero(required))
    return max(int(share * count), int(share > 0 and count >= _FEWEST_WITH_A_SPARE))


def mostly_words(words: Any, gaps: Any, rows: int) -> Any:
    """A sensor that gives numbers in most rows is alive, whatever the others hold."""
    return (words > 0) & (2 * (words + gaps) > rows)


def _is_dead(numbers: Array) -> bool:
    return bool(mostly_words(np.isinf(numbers).sum(), np.isnan(numbers).sum(), len(numbers)))


def label_limit(is_named: bool) -> float:
    """A column that the user calls a category is one, however many labels it has."""
    return np.inf if is_named else MOST_LABELS


def reasons_after(
    reasons: Mapping[str, Reason], counts: Mapping[str, LabelCounts]
) -> dict[str, Reason]:
    """The reasons, once it is known how often the labels of the text columns repeat."""
    settled = dict(reasons)
    for name in counts.keys() & reasons.keys():
        if counts[name].is_category:
            settled[name] = Reason.CATEGORY
        elif reasons[name] is Reason.CATEGORY:
            settled[name] = Reason.FREE_TEXT
    return settled


def width_mismatch(table: str, found: int, trained: int) -> str:
    return (
        f"{table} has {found:,} columns, and the model was trained on {trained:,}. "
        "Without names they cannot be matched."
    )


def _reasons_of(columns: Mapping[str, Any], has_floats: bool) -> tuple[dict[str, Reason], Notation]:
    if not columns or not len(next(iter(columns.values()))):
        return {}, Notation()
    reader, traits = NumberReader(beside_floats=has_floats), {}
    # A category, or a column without a number, is known by its few labels.
    if labels := series.few_labels(columns, MOST_LABELS):
        for name, each in series.described(labels, series.numbers_of(labels, reader)[0]):
            if each.storage is Storage.CATEGORY or not each.numbers:
                traits[name] = each
    if rest := {name: column for name, column in columns.items() if name not in traits}:
        values, reader = series.numbers_of(rest, reader)
        traits.update(series.described(rest, values))
    found = {name: reason_by_type(name, traits[name]) for name in columns}
    reasons = {name: reason for name, reason in found.items() if reason}
    return reasons, reader.found or reader.trained


def _as_floats(frame: Any) -> Array | None:
    """None unless every column has one of NumPy's types for numbers."""
    if len(frame) > _FEW_ROWS and frame.iloc[:1].to_numpy().dtype.kind not in "fiub":
        return None
    values: Array = frame.to_numpy()
    if values.dtype.kind not in "fiub":
        return None
    return values if values.dtype.char in "fd" else values.astype(np.float64)


def _entries(name: str, column: Any, length: int) -> Array:
    entries = lists.entries_of(column, length)
    for row in np.flatnonzero(np.isinf(entries[:, 0]))[:1]:
        raise ValueError(f"Column {name!r} holds no list of {length} numbers at position {row}.")
    return entries


def require_numbers(columns: Mapping[str, Any], numbers: Array) -> None:
    for at, row in np.argwhere(np.isinf(numbers.T))[:1]:
        name, column = [*columns.items()][at]
        cell = str(column.iloc[row])[:CELL_SHOWN]
        problem = "its decimal separator differs from the column's"
        if not numerals.is_ambiguous(cell):
            problem = "expected a number"
        raise ValueError(
            f"Column {name!r} holds {cell!r} at position {row}; {problem}. "
            "Correct it, or leave the column out."
        )


def _only_match(label: str, found: Sequence[str]) -> str:
    matches = names.matching(label, found)
    if len(matches) != 1:
        hint = names.suggestion(label, found)
        raise ValueError(f"categories names {label!r}, but there is no such column{hint}.")
    return matches[0]


def _absence(absent: Sequence[str], new: Sequence[str]) -> str:
    shown = [f"{name!r}{names.suggestion(name, new)}" for name in absent[:_NAMES_SHOWN]]
    more = f" and {len(absent) - len(shown):,} more" if len(absent) > len(shown) else ""
    unnamed = all(map(names.is_unnamed, absent))
    hint = " Its table had no header: read such a file with header=None." if unnamed else ""
    return f"The table lacks columns that the model needs: {', '.join(shown)}{more}.{hint}"
