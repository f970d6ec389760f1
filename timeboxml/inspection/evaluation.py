"""A model's predictions against the true labels of a new table."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import metrics

from timeboxml.arrays import Array, weights_at
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.decisions import as_scored
from timeboxml.errors import InputError
from timeboxml.inspection.intervals import weighted_quantiles
from timeboxml.metrics.catalog import find_metric
from timeboxml.metrics.wording import metric_definition, metric_name, unsigned
from timeboxml.runtime.process_state import quiet_libraries

USUAL_METRICS = {
    Task.BINARY: (
        *("roc_auc", "average_precision", "neg_log_loss", "neg_brier_score", "accuracy"),
        *("balanced_accuracy", "precision", "recall", "f1"),
    ),
    Task.MULTICLASS: ("neg_log_loss", "roc_auc_ovr", "accuracy", "balanced_accuracy", "f1_macro"),
    Task.MULTILABEL: ("roc_auc", "average_precision", "f1_micro", "f1_macro", "accuracy"),
    Task.REGRESSION: ("r2", "neg_rmse", "neg_mae", "neg_mape"),
}
_RESIDUAL_QUANTILES = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}


@dataclass(frozen=True)
class Evaluation:
    truth: Target
    prediction: Array
    thresholds: Array
    weights: Array | None = None
    #: User-defined scorers by name, and the label that they are given for each class number.
    scorers: Mapping[str, Any] = field(default_factory=dict)
    labels: Array | None = None

    def scores(self, own: str | None, constant: Array) -> list[dict[str, Any]]:
        """Return the scores, that of the `own` metric first. One that is undefined is None."""
        names = [own] if own else []
        names += [name for name in USUAL_METRICS[self.truth.task] if name not in names]
        if own != "neg_mape" and self.truth.is_regression and self.truth.values.min() <= 0:
            names.remove("neg_mape")
        guess = replace(self, prediction=np.broadcast_to(constant, self.prediction.shape))
        found = {}
        for name in names:
            if metric_name(name) not in found:
                found[metric_name(name)] = {
                    "metric": name.removeprefix("neg_"),
                    "name": metric_name(name),
                    "definition": metric_definition(name),
                    "higher_is_better": not name.startswith("neg_"),
                    "model": self._shown_score(name),
                    "constant": guess._shown_score(name),
                }
        return list(found.values())

    def confusion(self, predicted: Array) -> list[list[int]]:
        """Return counts of rows: a line for each true class, and a column for each predicted."""
        classes = np.arange(max(2, self.truth.width))
        counts = metrics.confusion_matrix(self.truth.values, predicted, labels=classes)
        return list(counts.tolist())

    def residuals(self) -> dict[str, float]:
        errors = self.truth.values - self.prediction[:, 0]
        quantiles = weighted_quantiles(
            errors, list(_RESIDUAL_QUANTILES.values()), self.weights
        ).tolist()
        return {
            "mean": float(np.average(errors, weights=self.weights)),
            **dict(zip(_RESIDUAL_QUANTILES, quantiles)),
        }

    def take(self, rows: Array) -> Evaluation:
        truth, weights = self.truth.take(rows), weights_at(self.weights, rows)
        return replace(self, truth=truth, prediction=self.prediction[rows], weights=weights)

    def scorer(self, name: str) -> Callable[[Array | slice], float]:
        """Return a function that scores some of the rows. Higher is better, and NaN undefined."""
        given, weighted = self.scorers.get(name, name), self.weights is not None
        with quiet_libraries:
            try:
                metric = find_metric(given, self.truth, weighted=weighted, labels=self.labels)
            except InputError:  # Such as RMSLE on a negative value. The other scores still hold.
                return lambda rows: math.nan
            scored = as_scored(self.prediction, self.thresholds, metric, self.truth.task)

        def score(rows: Array | slice) -> float:
            truth, weights = self.truth.values[rows], weights_at(self.weights, rows)
            if weights is not None and not weights.any():
                return math.nan
            with quiet_libraries:
                return metric.score(replace(self.truth, values=truth), scored[rows], weights)

        return score

    def _shown_score(self, name: str) -> float | None:
        score = self.scorer(name)(slice(None))
        return unsigned(name, score) if math.isfinite(score) else None
