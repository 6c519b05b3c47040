"""One self-contained HTML page for each training and each scoring.

`figures` holds the chart specifications, `page` and `templates` the markup, and the other modules
the numbers and the words.
"""

from rankfold.core.monitoring.trace import Trace
from rankfold.report.facts import Finding, Origin, PastBatch, Scoring, Training
from rankfold.report.page import write_scoring, write_training
from rankfold.report.plots import write_plots
from rankfold.report.summary import Summary, summarise_scoring, summarise_training

__all__ = [
    "Finding",
    "Origin",
    "PastBatch",
    "Scoring",
    "Summary",
    "Trace",
    "Training",
    "summarise_scoring",
    "summarise_training",
    "write_plots",
    "write_scoring",
    "write_training",
]
