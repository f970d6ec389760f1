import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from timeboxml.ensemble.racing import possible_gain
from timeboxml.metrics.losses import Squared


@given(st.integers(0, 1000), st.floats(0.2, 3), st.sampled_from([1e-6, 1, 1e6]))
def test_the_bound_is_at_least_the_gain_of_any_weight_and_has_no_unit(seed, spread, unit):
    truth, ours, theirs = np.random.default_rng(seed).normal(size=(3, 200, 2))
    blended, prediction = truth + ours, truth + spread * theirs + 0.5 * ours
    losses = [np.square(blended + w * (prediction - blended) - truth).sum() for w in (0, 0.1, 1)]
    bound = possible_gain(prediction, blended, truth, None, Squared())
    assert bound >= 1 - min(losses) / losses[0] - 1e-9
    scaled = (unit * one for one in (prediction, blended, truth))
    assert possible_gain(*scaled, None, Squared()) == pytest.approx(bound)


def test_a_worse_model_gains_only_if_its_errors_are_its_own():
    truth, errors, others = np.random.default_rng(0).normal(size=(3, 2000, 1))
    gains = [
        possible_gain(truth + 1.1 * wrong, truth + errors, truth, None, Squared())
        for wrong in (errors, others)
    ]
    assert gains[0] == 0 and gains[1] == pytest.approx(0.45, abs=0.07)


def test_rows_without_weight_do_not_count():
    truth, errors = np.random.default_rng(0).normal(size=(2, 200, 1))
    counted = np.arange(200) < 100
    prediction = truth + errors * np.where(counted, 1.1, 0)[:, None]
    assert possible_gain(prediction, truth + errors, truth, None, Squared()) > 0.3
    assert possible_gain(prediction, truth + errors, truth, 1.0 * counted, Squared()) == 0
