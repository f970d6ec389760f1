"""The engine as scikit-learn estimators."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from timeboxml.api.base_estimator import AutoEstimator as AutoEstimator
from timeboxml.api.docstrings import with_shared_sections
from timeboxml.api.prediction import FittedClassifier, FittedRegressor
from timeboxml.arrays import Array
from timeboxml.data.task import Task
from timeboxml.errors import InputError, warn_caller
from timeboxml.fitting.frames import check_aligned, future_frame, named_frame
from timeboxml.fitting.memory_source import in_fitted_order, target_names
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.spec import PARAMETERS
from timeboxml.options import CLASSIFICATION
from timeboxml.preprocessing.schema.frames import as_frame
from timeboxml.runtime.process_state import kept_warning_filters


@with_shared_sections
class AutoClassifier(ClassifierMixin, FittedClassifier, AutoEstimator):
    """A classifier that finds and fits a model within a time budget.

    It takes arrays, sparse matrices, and pandas, polars or Arrow frames with numbers, categories,
    booleans, dates, times, free text, lists and missing values, however they are spelt. `y` is a
    vector of any labels, or a 0/1 matrix for multilabel.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    pos_label_ : label or None
        The positive class, if there are two.
    threshold_ : float or ndarray
        `predict` gives the positive class, or a label, where its probability is over this. Of more
        classes it gives the one whose probability is the largest multiple of its threshold.
        Assign to it, or call `set_threshold`, to decide otherwise without a new fit.
    thresholds_ : DataFrame
        For two classes or several labels: the share of validation rows that each threshold flags,
        with its precision and its recall.
    {attributes}

    See Also
    --------
    AutoRegressor : The same for a numeric target.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from timeboxml import AutoClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = AutoClassifier(max_trials=2, n_jobs=1).fit(X[::2], y[::2])
    >>> model.predict_proba(X[1::2]).shape
    (284, 2)
    >>> bool(model.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    _task = CLASSIFICATION

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, tables: Any = None) -> float:
        """Return the accuracy on these rows, as scikit-learn's classifiers do."""
        check_aligned(X, y=y, sample_weight=sample_weight)
        self._check_fitted()
        y = in_fitted_order(y, target_names(y), self.result_.spec.target)
        return float(super().score(self._flat(X, tables), y, sample_weight))

    def _checked_target(self, y: Any) -> Array:
        labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        if labels.ndim == 2 and type_of_target(labels) == "multilabel-indicator":
            return labels
        labels = np.asarray(column_or_1d(labels, warn=True))
        if labels.dtype.kind in "fc":
            check_classification_targets(labels[np.isfinite(labels)])
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"multilabel": True}


