import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from timeboxml.arrays import summed_by_key, with_weight
from timeboxml.ensemble.duplicates import DuplicateLookup, row_keys
from timeboxml.ensemble.merged_lookup import MergedLookup


def lookups(rows, truth, reach=np.inf, sums_to_one=False):
    exact = DuplicateLookup(*summed_by_key(row_keys(rows), with_weight(truth, None)), 0.3, True)
    return exact, MergedLookup.of(exact, np.full(truth.shape[1], reach), sums_to_one)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(20, 400), st.sampled_from([(1, 0), (1e-9, 0), (1, 1e9)]))
def test_it_answers_as_the_exact_lookup_in_any_unit(count, scale):
    (unit, zero), random = scale, np.random.default_rng(count)
    rows, truth = random.integers(30, size=(count, 2)), zero + unit * random.random((count, 2))
    asked, guess = np.vstack([rows, rows[:9] + 0.5]), np.full((count + 9, 2), zero)
    exact, merged = (one.informed(asked, guess * 1.0) for one in lookups(rows, truth))
    np.testing.assert_allclose(merged, exact, rtol=0, atol=0.02 * unit)


def test_probabilities_stay_above_zero_and_add_up():
    rows, truth = np.arange(200.0)[:, None], np.eye(3)[np.arange(200) % 3]
    informed = lookups(rows, truth, sums_to_one=True)[1].informed(rows, np.full((200, 3), 1 / 3))
    np.testing.assert_allclose(informed.sum(axis=1), 1)
    assert informed.min() > 0.05 and (informed.argmax(axis=1) == truth.argmax(axis=1)).all()


def test_few_new_rows_match_by_chance_and_none_moves_out_of_reach():
    rows, truth = np.arange(500.0)[:, None], np.random.default_rng(0).random((500, 1))
    exact, merged = lookups(rows, truth)
    new = np.arange(500.0, 200_500)[:, None]
    assert 2 < np.count_nonzero(merged.informed(new, np.full(new.shape, 0.5)) - 0.5) < 25
    assert (lookups(rows, truth, reach=1)[1].informed(rows, np.full((500, 1), 9.0)) == 9).all()
    assert not np.isin(merged.bounds, exact.keys).any()
