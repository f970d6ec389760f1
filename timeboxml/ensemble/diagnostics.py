"""Curves that show how good validation predictions are, small enough for a run record."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.target import Target
from timeboxml.privacy import FEWEST_SHARING

ROC_POINTS, CALIBRATION_BINS, SCATTER_POINTS = 100, 10, 400
PLOTTED_TARGETS = 4
_MOST_CURVE_VALUES = 100_000


def diagnostics(truth: Target, prediction: Array) -> dict[str, Any]:
    """Return residuals, or ROC and calibration curves pooled over classes, each as [xs, ys].

    A binary target also gets precision and recall against the threshold. Several targets have
    different units, so the first few get their own curves, under "targets".
    """
    if truth.are_several:
        each = zip(truth.each()[:PLOTTED_TARGETS], np.hsplit(prediction, truth.width))
        return joined_diagnostics([diagnostics(*pair) for pair in each])
    limit = SCATTER_POINTS * FEWEST_SHARING if truth.is_regression else _MOST_CURVE_VALUES
    step = math.ceil(prediction.size / limit)
    actual, predicted = truth.matrix()[::step].ravel(), prediction[::step].ravel()
    if truth.is_regression:
        return {"residuals": _curve(*_centroids(predicted, actual - predicted))}
    order = np.argsort(-predicted, kind="stable")
    hits = np.concatenate([[0], np.cumsum(actual[order])])
    # A curve has a corner only where the prediction changes: ties go straight across.
    corners = np.flatnonzero(np.diff(predicted[order], prepend=np.inf, append=-np.inf))
    corners = corners[np.unique(np.linspace(0, len(corners) - 1, ROC_POINTS).round().astype(int))]
    misses = corners - hits[corners]
    bins = np.array_split(order[::-1], min(CALIBRATION_BINS, len(order)))
    curves = {
        "roc": _curve(misses / max(1, misses[-1]), hits[corners] / max(1, hits[-1])),
        "calibration": _curve(
            *(np.array([v[rows].mean() for rows in bins]) for v in (predicted, actual))
        ),
    }
    if truth.width == 1:
        called, thresholds = corners[1:], predicted[order][corners[1:] - 1]
        curves["precision"] = _curve(thresholds, hits[called] / called)
        curves["recall"] = _curve(thresholds, hits[called] / max(1, hits[-1]))
    return curves


def joined_diagnostics(each: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the first few targets' residual plots, thinned to `SCATTER_POINTS` in all."""
    shown = [curves.get("residuals", [[], []]) for curves in each[:PLOTTED_TARGETS]]
    step = max(1, math.ceil(sum(len(xs) for xs, _ in shown) / SCATTER_POINTS))
    return {"targets": [{"residuals": [xs[::step], ys[::step]]} for xs, ys in shown]}


def _centroids(predicted: Array, residuals: Array) -> Array:
    """Return means of nearby points, since a single point would reveal one row's target."""
    points = np.column_stack([predicted, residuals])[np.argsort(predicted, kind="stable")]
    means = [
        group.mean(axis=0)
        for band in np.array_split(points, max(1, math.isqrt(len(points) // FEWEST_SHARING)))
        if (count := len(band) // FEWEST_SHARING)
        for group in np.array_split(band[np.argsort(band[:, 1])], count)
    ]
    return np.reshape(means, (-1, 2)).T


def _curve(xs: Array, ys: Array) -> list[list[float]]:
    return [[float(f"{value:.5g}") for value in values] for values in (xs, ys)]
