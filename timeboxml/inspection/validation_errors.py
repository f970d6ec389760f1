"""A model's errors on its validation rows, summarised for the report. No single row shows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged

#: So many cells hold the whole confusion matrix of 12 classes, or the largest of a wider one.
_MOST_CELLS = 144


def pooled_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Return quantiles that are each the mean of several neighbouring values."""
    order = np.argsort(values, kind="stable")
    places = np.searchsorted(np.cumsum(weights[order]), levels * weights.sum())
    # An even number is averaged, so that evenly spaced values do not give one row's value.
    reach = min(FEWEST_SHARING + 1, len(values))
    near = (places - reach // 2).clip(0, len(values) - reach)[:, None] + np.arange(reach)
    return np.asarray(values[order[near]].mean(axis=1))


@tagged("regression_errors")
@dataclass(frozen=True)
class RegressionErrors:
    """Errors in the target's unit, beside those of always guessing the median."""

    mean_absolute: float
    baseline: float
    #: The standard error of the difference between those two.
    gain_error: float
    #: The mean of predicted less actual.
    bias: float
    #: Half of the absolute errors are under the first, and nine in ten under the second.
    quantiles: tuple[float, ...]

    @classmethod
    def of(cls, actual: Array, predicted: Array, weights: Array, median: float) -> RegressionErrors:
        own, guessed = np.abs(predicted - actual), np.abs(median - actual)
        gains = guessed - own
        deviations = weights * (gains - np.average(gains, weights=weights))
        largest = float(np.abs(deviations).max()) or 1.0  # Squares of huge values would overflow.
        spread = largest * math.sqrt(((deviations / largest) ** 2).sum())
        return cls(
            float(np.average(own, weights=weights)),
            float(np.average(guessed, weights=weights)),
            spread / float(weights.sum()),
            float(np.average(predicted - actual, weights=weights)),
            tuple(pooled_quantiles(own, weights, np.array([0.5, 0.9])).tolist()),
        )


@tagged("class_counts")
@dataclass(frozen=True)
class ClassCounts:
    """Each class's or label's actual, predicted and rightly predicted rows."""

    actual: Array
    predicted: Array
    right: Array
    #: The largest cells of the confusion matrix, as actual class, predicted class and rows.
    cells: tuple[tuple[int, int, float], ...] = ()

    @classmethod
    def of_classes(cls, actual: Array, predicted: Array, weights: Array, count: int) -> ClassCounts:
        pairs, which = np.unique(actual.astype(np.int64) * count + predicted, return_inverse=True)
        sizes = np.bincount(which, weights).round(2)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_CELLS]
        return cls(
            np.bincount(actual, weights, count).round(2),
            np.bincount(predicted, weights, count).round(2),
            np.bincount(actual, weights * (actual == predicted), count).round(2),
            tuple((*divmod(int(pairs[at]), count), float(sizes[at])) for at in largest),
        )

    @classmethod
    def of_labels(cls, actual: Array, predicted: Array, weights: Array) -> ClassCounts:
        sums = [(weights @ marks).round(2) for marks in (actual, predicted, actual * predicted)]
        return cls(sums[0], sums[1], sums[2])
