"""Learns a kernel's length for each column, its shape and its noise, by marginal likelihood.

Each step sees a small batch of neighbouring rows, so the cost does not grow with the table.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit
from sklearn.metrics.pairwise import euclidean_distances

from timeboxml.arrays import Array
from timeboxml.models.adam import Adam
from timeboxml.runtime.clock import Deadline

RATE, MIXING_RATE = 0.12, 0.02
LEAST_RIDGE = 1e-4
#: Near rows are sought among this many.
_POOL_ROWS = 30_000


@dataclass(frozen=True)
class LearnedKernel:
    #: Rows times this matrix are points whose kernel is exp(-distance ** power).
    axes: Array
    power: float
    ridge: float
    steps: int


def learn_kernel(
    features: Array,
    truth: Array,
    weights: Array,
    steps: int,
    batch: int,
    mixes: bool,
    stiffness: float,
    stop: Deadline,
    random: np.random.Generator,
) -> LearnedKernel:
    """If it `mixes`, the axes may also turn. `stiffness` pulls the lengths towards each other."""
    rows, columns = features.shape
    spread = float(np.sqrt(2 * features.var(axis=0, dtype=float).sum())) or 1.0
    adam = Adam(
        {
            "scales": np.zeros(columns),
            "shape": np.array([0.5, -1.5]),
            "mixing": np.zeros((columns, columns) if mixes else 0),
        }
    )
    values, slopes = adam.values, adam.slopes
    rates = np.full(len(adam.flat), RATE)
    adam.named(rates)["mixing"][:] = MIXING_RATE
    pool = random.permutation(rows)[:_POOL_ROWS]
    features, truth, weights = features[pool] / spread, truth[pool], weights[pool]

    def kernel() -> LearnedKernel:
        turn = np.eye(columns) + (values["mixing"] if mixes else 0)
        power, ridge = 2 * expit(values["shape"][0]), LEAST_RIDGE + np.exp(values["shape"][1])
        return LearnedKernel(turn * np.exp(values["scales"]), power, ridge, adam.steps)

    seconds = stop.remaining
    while (progress := max(adam.steps / max(1, steps), 1 - _share(stop.remaining, seconds))) < 1:
        now = kernel()
        if adam.steps % 10 == 0:
            points = features @ now.axes.astype(np.float32)
            norms = np.square(points).sum(axis=1)
        # Near rows are the ones that will decide a prediction.
        distances = norms - 2 * points @ points[random.integers(len(points))]
        batch_rows = np.argpartition(distances, min(batch, len(points)) - 1)[:batch]
        given = features[batch_rows].astype(float)
        by_point, by_power, by_ridge = _slopes(
            given @ now.axes, truth[batch_rows], weights[batch_rows], now
        )
        by_axes, pull = given.T @ by_point, stiffness * len(given) / rows
        slopes["scales"][:] = (by_axes * now.axes).sum(axis=0)
        slopes["scales"] += pull * (values["scales"] - values["scales"].mean())
        slopes["shape"][:] = (
            by_power * now.power * (1 - now.power / 2),
            by_ridge * (now.ridge - LEAST_RIDGE),
        )
        if mixes:
            slopes["mixing"][:] = by_axes * np.exp(values["scales"]) + 10 * pull * values["mixing"]
        adam.step(rates * min(1, 2 * (1 - progress)))
    found = kernel()
    return LearnedKernel(found.axes / spread, float(found.power), float(found.ridge), adam.steps)


def _share(left: float, seconds: float) -> float:
    return 1.0 if left == seconds == np.inf else left / max(seconds, 1e-9)


def _slopes(
    points: Array, truth: Array, weights: Array, kernel: LearnedKernel
) -> tuple[Array, float, float]:
    """Of the deviance at its best amplitude: by each point, by the power and by the ridge."""
    squares = euclidean_distances(points, squared=True) + 1e-10
    logs = np.log(squares)
    powers = np.exp(logs * (kernel.power / 2))
    similarity = np.exp(-np.minimum(powers, 50))
    root = lapack.dpotrf(similarity + np.diag(kernel.ridge / weights), lower=True)[0]
    inverse = lapack.dpotri(root, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    solved = inverse @ truth
    amplitude = max(float((solved * truth).mean()), 1e-12)
    by_similarity = inverse - solved @ solved.T / (amplitude * truth.shape[1])
    by_power = -by_similarity * similarity * powers / 2
    by_square = by_power * kernel.power / squares
    # The distance between equal rows stays zero whatever the lengths.
    by_square[squares < 1e-9] = 0
    by_point = 4 * (by_square.sum(axis=1)[:, None] * points - by_square @ points)
    return by_point, float((by_power * logs).sum()), float((np.diag(by_similarity) / weights).sum())
