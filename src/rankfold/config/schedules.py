"""What runs unattended, and when."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator, model_validator

from rankfold.config.names import Source
from rankfold.config.section import Section

OutputFormat = Literal["parquet", "csv", "xlsx"]


class Schedule(Section):
    cron: str | None = Field(None, description="Five fields, such as '0 3 * * *'.")
    every_seconds: float | None = Field(None, ge=1)
    timezone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, cron: str | None) -> str | None:
        if cron is None:
            return None
        from croniter import CroniterError, croniter  # what Prefect reads cron with

        fields, example = cron.split(), "03:00 each day is '0 3 * * *'"
        # Programs disagree on whether a sixth field, the seconds, comes first or last.
        if len(fields) != 5 and not cron.startswith("@"):
            raise ValueError(f"{cron!r} does not have five fields; {example}")
        if any(field.lower().partition("(")[0].partition("/")[0] in ("r", "h") for field in fields):
            raise ValueError(f"{cron!r} asks for a random time, which Prefect refuses; {example}")
        try:
            croniter(cron, datetime.now(UTC)).get_next()
        except CroniterError:
            raise ValueError(f"{cron!r} names no time that ever comes; {example}") from None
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

    def next_after(self, moment: datetime) -> datetime:
        if self.every_seconds:
            return moment + timedelta(seconds=self.every_seconds)
        from croniter import croniter

        local = moment.astimezone(ZoneInfo(self.timezone))
        # By the wall clock, as Prefect does: with a zone, croniter errs when clocks change.
        wall: datetime = croniter(str(self.cron), local.replace(tzinfo=None)).get_next(datetime)
        return wall.replace(tzinfo=local.tzinfo, fold=local.fold).astimezone(UTC)

    def __str__(self) -> str:
        if self.cron:
            return f"at '{self.cron}' ({self.timezone})"
        return f"every {self.every_seconds:g} s"


class Schedules(Section):
    train: Schedule | None = Field(None, description="Train on `data`, unless nothing changed.")
    inbox: Schedule | None = Field(None, description="Score the files in the inbox.")
    new_rows: Schedule | None = Field(None, description="Score the rows that a table has gained.")
    retrain_on_drift: Literal["batch", "data"] | None = Field(
        None, description="When an inbox file has drifted, train on that file, or on `data`."
    )


class Inbox(Section):
    folder: Path = Path("inbox")
    output: Path = Path("output")
    format: OutputFormat = "parquet"
    settle_seconds: float = Field(
        30, ge=0, description="A file that changed more recently may still be being copied."
    )

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if self.folder.resolve() == self.output.resolve():
            raise ValueError("output is the inbox itself, so results would be scored again")
        return self


class GrowingTable(Section):
    source: Source = Field(description="The database's URL.")
    query: str = Field(description="Gives all the rows, old and new.")
    watermark: str = Field(description="A column that grows with each row: an id or a time.")
    output: Source = Field(Source("output"), description="A folder, object store or database.")
    table: str | None = Field(None, description="The table to write, if the output is a database.")
    format: OutputFormat = "parquet"
