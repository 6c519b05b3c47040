"""What runs unattended, and when."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Schedule(Section):
    cron: str | None = Field(None, description="Five fields, such as '0 3 * * *'.")
    every_seconds: float | None = Field(None, ge=1)
    timezone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, cron: str | None) -> str | None:
        try:
            CronSim(cron or "* * * * *", datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f"{error} in {cron!r}; 03:00 each day is '0 3 * * *'") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone; expected one like Europe/Berlin")
        return name

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.cron is None) == (self.every_seconds is None):
            raise ValueError("give either cron or every_seconds")
        return self


class Schedules(Section):
    train: Schedule | None = Field(None, description="Train on `data`, unless nothing changed.")
    inbox: Schedule | None = Field(None, description="Score the files in the inbox.")
    retrain_on_drift: Literal["batch", "data"] | None = Field(
        None, description="When an inbox file has drifted, train on that file, or on `data`."
    )


class Inbox(Section):
    folder: Path = Path("inbox")
    output: Path = Path("output")
    format: Literal["parquet", "csv", "xlsx"] = "parquet"
    settle_seconds: float = Field(
        30, ge=0, description="A file that changed more recently may still be being copied."
    )

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if self.folder.resolve() == self.output.resolve():
            raise ValueError("output is the inbox itself, so results would be scored again")
        return self
