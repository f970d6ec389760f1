"""Thresholds that find a rare class, which is hardly ever the likeliest one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.threshold_curve import ThresholdCurve

#: A class is rare if the commonest has this many times its rows.
_RARE_FACTOR = 2
#: A rare class is overlooked if its recall is under the first number. Its new threshold has the
#: best F1 among those whose recall reaches the second, since F1 alone may flag very few rows.
_OVERLOOKED_RECALL, _USEFUL_RECALL = 0.3, 0.4
#: With fewer validation rows of a class, its recall says nothing.
_FEWEST_ROWS = 5
_CURVE_POINTS = 50


@dataclass(frozen=True)
class Overlooked:
    """A rare class or label that the usual rule hardly finds."""

    #: The class's number in the `Target`, or the label's column.
    number: int
    usual_recall: float
    #: Both are None if no threshold finds it better than chance.
    recall: float | None = None
    precision: float | None = None


def useful_thresholds(
    truth: Target, prediction: Array, weights: Array | None, usual: Array
) -> tuple[Array, list[Overlooked]]:
    """Return thresholds that find the classes that the `usual` ones miss, and those classes."""
    weights = np.ones(len(truth)) if weights is None else weights
    if truth.task is Task.MULTICLASS:
        return _of_classes(truth, prediction, weights, usual)
    thresholds, overlooked = usual.copy(), []
    for at, (scores, positive) in enumerate(zip(prediction.T, truth.matrix().T > 0)):
        # In a binary task the negative class may be the rare one. A label's absence never is.
        flipped = truth.task is Task.BINARY and np.average(positive, weights=weights) > 0.5
        scores, rare = (1 - scores, ~positive) if flipped else (scores, positive)
        number = int(not flipped) if truth.task is Task.BINARY else at
        missed, threshold = _remedy(number, scores, rare, weights, weights[~rare].sum())
        overlooked += [missed] if missed else []
        if threshold is not None:
            thresholds[at] = round(1 - threshold, 12) if flipped else threshold
    return thresholds, overlooked


def _remedy(
    number: int, scores: Array, truth: Array, weights: Array, commonest: float
) -> tuple[Overlooked | None, float | None]:
    """Return the class if a threshold of 0.5 overlooks it, and a better one if there is one."""
    own = weights[truth].sum()
    if truth.sum() < _FEWEST_ROWS or own * _RARE_FACTOR > commonest:
        return None, None
    if (recall := weights[truth & (scores > 0.5)].sum() / own) >= _OVERLOOKED_RECALL:
        return None, None
    curve = ThresholdCurve.of(scores, truth, weights, _CURVE_POINTS)
    # A threshold under the class's base rate would flag rows of below-average probability.
    threshold = curve.for_f1(_USEFUL_RECALL, lowest=own / (own + commonest))
    if threshold is None or threshold >= 0.5:
        return Overlooked(number, recall), None
    precision, better = curve.at(threshold)
    return Overlooked(number, recall, better, precision), threshold


def _of_classes(
    truth: Target, prediction: Array, weights: Array, usual: Array
) -> tuple[Array, list[Overlooked]]:
    """Lower the threshold of each overlooked class in turn, if that raises the macro F1."""
    sizes = np.bincount(truth.values, weights, truth.width)
    second, first = np.partition(prediction, -2, axis=1)[:, -2:].T
    labels, leading = prediction.argmax(axis=1), first

    def outcome(labels: Array) -> tuple[Array, Array, float]:
        found = np.bincount(labels, weights * (labels == truth.values), truth.width)
        flagged = np.bincount(labels, weights, truth.width)
        return found, flagged, float(np.sum(found / np.maximum(flagged + sizes, 1e-300)))

    odds, overlooked, best = np.ones(truth.width), [], outcome(labels)[2]
    for number, own in enumerate(prediction.T):
        scores = own / (own + np.where(own == first, second, first))
        missed, threshold = _remedy(number, scores, truth.values == number, weights, sizes.max())
        overlooked += [Overlooked(number, missed.usual_recall)] if missed else []
        if threshold is None:
            continue
        ratio = threshold / (1 - threshold)
        tried = np.where(own / ratio > leading, number, labels)
        if (score := outcome(tried)[2]) > best:
            labels, leading, best = tried, np.maximum(leading, own / ratio), score
            odds[number] = ratio
    if (odds == 1).all():
        return usual, overlooked
    found, flagged, _ = outcome(labels)
    recall, precision = (found / np.maximum(total, 1e-300) for total in (sizes, flagged))
    return odds / odds.sum(), [
        replace(one, recall=recall[one.number], precision=precision[one.number])
        if odds[one.number] < 1
        else one
        for one in overlooked
    ]
