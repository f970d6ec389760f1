"""Dictionaries and lists of them, as a server gets its rows."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from timeboxml import AutoClassifier, InputError

pytestmark = pytest.mark.filterwarnings("ignore")
RECORDS = [
    {"x": 0.5, "count": 2, "town": "Bern", "size": "S"},
    {"size": "L", "town": None, "count": 0},
]
FRAME = pd.DataFrame(RECORDS)


@pytest.fixture(scope="module")
def model():
    return AutoClassifier.load(ROOT / "tests/stored/2/newest/classes.zip")


@pytest.mark.parametrize(
    ("X", "rows"), [(RECORDS, 2), (FRAME.to_dict("list"), 2), (FRAME.to_dict(), 2), (RECORDS[0], 1)]
)
def test_they_are_read_as_their_frame(model, X, rows):
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(FRAME[:rows]))


def test_one_row_is_explained(model):
    pd.testing.assert_frame_equal(model.explain(RECORDS[0]), model.explain(FRAME[:1]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({**RECORDS[0], "x": [1, 2]}, "'x' has a list"),
        ({**FRAME.to_dict("list"), "x": [1]}, "differ in length: 'x' has 1"),
        ([RECORDS[0], [1, 2, "Zug", "S"]], r"X\[1\] is no dictionary"),
        ([RECORDS[0], {**RECORDS[1], "X": 1}], "spell one key as 'x', 'X'"),
        (RECORDS[1], "no column 'x'"),
        ({}, "at least one row"),
    ],
)
def test_what_is_unclear_is_refused(model, X, message):
    with pytest.raises(InputError, match=message):
        model.predict(X)
