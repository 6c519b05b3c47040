"""The data contract, decided by Great Expectations."""

from rankfold.validation.checks import Checked, check_batch, check_training
from rankfold.validation.contract import Contract
from rankfold.validation.result import Problem, Rejected, Result

__all__ = ["Checked", "Contract", "Problem", "Rejected", "Result", "check_batch", "check_training"]
