"""What a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from rankfold.core.model.cells import Array
from rankfold.core.model.model import Model
from rankfold.core.monitoring.drift import Drift
from rankfold.core.monitoring.trace import Trace
from rankfold.core.stability.bootstrap import Stability
from rankfold.core.stability.promotion import Decision
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit


@dataclass(frozen=True)
class Finding:
    """Something that validation noted without rejecting the table."""

    column: str | None
    problem: str
    count: int | None
    first_row: int | None


@dataclass(frozen=True)
class Origin:
    """The table that a run read."""

    name: str
    rows: int
    notes: Sequence[str] = ()
    """Sentences on how it was read."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """For each column that is not a feature, why."""
    findings: Sequence[Finding] = ()
    quarantined: int = 0
    carried: Sequence[str] = ()
    """Columns that may colour or label rows, in order of preference."""
    column: Callable[[str, Array], Any] | None = None
    """A carried column at ascending row numbers, as an Arrow array."""


@dataclass(frozen=True)
class Training:
    name: str
    version: int
    origin: Origin
    fit: Fit
    sample: Sample
    stability: Stability | None
    decision: Decision
    tracking_uri: str = "sqlite:///mlruns/mlflow.db"
    """It is printed on the page, so it must hold no password."""


@dataclass(frozen=True)
class PastBatch:
    batch: str
    when: datetime
    version: int
    rows: int
    alarms: int
    drifted: bool


@dataclass(frozen=True)
class Scoring:
    name: str
    version: int
    origin: Origin
    batch: str
    model: Model
    trace: Trace
    drift: Drift
    false_alarm_rate: float
    history: Sequence[PastBatch] = ()
    """Earlier batches of this model, in any order."""