@with_shared_sections
class AutoRegressor(RegressorMixin, FittedRegressor, AutoEstimator):
    """A regressor that finds and fits a model within a time budget.

    It takes the same tables as `AutoClassifier`. `y` is a vector of numbers, which may be written
    as text, such as "$1,200", or a table with a column for each of several targets.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    target_scores_ : DataFrame
        By target: the validation score and its 90% range. `validation_score_` is their mean.
    {attributes}

    See Also
    --------
    AutoClassifier : The same for classes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from timeboxml import AutoRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoRegressor(max_trials=2, n_jobs=1, metric="mae").fit(X[:400], y[:400])
    >>> low, high = model.predict_interval(X[400:], coverage=0.9).T
    >>> bool(((low <= y[400:]) & (y[400:] <= high)).mean() > 0.8)
    True
    """

    _task = Task.REGRESSION

    def update(self, X: Any, y: Any) -> AutoRegressor:
        """Take in new observations, from which the next forecasts start. Nothing is trained.

        Late and corrected values replace earlier ones, and new series join. The model keeps only
        the recent values that its members read. If it fails, the model stays as it was.

        Parameters
        ----------
        X : frame
            Rows with the columns of `fit`, in any order.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their targets. A row that has none is left out, with a warning.

        Returns
        -------
        self
        """
        from timeboxml.fitting.update import updated  # Late, since predicting does not need it.

        self._check_fitted()
        if y is None:
            raise InputError("an update needs the observed targets; give y")
        check_aligned(X, y=y)
        y = in_fitted_order(self._checked_target(y), target_names(y), self.result_.spec.target)
        with kept_warning_filters:
            self.result_, warnings = updated(self.result_, named_frame(self.result_.inputs, X), y)
        warn_caller(warnings)
        return self

    def forecast(self, periods: int, X: Any = None, *, coverage: float = 0.9) -> pd.DataFrame:
        """Forecast every series for the periods after the latest observation.

        A series that has ended is left out, with a warning, unless `X` has rows for it.

        Parameters
        ----------
        periods : int
            The number of steps ahead, such as weeks if the rows are weekly.
        X : frame, optional
            The future values of columns such as a price, beside the time. Without the columns of
            the series they hold for all series. Rows of other times are ignored. A column that is
            constant within each series, or that follows from the time, need not be given.
        coverage : float, default=0.9
            The share of true values that lie inside their interval.

        Returns
        -------
        DataFrame
            A row for each series and period: the series and the time as they were written at
            `fit`, then `prediction`, `prediction_low` and `prediction_high`. Several targets, and
            one that `timeboxml fit` read, have their own names in place of `prediction`.
        """
        # Late, since predicting does not need them.
        from timeboxml.fitting.forecast import forecast
        from timeboxml.fitting.future_rows import future_rows, series_of

        self._check_fitted()
        series_of(self.result_)
        future = None if X is None else future_frame(self.result_.inputs, X)
        with kept_warning_filters:
            rows = future_rows(self.result_, periods, future)
            prediction, threads = self._predicted(rows.features), self._threads(rows.features)
            table, warnings = forecast(self.result_, rows, prediction, coverage, threads)
        warn_caller(warnings)
        return table

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, tables: Any = None) -> float:
        """Return R² on the rows that have the target, or the mean R² of several targets."""
        check_aligned(X, y=y, sample_weight=sample_weight)
        predicted = np.asarray(self.predict(X, tables=tables))
        y = np.asarray(in_fitted_order(y, target_names(y), self.result_.spec.target), dtype=float)
        if y.size != predicted.size:
            raise InputError(f"y has the shape {y.shape}; give one of {predicted.shape}")
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        scores = []
        for truth, found in zip(y.reshape(len(y), -1).T, predicted.reshape(len(y), -1).T):
            known = ~np.isnan(truth)
            scores.append(r2_score(truth[known], found[known], sample_weight=weights[known]))
        return float(np.mean(scores))

    @property
    def target_scores_(self) -> pd.DataFrame:
        """By target: the score to expect on new rows, and the ends of its 90% range."""
        scores = [one.score for one in self._found("a validation score").by_target]
        rows = [[one.value, *one.interval()] if one else [np.nan] * 3 for one in scores]
        record = self.result_.record
        names = record.targets or [record.target or record.labels_from or "y"]
        rows = rows * len(names) if len(rows) == 1 else rows
        return pd.DataFrame(rows, pd.Index(names, name="target"), ["score", "low", "high"])

    def _checked_target(self, y: Any) -> Any:
        """Return one target as a vector, and several as a frame."""
        table = as_frame(y)
        values = np.asarray(y) if table is None else table
        if values.ndim == 2 and values.shape[1] > 1:
            return pd.DataFrame(values).infer_objects()
        return np.asarray(column_or_1d(np.asarray(values), warn=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"multioutput": True}


def estimator_of(result: FitResult) -> AutoEstimator:
    """Return a fitted estimator whose parameters, and so whose clones, repeat the result's fit."""
    kind = AutoClassifier if result.classes else AutoRegressor
    return kind(**{name: getattr(result.spec, name) for name in PARAMETERS})._adopt(result)


def load_estimator(
    path: Path, allow_pickle: bool | None, text_model: str | Path | None
) -> AutoEstimator:
    """Read a saved classifier or regressor. It is here because `load` needs both imported."""
    return AutoEstimator.load(path, allow_pickle, text_model)
