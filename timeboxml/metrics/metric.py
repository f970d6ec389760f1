"""The contract by which the metric that the user asked for steers a fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import Callable, Optional

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.target import Target
from timeboxml.metrics.losses import Loss

ScoreFunction = Callable[[Target, Array, Optional[Array]], float]


class Wants(Enum):
    #: Scores whose largest, or each one from 0.5 up, is the predicted label.
    LABELS = "labels"
    PROBABILITIES = "probabilities"
    VALUES = "values"


@dataclass(frozen=True)
class Metric:
    name: str
    wants: Wants
    #: Higher is better, so an error is negated.
    function: ScoreFunction
    #: For fitting and early stopping. In regression it also picks the target's transform.
    training_loss: Loss
    #: For the weights of a blend, and for pruning a trial.
    blend_loss: Loss
    #: The decision rule: how far a threshold undoes the classes' imbalance, from 0 to 1.
    balance: float = 0.0
    #: The least prediction that it can score.
    lowest: float = -math.inf
    #: A user's own scorer, whose losses are only a likeness. The last adjustment asks it directly.
    is_own: bool = False
    #: Of several targets: each one's own. The score is the mean of theirs.
    parts: tuple[Metric, ...] = ()

    def score(self, truth: Target, prediction: Array, weights: Array | None = None) -> float:
        """The score, or NaN where it is undefined, as AUC is on rows of a single class."""
        try:
            value = float(self.function(truth, np.maximum(prediction, self.lowest), weights))
        except ValueError:
            return math.nan
        return value if math.isfinite(value) else math.nan

    def by_loss(self) -> Metric:
        """The negated loss of the blend, as a metric."""

        def negated(truth: Target, prediction: Array, weights: Array | None) -> float:
            return -self.blend_loss.mean(truth.matrix(), prediction, weights)

        return Metric(self.name, Wants.VALUES, negated, self.training_loss, self.blend_loss)
