"""The model families of the portfolio."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn import ensemble, neighbors
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from timeboxml.arrays import Array, Matrix
from timeboxml.learn.boosters import teach_hist_boosting, teach_lightgbm
from timeboxml.learn.growth import grow_forest
from timeboxml.learn.kernels import teach_kernel_ridge
from timeboxml.learn.lesson import Lesson, Taught, Teach, label_by_label
from timeboxml.learn.networks import teach_network


@dataclass(frozen=True)
class Family:
    teach: Teach
    takes_missing: bool = False
    #: Whether its output for classes is a probability, as against any score that rises with it.
    gives_probabilities: bool = True
    #: The mean of the fold models, each stopped at its own best round, is as good as a refit.
    prefers_folds: bool = False
    #: Whether it stops when its allowance is spent.
    keeps_time: bool = False
    #: Its cost grows as this power of the rows.
    cost_power: float = 1.2


@dataclass(frozen=True)
class Softened:
    """Naive Bayes log-odds run into the hundreds, where probabilities would tie at 0 and 1."""

    estimator: GaussianNB | MultinomialNB

    def predict(self, features: Matrix) -> Array:
        logs = self.estimator.predict_log_proba(features)
        return np.asarray(np.arcsinh((logs[:, 1:] - logs[:, :1]) / 10))


def _forest(name: str) -> Teach:
    def teach(lesson: Lesson) -> Taught:
        settings, regression = lesson.settings, lesson.target.is_regression
        columns = settings["columns"]
        # `columns` is a power of the width: 0.5 is the square root, and 1 is all of them.
        sampled = max(
            1, round(lesson.features.shape[1] ** (columns + 0.3 * regression * (1 - columns)))
        )
        forest = getattr(ensemble, name + ("Regressor" if regression else "Classifier"))(
            n_estimators=settings.get("rounds", settings["trees"]),
            max_features=sampled,
            min_samples_leaf=settings["leaf_rows"],
            random_state=lesson.seed,
        )
        grow_forest(forest, lesson.features, lesson.target.values, lesson.weights, lesson.allowance)
        return Taught(lesson.learned(forest), len(forest.estimators_))

    return teach


def _teach_linear(lesson: Lesson) -> Taught:
    penalty = lesson.settings["l2"]
    regression = lesson.target.is_regression
    model = (
        Ridge(penalty) if regression else LogisticRegression(C=1 / penalty, max_iter=100, tol=3e-4)
    )
    model.fit(lesson.features, lesson.target.values, sample_weight=lesson.weights)
    return Taught(lesson.learned(model))


def _teach_neighbours(lesson: Lesson) -> Taught:
    regression = lesson.target.is_regression
    model = (neighbors.KNeighborsRegressor if regression else neighbors.KNeighborsClassifier)(
        min(lesson.settings["neighbours"], len(lesson.target)),
        weights="distance",
        algorithm="auto" if lesson.features.shape[1] < 10 else "brute",
    )
    return Taught(lesson.learned(model.fit(lesson.features, lesson.target.values)))


def _teach_bayes(lesson: Lesson) -> Taught:
    smoothing, dense = lesson.settings["smoothing"], isinstance(lesson.features, np.ndarray)
    model = GaussianNB(var_smoothing=smoothing) if dense else MultinomialNB(alpha=smoothing)
    model.fit(lesson.features, lesson.target.values, sample_weight=lesson.weights)
    return Taught(Softened(model) if lesson.target.width == 1 else lesson.learned(model))


_BOOSTER = {"takes_missing": True, "prefers_folds": True, "keeps_time": True}
FAMILIES = {
    "lightgbm": Family(label_by_label(teach_lightgbm), **_BOOSTER),
    "hist_boosting": Family(label_by_label(teach_hist_boosting), **_BOOSTER),
    "extra_trees": Family(_forest("ExtraTrees"), keeps_time=True),
    "random_forest": Family(_forest("RandomForest"), keeps_time=True),
    "linear": Family(label_by_label(_teach_linear)),
    "kernel_ridge": Family(teach_kernel_ridge, gives_probabilities=False, cost_power=2.5),
    "neighbours": Family(_teach_neighbours),
    "network": Family(teach_network, prefers_folds=True, keeps_time=True),
    "naive_bayes": Family(label_by_label(_teach_bayes), gives_probabilities=False),
}
