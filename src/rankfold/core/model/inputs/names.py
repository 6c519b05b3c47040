"""Column names: tidied, made distinct, and matched as a person would match them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache

ROW_NAME = "row_name"
"""For a first column without a name, where R and pandas write their index."""
_INDEX = re.compile(rf"{ROW_NAME}|Unnamed: 0|__index_level_\d+__")
_NUMBERED = re.compile(r"column_\d+|Unnamed: \d+")
_PANDAS_POSITION = re.compile(r"(Unnamed: )?(0|[1-9]\d{0,5})")
_PANDAS_REPEAT = re.compile(r"(.+)\.([1-9]\d{0,5})")


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


@lru_cache(maxsize=2**17)  # More than a table may have columns.
def key(name: str) -> str:
    """Equal for "Flow rate", "flow_rate" and "FlowRate"."""
    return tidy(name).casefold().replace(" ", "").replace("_", "")


def distinct(names: Iterable[str]) -> list[str]:
    """Tidy names. A blank one is named after its position, and a repeated one is numbered."""
    return number_repeats([tidy(name) or f"column_{at}" for at, name in enumerate(names, 1)])


def number_repeats(names: Sequence[str]) -> list[str]:
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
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


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def is_unnamed(name: str) -> bool:
    return is_index(name) or bool(_NUMBERED.fullmatch(name))


def respell(found: Sequence[str], known: Sequence[str]) -> list[str]:
    """`found`, with each name that can only mean one of `known` spelled as it is there."""
    result = list(found)
    for keys_of in (_keys, _keys_after_pandas):
        matched = set(result) & set(known)
        if len(matched) in (len(found), len(known)):
            break
        own, theirs = keys_of(result), keys_of(known)
        wanted = {each: name for name, each in theirs.items() if name not in matched}
        rivals = Counter(each for name, each in theirs.items() if name not in matched)
        claims = Counter(own[name] for name in result if name not in matched)
        result = [
            wanted[own[name]]
            if name not in matched and claims[own[name]] == rivals[own[name]] == 1
            else name
            for name in result
        ]
    return result


def _keys(names: Sequence[str]) -> dict[str, str]:
    return {name: key(name) for name in names}


def _keys_after_pandas(names: Sequence[str]) -> dict[str, str]:
    """pandas has its own names for a repeated column (`x.1`) and for one without a name (`0`)."""
    keys = _keys(names)
    present = set(keys.values())
    for name in names:
        repeat, position = _PANDAS_REPEAT.fullmatch(name), _PANDAS_POSITION.fullmatch(name)
        if is_index(name):
            keys[name] = key(ROW_NAME)
        elif repeat and key(repeat[1]) in present:
            keys[name] = key(f"{repeat[1]}_{int(repeat[2]) + 1}")
        elif position and (position[1] or "0" in keys):  # Without a 0, numbers are real names.
            keys[name] = key(f"column_{int(position[2]) + 1}")
    return keys


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The column called `pattern`, or else those that it matches with `*` and `?`."""
    if pattern in names:
        return [pattern]
    if "*" not in pattern and "?" not in pattern:
        return [name for name in names if key(name) == key(pattern)]
    # Brackets are common in names, as in "flow [kg/h]", so they stand for themselves.
    wildcard = tidy(pattern).casefold().replace("[", "[[]")
    return [name for name in names if fnmatchcase(tidy(name).casefold(), wildcard)]


def suggestion(name: str, candidates: Iterable[str]) -> str:
    spelling = {key(candidate): candidate for candidate in candidates}
    close = get_close_matches(key(name), spelling, n=1)
    return f" (did you mean {spelling[close[0]]!r}?)" if close else ""
