"""A first answer for anytime scoring, which NumPy gives before scikit-learn is even imported."""

from __future__ import annotations

from typing import Callable

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task

#: It must take far less time than that import, so wide and sparse tables go without.
MOST_ROWS, MOST_COLUMNS = 5000, 500
#: Least squares knows no bounds, and a sure mistake would ruin a log loss.
LEAST_PROBABILITY = 0.02


def linear_answer(
    features: Matrix, y: Array, task: Task, balanced: bool
) -> Callable[[Array], Array] | None:
    """Ridge regression on the values or the 0/1 columns. `balanced` evens out the classes."""
    if not isinstance(features, np.ndarray) or features.shape[1] > MOST_COLUMNS:
        return None
    step = -(-len(y) // MOST_ROWS)
    sample, labels = features[::step], y[::step].reshape(-1, y[0].size)
    known = np.isfinite(sample)
    centre = np.where(known, sample, 0).sum(axis=0) / np.maximum(1, known.sum(axis=0))
    spread = np.where(known, sample - centre, 0).std(axis=0)

    def scaled(rows: Array) -> Array:
        values = (rows - centre) / np.where(spread > 0, spread, np.inf)
        return np.asarray(np.clip(np.nan_to_num(values), -4, 4))

    table, mean = scaled(sample), labels.mean(axis=0)
    penalty = table.shape[1] * np.eye(table.shape[1])
    weights = np.linalg.solve(table.T @ table + penalty, table.T @ (labels - mean))

    def predict(rows: Array) -> Array:
        values = np.asarray(mean + scaled(rows) @ weights)
        if task is Task.REGRESSION:
            return values
        least = LEAST_PROBABILITY / values.shape[1]
        values, shares = np.clip(values, least, 1 - least), np.clip(mean, least, 1 - least)
        if not balanced:
            return np.asarray(values)
        odds = values / shares
        if task is Task.MULTICLASS:
            return np.asarray(odds / odds.sum(axis=1, keepdims=True))
        return np.asarray(odds / (odds + (1 - values) / (1 - shares)))

    return predict
