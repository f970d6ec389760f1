"""Truth, prediction and error of a regression, by distance after the training rows."""

from __future__ import annotations

import numpy as np

from timeboxml.arrays import Array

MOST_POINTS = 40


def over_time(ahead: Array, truth: Array, prediction: Array) -> dict[str, list[float]] | None:
    """Means over equal stretches of time, or None if the rows have fewer than two times."""
    known = np.isfinite(ahead)
    ahead, truth, prediction = ahead[known], truth[known], prediction[known]
    if not len(ahead) or not np.ptp(ahead):
        return None
    stretch = np.rint((ahead - ahead.min()) / np.ptp(ahead) * (MOST_POINTS - 1))
    point = np.unique(stretch, return_inverse=True)[1]
    curves = {"ahead": ahead, "actual": truth, "predicted": prediction}
    curves["absolute_error"] = np.abs(truth - prediction)
    return {k: (np.bincount(point, v) / np.bincount(point)).tolist() for k, v in curves.items()}
