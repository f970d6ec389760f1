"""A fitted model with the rows that it has predicted, and the way in which it is scored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.target import Target
from timeboxml.fitting.predicted_rows import PredictedRows
from timeboxml.fitting.result import FitResult
from timeboxml.inspection.evaluation import Evaluation

#: Keeps the log-odds of a threshold of 0 or 1 finite.
_THRESHOLD_EDGE = 1e-13


@dataclass(frozen=True)
class EvaluatedModel:
    #: The model's name in messages.
    name: str
    rows: PredictedRows
    #: A classifier's `threshold_`.
    threshold: Any = None
    #: The estimator's `metric`, which may be a user-defined scorer.
    given_metric: Any = None

    @classmethod
    def of(cls, name: str, estimator: Any, rows: PredictedRows) -> EvaluatedModel:
        return cls(name, rows, getattr(estimator, "threshold_", None), estimator.metric)

    @property
    def result(self) -> FitResult:
        return self.rows.result

    @property
    def metric(self) -> str | None:
        """The name of the fit's metric, unless it is a scorer that was left out of the file."""
        return self.result.record.metric if self._is_named or self._scorers else None

    @property
    def thresholds(self) -> Array:
        """One threshold for each of a classifier's outputs."""
        if not (classes := self.result.classes):
            return np.empty(0)
        thresholds = np.broadcast_to(
            classes.checked_thresholds(self.threshold), len(classes.outputs)
        )
        return np.asarray(thresholds.clip(_THRESHOLD_EDGE, 1 - _THRESHOLD_EDGE))

    def evaluation(self, truth: Target, prediction: Array, weights: Array | None) -> Evaluation:
        labels = self.result.classes.by_number if self.result.classes else None
        return Evaluation(truth, prediction, self.thresholds, weights, self._scorers, labels)

    def decision_rule(self) -> dict[str, Any]:
        """Return the positive class and its threshold, if the model has two classes."""
        if not (classes := self.result.classes) or classes.positive is None:
            return {}
        return {"positive": str(classes.pos_label), "threshold": float(self.threshold)}

    @property
    def _is_named(self) -> bool:
        return self.result.spec.metric is None or isinstance(self.result.spec.metric, str)

    @property
    def _scorers(self) -> dict[str, Any]:
        has_scorer = callable(self.given_metric) and not self._is_named
        return {self.result.record.metric: self.given_metric} if has_scorer else {}
