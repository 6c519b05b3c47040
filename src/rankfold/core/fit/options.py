"""What can be chosen about a fit."""

from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.dataclasses import dataclass

RuleName = Literal["cv", "shared", "all", "kaiser", "elbow", "parallel"]
Scaling = Literal["robust", "standard", "none"]
Rotation = Literal["varimax"]
LimitKind = Literal["held_out", "textbook"]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(gt=0, lt=1)]


def _one_complaint(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A union would complain once for each of its members. 1.0 could mean one, or everything."""
    try:
        if str(value) not in ("1.0", "True"):
            return validate(value)
    except ValidationError:
        pass
    rules = ", ".join(get_args(RuleName))
    raise ValueError(f"found {value!r}; expected {rules}, a share such as 0.95, or a count")


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class FitOptions:
    """The parameters of `rankfold.Reducer`, which describes each."""

    n_components: Annotated[RuleName | Count | Share, WrapValidator(_one_complaint)] = "cv"
    scaling: Scaling = "robust"
    max_components: Count | None = None
    min_variance: Share | None = None
    rotation: Rotation | None = None
    whiten: bool = False
    false_alarm_rate: Annotated[float, Field(gt=0, le=0.5)] = 0.01
    limits: LimitKind = "held_out"
    keep_upsets: bool = False
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    random_state: Annotated[int, Field(ge=0)] = 0
