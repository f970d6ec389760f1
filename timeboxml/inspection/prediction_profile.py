"""How the validation predictions were spread, and how far new predictions have drifted from that.

The final model differs a little from the fold models that made those predictions. Counts in bins
would take that for drift wherever predictions cluster, so the earth mover's distance is used.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.target import Target
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged

PROFILED_PREDICTIONS, PREDICTION_GROUPS, PROFILED_CLASSES = 20_000, 50, 10
#: The distance, in standard deviations of the predictions, that matters beyond sampling noise.
NOTABLE_DISTANCE = 0.2
#: A weak model's predictions are mostly noise, so their unit is at least this share of the
#: target's standard deviation.
LEAST_UNIT = 0.2
#: How often chance alone may report that a model's predictions have drifted.
PREDICTION_FALSE_ALARMS = 0.01
_SIMULATED_BATCHES = 2000


@tagged("prediction_profile")
@dataclass(frozen=True)
class PredictionProfile:
    #: The means of groups of equal size, each of five rows or more, in ascending order.
    means: Array
    #: The unit of distances, and the number of rows that were profiled.
    unit: float
    rows: int

    def distance(self, predictions: Array) -> float:
        """Return the earth mover's distance to these predictions, in the profile's unit."""
        moved = _group_means(predictions, len(self.means)) - self.means
        return float(np.abs(moved).mean() / self.unit)

    def limit(self, rows: int, outputs: int) -> float:
        """Return the distance that counts as drift for `rows` new rows and `outputs` tests."""
        # The profile is a sample too, so the batches are simulated at a smaller size.
        size, groups = max(1, round(1 / (1 / rows + 1 / self.rows))), len(self.means)
        even = np.full(groups, 1 / groups)
        counts = np.random.default_rng(0).multinomial(size, even, _SIMULATED_BATCHES)
        gaps = np.abs(np.cumsum(counts / size - even, axis=1))[:, :-1]
        chance = np.quantile(gaps @ np.diff(self.means), 1 - PREDICTION_FALSE_ALARMS / outputs)
        return NOTABLE_DISTANCE + float(chance) / self.unit


def prediction_profiles(
    target: Target, rows: Array, prediction: Array
) -> dict[int, PredictionProfile]:
    """Profile the validation `rows`, for each target or the commonest classes."""
    some = np.random.default_rng(0).choice(len(rows), min(len(rows), PROFILED_PREDICTIONS), False)
    truth, groups = target.take(rows[some]), min(PREDICTION_GROUPS, len(some) // FEWEST_SHARING)
    if groups < 2:
        return {}
    if truth.is_regression:
        spreads = dict(enumerate(truth.matrix().std(axis=0)))
    else:
        shares = truth.mean()
        commonest = np.argsort(-shares, kind="stable")[:PROFILED_CLASSES].tolist()
        spreads = {at: math.sqrt(shares[at] * (1 - shares[at])) for at in commonest}
    profiles = {}
    for at, spread in spreads.items():
        values = prediction[some, at].astype(float)
        if 0 < (unit := float(max(values.std(), LEAST_UNIT * spread))) < math.inf:
            profiles[at] = PredictionProfile(_group_means(values, groups), unit, len(some))
    return profiles


def _group_means(values: Array, groups: int) -> Array:
    """Return the means of equal parts of the sorted values. A value may count in several parts."""
    sums = np.append(0, np.cumsum(np.sort(values), dtype=float))
    ends = np.interp(np.linspace(0, len(values), groups + 1), np.arange(len(sums)), sums)
    return np.asarray(np.diff(ends) * groups / len(values))
