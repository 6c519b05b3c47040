"""What a table is held to, besides the contract that training derives."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class ExpectationSettings(BaseModel):
    """One expectation, as Great Expectations writes it in a suite."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str = Field(description="Such as expect_column_values_to_be_between.")
    kwargs: dict[str, Any] = Field(default_factory=dict)
    severity: str = Field(default="critical", pattern="^(critical|warning)$")


class ValidationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    expectations: tuple[ExpectationSettings, ...] = Field(
        default=(),
        description="Your own expectations. Those given in training stay with the model.",
    )
    quarantine: Path | None = Field(
        default=None,
        description="Bad rows go to this file with their reasons, and the rest is used.",
    )
    max_quarantined: float = Field(
        default=0.5, gt=0, lt=1, description="A table with a larger share of bad rows is rejected."
    )
    max_dead_sensors: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="The share of a batch's columns that may be absent, empty or status words. "
        "By default a tenth for a model in time order, and otherwise none.",
    )
