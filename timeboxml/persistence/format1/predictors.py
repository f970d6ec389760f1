"""Predictors that only format 1 has. They hold a library's own objects, and so stay pickles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.models.naive_bayes import SoftLogOdds
from timeboxml.models.predictors import Predictor
from timeboxml.tags import tagged


@tagged("format1_lightgbm")
@dataclass(frozen=True)
class LightGbmModel:
    booster: Any
    width: int

    def predict(self, features: Matrix) -> Array:
        return np.asarray(self.booster.predict(features, num_threads=1)).reshape(-1, self.width)


@tagged("format1_naive_bayes")
@dataclass(frozen=True)
class Softened:
    estimator: Any

    def predict(self, features: Matrix) -> Array:
        return SoftLogOdds().transform(self.estimator.predict_log_proba(features))


@tagged("format1_network")
@dataclass(frozen=True)
class Unscaled:
    model: Predictor
    centre: float
    spread: float

    def predict(self, features: Matrix) -> Array:
        return self.centre + self.spread * self.model.predict(features)
