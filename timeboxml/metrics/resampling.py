"""Bootstrap scores of test predictions. Every entrant gets the same draws, so they are paired."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from timeboxml.arrays import Array
from timeboxml.metrics.scores import score

RESAMPLES = 500
#: A larger test set gets smaller resamples, whose spread is then scaled down to the full size.
MOST_RESAMPLED_VALUES, FEWEST_RESAMPLED_ROWS = 100_000, 2000


def resampled_scores(
    metric: str, solution: Array, prediction: Array, *, multiclass: bool, chronological: bool
) -> Array:
    """Return bootstrap scores of one of the challenge's metrics."""

    def scorer(rows: Array) -> float:
        return score(metric, solution[rows], prediction[rows], multiclass=multiclass)

    return resampled(scorer, solution.shape, chronological)


def resampled(
    scorer: Callable[[Array], float], shape: tuple[int, ...], chronological: bool
) -> Array:
    """Return bootstrap scores for test sets of this shape, centred on the actual score."""
    rows, columns = shape
    size = min(rows, max(FEWEST_RESAMPLED_ROWS, MOST_RESAMPLED_VALUES // columns))
    # Errors are correlated in time, so such rows are drawn in blocks of sqrt(rows).
    block = math.isqrt(rows) if chronological else 1
    scores = np.array(list(map(scorer, _draws(rows, size, block))))
    defined = scores[~np.isnan(scores)]
    centre = defined.mean() if len(defined) else math.nan
    return np.asarray(scorer(np.arange(rows)) + (scores - centre) * math.sqrt(size / rows))


def _draws(rows: int, size: int, block: int) -> Iterator[Array]:
    """Yield the rows of each resample, by the circular block bootstrap."""
    # Stored results are paired with later ones, and NumPy keeps only RandomState's stream stable.
    random = np.random.RandomState(0)
    for _ in range(RESAMPLES):
        starts = random.randint(rows, size=(math.ceil(size / block), 1))
        yield (starts + np.arange(block)).ravel()[:size] % rows
