"""A small forest on a sample: the answer if nothing better is ready, and a guide to the columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from timeboxml.data.task import Task
from timeboxml.learn.codes import Codes, FillLow
from timeboxml.learn.growth import Allowance, grow_forest
from timeboxml.learn.predictors import Blend, FinalModel, Learned
from timeboxml.learn.problem import Problem
from timeboxml.learn.views import Chain, Columns

#: The sample is small enough that a tree takes milliseconds, since nothing can interrupt one.
MOST_ROWS, FEWEST_ROWS, MOST_FEATURE_VALUES, MOST_LABEL_VALUES = 3000, 100, 500_000, 50_000
TREES = 30
REPORTED_COLUMNS = 100


@dataclass(frozen=True)
class FirstLook:
    model: FinalModel
    #: Columns with their share of the forest's impurity decrease, the largest first.
    importance: list[tuple[int, float]]


def first_look(problem: Problem, allowance: Allowance) -> FirstLook:
    affordable = min(
        MOST_FEATURE_VALUES * problem.rows // max(1, problem.features.size),
        MOST_LABEL_VALUES // problem.target.width,
    )
    count = min(MOST_ROWS, max(FEWEST_ROWS, affordable))
    rows = np.sort(np.random.default_rng(problem.seed).permutation(problem.rows)[:count])
    sample = problem.features[rows]
    used = np.union1d(sample.indices, [0]) if problem.is_sparse else np.arange(problem.columns)
    sample = Columns(used).transform(sample)
    codes = Codes.fit(sample, problem.categorical)
    coded = codes.transform(sample)
    fill = FillLow.fit(coded)
    # On 0/1 columns a regressor's answers are probabilities, so one forest serves every task.
    forest = ExtraTreesRegressor(
        TREES,
        max_features=min(0.5, 3 / np.sqrt(len(used))),
        min_samples_leaf=1 + len(rows) // 600,
        random_state=problem.seed,
    )
    truth = problem.target.take(rows).matrix()
    labels = truth[:, 0] if truth.shape[1] == 1 else truth
    grow_forest(forest, fill.transform(coded), labels, problem.weights_at(rows), allowance)
    shares = forest.feature_importances_
    leading = np.argsort(-shares, kind="stable")[:REPORTED_COLUMNS]
    blend = Blend((Learned(forest, Task.REGRESSION, problem.target.width),), (1.0,))
    return FirstLook(
        FinalModel(blend, Chain((Columns(used), codes, fill))),
        [(int(used[at]), round(float(shares[at]), 5)) for at in leading if shares[at] > 0],
    )
