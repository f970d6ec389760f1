"""Weights for a blend, from out-of-fold predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from timeboxml.arrays import Array

#: Weights are averaged over this many resamples of so many blocks of rows.
RESAMPLES, BLOCKS = 12, 24
#: With this many rows of the rarer kind, fitted weights and equal weights count alike.
SHRINKAGE_ROWS = 60
#: Models that share the equal weights.
LEADERS = 6
_MOST_VALUES = 150_000


def fitted_weights(predictions: Sequence[Array], truth: Array, weights: Array | None) -> Array:
    """The non-negative weights, summing to 1, of least squared error, averaged over resamples."""
    step = math.ceil(truth.size / _MOST_VALUES)
    errors = np.stack([prediction[::step] - truth[::step] for prediction in predictions], axis=-1)
    if weights is not None:
        errors *= np.sqrt(weights[::step])[:, None, None]
    count = len(predictions)
    blocks = [errors[start::BLOCKS].reshape(-1, count) for start in range(min(BLOCKS, len(errors)))]
    grams = np.stack([block.T @ block for block in blocks])
    random = np.random.default_rng(0)
    draws = [np.tensordot(random.exponential(size=len(grams)), grams, 1) for _ in range(RESAMPLES)]
    return np.asarray(np.mean([_on_simplex(gram) for gram in draws], axis=0))


def _on_simplex(gram: Array) -> Array:
    """Minimise w'Gw. The solution of min w'Gw - 2 sum(w) over w >= 0 is a multiple of it."""
    gram = gram / max(np.diag(gram).min(), 1e-12 * np.diag(gram).max(), 1e-300)
    root = np.linalg.cholesky(gram + np.diag(1e-4 * np.diag(gram) + 1e-9))
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))), maxiter=100 * len(gram))[0]
    return np.asarray(weights / weights.sum())


def equal_weights(
    scores: Sequence[float], kinds: Sequence[str], leaders: int, noise: float
) -> Array:
    """Shared by the best model of each leading kind that is within `noise` of the very best."""
    close = [at for at in _best_of_kinds(scores, kinds) if scores[at] >= max(scores) - noise]
    weights = np.zeros(len(scores))
    weights[close[:leaders]] = 1
    return np.asarray(weights / weights.sum())


def declining_weights(scores: Sequence[float], kinds: Sequence[str]) -> Array:
    """For the best model of every kind, falling evenly with its rank. -inf gets none."""
    ranked = [at for at in _best_of_kinds(scores, kinds) if scores[at] > -math.inf]
    weights = np.zeros(len(scores))
    weights[ranked] = np.arange(len(ranked), 0, -1)
    return np.asarray(weights / weights.sum())


def _best_of_kinds(scores: Sequence[float], kinds: Sequence[str]) -> list[int]:
    best: dict[str, int] = {}
    for index in np.argsort(np.negative(scores), kind="stable"):
        best.setdefault(kinds[index], int(index))
    return list(best.values())
