"""What each page is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from rankfold.core.model.model import Model
from rankfold.core.monitoring.drift import Drift
from rankfold.core.monitoring.findings import Findings
from rankfold.core.monitoring.trace import Trace
from rankfold.core.stability.bootstrap import Stability
from rankfold.core.stability.promotion import Decision
from rankfold.core.stats.sampling import Sample
from rankfold.core.training import Fit
from rankfold.validation import Checked

if TYPE_CHECKING:
    from rankfold.registry.records import BatchRecord


@dataclass(frozen=True)
class TrainingFacts:
    name: str
    version: int
    checked: Checked
    fit: Fit
    sample: Sample
    stability: Stability | None
    decision: Decision


@dataclass(frozen=True)
class ScoringFacts:
    name: str
    version: int
    checked: Checked
    batch: str
    model: Model
    trace: Trace
    drift: Drift
    false_alarm_rate: float
    history: Sequence["BatchRecord"] = ()
    """Earlier batches of this model, in any order."""
    findings: Findings = field(default_factory=Findings)
    in_time_order: bool = False


@dataclass(frozen=True)
class TimelineFacts:
    name: str
    since: datetime
    batches: Sequence["BatchRecord"]
    """Oldest first, and at least one."""
    changes: Sequence[tuple[datetime, int, str]] = ()
    """When a version became the champion, which one, and why."""
