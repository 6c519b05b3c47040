"""One HTML page for each training and each scoring, and one for a run of batches.

`figures` holds the chart specifications, `page` and `templates` the markup, and the other modules
the numbers and the words.
"""

from rankfold.report.facts import ScoringFacts, TimelineFacts, TrainingFacts
from rankfold.report.library import self_contained
from rankfold.report.page import write_scoring, write_timeline, write_training
from rankfold.report.plots import write_plots
from rankfold.report.summary import Summary, summarise_scoring, summarise_training

__all__ = [
    "ScoringFacts",
    "Summary",
    "TimelineFacts",
    "TrainingFacts",
    "self_contained",
    "summarise_scoring",
    "summarise_training",
    "write_plots",
    "write_scoring",
    "write_timeline",
    "write_training",
]
