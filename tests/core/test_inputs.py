"""The input step alone: names, number spellings, and frames of every type."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rankfold.core.model.inputs import InputSchema, names
from rankfold.core.model.inputs.numerals import AmbiguousNumber, NumberReader, parse
from rankfold.core.model.inputs.roles import Reason

STORAGES = ["string[pyarrow]", "string[python]"]
"""A registered model may run where Arrow is not installed."""
SPELLINGS = {
    "$7,440": 7440,
    "-$1,200.50": -1200.5,
    "12%": 0.12,
    "1,200%": 12,
    "1,5": 1.5,
    "1.234,5 €": 1234.5,
    "1\N{NO-BREAK SPACE}234,5": 1234.5,
    "1'234.5": 1234.5,
    "12,34,567": 1234567,
    "(3)": -3,
    "2-": -2,
    "\N{MINUS SIGN}.5": -0.5,
    "1.2D+03": 1200,
    "\N{FULLWIDTH DIGIT SEVEN}": 7,
    " n/a ": np.nan,
    "#DIV/0!": np.nan,
    **dict.fromkeys(["12 kg", "1.2.3", "1-2", "2024-01-31", "12:30", "1e999", "--3"], np.inf),
}


def converted(inputs, frame):
    return inputs.values_of(frame, np.ones(len(inputs.columns), bool))


@pytest.mark.parametrize("storage", STORAGES)
def test_number_spellings(storage):
    assert_array_equal(parse(pd.Series([*SPELLINGS], dtype=storage)), [*SPELLINGS.values()])


CELLS = st.text("0123456789.,+-eEdD%$€()' \t\n\u00a0\u2212\uff11\u0663x", max_size=9) | st.text(
    max_size=5
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(CELLS, min_size=1, max_size=30))
def test_any_text_is_read_alike_with_and_without_arrow(cells):
    def read(storage):
        try:
            return NumberReader().read(pd.Series(cells, dtype=storage), ["x"])
        except AmbiguousNumber:
            return []

    assert_array_equal(*map(read, STORAGES))


@pytest.mark.parametrize(
    ("found", "known", "expected"),
    [
        (["flow_rate", "T"], ["Flow rate", "t", "T"], ["Flow rate", "T"]),
        (["a b", "a_b"], ["AB"], ["a b", "a_b"]),
        (["x", "x.1", "x.2"], ["x", "x_2", "x_3"], ["x", "x_2", "x_3"]),
        (["x", "x_2"], ["x", "x.1"], ["x", "x.1"]),
        (["PM2.1"], ["PM2_2"], ["PM2.1"]),
        (["0", "1"], ["column_1", "column_2"], ["column_1", "column_2"]),
        (["1", "2"], ["column_2", "column_3"], ["1", "2"]),
        (["Unnamed: 0", "Unnamed: 2"], ["row_name", "column_3"], ["row_name", "column_3"]),
    ],
)
def test_names_are_matched_where_they_can_mean_only_one_column(found, known, expected):
    assert names.respell(found, known) == expected


def test_a_frame_of_floats_is_not_copied():
    frame = pd.DataFrame(np.ones((50, 3)), columns=[*"abc"])
    assert np.shares_memory(converted(InputSchema(("a", "b", "c")), frame), frame.to_numpy())


def test_columns_of_every_type():
    frame = pd.DataFrame(
        {
            0: [1, 2, 2, 1],
            "nullable": pd.array([1, None, 3, 4], "Int64"),
            "decimals": [Decimal("1.5"), None, Decimal(2), Decimal(3)],
            "mixed": [1.234, "1,5", None, "2,250"],
            "empty": [None] * 4,
            "truth": pd.array([True, None, True, True], "boolean"),
            "declared": pd.Categorical([5, 5, 9, 9]),
            "when": pd.date_range("2024", periods=4),
            "written": ["2024-01-01", "2024-01-01", "2024-01-02", "2024-01-02"],
            "postcode": ["01067", "01067", "80331", "80331"],
            "nested": [{"a": 1}] * 4,
        }
    )
    inputs = InputSchema.infer(frame, categories=[0])
    assert inputs.ignored == {
        "when": Reason.TIME,
        "written": Reason.TIME,
        "postcode": Reason.ID,
        "nested": Reason.OTHER_TYPE,
    }
    expected = [
        [0, 1, 1, 0],
        [1, np.nan, 3, 4],
        [1.5, np.nan, 2, 3],
        [1.234, 1.5, np.nan, 2.25],
        [np.nan] * 4,
        [0, np.nan, 0, 0],
        [0, 0, 1, 1],
    ]
    stored = InputSchema.from_json(inputs.to_json())
    assert stored == inputs
    assert_array_equal(converted(stored, frame).T, expected)
    for row in range(4):  # Alone, a row cannot show its decimal separator.
        assert_array_equal(converted(stored, frame[row : row + 1])[0], np.array(expected)[:, row])


@pytest.mark.parametrize(
    ("columns", "labels", "message"),
    [
        (("a", "b"), ["a", "b", "a"], "2 columns are named 'a'"),
        (("column_1", "column_2"), ["1.5", "2.5", "3.5"], "header=None"),
        (("column_1", "column_2"), [0, 1, 2], "has 3 columns, and the model was trained on 2"),
    ],
)
def test_columns_that_cannot_be_matched(columns, labels, message):
    with pytest.raises(ValueError, match=message):
        converted(InputSchema(columns), pd.DataFrame(np.ones((2, 3)), columns=labels))
