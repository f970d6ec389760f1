"""The metric steers the whole fit."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, make_scorer
from support import QUICK, toy

from timeboxml import AutoClassifier, AutoRegressor

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_fold", "few_trees"),
]
X, NOISE = toy(1600)[0], toy(1600, seed=1)[0][:, 0]
RARE = X[:, 0] + 1.5 * NOISE > 2.3
every_strategy = pytest.mark.parametrize("strategy", ["auto", "voting", "dsge"])


@every_strategy
def test_costly_under_prediction_lifts_the_predictions(strategy):
    y = X[:, 0] + NOISE
    cost = make_scorer(
        lambda y, p: np.where(p < y, 9 * (y - p), p - y).mean(), greater_is_better=False
    )
    model = AutoRegressor(strategy=strategy, metric=cost, **QUICK).fit(X[:800], y[:800])
    assert 0.83 < (model.predict(X[800:]) > y[800:]).mean() < 0.96


def test_absolute_error_aims_at_the_median_and_squared_error_at_the_mean():
    y = np.exp(X[:, 0] + NOISE)
    above = [
        (
            AutoRegressor(metric=name, max_trials=5, n_jobs=1)
            .fit(X[:800], y[:800])
            .predict(X[800:])
            > y[800:]
        ).mean()
        for name in ("mae", "rmse")
    ]
    assert 0.43 < above[0] < 0.57 and above[1] > 0.6


@every_strategy
@pytest.mark.parametrize("metric", ["rmsle", "poisson"])
def test_predictions_stay_in_the_metrics_domain(strategy, metric):
    y = np.random.default_rng(0).poisson(np.maximum(0, 10 * X[:300, 0]))
    model = AutoRegressor(strategy=strategy, metric=metric, **QUICK).fit(X[:300], y)
    assert model.predict(3 * X).min() >= (1e-6 if metric == "poisson" else 0)
    assert model.leaderboard_["score"].min() > -100


@every_strategy
def test_the_threshold_moves_and_the_probabilities_do_not(strategy):
    model = AutoClassifier(strategy=strategy, metric="balanced_accuracy", **QUICK).fit(
        X[:1000], RARE[:1000]
    )
    probabilities = model.predict_proba(X[1000:])[:, 1]
    assert probabilities.mean() == pytest.approx(RARE.mean(), abs=0.04)
    assert model.threshold_ < 0.25
    np.testing.assert_array_equal(model.predict(X[1000:]), probabilities > model.threshold_)


@pytest.mark.parametrize(
    ("rare", "common", "options", "positive"),
    [
        ("fraud", "ok", {}, "fraud"),
        ("No", "Yes", {}, "Yes"),
        (0, 1, {}, 1),
        (2, 1, {}, 1),
        (False, True, {}, True),
        (0, 1, {"pos_label": "0"}, 0),
        ("fraud", "ok", {"pos_label": "ok"}, "ok"),
        ("fraud", "ok", {"metric": make_scorer(f1_score)}, "fraud"),
        ("fraud", "ok", {"metric": make_scorer(f1_score, pos_label="ok")}, "ok"),
    ],
)
def test_the_positive_class_is_the_one_that_is_scored(rare, common, options, positive):
    y = np.where(RARE, rare, common)
    model = AutoClassifier(**{"metric": "f1", **options}, **QUICK).fit(X[:1000], y[:1000])
    assert model.pos_label_ == positive
    on_new_rows = f1_score(y[1000:], model.predict(X[1000:]), pos_label=positive)
    assert model.leaderboard_["score"][0] == pytest.approx(on_new_rows, abs=0.2)
    assert model.predict_proba(X)[:, list(model.classes_).index(rare)].mean() < 0.2


def test_a_scorer_of_costs_sees_the_users_labels_and_sets_the_threshold():
    y = np.where(RARE, "fraud", "ok")
    cost = make_scorer(
        lambda y, p: 20 * np.sum((y == "fraud") & (p == "ok")) + np.sum(p == "fraud"),
        greater_is_better=False,
    )
    assert 0.015 < AutoClassifier(metric=cost, **QUICK).fit(X, y).threshold_ < 0.12
