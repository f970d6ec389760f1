"""Thresholds that are chosen on some rows must do what they promise on others."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, precision_score, recall_score

from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.rare_classes import useful_thresholds
from timeboxml.ensemble.threshold_curve import ThresholdCurve

HALF = np.array([0.5])


def labelled(offset, slope=1.2, rows=20_000, seed=0):
    random = np.random.default_rng(seed)
    probability = expit(offset + slope * random.normal(size=rows))
    return probability, random.random(rows) < probability


def binary(probability, truth, weights=None):
    target = Target(Task.BINARY, truth.astype(int), 1)
    return useful_thresholds(target, probability[:, None], weights, HALF)


def test_the_curve_agrees_with_scikit_learn_and_hides_single_rows():
    scores, truth = labelled(-2, rows=400)
    weights = np.random.default_rng(1).uniform(0.2, 2, 400)
    curve = ThresholdCurve.of(scores, truth, weights, 100)
    for at in range(0, len(curve.thresholds), 9):
        flagged = scores > curve.thresholds[at]
        wanted = [f(truth, flagged, sample_weight=weights) for f in (precision_score, recall_score)]
        assert curve.at(curve.thresholds[at]) == pytest.approx(wanted, rel=1e-5)
    assert np.histogram(scores, [*curve.thresholds, 1])[0].min() >= 5
    assert not np.isin(curve.thresholds, scores).any()


def test_a_wanted_precision_or_recall_holds_on_new_rows():
    curve = ThresholdCurve.of(*labelled(-2), None, 100)
    scores, truth = labelled(-2, seed=1)
    assert recall_score(truth, scores > curve.for_recall(0.9)) == pytest.approx(0.9, abs=0.02)
    assert precision_score(truth, scores > curve.for_precision(0.5)) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("offset", [-2, -3.5, -5.5])
@pytest.mark.parametrize("is_negative", [False, True])
def test_a_rare_class_is_found_whichever_is_positive(offset, is_negative):
    probability, truth = labelled(offset)
    thresholds, (missed,) = binary(
        *((1 - probability, ~truth) if is_negative else (probability, truth))
    )
    probability, truth = labelled(offset, seed=1)
    found = 1 - probability <= thresholds if is_negative else probability > thresholds
    assert missed.number == (not is_negative) and missed.usual_recall < 0.3
    assert recall_score(truth, found) > 0.3
    assert precision_score(truth, found) > 2 * truth.mean()


@pytest.mark.parametrize(("offset", "slope"), [(0, 0.2), (-5, 4)])
def test_a_common_or_a_clear_class_keeps_the_usual_threshold(offset, slope):
    assert binary(*labelled(offset, slope)) == (HALF, [])


def test_weights_decide_what_is_rare():
    probability, truth = labelled(-3.5)
    assert binary(probability, truth, np.where(truth, 20.0, 1.0)) == (HALF, [])


def test_scores_without_skill_flag_nobody():
    probability, truth = labelled(-3)
    thresholds, (missed,) = binary(probability, truth[::-1])
    assert thresholds == HALF and missed.recall is None


def test_each_label_gets_its_own_threshold():
    probabilities, truths = map(np.column_stack, zip(labelled(0), labelled(-4, seed=1)))
    target = Target(Task.MULTILABEL, truths.astype(int), 2)
    thresholds, (missed,) = useful_thresholds(target, probabilities, None, np.full(2, 0.5))
    assert missed.number == 1 and thresholds[0] == 0.5 and thresholds[1] < 0.15


def test_rare_classes_among_several_are_found_as_often_as_said():
    random = np.random.default_rng(0)
    probabilities = softmax(random.normal(size=(40_000, 4)) + np.array([0, 0, -3, -3.5]), axis=1)
    truth = (probabilities.cumsum(axis=1) < random.random((40_000, 1))).sum(axis=1)
    target = Target(Task.MULTICLASS, truth[::2], 4)
    thresholds, missed = useful_thresholds(target, probabilities[::2], None, np.full(4, 0.25))
    truth, usual, labels = (
        truth[1::2],
        *((probabilities[1::2] / t).argmax(1) for t in (1, thresholds)),
    )
    recalls = recall_score(truth, labels, average=None)
    assert [one.number for one in missed] == [2, 3] and thresholds[0] == thresholds[1]
    assert recalls[2:] == pytest.approx([one.recall for one in missed], abs=0.07)
    assert recalls.min() > 0.3
    assert f1_score(truth, labels, average="macro") > f1_score(truth, usual, average="macro")
