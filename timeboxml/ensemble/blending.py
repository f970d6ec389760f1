"""Weights for a blend, from out-of-fold predictions."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from timeboxml.arrays import Array, spread_rows, weights_at
from timeboxml.data.target import Target
from timeboxml.metrics.losses import LogLoss, Loss, Squared

#: Weights are averaged over this many resamples of so many blocks of rows.
RESAMPLES, BLOCKS = 12, 24
#: With this many rows of the minority class, fitted weights and equal weights count alike.
SHRINKAGE_ROWS = 120
#: Models that share the equal weights.
LEADERS = 6
#: A leader may be behind by this share of the least loss, over the root of those rows. It is
#: wide, since the least of many losses also has the most selection bias.
LEADERS_MARGIN = 4
#: Against drift: what every kind gets whatever its rank, as a share of what the first rank adds.
DECLINE_FLOOR = 0.25
REWEIGHTINGS = 4
_STEP_LENGTHS = (1, 3, 9)
_MOST_VALUES, _MOST_REWEIGHTED_VALUES = 150_000, 40_000


def minority_count(truth: Target) -> float:
    """The minority-class count, which is what tells one model from another."""
    share = 0.5 if truth.is_regression else float(truth.mean().mean())
    return max(1.0, len(truth) * truth.width * min(share, 1 - share))


def without_optimism(prediction: Array, truth: Array, stopping_rows: int) -> Array:
    """Early stopping fits one parameter to the rows that then score it. This charges for it.

    As in Mallows's Cp, that is a share of 2 / rows of the squared error.
    """
    moved = prediction + (prediction - truth) / stopping_rows
    return np.asarray(moved.clip(prediction.min(), prediction.max()), prediction.dtype)


def shrunk_weights(
    predictions: Sequence[Array],
    truth: Target,
    weights: Array | None,
    loss: Loss,
    losses: Sequence[float],
    kinds: Sequence[str],
) -> Array:
    """Fitted weights, pulled towards equal ones for the leaders as far as the rows are few."""
    fitted, rows = fitted_weights(predictions, truth.matrix(), weights, loss), minority_count(truth)
    trust, noise = rows / (rows + SHRINKAGE_ROWS), LEADERS_MARGIN * min(losses) / math.sqrt(rows)
    prior = equal_weights(np.negative(losses).tolist(), kinds, LEADERS, noise)
    return np.asarray(trust * fitted + (1 - trust) * prior)


def fitted_weights(
    predictions: Sequence[Array], truth: Array, weights: Array | None, loss: Loss
) -> Array:
    """The non-negative weights, summing to 1, of least loss, averaged over resamples.

    Any loss but the squared is minimised by iteratively reweighted least squares.
    """
    squared, count = isinstance(loss, Squared), len(predictions)
    if loss == LogLoss(multiclass=True):
        # Only the right class's probability counts, so many classes cost no more than one.
        right = np.arange(len(truth))[:, None], truth.argmax(axis=1)[:, None]
        truth, predictions = truth[right], [prediction[right] for prediction in predictions]
    rows = spread_rows(truth, _MOST_VALUES if squared else _MOST_REWEIGHTED_VALUES)
    truth, weights = truth[rows], weights_at(weights, rows)
    stacked = np.stack([prediction[rows] for prediction in predictions], axis=-1)

    def weighted_errors(blend: Array) -> Array:
        targets, factors = loss.as_squares(truth, stacked @ blend)
        factors = factors if weights is None else factors * weights[:, None]
        return np.asarray((stacked - targets[..., None]) * np.sqrt(factors)[..., None])

    blend = np.full(count, 1 / count)
    for _ in range(0 if squared else REWEIGHTINGS):
        errors = weighted_errors(blend).reshape(-1, count)
        step = on_simplex(errors.T @ errors) - blend
        # Its steps fall far short on an absolute error, so longer ones are tried.
        ahead = (np.maximum(blend + length * step, 0) for length in _STEP_LENGTHS)
        blend = min(
            (one / one.sum() for one in ahead),
            key=lambda one: loss.mean(truth, stacked @ one, weights),
        )
    weighted = weighted_errors(blend)
    blocks = [
        weighted[start::BLOCKS].reshape(-1, count) for start in range(min(BLOCKS, len(truth)))
    ]
    grams = np.stack([block.T @ block for block in blocks])
    random = np.random.default_rng(0)
    draws = [np.tensordot(random.exponential(size=len(grams)), grams, 1) for _ in range(RESAMPLES)]
    return np.asarray(np.mean([on_simplex(gram) for gram in draws], axis=0))


def on_simplex(gram: Array) -> Array:
    """Minimise w'Gw. The solution of min w'Gw - 2 sum(w) over w >= 0 is a multiple of it."""
    gram = gram / max(np.diag(gram).min(), 1e-12 * np.diag(gram).max(), 1e-300)
    root = np.linalg.cholesky(gram + np.diag(1e-4 * np.diag(gram) + 1e-9))
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))), maxiter=100 * len(gram))[0]
    return np.asarray(weights / weights.sum())


def equal_weights(
    scores: Sequence[float], kinds: Sequence[str], leaders: int, noise: float
) -> Array:
    """Equal weights for the best of each leading kind that is within `noise` of the very best."""
    close = [at for at in best_of_kinds(scores, kinds) if scores[at] >= max(scores) - noise]
    weights = np.zeros(len(scores))
    weights[close[:leaders]] = 1
    return np.asarray(weights / weights.sum())


def declining_weights(scores: Sequence[float], kinds: Sequence[str]) -> Array:
    """Weights for the best model of every kind, falling evenly with its rank. -inf gets none."""
    ranked = [at for at in best_of_kinds(scores, kinds) if scores[at] > -math.inf]
    weights = np.zeros(len(scores))
    weights[ranked] = np.arange(len(ranked), 0, -1) + DECLINE_FLOOR * len(ranked)
    return np.asarray(weights / weights.sum())


def best_of_kinds(scores: Sequence[float], kinds: Sequence[str], each: int = 1) -> list[int]:
    """The places of the best few of every kind, the highest score first."""
    seen: Counter[str] = Counter()
    best = []
    for at in np.argsort(np.negative(scores), kind="stable").tolist():
        seen[kinds[at]] += 1
        if seen[kinds[at]] <= each:
            best.append(at)
    return best
