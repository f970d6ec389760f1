"""Whether one of two models is better on the same rows, by the leaderboard's paired test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.metrics.leaderboard import SIGNIFICANCE, Result, leaderboard
from timeboxml.metrics.resampling import resampled

#: A bootstrap of fewer rows underrates the noise.
FEWEST_COMPARED_ROWS = 30
#: A metric may be undefined on this share of the resamples, as AUC is on rows of one class.
MOST_UNDEFINED_SHARE = 0.02


@dataclass(frozen=True)
class PairedTest:
    #: The two scores, of which the higher is better.
    scores: tuple[float, float]
    #: The 95% interval of the first score less the second. None if the rows are too few to tell.
    interval: tuple[float, float] | None = None
    #: The position of the better model, unless chance may explain the difference.
    better: int | None = None


def paired_test(
    scorers: Sequence[Callable[[Array], float]], shape: tuple[int, ...], chronological: bool
) -> PairedTest:
    """Compare two models. Each scorer returns one model's score on the rows that it is given."""
    first, second = scores = [scorer(np.arange(shape[0])) for scorer in scorers]
    if shape[0] < FEWEST_COMPARED_ROWS or not np.isfinite(scores).all():
        return PairedTest((first, second))
    draws = np.array([resampled(scorer, shape, chronological) for scorer in scorers])
    if (undefined := np.isnan(draws).any(axis=0)).mean() > MOST_UNDEFINED_SHARE:
        return PairedTest((first, second))
    draws[:, undefined] = np.array(scores)[:, None]
    results = {(str(at), "", 0): Result(scores[at], draws[at].tolist()) for at in range(2)}
    better = next((int(entry.entrant) for entry in leaderboard(results) if entry.ahead_of), None)
    # The interval is symmetric, as the test is, so that the two agree.
    lead = first - second
    reach = float(np.quantile(np.abs(draws[0] - draws[1] - lead), 1 - SIGNIFICANCE))
    return PairedTest((first, second), (lead - reach, lead + reach), better)
