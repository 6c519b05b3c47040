"""Small pieces of English."""

import math
from collections.abc import Sequence

NAMES_SHOWN = 5
"""In a message: as many as fit on a line."""
COLUMNS_SHOWN = 8
"""Enough to show how a file spells its names."""
LINE_SHOWN = 60
"""Characters of a line or a name that a message quotes, which leaves room for the reason."""
_LONGEST_WRITTEN_OUT = 1e9
"""From here on a number is easier to read with an exponent."""
_LEAST_SHARE = 0.0005
"""A smaller share would round to 0.0%."""
_ROUNDING = 1e-9
"""Shares that add up to the whole may miss it by this much."""


def listed(names: Sequence[str], most: int = NAMES_SHOWN) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "empty"
    is_whole = 10 ** (digits - 1) <= abs(value) < _LONGEST_WRITTEN_OUT
    return f"{value:,.0f}" if is_whole else f"{value:.{digits}g}"


def percent(share: float) -> str:
    """Never rounds a part to none or to all."""
    if 0 < share < _LEAST_SHARE:
        return "<0.1%"
    return ">99.9%" if 1 - _LEAST_SHARE <= share < 1 - _ROUNDING else f"{share:.1%}"
