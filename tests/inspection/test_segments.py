"""The search for the segments on which a model is worst, and the warnings that a model keeps."""

import numpy as np
import pytest

from timeboxml.fitting.stored_warnings import without_values
from timeboxml.inspection.segments import SegmentColumn, worst_segments

ROWS = 1000


def segments(table, errors):
    columns = {at: SegmentColumn(values, False) for at, values in enumerate(table)}
    return worst_segments(columns, np.tile(errors, (3, 1)), np.ones(ROWS))


@pytest.mark.parametrize("errors", ["exponential", "lognormal", "mistakes"])
def test_errors_that_no_column_explains_seldom_give_a_segment(errors):
    random = np.random.default_rng(0)
    draw = getattr(random, errors, lambda size: 1.0 * (random.random(size) < 0.05))
    found = [segments(random.normal(size=(8, ROWS)), draw(size=ROWS)) for _ in range(100)]
    assert sum(map(bool, found)) <= 5


def test_a_range_and_the_missing_values_are_found_and_a_copy_is_not_repeated():
    random = np.random.default_rng(0)
    age, income = random.integers(18, 90, ROWS) * 1.0, random.normal(size=ROWS)
    income[:100] = np.nan
    errors = random.exponential(size=ROWS) * (1 + 2 * (age > 76) + 4 * np.isnan(income))
    missing, old = segments([age, income, 2 * age], errors)
    assert (missing.column, missing.rows) == (1, 100) and np.isnan(missing.low)
    assert (old.column, old.high) == (0, np.inf) and old.low in range(73, 80)
    assert old.error == pytest.approx(errors[age > old.low].mean())


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("C:\\data\\t.csv: \"O'Hara\" in 'a' is odd", "t.csv: [hidden] in 'a' is odd"),
        ("/a b/t.csv, line 3: a row's 'x' isn't 'a'", "t.csv, line 3: a row's [hidden] isn't 'a'"),
        ("1901-02-03 in 'a' lies far from the other", "[hidden] in 'a' lies far from the other"),
        ("keys (t.a has 417 and u.a has 'K1')", "keys (t.a has [hidden] and u.a has [hidden])"),
        ("line 4 (1e+20) and line 7 (-1,200.5) make up", "line 4 and line 7 make up"),
        ("line 4 of the validation file (9,000) makes", "line 4 of the validation file makes"),
        ("'a' ends at 2020-01-02 10:00, long before", "'a' ends at [hidden], long before"),
        ("give --type \"a=date\" or metric='mae'", None),
        ("give column_types={'a': 'number'}", None),
    ],
)
def test_a_kept_warning_has_names_and_remedies_but_no_value(said, kept):
    assert without_values(said, {"'a'"}) == (kept or said)
