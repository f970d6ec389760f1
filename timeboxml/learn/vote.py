"""The members of the soft vote, and their predictions at every number of trees.

A forest of n trees is a prefix of a larger one with the same seed, and so is a boosted model.
One fit therefore answers for every tree count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.learn.growth import Allowance, grow_boosting, grow_forest
from timeboxml.learn.predictors import Learned, PerLabel, Predictor, Prior
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import Split
from timeboxml.learn.target import Target
from timeboxml.runtime.clock import Stopwatch

BOOSTING, EXTRA_TREES, RANDOM_FOREST = "boosting", "extra_trees", "random_forest"
#: Past this many kept values per member, only every so many tree counts are kept.
MAX_STAGE_VALUES = 8_000_000


@dataclass(frozen=True)
class Member:
    kind: str
    trees: int
    depth: int = 0

    def estimator(self, regression: bool, seed: int) -> Any:
        role = "Regressor" if regression else "Classifier"
        common = {"n_estimators": self.trees, "random_state": seed}
        if self.kind == BOOSTING:
            return getattr(ensemble, f"GradientBoosting{role}")(max_depth=self.depth, **common)
        name = "ExtraTrees" if self.kind == EXTRA_TREES else "RandomForest"
        return getattr(ensemble, name + role)(max_features="sqrt", bootstrap=False, **common)


@dataclass(frozen=True)
class Stages:
    """Validation predictions at ascending tree counts."""

    counts: Array
    predictions: Array
    fit_seconds: float
    row_seconds: float

    @property
    def trees(self) -> int:
        return int(self.counts[-1])

    def nearest(self, trees: float) -> tuple[int, Array]:
        index = int(np.abs(self.counts - trees).argmin())
        return int(self.counts[index]), self.predictions[index]


def fit_member(
    problem: Problem, member: Member, split: Split, allowance: Allowance
) -> tuple[Predictor, int]:
    """The fitted member, and the number of trees that it reached."""
    features, weights = problem.features_at(split.fit), problem.weights_at(split.fit)
    target = problem.target.take(split.fit)

    def fit(part: Target, share: Allowance) -> tuple[Predictor, int]:
        if part.is_constant:
            return Prior.fit(part), member.trees
        grow = grow_boosting if member.kind == BOOSTING else grow_forest
        blank = member.estimator(part.is_regression, problem.seed)
        estimator = grow(blank, features, part.values, weights, share)
        return Learned(estimator, part.task, part.width), len(estimator.estimators_)

    if member.kind == BOOSTING and target.task is Task.MULTILABEL:
        share = allowance.divided(target.width)
        labels, trees = zip(*(fit(target.label(column), share) for column in range(target.width)))
        return PerLabel(labels), min(trees)
    return fit(target, allowance)


def fit_stages(
    problem: Problem, member: Member, fewest: int, split: Split, allowance: Allowance
) -> Stages:
    """Keep the counts from `fewest` up, scaled down as far as the fit itself was."""
    watch = Stopwatch()
    model, trees = fit_member(problem, member, split, allowance)
    fit_seconds = watch.seconds
    lowest = max(1, round(fewest * trees / member.trees))
    values = (trees - lowest + 1) * len(split.score) * problem.target.width
    counts = np.arange(trees, lowest - 1, -math.ceil(values / MAX_STAGE_VALUES))[::-1]
    kept = set(counts.tolist())
    stages = zip(range(1, trees + 1), _staged(model, problem.features[split.score]))
    predictions = np.stack([stage for count, stage in stages if count in kept])
    return Stages(
        counts, predictions, fit_seconds, (watch.seconds - fit_seconds) / len(split.score)
    )


def _staged(model: Predictor, features: Matrix) -> Iterator[Array]:
    if isinstance(model, PerLabel):
        yield from map(np.hstack, zip(*(_staged(label, features) for label in model.labels)))
    elif not isinstance(model, Learned):
        while True:
            yield model.predict(features)
    else:
        method = "predict" if model.task is Task.REGRESSION else "predict_proba"
        if hasattr(model.estimator, "staged_predict"):
            yield from map(model.shaped, getattr(model.estimator, f"staged_{method}")(features))
            return
        total = np.zeros((features.shape[0], model.width))
        for count, tree in enumerate(model.estimator.estimators_, 1):
            total += model.shaped(getattr(tree, method)(features, check_input=False))
            yield total / count
