"""Precision and recall by threshold, stored so that a threshold can be chosen after the fit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged

#: The thresholds are quantiles of at most so many scores, rounded to so many digits.
_SAMPLED_SCORES, _DIGITS = 10_000, 3
#: A threshold beats chance if it finds this many standard deviations more than random picks would.
_LEAST_Z = 3.0


@tagged("threshold_curve")
@dataclass(frozen=True)
class ThresholdCurve:
    """By threshold: the weight of the `flagged` validation rows, and of the positives `found`.

    At least five rows lie between two thresholds, so it reveals no row's label.
    """

    #: Ascending. The first is 0, and stands for all rows.
    thresholds: Array
    flagged: Array
    found: Array

    @classmethod
    def of(cls, scores: Array, truth: Array, weights: Array | None, points: int) -> ThresholdCurve:
        """Count the rows at up to twice as many thresholds as `points`. `truth` is boolean."""
        # The positive rows get thresholds of their own, since rare ones lie among the top scores.
        tried = np.unique([0.0, *_quantiles(scores, points), *_quantiles(scores[truth], points)])
        bins = (np.searchsorted(tried, scores) - 1).clip(0)
        weights = np.ones(len(scores)) if weights is None else weights
        rows, flagged, found = (
            np.bincount(bins, each, len(tried))[::-1].cumsum()[::-1]
            for each in (None, weights, weights * truth)
        )
        kept = [0]
        for at in range(1, len(tried)):
            if min(rows[kept[-1]] - rows[at], rows[at]) >= FEWEST_SHARING:
                kept.append(at)
        return cls(tried[kept], flagged[kept].astype(np.float32), found[kept].astype(np.float32))

    @property
    def base_rate(self) -> float:
        return float(self.precision[0])

    @property
    def precision(self) -> Array:
        return np.asarray(self.found / self.flagged)

    @property
    def recall(self) -> Array:
        return np.asarray(self.found / (self.found[0] or 1.0))

    def at(self, threshold: float) -> tuple[float, float]:
        """Return the precision and the recall, which are interpolated between two thresholds."""
        flagged, found = (
            float(np.interp(threshold, [*self.thresholds, 1.0], [*counts, 0.0]))
            for counts in (self.flagged, self.found)
        )
        return found / flagged if flagged else math.nan, found / float(self.found[0] or 1.0)

    def for_recall(self, wanted: float) -> float:
        """Return the highest threshold that finds this share of the positive rows."""
        return float(self.thresholds[self.recall >= wanted].max(initial=0.0))

    def for_precision(self, wanted: float) -> float:
        """Return the lowest threshold that is this precise, or else the most precise one."""
        return float(
            self.thresholds[np.argmax(self.precision >= min(wanted, self.precision.max()))]
        )

    def for_f1(self, least_recall: float, lowest: float) -> float | None:
        """Return the threshold with the best F1, or None if it does not clearly beat chance.

        Only thresholds from `lowest` up compete, and of those only the ones that reach
        `least_recall`, if any does.
        """
        allowed = np.flatnonzero(self.thresholds >= lowest)
        if not len(allowed):
            return None
        allowed = allowed[: max(1, np.count_nonzero(self.recall[allowed] >= least_recall))]
        best = allowed[np.argmax((self.found / (self.flagged + self.found[0]))[allowed])]
        share, rate = self.flagged[best] / self.flagged[0], self.base_rate
        deviation = math.sqrt(self.flagged[best] * rate * (1 - rate) * (1 - share))
        surplus = self.found[best] - rate * self.flagged[best]
        return float(self.thresholds[best]) if surplus > _LEAST_Z * deviation else None


def rounded(probability: float) -> float:
    """Round a threshold to be easy to type: 0.012345 to 0.0123, and 0.987654 to 0.9877."""
    distance = min(probability, 1 - probability)
    if distance <= 0:
        return float(probability > 0.5)
    return round(float(probability), _DIGITS - 1 - math.floor(math.log10(distance)))


def _quantiles(scores: Array, points: int) -> list[float]:
    sample = scores[:: 1 + len(scores) // _SAMPLED_SCORES]
    levels = np.arange(1, points) / points
    return list(map(rounded, np.quantile(sample, levels))) if len(sample) else []
