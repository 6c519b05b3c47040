"""What a training table's columns suggest that the user has overlooked, or that was misread."""

import re
from collections.abc import Iterator, Mapping, Sequence
from shlex import quote

import numpy as np

from rankfold.core.model.cells import is_sparse
from rankfold.core.model.inputs import names
from rankfold.core.model.inputs.categories import LabelCounts
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.inputs.traits import CELL_SHOWN
from rankfold.errors import DataError
from rankfold.tables.dataset import Dataset
from rankfold.wording import NAMES_SHOWN, listed

_LABEL = re.compile(
    r"(.*[ _.])?(target|label|labels|class|outcome)|response|quality|(y|is_?)?anomaly|y"
)
_MOST_LABELS = 3
"""More two-valued columns than this at a table's end are flags, and no labels."""
_MISREAD = (Reason.NUMBERS_IN_TEXT, Reason.OTHER_TYPE)
_TEXT = (Reason.MOSTLY_TEXT, Reason.CATEGORY, Reason.FREE_TEXT)
_MOST_TEXT_BESIDE_ONE = 2
"""One series may come with a name and a remark. Among more text, a lone number is a leftover."""


def likely_labels(dataset: Dataset, counts: Mapping[str, LabelCounts]) -> tuple[str, ...]:
    """Features and categories with a label's name, or with two values and in last place."""
    unused = (name for name, why in dataset.reasons.items() if why is Reason.CATEGORY)
    usable = {*dataset.features, *unused}.difference(dataset.layout.vouched)
    has_axes = any(names.key(name) == "x" for name in dataset.columns)
    found = [
        name
        for name in dataset.columns
        if _LABEL.fullmatch(name.lower()) and not (has_axes and name.lower() == "y")
    ]
    last: list[str] = []
    for name in reversed(dataset.columns[-_MOST_LABELS - 1 :]):
        if name not in usable or not _has_two_values(dataset, name, counts):
            found += last
            break
        last.insert(0, name)
    return tuple(name for name in dict.fromkeys(found) if name in usable)


def _has_two_values(dataset: Dataset, name: str, counts: Mapping[str, LabelCounts]) -> bool:
    if name in counts:
        return len(counts[name].counts or ()) == 2
    at = dataset.features.index(name)
    low, high = dataset.profile.low[at], dataset.profile.high[at]
    values = next(dataset.parts[0].read([name], ())).values
    if is_sparse(values):  # Most of a sparse table's columns have two values.
        return False
    return bool(low < high and np.isin(values[np.isfinite(values)], [low, high]).all())


def advice_on(dataset: Dataset) -> Iterator[str]:
    for name in dataset.likely_labels:
        if name in dataset.features:
            yield (
                f"{name!r} looks like a label, and is being used as a feature. If it is what you "
                f"predict, it leaks into the features: use --target {quote(name)}, or --keep "
                f"{quote(name)} to carry it only."
            )
        else:
            yield f"{name!r} looks like a label. To choose features for it: --target {quote(name)}"
    unused = [
        name
        for name, why in dataset.reasons.items()
        if why is Reason.CATEGORY and name not in dataset.likely_labels
    ]
    if unused:
        one = len(unused) == 1
        every = "" if one else " for one, or --categories for all"
        named = listed([*map(repr, unused)])
        yield (
            f"{named} could be used as {'a category' if one else 'categories'}: "
            f"add --category {quote(unused[0])}{every}."
        )


def require_understood(
    table: str, features: Sequence[str], reasons: Mapping[str, Reason], is_chosen: bool
) -> None:
    """Refuse a table without features, or with a lone one left among columns that were not read."""
    misread = [name for name, why in reasons.items() if why in _MISREAD]
    text = [name for name, why in reasons.items() if why in _TEXT]
    is_leftover = (
        len(features) == 1 and not is_chosen and (misread or len(text) > _MOST_TEXT_BESIDE_ONE)
    )
    if features and not is_leftover:
        return
    order = list(dict.fromkeys([*misread, *text, *reasons]))
    found = "; ".join(f"{name[:CELL_SHOWN]!r}: {reasons[name]}" for name in order[:NAMES_SHOWN])
    cures = ["If it was misread, set input.delimiter, input.skip_rows or input.numeric."]
    if Reason.CATEGORY in reasons.values():
        cures.append("To use its categories, add --categories.")
    if not features:
        raise DataError(f"{table} has no column of numbers to use ({found}). {' '.join(cures)}")
    raise DataError(
        f"Of the columns of {table}, only {features[0]!r} was read as numbers ({found}). "
        f"{' '.join(cures)} To train on that column alone, add --include {quote(features[0])}."
    )
