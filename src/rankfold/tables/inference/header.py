"""Where the column names are, among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.core.model.cells import Array
from rankfold.errors import DataError
from rankfold.tables import limits, names
from rankfold.tables.inference import numerals

Rows = Sequence[Sequence[str]]
_RULE = re.compile(r"[-=_]+")
_STATUS = re.compile(
    r"(bad|err|fail|fault|off\b|invalid|no data|shutdown|i/o|calib)", re.IGNORECASE
)
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_data_row: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Grid:
    """The first rows, padded or cut to one width."""

    rows: Rows
    cells: list[list[str]]
    values: Array
    filled: Array
    numeric: Array
    """The columns that hold mostly numbers, lower down."""

    @classmethod
    def of(cls, rows: Rows, gaps: Sequence[str]) -> "_Grid":
        used = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
        if not used:
            raise DataError("It is empty.")
        used = [index for index in used if not rows[index][0].startswith("# ")] or used
        lower = used[len(used) // 2 :]
        width = Counter(len(rows[index]) for index in lower).most_common(1)[0][0]
        limits.check_columns(width)
        cells = [[*map(str.strip, row[:width]), *[""] * (width - len(row))] for row in rows]
        flat = pa.array([cell for row in cells for cell in row], pa.string())
        values = numerals.parse(flat, gaps=gaps).reshape(-1, width)
        filled = np.array([[*map(bool, row)] for row in cells])
        numeric = np.isfinite(values[lower]).sum(axis=0) > np.isinf(values[lower]).sum(axis=0)
        return cls(rows, cells, values, filled, numeric)

    @property
    def width(self) -> int:
        return len(self.numeric)

    def numbers(self, row: int) -> int:
        return int(np.isfinite(self.values[row, self.numeric]).sum())

    def words(self, row: int) -> int:
        """Cells of text where the rows below have numbers."""
        return int(np.isinf(self.values[row, self.numeric]).sum())

    def variety(self, row: int) -> int:
        return len({*map(str.strip, self.rows[row])} - {""})


def find_header(rows: Rows, settings: InputSettings, known: Sequence[str] = ()) -> Header:
    """`known` are the features of the model, if the rows are a batch for one."""
    skipped = settings.skip_rows or 0
    grid = _Grid.of(rows[skipped:], settings.missing_values)
    if settings.header_rows is None:
        named, start = _search(grid, known)
    else:
        used = np.flatnonzero(grid.filled.any(axis=1)).tolist()
        named = used[: settings.header_rows]
        start = named[-1] + 1 if named else 0
    notes = [
        f"Row {skipped + row + 1} was taken for a title or for units, not for data: "
        f"{' '.join(' '.join(grid.rows[row][:20]).split())[:60]!r}."
        for row in range(start)
        if row not in named and grid.filled[row].any()
    ]
    if not named:
        notes.append("No header was found, so the columns are named column_1, column_2, ...")
    return Header(_names(grid, named, start), skipped + start, tuple(notes))


def _search(grid: _Grid, known: Sequence[str]) -> tuple[list[int], int]:
    """The rows that hold names, and the first row of data."""
    first = _first_full_row(grid)
    keys = {*map(names.key, known)}
    for row in range(min(first + 1, len(grid.rows))):
        if 2 * len(keys & {*map(names.key, grid.rows[row])}) > len(keys) > 0:
            return [row], _after_units(grid, row)
    above = [row for row in range(first) if _could_name_columns(grid, row)]
    if first < len(grid.rows) and _is_header_of_numbers(grid, first, bool(above)):
        above.append(first)
    if not above:
        data = (row for row in range(first) if grid.variety(row) > 1 or _is_dated(grid, row))
        return [], next(data, first)
    best = max(above, key=lambda row: (grid.variety(row), grid.filled[row].sum()))
    start = _after_units(grid, best)
    if grid.variety(best) < grid.filled[best].sum():  # Names such as min, max, min, max.
        if best and grid.variety(best - 1) > 1:
            return [best - 1, best], start
        if start > best + 1 and 2 * grid.variety(best) <= grid.filled[best].sum():
            return [best, best + 1], start
    return [best], start


def _first_full_row(grid: _Grid) -> int:
    """The first row with about as many numbers as those lower down."""
    count = len(grid.rows)
    if not grid.numeric.any():
        return count
    numbers = np.isfinite(grid.values[:, grid.numeric]).sum(axis=1)
    filled = grid.filled.sum(axis=1)
    typical = np.flatnonzero(numbers)[np.count_nonzero(numbers) // 2 :]
    # An export's details, such as "Rows: 40", have a number too, but only two cells.
    enough = min(3, np.median(filled[typical]))
    return int(np.argmax((2 * numbers >= np.median(numbers[typical])) & (filled >= enough)))


def _could_name_columns(grid: _Grid, row: int) -> bool:
    in_use = grid.filled[row + 1 :].any(axis=0).sum()
    wordy = grid.words(row) > grid.numbers(row) or not grid.numeric.any()
    return bool(
        wordy and 2 * grid.filled[row].sum() >= in_use and grid.variety(row) >= min(2, in_use)
    )


def _is_dated(grid: _Grid, row: int) -> bool:
    return any(numerals.DATE_OR_TIME.match(cell) for cell in grid.cells[row])


def _after_units(grid: _Grid, header: int) -> int:
    start = header + 1
    while start < min(header + 3, len(grid.rows)) and _is_units(grid, start):
        start += 1
    return start


def _is_units(grid: _Grid, row: int) -> bool:
    """In doubt a row is data, whose words are then reported instead of being dropped."""
    cells, values = grid.cells[row], grid.values[row]
    if all(_RULE.fullmatch(cell) for cell in cells if cell):
        return True
    labels = [cells[column] for column in np.flatnonzero(~grid.numeric)]
    if _is_dated(grid, row) or any(label[-1:].isdigit() for label in labels):
        return False
    words = [(column, cells[column]) for column in np.flatnonzero(np.isinf(values))]
    recurs = any(below[at] == word for below in grid.cells[row + 1 :] for at, word in words)
    measured = (np.isfinite(values) & (values != 1)).any()  # 1 is the unit of a ratio.
    dashes = sum(cell == "-" for cell in cells)
    covers = grid.words(row) and 2 * (grid.words(row) + dashes) >= grid.numeric.sum()
    return bool(covers and not (recurs or measured or any(map(_STATUS.match, cells))))


def _is_header_of_numbers(grid: _Grid, row: int, has_rival: bool) -> bool:
    """Whether a row that looks like data names the columns: 0, 1, 2, or years, or wavelengths."""
    own = grid.values[row]
    columns = np.isfinite(own) & grid.numeric
    own, body = own[columns], grid.values[row + 1 :, columns]
    body = np.where(np.isfinite(body), body, np.nan)
    body = body[~np.isnan(body).all(axis=1)]
    if len(own) < 2 or not len(body) or len(set(own)) < len(own):
        return False
    steps, body_steps = np.diff(own), np.diff(body, axis=1)
    ordered = (steps > 0).all() or (steps < 0).all()
    even = np.allclose(steps, steps[0]) and not np.allclose(body_steps[0], body_steps[0, 0])
    body_ordered = (np.sign(body_steps) == np.sign(steps)).all(axis=1).any()
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    margin = 3 * (high - low)
    apart = len(body) >= 5 and np.mean((own < low - margin) | (own > high + margin)) > 0.8
    whole = (own == own.round()).all()
    written_apart = whole and np.mean(body % 1 > 0) > 0.5
    if has_rival:
        return bool(even and apart and len(own) >= 5)
    if _labels_stand_out(grid, row):
        # Two or three numbers are often in order by chance.
        return bool(
            (ordered and len(own) >= 4 and not body_ordered)
            or apart
            or written_apart
            or (even and len(own) >= 3)
        )
    if even and (len(own) >= 5 or (written_apart and (len(own) >= 3 or own[0] == 0))):
        return True
    if ordered and (apart or (len(own) >= 10 and not body_ordered)):
        return True
    if (apart and whole) or (even and own[0] == 0 and steps[0] == 1):
        raise DataError(
            f"Its first row ({', '.join(grid.cells[row][:4])}, ...) could be names or data. "
            "Set input.header_rows to 1 or 0."
        )
    return False


def _labels_stand_out(grid: _Grid, row: int) -> bool:
    """Whether a cell is blank or a word, such as "Time", where all below it have digits."""
    if len(grid.rows[row]) == grid.width - 1:
        return True
    for column in np.flatnonzero(~np.isfinite(grid.values[row])):
        cell = grid.cells[row][column]
        below = [cells[column] for cells in grid.cells[row + 1 :] if any(cells)]
        is_label = np.isinf(grid.values[row, column]) or (column == 0 and not cell)
        if is_label and not _DIGIT.search(cell) and all(map(_DIGIT.search, below)):
            return True
    return False


def _names(grid: _Grid, named: list[int], start: int) -> list[str]:
    joined = [""] * grid.width
    for row in named:
        cells = [grid.cells[row][0].removeprefix("# "), *grid.cells[row][1:]]
        if grid.rows[row][0] == "#" and len(grid.rows[row]) == grid.width + 1:
            cells = list(grid.rows[row][1:])  # NumPy writes its header as a comment.
        elif len(grid.rows[row]) == grid.width - 1 and grid.filled[start:, -1].any():
            cells = ["", *cells[:-1]]  # R writes no name above its row names.
        elif any(map(str.strip, grid.rows[row][grid.width :])):
            raise DataError(
                f"Its header has {len(grid.rows[row])} fields but its rows have {grid.width}. "
                "It may be cut short, or need input.delimiter or input.skip_rows."
            )
        group = ""
        for column, cell in enumerate(cells):
            group = cell or (group if row != named[-1] else "")
            joined[column] += f" {group}"
    if named and not joined[0].strip():
        joined[0] = names.ROW_NAME
    return names.distinct(joined)
