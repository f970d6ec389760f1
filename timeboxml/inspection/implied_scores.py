"""The scores that a classifier's calibrated probabilities imply for rows without labels.

Labels are drawn from the probabilities and then scored, which works for every metric. This is known
as confidence-based performance estimation. It follows a shift in the columns, but cannot see a
change in how they relate to the target.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array, weights_at
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.inspection.evaluation import Evaluation

#: The number of batches with drawn labels, the probabilities in each, and each one's fewest rows.
DRAWN_BATCHES, BATCH_CELLS, FEWEST_BATCH_ROWS = 50, 2000, 200


@dataclass(frozen=True)
class DrawnLabels:
    """Batches of the predictions, one after another, with labels drawn from them."""

    truth: Target
    prediction: Array
    weights: Array | None

    @classmethod
    def of(cls, task: Task, prediction: Array, weights: Array | None) -> DrawnLabels:
        (rows, width), random = prediction.shape, np.random.default_rng(0)
        size = min(rows, max(FEWEST_BATCH_ROWS, BATCH_CELLS // width))
        order = np.resize(random.permutation(rows), DRAWN_BATCHES * size)
        chances = prediction[order]
        if task is Task.MULTICLASS:
            reached = chances.cumsum(axis=1)
            labels = (reached < random.random((len(order), 1)) * reached[:, -1:]).sum(axis=1)
        else:
            labels = (random.random(chances.shape) < chances).astype(int)
            labels = labels[:, 0] if task is Task.BINARY else labels
        return cls(Target(task, labels, width), chances, weights_at(weights, order))


def label_noise(drawn: Evaluation, metric: str, rows: int) -> float:
    """Return the score's standard deviation on a table of `rows` rows, or NaN if undefined."""
    batches = np.split(np.arange(len(drawn.truth)), DRAWN_BATCHES)
    scores = np.array(list(map(drawn.scorer(metric), batches)))
    if len(scores := scores[np.isfinite(scores)]) < DRAWN_BATCHES / 2:
        return math.nan
    return float(scores.std(ddof=1) * math.sqrt(len(batches[0]) / rows))
