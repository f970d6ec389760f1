"""Racing: what a model could add to a blend, as far as some rows can tell."""

from __future__ import annotations

import math

import numpy as np

from timeboxml.arrays import Array, spread_rows, weights_at
from timeboxml.metrics.losses import LogLoss, Loss, Squared

#: The slope of the loss towards the model is taken as so many standard errors steeper.
STANDARD_ERRORS = 1.0
_MOST_VALUES = 50_000


def possible_gain(
    prediction: Array, blended: Array, truth: Array, weights: Array | None, loss: Loss
) -> float:
    """An upper confidence bound on the share of the loss that its best weight would remove."""
    rows = spread_rows(truth, _MOST_VALUES)
    blended, weights = blended[rows], weights_at(weights, rows)
    loss = Squared() if isinstance(loss, LogLoss) else loss  # Its squares have no scale.
    targets, factors = loss.as_squares(truth[rows], blended)
    factors = factors if weights is None else factors * weights[:, None]
    errors, step = targets - blended, prediction[rows] - blended
    pulls = (factors * errors * step).sum(axis=1)
    pull = max(0.0, pulls.sum() + STANDARD_ERRORS * pulls.std() * math.sqrt(len(pulls)))
    apart, left = ((factors * np.square(part)).sum() + 1e-300 for part in (step, errors))
    weight = min(1.0, pull / apart)
    return float(weight * (2 * pull - weight * apart) / left)
