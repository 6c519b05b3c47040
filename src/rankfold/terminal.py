"""Printing. Results go to standard output, and messages to standard error."""

import json
import re
import sys
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def tell(message: str) -> None:
    print(_plain(message), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(_plain("  ".join(map(str.ljust, row, widths)).rstrip()))


def _plain(text: str) -> str:
    """Column names come from files, and must not be able to command the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
