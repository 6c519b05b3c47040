"""What a row of the table looks like."""

import re
from collections.abc import Collection

from rankfold.tables.inference import numerals

STATUS = re.compile(
    r"bad|err|fail|fault|invalid|no data|no sample|shutdown|i/o|calib|calc fail|comm fail"
    r"|scan off|intf shut|not connect|pt created|configure|out of serv|(over|under) range",
    re.IGNORECASE,
)
"""What instruments and historians write in place of a value."""
_NUMBER = re.compile(
    r"[^\w#]*(\d+([\s,.'\u2019]\d{3}|,\d\d(?=,))*([.,]\d*)?([eEdD][+-]?\d+)?|[iI]nf)\W*"
)
_DATE = re.compile(rf"{numerals.DATE_OR_TIME.pattern}|\d{{8}}T\d")
_GAPS = frozenset(word.lower() for word in numerals.GAPS)


def kind_of(cell: str, gaps: Collection[str] = ()) -> str:
    """A blank, or the first letter of number, gap, date or word."""
    if not cell:
        return " "
    if _NUMBER.fullmatch(cell):
        return "n"
    if cell.lower() in _GAPS or cell.lower() in gaps:
        return "g"
    return "d" if _DATE.match(cell) else "w"
