import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import toy, toy_problem

from timeboxml.data.task import Task
from timeboxml.learn.blending import declining_weights, fitted_weights
from timeboxml.learn.cache import ByteCache
from timeboxml.learn.calibration import Platt, tuned_tilt
from timeboxml.learn.categories import TargetEncoding, fit_levels
from timeboxml.learn.codes import Codes
from timeboxml.learn.problem import ChallengeObjective
from timeboxml.learn.screening import rank_columns
from timeboxml.learn.splits import folds, holdout
from timeboxml.learn.target import Target
from timeboxml.preprocessing.leaks import leak_warnings

RANDOM = np.random.default_rng


def test_holdout_is_stratified_or_chronological():
    X, y = toy(100)[0], np.arange(100) % 10 == 0
    split = holdout(toy_problem(X, y.astype(int)), 0.4)
    assert (len(split.score), y[split.score].sum()) == (40, 4)
    assert holdout(toy_problem(X, y.astype(int), chronological=True), 0.4).score.tolist() == list(
        range(60, 100)
    )
    late = (np.arange(100) >= 90).astype(int)
    assert late[holdout(toy_problem(X, late, chronological=True), 0.4).fit].sum() == 6


def test_folds_cover_every_row_once_and_keep_groups_together():
    groups = np.arange(120) // 7
    splits = folds(toy_problem(*toy(), groups=groups), 5)
    assert sorted(np.concatenate([s.score for s in splits])) == list(range(120))
    assert not any(set(groups[s.fit]) & set(groups[s.score]) for s in splits)


def test_codes_keep_what_float32_would_merge():
    X = np.array([[1e17, 1.7e9], [1e17 + 64, 1.7e9 + 1], [np.nan, np.inf]])
    codes = Codes.fit(X, (0,))
    coded = codes.transform(X)
    assert coded[:2, 0].tolist() == [0, 1]
    assert coded[0, 1] < coded[1, 1]
    assert np.isnan(coded[2]).all()
    assert codes.transform(np.array([[1e17 + 32, 0]]))[0, 0] == 0.5


def test_target_encoding_never_shows_a_row_its_own_label():
    X, y = np.arange(200, dtype=np.float32)[:, None], RANDOM(0).integers(2, size=(200, 1))
    encoding, fitted = TargetEncoding.fit_transform(
        X, y.astype(float), fit_levels(X, (0,), False), 0
    )
    assert not fitted[:, 1].any()
    assert ((encoding.transform(X)[:, 1] > 0) == y[:, 0]).all()


def test_screening_finds_columns_that_act_only_jointly():
    X = RANDOM(0).normal(size=(1500, 30)).astype(np.float32)
    truth = ((X[:, 7] > 0) ^ (X[:, 21] > 0)).astype(float)[:, None]
    assert set(rank_columns(X, truth, 0)[:2]) == {7, 21}


def test_platt_recovers_the_true_link():
    x = RANDOM(0).normal(size=(20_000, 1))
    y = (RANDOM(1).random(20_000) < expit(3 * x[:, 0] - 2)).astype(int)
    link = Platt.fit(x, Target(Task.BINARY, y, 1), from_probabilities=False)
    assert (link.slope, link.intercepts[0]) == pytest.approx((3, -2), abs=0.12)


def test_the_threshold_for_bac_is_the_share_of_positives():
    p = expit(RANDOM(0).normal(-3, 1.5, size=(5000, 1)))
    target = Target(Task.BINARY, (RANDOM(1).random(5000) < p[:, 0]).astype(int), 1)
    tilt = tuned_tilt(
        "bac_metric", target, p, lambda q: ChallengeObjective("bac_metric")(target, q, None)
    )
    assert tilt.transform(np.array([[target.values.mean()]]))[0, 0] == pytest.approx(0.5, abs=0.1)


def test_blend_weights_follow_the_inverse_variances():
    truth = RANDOM(0).normal(size=(20_000, 1))
    noisy = [truth + RANDOM(n).normal(0, sd, truth.shape) for n, sd in ((1, 1), (2, 2), (3, 50))]
    assert fitted_weights(noisy, truth, None) == pytest.approx([0.8, 0.2, 0], abs=0.02)


def test_under_drift_every_kind_keeps_a_weight_that_falls_with_its_rank():
    weights = declining_weights([0.5, 0.9, 0.8, 0.7, -np.inf], ["a", "b", "b", "c", "d"])
    assert weights == pytest.approx([1 / 6, 3 / 6, 0, 2 / 6, 0])


def test_the_cache_forgets_the_least_recently_used():
    cache, made = ByteCache(200), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or np.zeros(10))
    assert made == list("abcb")


def test_leaks_are_named_and_honest_columns_are_not():
    frame = pd.DataFrame(RANDOM(0).normal(size=(500, 3)), columns=list("abc"))
    assert "'a' and 'b' together" in leak_warnings(frame, frame.a + frame.b, True)[0]
    assert (
        "'copy' alone"
        in leak_warnings(frame.assign(copy=frame.a > 0)[["b", "copy"]], frame.a > 0, False)[0]
    )
    assert leak_warnings(frame[["a", "c"]], frame.a + frame.b, True) == []
