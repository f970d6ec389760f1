"""Ridge and logistic regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from timeboxml.arrays import Array, Matrix
from timeboxml.models.family import FitArguments, Fitted, ModelFamily
from timeboxml.models.links import with_link
from timeboxml.models.space import Range
from timeboxml.tags import tagged


@tagged("linear")
@dataclass(frozen=True)
class Linear:
    #: A row for each column of the features.
    coefficients: Array
    intercepts: Array

    def predict(self, features: Matrix) -> Array:
        return np.asarray(features @ self.coefficients + self.intercepts)


def _fit(given: FitArguments) -> Fitted:
    train, penalty = given.train, given.settings["l2"]
    if train.target.is_regression:
        model = Ridge(penalty)
    else:
        model = LogisticRegression(C=1 / penalty, max_iter=100, tol=3e-4)
    model.fit(train.features, train.target.values, sample_weight=train.weights)
    coefficients = np.ascontiguousarray(np.atleast_2d(model.coef_).T, dtype=float)
    return Fitted(
        with_link(Linear(coefficients, np.ravel(model.intercept_)), train.target, given.loss)
    )


LINEAR = ModelFamily("linear", _fit, {"l2": Range(0.001, 3000, log=True)})
