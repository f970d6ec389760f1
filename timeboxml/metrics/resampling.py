"""Bootstrap scores of test predictions. Every entrant gets the same draws, so they are paired."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from timeboxml.arrays import Array
from timeboxml.metrics.scores import score

RESAMPLES = 500
#: A larger test set is resampled in part, and the spread is scaled down to its full size.
MOST_VALUES, FEWEST_ROWS = 100_000, 2000


def resampled_scores(
    metric: str, solution: Array, prediction: Array, *, multiclass: bool, chronological: bool
) -> Array:
    """The scores on other test sets of this size, centred on the actual score."""
    rows, columns = solution.shape
    size = min(rows, max(FEWEST_ROWS, MOST_VALUES // columns))
    # Neighbours in time err together. Blocks of the square root keep even long spells whole.
    block = math.isqrt(rows) if chronological else 1
    scores = np.array(
        [
            score(metric, solution[drawn], prediction[drawn], multiclass=multiclass)
            for drawn in _draws(rows, size, block)
        ]
    )
    actual = score(metric, solution, prediction, multiclass=multiclass)
    return np.asarray(actual + (scores - scores.mean()) * math.sqrt(size / rows))


def _draws(rows: int, size: int, block: int) -> Iterator[Array]:
    """The circular block bootstrap."""
    # Stored results are paired with later ones, and only this generator's stream never changes.
    random = np.random.RandomState(0)
    for _ in range(RESAMPLES):
        starts = random.randint(rows, size=(math.ceil(size / block), 1))
        yield (starts + np.arange(block)).ravel()[:size] % rows
