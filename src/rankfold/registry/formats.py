"""Reads a version in the current format.

To add something, give it a default. To change what a stored name means, raise `FORMAT`, keep a
reader of the old one as `format_1` is kept, and add a sample to the tests.
"""

from pathlib import Path

from rankfold.core.model.io import MODEL
from rankfold.core.model.model import Model
from rankfold.core.monitoring.baseline import Baseline
from rankfold.core.storage import BASELINE, FIT, assemble
from rankfold.core.training import Fit
from rankfold.registry.served import MODEL_FILE

FORMAT = 2


def read_model(folder: Path) -> Model:
    return MODEL.load(folder / MODEL_FILE)


def read_baseline(file: Path) -> Baseline:
    return BASELINE.load(file)


def read_fit(file: Path, model: Model, baseline: Baseline) -> Fit:
    """The model and the baseline have files of their own, as scoring needs only those."""
    return assemble(FIT.load(file), model, baseline)
