"""Any scikit-learn estimator as a predictor, and a user's own as a family."""

from __future__ import annotations

import pickle
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.models.family import FitArguments, Fitted, ModelFamily, Rows
from timeboxml.models.pipelines.parts import MarginProbabilities
from timeboxml.runtime.portable import portable_pickle
from timeboxml.tags import tagged


@tagged("estimator")
@dataclass(frozen=True)
class EstimatorModel:
    #: It is no plain data, so a saved model holds it as a pickle.
    estimator: Any
    task: Task
    width: int

    def predict(self, features: Matrix) -> Array:
        if self.task is Task.REGRESSION:
            return np.asarray(self.estimator.predict(features)).reshape(-1, self.width)
        output = self.estimator.predict_proba(features)
        if isinstance(output, list):
            pairs = zip(output, self.estimator.classes_)
            return np.column_stack([part[:, seen == 1].sum(axis=1) for part, seen in pairs])
        if self.task is Task.MULTILABEL:
            return np.asarray(output).reshape(-1, self.width)
        full = np.zeros((len(output), max(2, self.width)))
        seen = getattr(self.estimator, "classes_", np.arange(full.shape[1]))
        full[:, np.asarray(seen, dtype=int)] = output
        return full[:, -self.width :]


def fit_estimator(estimator: Any, rows: Rows) -> EstimatorModel:
    """One that takes no sample weights is fitted without them."""
    options = (
        {} if rows.weights is None else dict.fromkeys(_weight_parameter(estimator), rows.weights)
    )
    estimator.fit(rows.features, rows.target.values, **options)
    return EstimatorModel(estimator, rows.target.task, rows.target.width)


def _weight_parameter(estimator: Any) -> list[str]:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return [f"{name}__{inner}" for inner in _weight_parameter(last)]
    if has_fit_parameter(estimator, "options"):  # Our adapters pass them on.
        return _weight_parameter(estimator.estimator)
    # A vote has the parameter, but fails if a member lacks it.
    takes = has_fit_parameter(estimator, "sample_weight") and not hasattr(estimator, "estimators")
    return ["sample_weight"] * takes


def own_family(name: str, estimator: Any) -> ModelFamily:
    return ModelFamily(
        name, partial(_fit_own, portable_pickle(estimator)), cost_power=2, is_own=True
    )


def _fit_own(pickled: bytes, given: FitArguments) -> Fitted:
    estimator = clone(pickle.loads(pickled))
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, given.seed))
    if not given.train.target.is_regression and not hasattr(estimator, "predict_proba"):
        estimator = MarginProbabilities(estimator)
    return Fitted(fit_estimator(estimator, given.train))


def describe(estimator: Any) -> str:
    """One line that differs when the settings do, and is the same in every run."""
    return re.sub(r" at 0x[0-9a-f]+", "", " ".join(repr(estimator).split()))
