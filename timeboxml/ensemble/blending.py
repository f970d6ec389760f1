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

#: Weights are averaged over bootstrap resamples, which draw whole blocks of rows.
WEIGHT_DRAWS, ROW_BLOCKS = 12, 24
#: With this many rows of the minority class, fitted weights and equal weights count alike.
SHRINKAGE_ROWS = 120
#: Scales Kish's effective sample size, so that with ordinary noise it exceeds the minority count.
KISH_FACTOR = 3
#: The most models that share the equal weights.
EQUAL_WEIGHT_MODELS = 6
#: Such a model's loss may exceed the lowest by this multiple of the lowest loss, divided by the
#: square root of the minority count. The margin is wide because the lowest of many losses also has
#: the most selection bias.
LEADERS_MARGIN = 4
#: Under drift, every model variant gets this base weight, and its rank adds up to 1.
DECLINE_FLOOR = 0.25
REWEIGHTINGS = 4
_STEP_LENGTHS = (1, 3, 9)
_MOST_LEAST_SQUARES_VALUES, _MOST_REWEIGHTED_VALUES = 150_000, 40_000


def minority_count(truth: Target) -> float:
    """Return the size of the minority class, which limits how well models can be told apart."""
    share = 0.5 if truth.is_regression else float(truth.mean().mean())
    return max(1.0, len(truth) * truth.width * min(share, 1 - share))


def effective_rows(prediction: Array, truth: Target, loss: Loss) -> float:
    """Return the effective number of rows for comparing models, at most the minority count.

    Where classes are nearly separable, a few mistakes make up the whole loss, and whatever is
    chosen by it is chosen on those few rows. Kish's effective sample size counts them.
    """
    losses = loss.cells(truth.matrix(), prediction).astype(float)
    count = losses.sum() ** 2 / (np.square(losses).sum() or math.inf)
    return float(np.clip(KISH_FACTOR * count, 1, minority_count(truth)))


def without_optimism(prediction: Array, truth: Array, stopping_rows: int) -> Array:
    """Enlarge a prediction's errors to offset the optimism of early stopping.

    Early stopping fits one parameter to the rows that then score the model. As in Mallows's Cp,
    that lowers the squared error by a share of 2 / rows.
    """
    moved = prediction + (prediction - truth) / stopping_rows
    return np.asarray(moved.clip(prediction.min(), prediction.max()), prediction.dtype)


def shrunk_weights(
    predictions: Sequence[Array],
    truth: Target,
    weights: Array | None,
    loss: Loss,
    losses: Sequence[float],
    variants: Sequence[str],
) -> Array:
    """Return fitted weights, shrunk towards equal weights for the best models if rows are few."""
    fitted, rows = fitted_weights(predictions, truth.matrix(), weights, loss), minority_count(truth)
    trust, noise = (rows / (rows + SHRINKAGE_ROWS), LEADERS_MARGIN * min(losses) / math.sqrt(rows))
    prior = equal_weights(np.negative(losses).tolist(), variants, EQUAL_WEIGHT_MODELS, noise)
    return np.asarray(trust * fitted + (1 - trust) * prior)


def fitted_weights(
    predictions: Sequence[Array], truth: Array, weights: Array | None, loss: Loss
) -> Array:
    """Return non-negative weights that sum to 1 and minimise the loss, averaged over resamples.

    Losses other than squared error are minimised by iteratively reweighted least squares.
    """
    squared, count = isinstance(loss, Squared), len(predictions)
    if loss == LogLoss(multiclass=True):
        # Only the right class's probability counts, so many classes cost no more than one.
        right = np.arange(len(truth))[:, None], truth.argmax(axis=1)[:, None]
        truth, predictions = truth[right], [prediction[right] for prediction in predictions]
    rows = spread_rows(truth, _MOST_LEAST_SQUARES_VALUES if squared else _MOST_REWEIGHTED_VALUES)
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
        # Reweighted least squares takes very short steps under an absolute error, so longer ones
        # are tried too.
        ahead = (np.maximum(blend + length * step, 0) for length in _STEP_LENGTHS)
        blend = min(
            (one / one.sum() for one in ahead),
            key=lambda one: loss.mean(truth, stacked @ one, weights),
        )
    weighted = weighted_errors(blend)
    blocks = [
        weighted[start::ROW_BLOCKS].reshape(-1, count)
        for start in range(min(ROW_BLOCKS, len(truth)))
    ]
    grams = np.stack([block.T @ block for block in blocks])
    random = np.random.default_rng(0)
    draws = [
        np.tensordot(random.exponential(size=len(grams)), grams, 1) for _ in range(WEIGHT_DRAWS)
    ]
    return np.asarray(np.mean([on_simplex(gram) for gram in draws], axis=0))


def on_simplex(gram: Array) -> Array:
    """Return the non-negative weights w that sum to 1 and minimise w'Gw.

    They are a multiple of the w >= 0 that minimises w'Gw - 2 sum(w), which NNLS can find.
    """
    gram = gram / max(np.diag(gram).min(), 1e-12 * np.diag(gram).max(), 1e-300)
    root = np.linalg.cholesky(gram + np.diag(1e-4 * np.diag(gram) + 1e-9))
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))), maxiter=100 * len(gram))[0]
    return np.asarray(weights / weights.sum())


def equal_weights(
    scores: Sequence[float], variants: Sequence[str], leaders: int, noise: float
) -> Array:
    """Return equal weights for the best models of the `leaders` best variants.

    A model whose score is more than `noise` below the best score gets no weight.
    """
    close = [at for at in best_of_variants(scores, variants) if scores[at] >= max(scores) - noise]
    weights = np.zeros(len(scores))
    weights[close[:leaders]] = 1
    return np.asarray(weights / weights.sum())


def declining_weights(scores: Sequence[float], variants: Sequence[str]) -> Array:
    """Return weights that fall linearly with rank, for the best model of every variant.

    A model with a score of -inf gets no weight.
    """
    ranked = [at for at in best_of_variants(scores, variants) if scores[at] > -math.inf]
    weights = np.zeros(len(scores))
    weights[ranked] = np.arange(len(ranked), 0, -1) + DECLINE_FLOOR * len(ranked)
    return np.asarray(weights / weights.sum())


def best_of_variants(scores: Sequence[float], variants: Sequence[str], each: int = 1) -> list[int]:
    """Return the indexes of the `each` best models of every variant, the highest score first."""
    seen: Counter[str] = Counter()
    best = []
    for at in np.argsort(np.negative(scores), kind="stable").tolist():
        seen[variants[at]] += 1
        if seen[variants[at]] <= each:
            best.append(at)
    return best
