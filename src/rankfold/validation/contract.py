"""What a batch must look like, stored with a model as a Great Expectations suite.

The suite is about a profile with one row for each feature, and not about the rows themselves,
so that its cost does not grow with the table's width or length.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from great_expectations.expectations.core.expect_column_pair_values_a_to_be_greater_than_b import (
    ExpectColumnPairValuesAToBeGreaterThanB,
)
from great_expectations.expectations.core.expect_column_values_to_be_between import (
    ExpectColumnValuesToBeBetween,
)

from rankfold.config.validation import ExpectationSettings
from rankfold.tables.dataset import Dataset
from rankfold.tables.layout import Layout
from rankfold.validation.cells import unknown_levels
from rankfold.validation.runner import suite_of
from rankfold.validation.types import day_first_of

_SHORT_GAP = 4
"""A column may always be empty for this many rows, so that one row with a gap can be scored."""
_MORE_MISSING = 0.2
"""A share of gaps, or of unknown levels, that is this far above training's is no chance."""
_LARGEST = 1e300
"""Keeps the bounds finite, as JSON needs them."""
_SHARE_DIGITS = 4
"""More would only lengthen a wide table's contract."""


@dataclass(frozen=True)
class Contract:
    layout: Layout
    bounds: Mapping[str, list[Any]]
    """Columns of the profile that training fixed, each with one entry for each feature."""
    rules: Sequence[Mapping[str, Any]]
    """The suite's expectations. Each is named by the `rule` in its meta."""
    expectations: tuple[ExpectationSettings, ...] = ()
    """The user's own, which are about the rows."""

    @classmethod
    def of(cls, dataset: Dataset, expectations: tuple[ExpectationSettings, ...]) -> "Contract":
        profile = dataset.profile
        filled = profile.low <= profile.high
        low, high = np.where(filled, [profile.low, profile.high], 0).clip(-_LARGEST, _LARGEST)
        share = profile.gaps.count / profile.rows
        unknown = unknown_levels(dataset)[0] / profile.rows
        is_category = np.isin(dataset.features, [*dataset.inputs.levels])
        reach = np.where(is_category, _LARGEST, high - low)
        bounds = {
            "may_be_absent": (low == high).astype(int),
            "longest_gap": np.maximum(profile.gaps.longest, _SHORT_GAP),
            "greatest_missing_share": np.minimum(share + _MORE_MISSING, 1).round(_SHARE_DIGITS),
            "plausible_low": low - reach,
            "plausible_high": high + reach,
            "greatest_unknown_share": np.where(unknown, unknown + _MORE_MISSING, 0).round(
                _SHARE_DIGITS
            ),
        }
        rules = [rule.configuration.to_json_dict() for rule in _rules()]
        listed = {name: values.tolist() for name, values in bounds.items()}
        layout = replace(dataset.layout, day_first=day_first_of(dataset, expectations))
        return cls(layout, listed, rules, expectations)

    def requiring(self, names: Iterable[str]) -> "Contract":
        """The contract under which a batch needs only these features."""
        required = set(names)
        optional = [int(name not in required) for name in self.layout.features]
        return replace(self, bounds={**self.bounds, "may_be_absent": optional})

    def without(self, names: Collection[str]) -> "Contract":
        """The contract under which a batch no longer needs these features."""
        pairs = zip(self.layout.features, self.bounds["may_be_absent"], strict=True)
        return self.requiring(
            name for name, optional in pairs if not optional and name not in names
        )

    def to_json(self) -> str:
        suite = suite_of("rankfold contract", list(self.rules)).to_json_dict()
        suite["meta"] |= {
            "layout": self.layout.to_json(),
            "bounds": self.bounds,
            "row_expectations": [each.model_dump(mode="json") for each in self.expectations],
        }
        return json.dumps(suite)

    @classmethod
    def from_json(cls, text: str) -> "Contract":
        suite = json.loads(text)
        meta = suite["meta"]
        own = tuple(ExpectationSettings(**each) for each in meta["row_expectations"])
        return cls(Layout.from_json(meta["layout"]), meta["bounds"], suite["expectations"], own)


def _rules() -> list[Any]:
    def never(fact: str, severity: Any = "critical") -> Any:
        return ExpectColumnValuesToBeBetween(
            column=fact, max_value=0, severity=severity, meta={"rule": fact}
        )

    def ordered(rule: str, lesser: str, greater: str, severity: Any) -> Any:
        return ExpectColumnPairValuesAToBeGreaterThanB(
            column_A=greater, column_B=lesser, or_equal=True, severity=severity, meta={"rule": rule}
        )

    return [
        ordered("absent", "absent", "may_be_absent", "critical"),
        never("not_numbers"),
        ordered("gone_empty", "rows_if_empty", "longest_gap", "critical"),
        never("ends_in_total"),
        never("filled_by_code"),
        never("holds_code", "warning"),
        ordered("often_missing", "missing_share", "greatest_missing_share", "warning"),
        ordered("unknown_levels", "unknown_share", "greatest_unknown_share", "warning"),
        ordered("too_low", "plausible_low", "low", "warning"),
        ordered("too_high", "high", "plausible_high", "warning"),
    ]
