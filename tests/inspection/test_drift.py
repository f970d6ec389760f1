"""Shifts of a column and of the predictions are found, and chance is not taken for one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.inspection.prediction_profile import prediction_profiles
from timeboxml.inspection.profiles import Profile

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("levels", [2, 5])
@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_a_column_of_few_numbers_cannot_shift_within_its_bins(levels, shift):
    fitted, new = RANDOM.integers(levels, size=(2, 1000)) + 0.1
    fitted[::50] = new[::50] = np.nan
    profile = Profile.of(fitted.astype(np.float32), categorical=False)
    assert profile.drift(profile.count(new), columns=1) is None
    assert profile.drift(profile.count(new + shift), columns=1) > 1


def test_an_earlier_profile_has_no_ties_and_still_works():
    values = RANDOM.integers(5, size=1000).astype(float)
    profile = replace(Profile.of(values, categorical=False), ties=np.zeros(0, dtype=int))
    assert profile.drift(profile.count(values), columns=1) is None
    assert profile.drift(profile.count(values + 2), columns=1) > 1


def profile_of(predictions):
    target = Target(Task.REGRESSION, predictions, 1)
    return prediction_profiles(target, np.arange(len(target)), predictions[:, None])[0]


def test_the_distance_of_predictions_agrees_with_scipy():
    then, now = RANDOM.normal(size=3000), RANDOM.normal(0.3, 1.5, size=777)
    expected = wasserstein_distance(then, now) / then.std()
    assert profile_of(then).distance(now) == pytest.approx(expected, rel=0.02)


def test_clusters_of_predictions_may_move_a_little():
    """The final model's do, against those of the fold models."""
    then, now = RANDOM.choice([1.0, 5.0], (2, 5000))
    profile = profile_of(then)
    assert profile.distance(now + 0.1) < profile.limit(5000, 1) < profile.distance(now + 1)
