"""The paired test of two models keeps its error rate, and finds a small but steady lead."""

import numpy as np

from timeboxml.metrics.paired_test import paired_test


def compared(first, second, chronological=False):
    scorers = [lambda rows, errors=errors: -errors[rows].mean() for errors in (first, second)]
    return paired_test(scorers, (len(first), 1), chronological)


def test_equal_models_are_seldom_told_apart():
    pairs = np.random.default_rng(0).exponential(size=(60, 2, 100))
    assert sum(compared(*pair).better is not None for pair in pairs) <= 7


def test_a_lead_that_is_far_smaller_than_the_errors_spread_is_found():
    random = np.random.default_rng(0)
    errors = random.exponential(10, size=200)
    test = compared(errors + random.normal(0.1, 0.1, 200), errors)
    assert test.better == 1 and test.interval[0] < -0.1 < test.interval[1] < 0


def test_one_good_spell_decides_nothing_in_time_order():
    errors = np.ones(900)
    spell = errors - (np.arange(900) < 20)
    assert compared(spell, errors).better == 0
    assert compared(spell, errors, chronological=True).better is None
