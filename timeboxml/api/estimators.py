"""The engine as scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, column_or_1d

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.arrays import Array
from timeboxml.data.task import Task
from timeboxml.errors import InputError
from timeboxml.learn.target import Target


class AutoClassifier(ClassifierMixin, AutoEstimator):
    """A classifier that finds and fits a model within a time budget.

    It takes arrays, sparse matrices, and frames with numbers, strings, categories, booleans, dates,
    free text and missing values. `y` is a vector of any labels, or a 0/1 matrix for multilabel.

    Parameters
    ----------
    time_budget : float, optional
        Seconds for `fit`. The default is 60, or no limit if `max_trials` is given.
    strategy : {"auto", "voting", "dsge"}
    metric : str, optional
        A scikit-learn scorer's name or a challenge metric. The default is "roc_auc" for two
        classes, "neg_log_loss" for more, and "r2" for regression.
    time_order : bool or str
        True if the rows are in time order, or the name of the column that orders them.
    max_trials : int, optional
        The most candidates to try. Without a `time_budget`, `random_state` then fixes the result.
    n_jobs : int
        Cores; -1 means all that this process may use.
    memory_gb : float
        The limit for this process and its workers together.
    grammar : path, optional
        For "dsge": your own BNF grammar.
    components : mapping, optional
        For "dsge": your own estimator classes, by their names in the grammar.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    leaderboard_, history_ : DataFrame
    """

    def predict_proba(self, X: Any) -> Array:
        """One column per class, or for multilabel per label."""
        answer = self._answer(X)
        if self._multilabel or len(self.classes_) > 2:
            return answer if self._multilabel else answer / answer.sum(axis=1, keepdims=True)
        return np.hstack([1 - answer, answer])[:, : len(self.classes_)]

    def predict(self, X: Any) -> Array:
        probabilities = self.predict_proba(X)
        if self._multilabel:
            return (probabilities >= 0.5).astype(int)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def _target(self, y: Any) -> Target:
        labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        if labels.dtype == object:
            if pd.isna(labels).any():
                raise InputError("y has missing labels; drop those rows")
            if labels.ndim == 1 and not any(isinstance(label, str) for label in labels):
                labels = np.asarray(labels.tolist())
        self._multilabel = labels.ndim == 2 and type_of_target(labels) == "multilabel-indicator"
        if self._multilabel:
            self.classes_: Array = np.arange(labels.shape[1])
            return Target.from_solution(labels.astype(float), Task.MULTILABEL)
        labels = column_or_1d(labels, warn=True)
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) <= 2:
            return Target(Task.BINARY, numbers, 1)
        return Target(Task.MULTICLASS, numbers, len(self.classes_))


class AutoRegressor(RegressorMixin, AutoEstimator):
    """A regressor that finds and fits a model within a time budget. See `AutoClassifier`."""

    def predict(self, X: Any) -> Array:
        return self._answer(X)[:, 0]

    def _target(self, y: Any) -> Target:
        values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        return Target(Task.REGRESSION, column_or_1d(values, warn=True), 1)
