"""What can be chosen about a fit."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from rankfold.errors import ConfigError

Rule = Literal["cv", "kaiser", "elbow", "parallel"]
Scaling = Literal["robust", "standard", "none"]
Rotation = Literal["varimax"]
LimitKind = Literal["held_out", "textbook"]


@dataclass(frozen=True)
class FitOptions:
    """The parameters of `rankfold.Reducer`, which describes each."""

    n_components: Rule | int | float = "cv"
    scaling: Scaling = "robust"
    max_components: int | None = None
    min_variance: float | None = None
    rotation: Rotation | None = None
    whiten: bool = False
    false_alarm_rate: float = 0.01
    limits: LimitKind = "held_out"
    folds: int = 5
    random_state: int = 0

    def __post_init__(self) -> None:
        k = self.n_components
        self._require(
            "n_components",
            k in get_args(Rule) or _is_count(k, 1) or _is_share(k),
            f"{_listed(Rule)}, a share of variance between 0 and 1, or a count of at least 1",
        )
        self._require("scaling", self.scaling in get_args(Scaling), _listed(Scaling))
        self._require(
            "max_components",
            self.max_components is None or _is_count(self.max_components, 1),
            "a count of at least 1",
        )
        self._require(
            "min_variance",
            self.min_variance is None or _is_share(self.min_variance),
            "a share between 0 and 1",
        )
        self._require("rotation", self.rotation in (None, *get_args(Rotation)), _listed(Rotation))
        self._require("whiten", self.whiten in (True, False), "true or false")
        self._require(
            "false_alarm_rate",
            _is_share(self.false_alarm_rate) and self.false_alarm_rate <= 0.5,
            "a share above 0 and at most 0.5",
        )
        self._require("limits", self.limits in get_args(LimitKind), _listed(LimitKind))
        self._require("folds", _is_count(self.folds, 2) and self.folds <= 20, "2 to 20")
        self._require("random_state", _is_count(self.random_state, 0), "a whole number from 0")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ConfigError(f"{name} is {getattr(self, name)!r}; expected {expected}.")


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def _listed(choices: object) -> str:
    return ", ".join(map(repr, get_args(choices)))
