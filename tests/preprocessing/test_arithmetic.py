import numpy as np
import pytest

from timeboxml.preprocessing.arithmetic import PRODUCT, RATIO, SUM, Arithmetic, search_arithmetic
from timeboxml.preprocessing.steps import Chain

X = np.random.default_rng(0).lognormal(size=(1500, 8)).astype(np.float32)


@pytest.mark.parametrize(
    ("operation", "values"),
    [(RATIO, X[:, 2] / X[:, 5]), (PRODUCT, X[:, 2] * X[:, 5]), (SUM, X[:, 2] - X[:, 5])],
)
def test_the_planted_formula_is_found_first(operation, values):
    low, high = np.quantile(values, [0.5, 0.6])
    truth = ((low < values) & (values < high)).astype(float)[:, None]
    steps = search_arithmetic(X, truth, (0,), 6, 0)
    assert (steps[0].operations[0], steps[0].left[0], steps[0].right[0]) == (operation, 2, 5)
    assert all(0 not in [*step.left, *step.right] for step in steps)
    assert Chain(steps).transform(X[:1]).shape == (1, 14)


def test_what_is_undefined_is_missing_and_the_given_columns_stay():
    given = np.array([[1, 0], [0, 0], [np.nan, 1], [3e38, 3e38], [6, 3]], dtype=np.float32)
    step = Arithmetic(np.array([RATIO, PRODUCT]), np.zeros(2, int), np.ones(2, int), np.ones(2))
    expected = [[np.nan, 0], [np.nan, 0], [np.nan, np.nan], [1, np.nan], [2, 18]]
    np.testing.assert_array_equal(step.transform(given), np.hstack([given, expected]))


def test_flags_and_a_few_rows_give_no_columns():
    assert search_arithmetic((X > 1).astype(np.float32), X[:, :1], (), 6, 0) == ()
    assert search_arithmetic(X[:20], X[:20, :1], (), 6, 0) == ()
