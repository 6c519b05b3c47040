"""One self-contained HTML page for each training and each scoring.

`figures` holds the chart specifications, `page` and `templates` the markup, and the other modules
the numbers and the words.
"""

from rankfold.core.monitoring.trace import Trace
from rankfold.report.facts import ScoringFacts, TrainingFacts
from rankfold.report.library import self_contained
from rankfold.report.page import write_scoring, write_training
from rankfold.report.plots import write_plots
from rankfold.report.summary import Summary, summarise_scoring, summarise_training

__all__ = [
    "ScoringFacts",
    "Summary",
    "Trace",
    "TrainingFacts",
    "self_contained",
    "summarise_scoring",
    "summarise_training",
    "write_plots",
    "write_scoring",
    "write_training",
]
