"""Column names: tidied, made distinct, and matched as a person would match them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache

from rankfold.core.model.inputs import column_key

ROW_NAME = "row_name"
"""For a first column without a name, where R and pandas write their index."""
_UNNAMED = re.compile(rf"{ROW_NAME}|column_\d+|Unnamed: \d+|__index_level_\d+__")


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


@lru_cache(maxsize=2**17)
def key(name: str) -> str:
    """Equal for "Flow rate", "flow_rate" and "FlowRate"."""
    return column_key(tidy(name)).replace(" ", "").replace("_", "")


def distinct(names: Iterable[str]) -> list[str]:
    """Tidy names. A blank one is named after its position, and a repeated one is numbered."""
    wanted = [tidy(name) or f"column_{position}" for position, name in enumerate(names, 1)]
    taken, seen, result = set(wanted), Counter[str](), []
    for name in wanted:
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            name = f"{name}_{seen[name]}"
            taken.add(name)
        result.append(name)
    return result


def numbered(count: int) -> list[str]:
    return distinct([""] * count)


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def respell(found: Sequence[str], known: Sequence[str]) -> list[str]:
    """`found`, with each name that can only mean one of `known` spelled as it is there."""
    exact = set(found) & set(known)
    found_keys = Counter(key(name) for name in found if name not in exact)
    known_keys = Counter(key(name) for name in known if name not in exact)
    spelling = {key(name): name for name in known if name not in exact}
    return [
        spelling[key(name)]
        if name not in exact and found_keys[key(name)] == known_keys[key(name)] == 1
        else name
        for name in found
    ]


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The column called `pattern`, or else those that it matches with `*` and `?`."""
    if pattern in names:
        return [pattern]
    if "*" not in pattern and "?" not in pattern:
        return [name for name in names if key(name) == key(pattern)]
    # Brackets are common in names, as in "flow [kg/h]", so they stand for themselves.
    wildcard = column_key(tidy(pattern)).replace("[", "[[]")
    return [name for name in names if fnmatchcase(column_key(name), wildcard)]


def suggestion(name: str, candidates: Iterable[str]) -> str:
    spelling = {key(candidate): candidate for candidate in candidates}
    close = get_close_matches(key(name), spelling, n=1)
    return f" (did you mean {spelling[close[0]]!r}?)" if close else ""
