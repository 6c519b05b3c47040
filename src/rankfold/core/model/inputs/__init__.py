"""From a user's columns to a model's values, for the command, `Reducer` and the registered model.

Text is handled with pandas' string methods. They run on Arrow where that is installed, so every
pattern that is applied to cells must mean the same to RE2 as to Python's `re`.
"""

from .schema import InputSchema

__all__ = ["InputSchema"]


def matrix_of(frame, columns, required):  # type: ignore[no-untyped-def]
    return InputSchema(tuple(columns)).values_of(frame, required)


def numbers_of(frame):  # type: ignore[no-untyped-def]
    columns = tuple(map(str, frame.columns))
    return matrix_of(frame.set_axis(columns, axis=1), columns, [True] * len(columns))
