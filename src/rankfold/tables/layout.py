"""What training settled about a table, so that every batch is read in the same way."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.inputs.numerals import Notation, missing_codes
from rankfold.core.model.inputs.traits import Storage
from rankfold.tables.readers.pivot import Pivot


@dataclass(frozen=True)
class Layout:
    inputs: InputSchema
    carried: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    vouched: tuple[str, ...] = ()
    """Features whose values the user says are all real."""
    types: Mapping[str, Storage] = field(default_factory=dict)
    """Of the carried columns. A batch that happens to hold only digits does not change one."""
    target: str | None = None
    classes: tuple[str, ...] | None = None
    """Of the target. None if it is an amount."""
    pivot: Pivot | None = None
    day_first: Mapping[str, bool] = field(default_factory=dict)
    """Of the columns of dates that expectations compare. A batch of one day cannot show it."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.inputs.columns

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs.to_json(),
            "carried": self.carried,
            "excluded": self.excluded,
            "vouched": self.vouched,
            "types": {name: storage.name for name, storage in self.types.items()},
            "target": self.target,
            "classes": self.classes,
            "pivot": self.pivot and asdict(self.pivot),
            "day_first": dict(self.day_first),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Layout":
        carried, excluded = tuple(stored["carried"]), tuple(stored["excluded"])
        vouched = tuple(stored["vouched"])
        if "inputs" not in stored:
            return cls(_inputs_of_format_1(stored), carried, excluded, vouched)
        return cls(
            InputSchema.from_json(stored["inputs"]),
            carried,
            excluded,
            vouched,
            types={name: Storage[storage] for name, storage in stored["types"].items()},
            target=stored["target"],
            classes=stored["classes"] and tuple(stored["classes"]),
            pivot=stored["pivot"] and Pivot.from_dict(stored["pivot"]),
            day_first=stored.get("day_first", {}),
        )


def _inputs_of_format_1(stored: Mapping[str, Any]) -> InputSchema:
    words = tuple(stored["missing_values"])
    return InputSchema(
        tuple(stored["features"]),
        missing_codes=missing_codes(words),
        missing_words=words,
        notation=Notation(stored["decimal"]),
        ignored=dict.fromkeys((*stored["carried"], *stored["excluded"]), "not a feature"),
    )
