"""What a fit ends with."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from timeboxml.arrays import Array
from timeboxml.ensemble.adjustment import Adjustment
from timeboxml.ensemble.decisions import thresholds_for
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.validation.problem import Problem

if TYPE_CHECKING:
    from timeboxml.engine.ensembler import Member


@dataclass(frozen=True)
class Answer:
    #: It predicts calibrated probabilities, or values in the metric's domain.
    model: FittedModel
    #: As `ensemble/decisions.py` describes. Regression has none.
    thresholds: Array
    #: Their weights sum to 1.
    members: tuple[Member, ...] = ()

    @classmethod
    def unvalidated(cls, model: FittedModel, problem: Problem) -> Answer:
        """With no predictions to tune on, theory gives the thresholds."""
        metric = problem.metric
        if not problem.target.is_regression:
            return cls(model, thresholds_for(metric.balance, problem.target, problem.weights))
        bounded = math.isfinite(metric.lowest)
        return cls(
            model.followed_by(Adjustment(lowest=metric.lowest)) if bounded else model, np.empty(0)
        )
