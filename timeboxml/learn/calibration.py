"""Making scores into probabilities, and probabilities into what a metric rewards.

Saved models refer to these classes and their fields by name: renaming one needs a migration.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Callable

import numpy as np
from scipy.special import expit, logit, softmax

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.learn.predictors import Predictor
from timeboxml.learn.target import Target

#: A forest's unanimous vote is not certainty.
FLOOR = 0.002
#: Metrics that judge decisions, with how far each should undo the classes' imbalance by default.
_DECISION_METRICS = {
    "bac_metric": 1.0,
    "balanced_accuracy": 1.0,
    "recall_macro": 1.0,
    "f1_weighted": 0.0,
    "f1_micro": 0.0,
    "f1": 0.5,
    "jaccard": 0.5,
    "matthews": 0.5,
    "acc": 0.0,
}
_LIKELIHOOD_METRICS = ("pac_metric", "neg_log_loss", "neg_brier")
_NEWTON_STEPS = 8
_SAMPLE_VALUES = 200_000


def _log_odds(probabilities: Array, floor: float) -> Array:
    return np.asarray(logit(floor + (1 - 2 * floor) * np.clip(probabilities, 0, 1)))


@dataclass(frozen=True)
class Platt:
    """One slope for all columns and an intercept for each. It keeps every column's order."""

    slope: float
    intercepts: Array
    from_probabilities: bool
    multiclass: bool

    @classmethod
    def fit(cls, scores: Array, truth: Target, from_probabilities: bool) -> Platt:
        step = math.ceil(scores.size / _SAMPLE_VALUES)
        scores, labels = scores[::step].astype(float), truth.matrix()[::step]
        x = _log_odds(scores, FLOOR) if from_probabilities else scores
        centre = x.mean(axis=0)
        spread = float((x - centre).std()) or 1.0
        x = (x - centre) / spread
        # Platt's softened labels keep the slope finite when the classes are separable.
        ones = labels.sum(axis=0)
        labels = np.where(labels == 1, (ones + 1) / (ones + 2), 1 / (len(labels) - ones + 2))
        slope, intercepts = 0.0, logit(labels.mean(axis=0))
        for _ in range(_NEWTON_STEPS):
            fitted = expit(slope * x + intercepts)
            error, curve = labels - fitted, fitted * (1 - fitted) + 1e-9
            cross, own = (curve * x).sum(axis=0), curve.sum(axis=0)
            gradient = (error * x).sum() - (cross * error.sum(axis=0) / own).sum()
            change = float(
                np.clip(gradient / ((curve * x * x).sum() - (cross**2 / own).sum() + 1e-6), -1, 1)
            )
            slope += change
            intercepts += np.clip((error.sum(axis=0) - cross * change) / own, -2, 2)
        # A model that is worse than chance here is taken as useless, not as good when reversed.
        slope = max(slope, 0.01) / spread
        return cls(
            slope, intercepts - slope * centre, from_probabilities, truth.task is Task.MULTICLASS
        )

    def transform(self, scores: Array) -> Array:
        x = _log_odds(scores, FLOOR) if self.from_probabilities else scores
        probabilities = np.maximum(expit(self.slope * x.astype(float) + self.intercepts), 1e-12)
        total = probabilities.sum(axis=1, keepdims=True) if self.multiclass else 1
        return np.asarray(probabilities / total)


@dataclass(frozen=True)
class Calibrated:
    model: Predictor
    link: Platt

    def predict(self, features: Matrix) -> Array:
        return self.link.transform(self.model.predict(features))


@dataclass(frozen=True)
class Tilt:
    """Sharpens probabilities and shifts their odds, which moves the threshold to 0.5."""

    sharpness: float
    shifts: Array
    multiclass: bool

    def transform(self, probabilities: Array) -> Array:
        if self.multiclass:
            logs = np.log(np.maximum(probabilities, 1e-12))
            return np.asarray(softmax(self.sharpness * logs + self.shifts, axis=1))
        return np.asarray(expit(self.sharpness * _log_odds(probabilities, 1e-12) + self.shifts))


def default_tilt(metric: str, target: Target) -> Tilt | None:
    """What theory suggests for a metric that judges decisions."""
    balance = next((b for name, b in _DECISION_METRICS.items() if metric.startswith(name)), None)
    return None if balance is None or target.is_regression else _tilt(target, balance, 0.0)


def tuned_tilt(
    metric: str, target: Target, probabilities: Array, score: Callable[[Array], float]
) -> Tilt | None:
    """Choose on out-of-fold predictions. A threshold must beat the default by more than noise."""
    multiclass = target.task is Task.MULTICLASS
    if metric.startswith(_LIKELIHOOD_METRICS):
        options = [Tilt(s, np.zeros(target.width), multiclass) for s in np.linspace(0.8, 1.5, 8)]
        return max(options, key=lambda tilt: score(tilt.transform(probabilities)))
    default = default_tilt(metric, target)
    if default is None:
        return None
    offsets = (0.0,) if multiclass else (0.0, -0.6, -0.3, 0.3, 0.6, 1.2)
    options = [
        _tilt(target, balance, offset) for balance in (0, 0.25, 0.5, 1) for offset in offsets
    ]
    scores = [score(tilt.transform(probabilities)) for tilt in options]
    noise = 0.5 / math.sqrt(len(probabilities))
    beaten = max(scores) > score(default.transform(probabilities)) + noise
    return options[int(np.argmax(scores))] if beaten else default


def _tilt(target: Target, balance: float, offset: float) -> Tilt:
    shares = np.clip(target.matrix().mean(axis=0), 1 / len(target), 1 - 1 / (len(target) + 1))
    multiclass = target.task is Task.MULTICLASS
    return Tilt(
        1.0, offset - balance * (np.log(shares) if multiclass else logit(shares)), multiclass
    )
