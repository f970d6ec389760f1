"""Thresholds that make probabilities into the labels that a metric rewards.

There is one for each column of a prediction. A label is given if its probability is over its
threshold; of several classes, the one whose probability is the largest multiple of its threshold.
"""

from __future__ import annotations

import math
from typing import Callable

import numpy as np
from scipy.special import expit, logit

from timeboxml.arrays import Array
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.calibration import OddsShift
from timeboxml.metrics.metric import Metric, Wants

_BALANCES = (0, 0.25, 0.5, 1)
#: In log-odds. A user's own scorer may have any costs, so its thresholds range far and wide.
_OFFSETS, _OWN_OFFSETS = (0.0, -0.6, -0.3, 0.3, 0.6, 1.2), tuple(np.linspace(-5, 5, 41).tolist())
_OWN_CLASS_FACTORS, _OWN_CLASSES = (1 / 8, 1 / 2.8, 2.8, 8), 8
#: The most scorings that choosing thresholds takes.
MOST_SCORINGS = len(_OWN_OFFSETS) + 2


def decision_scores(thresholds: Array, task: Task) -> OddsShift:
    """Moves every threshold to 0.5, or to the largest class, where scorers look for it."""
    multiclass = task is Task.MULTICLASS
    return OddsShift(1.0, -(np.log if multiclass else logit)(thresholds), multiclass)


def as_scored(prediction: Array, thresholds: Array, metric: Metric, task: Task) -> Array:
    """What the metric is given for a prediction."""
    if metric.wants is not Wants.LABELS:
        return prediction
    return decision_scores(thresholds, task).transform(prediction)


def thresholds_for(
    balance: float, target: Target, weights: Array | None, offset: float = 0.0
) -> Array:
    """With balance 0 the likeliest label wins. With 1, each class counts as much as any other."""
    rows = len(target)
    shares = np.clip(target.mean(weights), 1 / (rows + 1), rows / (rows + 1))
    if target.task is Task.MULTICLASS:
        return np.asarray(shares**balance / (shares**balance).sum())
    return np.asarray(expit(balance * logit(shares) - offset))


def tuned_thresholds(
    metric: Metric,
    target: Target,
    weights: Array | None,
    incumbent: Array,
    score: Callable[[Array], float],
    rows: int,
) -> Array:
    """`score` judges thresholds on so many out-of-fold rows. Noise must not oust the incumbent."""
    multiclass = target.task is Task.MULTICLASS
    if metric.is_own and not multiclass:
        settings = [(0.0, offset) for offset in sorted(_OWN_OFFSETS, key=abs)]
    else:
        settings = [
            (b, offset) for b in _BALANCES for offset in (_OFFSETS[:1] if multiclass else _OFFSETS)
        ]

    def judged(thresholds: Array) -> tuple[float, Array]:
        return float(np.nan_to_num(score(thresholds), nan=-math.inf)), thresholds

    options = [
        judged(thresholds_for(balance, target, weights, offset)) for balance, offset in settings
    ]
    best = max(options, key=lambda option: option[0])
    if metric.is_own and multiclass:
        for column in np.argsort(target.mean(weights))[:_OWN_CLASSES]:
            moved = [
                best[1] * np.where(np.arange(target.width) == column, factor, 1)
                for factor in _OWN_CLASS_FACTORS
            ]
            best = max(
                [best, *(judged(one / one.sum()) for one in moved)], key=lambda option: option[0]
            )
    # The scale of a user's scorer is unknown, so it is taken from how far thresholds move it.
    scale = best[0] - float(np.median([value for value, _ in options])) if metric.is_own else 1.0
    return best[1] if best[0] > judged(incumbent)[0] + 0.5 * scale / math.sqrt(rows) else incumbent
