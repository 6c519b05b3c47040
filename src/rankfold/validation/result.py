"""The verdict on a table."""

from dataclasses import asdict, dataclass
from typing import Any

from rankfold.errors import DataError
from rankfold.wording import LINE_SHOWN

SHOWN = 12
"""Problems in a message: as many as fit on a screen beside the advice."""


@dataclass(frozen=True)
class Problem:
    column: str
    problem: str
    count: int | None
    first_row: int | None
    """Among the rows of data, counting from 1."""
    rejects: bool
    advice: str = ""


@dataclass(frozen=True)
class Result:
    rows: int
    """Read, including any that were quarantined."""
    problems: tuple[Problem, ...]
    quarantined: int = 0
    dead_sensors: tuple[str, ...] = ()
    """Columns of the model that gave no numbers, and that the batch was scored without."""

    @property
    def passed(self) -> bool:
        return not any(problem.rejects for problem in self.problems)

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.rejects)

    def table(self) -> str:
        """The problems that reject the table or, if it passed, the warnings."""
        problems = [each for each in self.problems if each.rejects or self.passed]
        if not problems:
            return ""
        rows = [("column", "problem", "count", "first row")] + [
            (_printable(each.column), each.problem, _number(each.count), _number(each.first_row))
            for each in problems[:SHOWN]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = [f"{side}{width}" for side, width in zip("<<>>", widths, strict=True)]
        lines = ["  ".join(map(format, row, forms)) for row in rows]
        if len(problems) > SHOWN:
            lines.append(f"... and {len(problems) - SHOWN:,} more")
        advice = dict.fromkeys(each.advice for each in problems[:SHOWN] if each.advice)
        return "\n".join([*map(str.rstrip, lines), *advice])

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **asdict(self)}


class Rejected(DataError):
    def __init__(self, name: str, result: Result) -> None:
        super().__init__(f"{name} was rejected.\n{result.table()}")
        self.name, self.result = name, result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.result)


def _number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def _printable(name: str) -> str:
    return name[:LINE_SHOWN] if name.isprintable() else repr(name[:LINE_SHOWN])
