import numpy as np
import pytest

from timeboxml.ensemble.thinning import thinned_weights
from timeboxml.metrics.losses import Squared


def thinned(costs, free_cost=1):
    """The first two members are all but the same. The third makes errors of its own."""
    truth, one, other, slight = np.random.default_rng(0).normal(size=(4, 500, 1))
    predictions = [truth + one, truth + one + 0.01 * slight, truth + other]
    shares = np.array([0.25, 0.25, 0.5])
    return thinned_weights(predictions, shares, np.array(costs), free_cost, truth, None, Squared())


def test_a_slow_member_leaves_its_weight_to_a_quick_one_that_is_like_it():
    assert thinned([1, 50, 1]) == pytest.approx([0.5, 0, 0.5], abs=0.01)
    assert thinned([50, 1, 1]) == pytest.approx([0, 0.5, 0.5], abs=0.01)


def test_a_slow_member_stays_if_it_gains_enough():
    assert thinned([1, 1, 1000])[2] == pytest.approx(0.5, abs=0.01)


def test_a_blend_that_is_fast_enough_stays_whole():
    assert thinned([1, 50, 1], free_cost=60).tolist() == [0.25, 0.25, 0.5]
