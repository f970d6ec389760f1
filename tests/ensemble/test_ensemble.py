import numpy as np
import pytest
from scipy.special import expit, softmax

from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.adjustment import Adjustment
from timeboxml.ensemble.blending import (
    KISH_FACTOR,
    declining_weights,
    effective_rows,
    fitted_weights,
    shrunk_weights,
)
from timeboxml.ensemble.calibration import OddsShift, Platt
from timeboxml.ensemble.decisions import decision_scores, thresholds_for
from timeboxml.metrics.losses import Deviance, Logarithmic, LogLoss, Percentage, Pinball, Squared

RANDOM = np.random.default_rng


def drawn(probabilities):
    return Target(
        Task.BINARY, (RANDOM(1).random(len(probabilities)) < probabilities[:, 0]).astype(int), 1
    )


@pytest.mark.parametrize("weight_of_ones", [1, 5])
def test_both_calibrations_recover_the_true_link_under_any_weights(weight_of_ones):
    x = RANDOM(0).normal(size=(20_000, 1))
    truth = drawn(expit(2 * x - 1))
    weights, expected = np.where(truth.values, weight_of_ones, 1.0), (2, np.log(weight_of_ones) - 1)
    link = Platt.fit(x, truth, False, weights)
    assert (link.slope, link.intercepts[0]) == pytest.approx(expected, abs=0.1)
    last = OddsShift.fit(expit(x), truth, weights, calibrated=False)
    assert (last.sharpness, last.shifts[0]) == pytest.approx(expected, abs=0.1)


def test_a_timid_multiclass_vote_is_sharpened():
    logs = RANDOM(0).normal(size=(20_000, 3))
    labels = (2 * logs + RANDOM(1).gumbel(size=logs.shape)).argmax(axis=1)
    last = OddsShift.fit(softmax(logs, axis=1), Target(Task.MULTICLASS, labels, 3), None, False)
    assert last.sharpness == pytest.approx(2, abs=0.08)


def test_the_balanced_threshold_is_the_share_of_positives():
    target = drawn(expit(RANDOM(0).normal(-3, 1.5, size=(5000, 1))))
    thresholds = thresholds_for(1.0, target, None)
    assert thresholds == pytest.approx([target.values.mean()])
    assert decision_scores(thresholds, Task.BINARY).transform(thresholds[None]) == pytest.approx(
        0.5
    )


def test_blend_weights_follow_the_inverse_variances():
    truth = RANDOM(0).normal(size=(20_000, 1))
    noisy = [truth + RANDOM(n).normal(0, sd, truth.shape) for n, sd in ((1, 1), (2, 2), (3, 50))]
    assert fitted_weights(noisy, truth, None, Squared()) == pytest.approx([0.8, 0.2, 0], abs=0.02)


@pytest.mark.parametrize(
    "loss", [Pinball(), Pinball(0.9), Percentage(), Deviance(), Logarithmic(), LogLoss()], ids=str
)
def test_blend_weights_minimise_the_metrics_own_loss(loss):
    level = np.exp(RANDOM(0).normal(size=(20_000, 1)))
    truth, pair = level * RANDOM(1).lognormal(0, 0.8, level.shape), [0.5 * level, 3.5 * level]
    if isinstance(loss, LogLoss):
        truth, pair = (
            drawn(level / (1 + level)).matrix(),
            [level**4 / (1 + level**4), np.full(level.shape, 0.5)],
        )
    losses = [loss.mean(truth, w * pair[0] + (1 - w) * pair[1]) for w in np.linspace(0, 1, 51)]
    first = fitted_weights(pair, truth, None, loss)[0]
    assert first == pytest.approx(np.argmin(losses) / 50, abs=0.04)


@pytest.mark.parametrize(("rows", "least", "most"), [(100, 0.3, 0.5), (20_000, 0, 0.01)])
def test_a_runner_up_keeps_a_weight_only_while_few_rows_leave_a_doubt(rows, least, most):
    values, errors = RANDOM(0).normal(size=(2, rows, 1))
    predictions = [values + size * errors for size in (1, 1.2, 3)]
    losses = [np.mean((prediction - values) ** 2) for prediction in predictions]
    truth = Target(Task.REGRESSION, values[:, 0], 1)
    _, runner_up, hopeless = shrunk_weights(predictions, truth, None, Squared(), losses, "abc")
    assert least <= runner_up <= most
    assert hopeless == pytest.approx(0, abs=1e-3)


def test_a_few_mistakes_count_as_few_rows_and_ordinary_noise_as_the_minority_class():
    labels = np.arange(600) % 2
    truth, sure = Target(Task.BINARY, labels, 1), np.abs(labels - 1e-4)[:, None]
    sure[:3] = 0.5
    assert effective_rows(sure, truth, LogLoss()) == pytest.approx(3 * KISH_FACTOR, rel=0.1)
    assert effective_rows(RANDOM(0).uniform(0.2, 0.8, (600, 1)), truth, LogLoss()) == 300
    assert effective_rows(truth.matrix(), truth, Squared()) == 1


def test_under_drift_every_kind_keeps_a_weight_that_falls_with_its_rank():
    weights = declining_weights([0.5, 0.9, 0.8, 0.7, -np.inf], ["a", "b", "b", "c", "d"])
    assert weights == pytest.approx(np.array([1.75, 3.75, 0, 2.75, 0]) / 8.25)


def test_an_adjustment_moves_a_mean_to_the_quantile():
    truth = RANDOM(0).normal(size=(20_000, 1))
    moved = Adjustment.fit(0 * truth, truth, lambda p: Pinball(0.9).mean(truth, p))
    assert moved.shift == pytest.approx(1.2816, abs=0.04)
