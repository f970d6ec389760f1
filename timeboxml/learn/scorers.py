"""scikit-learn's named scorers as objectives over stored predictions."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.task import Task
from timeboxml.errors import InputError, one_line
from timeboxml.learn.target import Target
from timeboxml.metrics.scores import LOWEST_SCORE


@dataclass(frozen=True)
class ScorerObjective:
    name: str

    @classmethod
    def named(cls, name: str, task: Task) -> ScorerObjective:
        """Try the scorer on a toy answer, so that a misfit is refused before the search."""
        from sklearn.metrics import get_scorer_names

        if name not in get_scorer_names():
            remedy = "use a challenge metric or one of sklearn.metrics.get_scorer_names()"
            raise InputError(f"unknown metric {name!r}; {remedy}")
        values, width = {
            Task.BINARY: ([0, 1, 1], 1),
            Task.MULTICLASS: ([0, 1, 2], 3),
            Task.MULTILABEL: ([[0, 1, 1], [1, 0, 1], [1, 1, 0]], 3),
            Task.REGRESSION: ([0.5, 1.5, 2.5], 1),
        }[task]
        toy = Target(task, np.array(values), width)
        try:
            cls(name)._score(toy, toy.matrix(), None)
        except (ValueError, AttributeError) as error:
            cause = f"{name} cannot score {task.value} ({one_line(error)})"
            raise InputError(f"{cause}; choose another metric") from None
        return cls(name)

    def __call__(self, truth: Target, prediction: Array, weights: Array | None) -> float:
        try:
            value = self._score(truth, prediction, weights)
        except ValueError:  # Such as AUC on rows of a single class.
            return LOWEST_SCORE
        return value if np.isfinite(value) else LOWEST_SCORE

    def _score(self, truth: Target, prediction: Array, weights: Array | None) -> float:
        from sklearn.metrics import get_scorer

        labels = truth.values
        if truth.task is Task.BINARY:
            prediction = np.hstack([1 - prediction, prediction])
        stored = _stored_answers(truth.is_regression)()
        stored.multilabel = truth.task is Task.MULTILABEL
        stored.classes_ = np.arange(prediction.shape[1])
        if truth.task is Task.MULTICLASS and self.name.startswith(_NEED_EVERY_CLASS):
            stored.classes_ = np.unique(labels)
            prediction = prediction[:, stored.classes_] + 1e-15
            prediction = prediction / prediction.sum(axis=1, keepdims=True)
        extra = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return float(get_scorer(self.name)(stored, prediction, labels, **extra))


#: These refuse a probability column for a class that the scored rows lack.
_NEED_EVERY_CLASS = ("roc_auc", "neg_log_loss", "neg_brier", "d2_", "top_k", "average_precision")


@cache
def _stored_answers(regression: bool) -> Any:
    """An estimator whose input is its answer. It is made late to keep scikit-learn unimported."""
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

    class Values(RegressorMixin, BaseEstimator):
        def predict(self, answer: Array) -> Array:
            return answer[:, 0]

    class Probabilities(ClassifierMixin, BaseEstimator):
        def predict(self, answer: Array) -> Array:
            if self.multilabel:
                return (answer >= 0.5).astype(int)
            return np.asarray(self.classes_[answer.argmax(axis=1)])

        def predict_proba(self, answer: Array) -> Array:
            return answer

    return Values if regression else Probabilities
