"""Every setting, with its default."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rankfold.config.input import InputSettings
from rankfold.config.names import Reference, Source
from rankfold.config.notify import Notify
from rankfold.config.schedules import GrowingTable, Inbox, Schedules
from rankfold.config.section import Section
from rankfold.config.validation import ValidationSettings
from rankfold.core.fit.options import FitOptions

Moment = Annotated[str, BeforeValidator(str)]
"""A time or a row number, which YAML would have made a date or an integer."""


class Promotion(Section):
    automatic: bool = Field(True, description="If false, every later version waits for a person.")
    after_drift: bool = Field(False, description="Also promote a retrain that drift set off.")
    keep_axes: bool = Field(False, description="Keep the champion's k and rotate onto its axes.")
    min_agreement: float = Field(
        0.97, gt=0, le=1, description="Of each feature with the champion's; 1 is identical."
    )
    max_error_increase: float = Field(
        0.02, ge=0, description="Of the error on held-out cells, as a share of the champion's."
    )


class ScoringSettings(Section):
    batch: str | None = Field(None, description="The batch's name; by default the file's.")
    table: str | None = Field(None, description="The table to write, if the output is a database.")
    log_features: bool = Field(True, description="Keep a copy of the scored file in MLflow.")
    fail_on_drift: bool = Field(False, description="Exit with status 4 if the batch has drifted.")


class Settings(Section):
    model: str = Field("rankfold", description="NAME, NAME@ALIAS or NAME/VERSION.")
    data: Source | None = Field(None, description="The training table.")
    target: str | None = Field(None, description="Choose the features that predict this column.")
    time: str | None = Field(
        None, description="The column that puts rows in time order; or `rows`, or `none`."
    )
    running: str | None = Field(
        None, description="Learn from and judge only the rows where this holds: `speed > 100`."
    )
    exclude_periods: tuple[tuple[Moment, Moment], ...] = Field(
        (), description="Pairs of a first and a last time (or row) that training leaves out."
    )
    groups: str | None = Field(None, description="Rows that share this column stay in one fold.")
    forget: float = Field(0, ge=0, lt=1, description="Share of old weight that an update drops.")
    dask_scheduler: Source | None = Field(None, description="Run on this cluster, not on threads.")
    keep_days: float | None = Field(
        None, gt=0, description="Pruning removes the files of scored batches older than this."
    )

    input: InputSettings = InputSettings()
    validation: ValidationSettings = ValidationSettings()
    fit: FitOptions = FitOptions()
    promotion: Promotion = Promotion()
    scoring: ScoringSettings = ScoringSettings()
    inbox: Inbox = Inbox()
    new_rows: GrowingTable | None = None
    schedules: Schedules = Schedules()
    notify: Notify = Notify()

    @field_validator("model")
    @classmethod
    def _names_a_model(cls, model: str) -> str:
        Reference.parse(model)
        return model

    @model_validator(mode="after")
    def _schedules_have_data(self) -> Self:
        if self.data is None and (
            self.schedules.train or self.schedules.retrain_on_drift == "data"
        ):
            raise ValueError("a schedule trains on `data`, which is not set; name the table there")
        if self.schedules.new_rows and not self.new_rows:
            raise ValueError("schedules.new_rows needs a `new_rows` section that names the table")
        return self

    @property
    def reference(self) -> Reference:
        return Reference.parse(self.model)

    def for_batch(self, name: str, quarantine_name: str) -> Self:
        """For one of many batches, with a quarantine file that no later one replaces."""
        validation = self.validation
        if validation.quarantine:
            own = validation.quarantine.with_name(quarantine_name)
            validation = validation.model_copy(update={"quarantine": own})
        scoring = self.scoring.model_copy(update={"batch": name})
        return self.model_copy(update={"validation": validation, "scoring": scoring})
