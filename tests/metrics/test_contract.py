"""The contract that every metric keeps, and how metrics are found."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.metrics import make_scorer

from timeboxml import InputError
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.metrics.catalog import find_metric, regression_metric
from timeboxml.metrics.losses import Deviance, Logarithmic, Percentage, Pinball, Squared
from timeboxml.metrics.metric import Wants

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng
QUANTITY = Target(Task.REGRESSION, RANDOM(0).lognormal(3, 1, 400), 1)
BINARY = Target(Task.BINARY, (np.arange(400) % 5 == 0).astype(int), 1)
CLASSES = Target(Task.MULTICLASS, np.arange(400) % 3, 3)
LABELS = Target(Task.MULTILABEL, RANDOM(0).integers(2, size=(400, 3)), 3)


def nine_to_one(y, p, sample_weight=None):
    return np.average(np.where(p < y, 9 * (y - p), p - y), weights=sample_weight)


def error(function, **options):
    return make_scorer(function, greater_is_better=False, **options)


ORACLES = {
    "mse": metrics.mean_squared_error,
    "RMSE": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "rmsle": metrics.root_mean_squared_log_error,
    "mape": metrics.mean_absolute_percentage_error,
    "poisson": metrics.mean_poisson_deviance,
    "pinball:0.9": lambda *given, **named: metrics.mean_pinball_loss(*given, alpha=0.9, **named),
}
CASES = [
    *(
        (name, QUANTITY, Wants.VALUES)
        for name in (*ORACLES, "r2", "a_metric", "neg_mean_gamma_deviance", "mean_absolute_error")
    ),
    (error(nine_to_one), QUANTITY, Wants.VALUES),
    *(
        (name, target, Wants.PROBABILITIES)
        for name in ("auc", "auc_metric", "pac_metric")
        for target in (BINARY, CLASSES, LABELS)
    ),
    *(
        (name, target, Wants.PROBABILITIES)
        for name in ("logloss", "brier")
        for target in (BINARY, CLASSES)
        # scikit-learn scores more than two classes so since 1.7, which Python 3.9 cannot have.
        if name != "brier" or target is BINARY or sys.version_info >= (3, 10)
    ),
    *(
        (name, target, Wants.LABELS)
        for name in ("accuracy", "bac", "f1_macro", "mcc", "f1_metric")
        for target in (BINARY, CLASSES)
    ),
    (make_scorer(metrics.fbeta_score, beta=2), BINARY, Wants.LABELS),
    (
        make_scorer(metrics.roc_auc_score, response_method="predict_proba"),
        BINARY,
        Wants.PROBABILITIES,
    ),
]
every_metric = pytest.mark.parametrize(
    ("name", "target", "wants"), CASES, ids=lambda v: str(getattr(v, "task", v))[:30]
)


def blurred(target, share):
    truth = target.matrix()
    wrong = np.where(RANDOM(1).random((len(truth), 1)) < share, np.roll(truth, 1, axis=0), truth)
    return 0.9 * wrong + 0.1 * truth.mean(axis=0)


@every_metric
def test_a_better_prediction_has_a_higher_score_and_lower_losses(name, target, wants):
    metric, good, bad = find_metric(name, target), blurred(target, 0.1), blurred(target, 0.6)
    assert metric.wants is wants
    assert metric.score(target, good) > metric.score(target, bad)
    for loss in (metric.training_loss, metric.blend_loss):
        assert loss.mean(target.matrix(), good) < loss.mean(target.matrix(), bad)


@every_metric
def test_a_weight_counts_as_repeated_rows_or_is_refused(name, target, wants):
    if str(name).endswith("_metric"):
        with pytest.raises(InputError, match="no sample weights"):
            find_metric(name, target, weighted=True)
        return
    metric, guess, weights = (
        find_metric(name, target, weighted=True),
        blurred(target, 0.4),
        1 + np.arange(400) % 4,
    )
    repeated = np.repeat(np.arange(400), weights)
    assert metric.score(target, guess, weights * 1.0) == pytest.approx(
        metric.score(target.take(repeated), guess[repeated])
    )


@pytest.mark.parametrize("name", ORACLES)
@given(st.lists(st.tuples(*[st.floats(1, 100)] * 3), min_size=2, max_size=20))
def test_the_short_names_equal_scikit_learns_errors(name, rows):
    truth, guess, weights = np.array(rows).T
    target = Target(Task.REGRESSION, truth, 1)
    ours = find_metric(name, target).score(target, guess[:, None], weights)
    assert -ours == pytest.approx(ORACLES[name](truth, guess, sample_weight=weights), abs=1e-9)


@pytest.mark.parametrize(
    ("scorer", "loss"),
    [
        (make_scorer(metrics.r2_score), Squared()),
        (error(metrics.root_mean_squared_error), Squared()),
        (error(metrics.mean_absolute_error), Pinball()),
        (error(nine_to_one), Pinball(0.9)),
        (error(metrics.mean_pinball_loss, alpha=0.2), Pinball(0.2)),
        (error(metrics.mean_squared_log_error), Logarithmic()),
        (error(metrics.mean_absolute_percentage_error), Percentage()),
        (error(metrics.mean_poisson_deviance), Deviance()),
    ],
    ids=str,
)
def test_a_users_scorer_is_given_the_loss_that_it_is_like(scorer, loss):
    assert find_metric(scorer, QUANTITY).training_loss == loss


@pytest.mark.parametrize(
    "name", ["rmsle", "poisson", "neg_mean_squared_log_error", "neg_mean_poisson_deviance"]
)
def test_a_metric_keeps_to_its_domain(name):
    assert np.isfinite(find_metric(name, QUANTITY).score(QUANTITY, QUANTITY.matrix() - 50))
    with pytest.raises(InputError, match="cannot score a target of -4"):
        find_metric(name, Target(Task.REGRESSION, np.array([-4.0, 2.0]), 1))


def test_a_name_settles_the_task():
    assert all(
        map(
            regression_metric,
            ("RMSE", "r2", "a_metric", "pinball:0.1", "neg_median_absolute_error"),
        )
    )
    assert not any(
        map(regression_metric, ("auc", "f1", "logloss", "bac_metric", "neg_brier_score"))
    )
    with pytest.raises(InputError, match="unknown metric 'rmes'"):
        regression_metric("rmes")
