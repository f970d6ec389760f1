"""Histogram boosting, by LightGBM or scikit-learn, stopped by the check rows or the clock."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.learn.compat import lightgbm
from timeboxml.learn.lesson import Lesson, Taught
from timeboxml.runtime.clock import Stopwatch

MOST_ROUNDS = 3000
#: Rounds without progress before stopping, times the learning rate.
PATIENCE = 2.5
#: On separable classes the log loss falls for ever, by steps that change no prediction.
#: Progress is a fall of this much, times the labels' variance so that rare classes still count.
LEAST_LOG_LOSS_GAIN = 4e-4
#: Wide data gets coarser histograms, which cost a fraction and lose little.
WIDE_COLUMNS = 100
#: A cautious time for one row to pass through one tree.
ROW_SECONDS_PER_TREE = 5e-8


@dataclass(frozen=True)
class LightGbmModel:
    booster: Any
    width: int

    def predict(self, features: Matrix) -> Array:
        return np.asarray(self.booster.predict(features, num_threads=1)).reshape(-1, self.width)


def _most_rounds(lesson: Lesson) -> int:
    affordable = lesson.allowance.row_seconds / (ROW_SECONDS_PER_TREE * lesson.target.width)
    return max(1, int(min(lesson.settings.get("rounds", MOST_ROUNDS), affordable)))


def _least_gain(lesson: Lesson) -> float:
    target = lesson.target
    return 0.0 if target.is_regression else LEAST_LOG_LOSS_GAIN * float(target.matrix().var())


def _leaf_rows(lesson: Lesson) -> int:
    return max(1, min(int(lesson.settings["leaf_rows"]), len(lesson.target) // 15))


def teach_lightgbm(lesson: Lesson) -> Taught:
    library, settings, task = lightgbm(), lesson.settings, lesson.target.task
    stop = lesson.allowance.start()
    parameters = {
        "objective": {Task.BINARY: "binary", Task.MULTICLASS: "multiclass"}.get(task, "regression"),
        "num_class": lesson.target.width,
        "learning_rate": settings["rate"],
        "num_leaves": settings["leaves"],
        "min_data_in_leaf": _leaf_rows(lesson),
        "feature_fraction": settings["columns"],
        "lambda_l2": settings["l2"],
        "extra_trees": settings.get("random_splits", False),
        "max_bin": 63 if lesson.features.shape[1] > WIDE_COLUMNS else 255,
        "bin_construct_sample_cnt": 20_000,
        # Left to itself LightGBM picks a layout by timing both, which a seed does not fix.
        "force_col_wise": isinstance(lesson.features, np.ndarray),
        "force_row_wise": not isinstance(lesson.features, np.ndarray),
        "num_threads": 1,
        "verbosity": -1,
        "seed": lesson.seed,
    }
    data = library.Dataset(
        lesson.features, lesson.target.values, weight=lesson.weights, params=parameters
    )
    booster = library.Booster(parameters, data)
    if lesson.has_check:
        booster.add_valid(
            data.create_valid(lesson.check_features, lesson.check_target.values), "check"
        )
    best_loss, best_round, least_gain = math.inf, 1, _least_gain(lesson)
    for done in range(1, _most_rounds(lesson) + 1):
        booster.update()
        loss = booster.eval_valid()[0][2] if lesson.has_check else -done
        if loss < best_loss - least_gain:
            best_loss, best_round = loss, done
        if stop.passed or done - best_round > PATIENCE / settings["rate"]:
            break
    trimmed = library.Booster(model_str=booster.model_to_string(num_iteration=best_round))
    return Taught(LightGbmModel(trimmed, lesson.target.width), best_round)


def teach_hist_boosting(lesson: Lesson) -> Taught:
    settings, stop, watch = lesson.settings, lesson.allowance.start(), Stopwatch()
    regression = lesson.target.is_regression
    booster = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
        learning_rate=settings["rate"],
        max_leaf_nodes=settings["leaves"],
        min_samples_leaf=_leaf_rows(lesson),
        l2_regularization=settings["l2"],
        max_bins=63 if lesson.features.shape[1] > WIDE_COLUMNS else 255,
        early_stopping=False,
        warm_start=True,
        random_state=lesson.seed,
    )
    if "max_features" in booster.get_params():
        booster.set_params(max_features=float(settings["columns"]))
    most, best_loss = _most_rounds(lesson), math.inf
    rounds, fitted, binning = min(most, 4), 0, 0.0
    while rounds > fitted:
        booster.set_params(max_iter=rounds)
        booster.fit(lesson.features, lesson.target.values, sample_weight=lesson.weights)
        loss = lesson.check_loss(lesson.learned(booster)) if lesson.has_check else -rounds
        if fitted and loss >= best_loss - _least_gain(lesson):
            break
        best_loss, best = loss, Taught(lesson.learned(copy.deepcopy(booster)), rounds)
        # Every call bins the data again, so the steps grow, and the first call prices that.
        binning, fitted = binning or watch.seconds / 2, rounds
        affordable = (stop.remaining - binning) * fitted / (watch.seconds - binning)
        rounds += int(min(most - fitted, max(2 / settings["rate"], fitted / 2), affordable))
    return best
