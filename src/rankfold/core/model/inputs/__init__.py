"""From a user's columns to a model's values, for the command, `Reducer` and the registered model.

Text is handled with pandas' string methods. They run on Arrow where that is installed, so every
pattern that is applied to cells must mean the same to RE2 as to Python's `re`.
"""

from .schema import InputSchema

__all__ = ["InputSchema"]
