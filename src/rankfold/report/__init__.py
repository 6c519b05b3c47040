"""One self-contained HTML page for each training and each scoring.

`trace`, `points`, `columns` and `summary` hold the numbers and words, `figures` turns them into
chart specifications, and `page` and `templates` are the markup.
"""

from rankfold.report.facts import Finding, Origin, PastBatch, Scoring, Standing, Training
from rankfold.report.page import write_plots, write_scoring, write_training
from rankfold.report.summary import Summary, summarise_scoring, summarise_training
from rankfold.report.trace import Trace

__all__ = [
    "Finding",
    "Origin",
    "PastBatch",
    "Scoring",
    "Standing",
    "Summary",
    "Trace",
    "Training",
    "summarise_scoring",
    "summarise_training",
    "write_plots",
    "write_scoring",
    "write_training",
]
