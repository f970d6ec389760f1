"""The engine as scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, column_or_1d

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.inputs import quantities
from timeboxml.api.insights import needed
from timeboxml.api.positive_class import positive_class
from timeboxml.arrays import Array, Matrix
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.errors import InputError


class AutoClassifier(ClassifierMixin, AutoEstimator):
    """A classifier that finds and fits a model within a time budget.

    It takes arrays, sparse matrices, and pandas, polars or Arrow frames with numbers, categories,
    booleans, dates, times, free text, lists and missing values, however they are spelt. `y` is a
    vector of any labels, or a 0/1 matrix for multilabel.

    Parameters
    ----------
    time_budget : float, optional
        Seconds for `fit`. The default is 60, or no limit if `max_trials` is given.
    strategy : {"auto", "voting", "dsge"}
    metric : str or scorer, optional
        "auc", "logloss", "rmse", "mae", "rmsle", "mape", "poisson", "pinball:0.9", the name of
        a scikit-learn scorer or of a challenge metric, or a scorer from `make_scorer`. The default
        is "roc_auc" for two classes, "neg_log_loss" for more, and "r2" for regression.
    time_order : bool or str
        True if the rows are in time order, or the name of the column that orders them.
    max_trials : int, optional
        The most candidates to try. Without a `time_budget`, `random_state` then fixes the result.
    n_jobs : int
        Cores; -1 means all that this process may use.
    memory_gb : float, optional
        The limit for this process and its workers together. The default follows the machine.
    grammar : path, optional
        For "dsge": your own BNF grammar.
    components : mapping, optional
        For "dsge": your own estimator classes, by their names in the grammar.
    random_state : int, RandomState or None
    pos_label : label, optional
        Of two classes, the one that the metric and `threshold_` are about. The default is 1, true
        or yes, and otherwise the rarer class.
    extra_models : mapping, optional
        For "auto": your own scikit-learn estimators by name, to join the search and the blend.
    checkpoint : path, optional
        A folder that keeps the trials. A later fit on the same data goes on from them.
    executor : dask.distributed.Client, optional
        Runs the trials on its workers, each of which needs this release of timeboxml.
    column_types : mapping, optional
        Overrules what a column is taken for: "number", "category", "boolean", "date", "time",
        "text", "tags" or "ignore". "number ,", "number .", "date dmy" and "date mdy" also say how
        it is spelt.
    max_model_mb, max_predict_ms : float, optional
        Limits on the saved file, and on the time to predict a single row on this machine.
    verbose : bool
        Show the search as it goes, in a terminal or a notebook.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    pos_label_ : label or None
        The positive class, if there are two.
    threshold_ : float or array
        `predict` gives the positive class, or a label, where its probability is over this. Of more
        classes it gives the one whose probability is the largest multiple of its threshold.
        Assign to it to decide otherwise, without a new fit.
    validation_score_ : float
        The score to expect on new rows. Higher is better, so an error is negated.
    validation_interval_ : (float, float)
        The 90% range of that score, on as many new rows as validated.
    oof_predictions_ : array
        As `predict_proba` gives them, for the rows of `fit`; NaN for any that never validated.
    feature_importances_ : array
        By column of X: how far the score on held-out rows falls when it is shuffled.
    partial_dependence_ : dict of DataFrame
        By leading column: the mean prediction at several of its values.
    schema_ : DataFrame
        What each column was taken for.
    ensemble_, leaderboard_, history_ : DataFrame
    """

    _role = "classifier"
    _multilabel: bool
    classes_: Array
    pos_label_: Any

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities: one column per class, or for multilabel per label."""
        return self._as_given(self._answer(X))

    def predict(self, X: Any) -> Array:
        """The labels that `threshold_` gives, which need not be the likeliest."""
        return self._labels_for(self.predict_proba(X))

    @property
    def _positive(self) -> int:
        return int(self.classes_[0] != self.pos_label_)

    def _as_given(self, answer: Array) -> Array:
        if self._multilabel or len(self.classes_) > 2:
            return answer if self._multilabel else answer / answer.sum(axis=1, keepdims=True)
        columns = [1 - answer, answer] if self._positive else [answer, 1 - answer]
        return np.hstack(columns) if len(self.classes_) == 2 else np.ones_like(answer)

    def _outputs(self) -> list[Any]:
        return list(self.classes_) if self.pos_label_ is None else [self.pos_label_]

    def _explained_outputs(self, features: Matrix) -> Array:
        if self.pos_label_ is not None:
            return super()._explained_outputs(features)
        return np.asarray((self._predicted(features) / self._thresholds()).argmax(axis=1))

    def _thresholds(self) -> Array:
        """The user may have assigned anything."""
        values, count = np.asarray(self.threshold_), len(self._outputs())
        sound = values.dtype.kind in "fiu" and values.shape in ((), (count,))
        if not sound or not ((values >= 0) & (values <= 1)).all():
            wanted = "a probability" if count == 1 else f"{count} probabilities"
            raise InputError(f"threshold_ is {self.threshold_!r}; give {wanted} from 0 to 1")
        return values if count == 1 else np.maximum(values, 1e-300)

    def _labels_for(self, probabilities: Array) -> Array:
        thresholds = self._thresholds()
        if self._multilabel:
            return np.asarray(probabilities >= thresholds, dtype=int)
        if len(self.classes_) != 2:
            return np.asarray(self.classes_[(probabilities / thresholds).argmax(axis=1)])
        is_positive = probabilities[:, self._positive] > thresholds
        return np.asarray(self.classes_[np.where(is_positive, self._positive, 1 - self._positive)])

    def _target(self, y: Any) -> tuple[Target, dict[str, Any]]:
        labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        if labels.dtype == object:
            if pd.isna(labels).any():
                raise InputError("y has missing labels; drop those rows")
            if labels.ndim == 1 and not any(isinstance(label, str) for label in labels):
                labels = np.asarray(labels.tolist())
        if labels.ndim == 2 and type_of_target(labels) == "multilabel-indicator":
            target = Target.from_solution(labels.astype(float), Task.MULTILABEL)
            return self._described(target, np.arange(labels.shape[1]))
        labels = column_or_1d(labels, warn=True)
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        classes, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if len(classes) > 2:
            return self._described(Target(Task.MULTICLASS, numbers, len(classes)), classes)
        own = getattr(self.metric, "_kwargs", {}).get("pos_label")
        positive = positive_class(
            classes, counts, own if self.pos_label is None else self.pos_label
        )
        return self._described(
            Target(Task.BINARY, (numbers == positive).astype(int), 1), classes, classes[positive]
        )

    def _described(
        self, target: Target, classes: Array, positive: Any = None
    ) -> tuple[Target, dict[str, Any]]:
        if self.pos_label is not None and positive is None:
            raise InputError(f"a positive class needs two classes, not {len(classes)}; give none")
        return target, {
            "classes_": classes,
            "pos_label_": positive,
            "_multilabel": target.task is Task.MULTILABEL,
        }


class AutoRegressor(RegressorMixin, AutoEstimator):
    """A regressor that finds and fits a model within a time budget. See `AutoClassifier`."""

    _role = "regressor"

    def predict(self, X: Any) -> Array:
        return self._answer(X)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """A low and a high end for each row, between which this share of true values lie.

        They are conformal, from the out-of-fold errors, and further apart where those are larger.
        """
        intervals = needed(self._found("intervals").intervals, "intervals")
        features = self._features(X)
        return intervals.around(features, self._predicted(features), coverage)

    def _target(self, y: Any) -> tuple[Target, dict[str, Any]]:
        if self.pos_label is not None:
            raise InputError("a quantity has no positive class; give none, or fit a classification")
        values = check_array(quantities(y), ensure_2d=False, dtype=float, input_name="y")
        return Target(Task.REGRESSION, column_or_1d(values, warn=True), 1), {}
