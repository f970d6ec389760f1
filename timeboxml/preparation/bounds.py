"""Bounds that a numeric target clearly has, which predictions and intervals then keep."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.tags import tagged

#: Fewer rows do not show a bound clearly.
FEWEST_ROWS_FOR_BOUNDS = 30
#: An extreme value is a cap if it has so many rows, and this many times those of its neighbour.
FEWEST_AT_BOUND, PILE_UP = 5, 3
#: The usual upper ends of shares, ratings and percentages, and how close rows must come to one.
SCALE_ENDS, NEAR = (1, 5, 10, 100), 0.99


@tagged("bounds")
@dataclass(frozen=True)
class Bounds:
    lowest: float = -math.inf
    highest: float = math.inf

    @classmethod
    def of(cls, values: Array, series: Array | None = None) -> Bounds:
        """Find the bounds. `series` numbers each row's series if the rows are in time order."""
        if len(values) < FEWEST_ROWS_FOR_BOUNDS:
            return cls()
        distinct, counts = np.unique(values, return_counts=True)
        lowest, highest = -_upper(-distinct[::-1], counts[::-1]) + 0.0, _upper(distinct, counts)
        if series is None:
            return cls(lowest, highest)
        lowest = -_unless_a_pause(-lowest, -values, series) + 0.0
        highest = _unless_a_pause(highest, values, series)
        return cls(lowest, highest)

    def transform(self, prediction: Array) -> Array:
        return np.asarray(prediction.clip(self.lowest, self.highest))


def _unless_a_pause(bound: float, values: Array, series: Array) -> float:
    """Return an upper bound, unless the rows come to it only once, as a trend that pauses does."""
    if bound in (0, math.inf):
        return bound
    order = np.argsort(series, kind="stable")
    reached = values[order] >= (NEAR * bound if bound in SCALE_ENDS else bound)
    stays = reached[1:] & reached[:-1] & (np.diff(series[order]) == 0)
    if reached.sum() - stays.sum() > 1:
        return bound
    return 0.0 if bound < 0 else math.inf


def _upper(distinct: Array, counts: Array) -> float:
    if len(distinct) > 1 and counts[-1] >= max(FEWEST_AT_BOUND, PILE_UP * counts[-2]):
        return float(distinct[-1])
    if distinct[-1] <= 0:
        return 0.0
    for end in SCALE_ENDS:
        reached = counts[distinct >= NEAR * end].sum() >= FEWEST_AT_BOUND
        if reached and distinct[0] >= 0 and distinct[-1] <= end:
            return float(end)
    return math.inf
