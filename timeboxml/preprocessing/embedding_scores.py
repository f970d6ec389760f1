"""A feature step that sums up sentence embeddings in a few columns, which cannot swamp the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.preprocessing.cross_fitted_ridge import cross_fitted_scores
from timeboxml.preprocessing.scaling import Projected
from timeboxml.preprocessing.steps import Fold
from timeboxml.runtime.clock import Stopwatch
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived
from timeboxml.validation.string_block import StringBlock, embedded

COMPONENTS = 8


@tagged("embedding_scores")
@dataclass(frozen=True)
class EmbeddingScores:
    """Inserts a ridge regression's scores and the leading components before the tokens."""

    blocks: tuple[StringBlock, ...]
    #: The number of token columns.
    tokens: int
    #: A row for each number of the embeddings, and a column for each new feature.
    weights: Array
    means: Array

    def transform(self, features: Array) -> Array:
        # Sums in single precision would differ with the number of rows.
        made = _joined(features, self.blocks) @ self.weights.astype(float) - self.means
        return self.inserted(features, made)

    def inserted(self, features: Array, made: Array) -> Array:
        ordinary, tokens = features[:, : -self.tokens], features[:, -self.tokens :]
        return np.hstack([ordinary, made.astype(np.float32), tokens])

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = derived("summary of embeddings", *(given[-block.start] for block in self.blocks))
        return [*given[: -self.tokens], *[made] * len(self.means), *given[-self.tokens :]]


def _joined(features: Array, blocks: tuple[StringBlock, ...]) -> Array:
    return np.hstack([block.embeddings(features) for block in blocks])


def with_embedding_scores(fold: Fold) -> Fold:
    if not embedded(fold.problem.strings):  # A refit may have had no time for the encoder.
        return fold
    problem, watch, features = fold.problem, Stopwatch(), fold.features

    def fit() -> tuple[EmbeddingScores, Array, float]:
        centred = _joined(features, embedded(problem.strings))
        centre = centred.mean(axis=0)
        centred -= centre
        (coefficients,), (mean,), (scores,) = cross_fitted_scores(
            problem, fold.split.fit, [centred]
        )
        axes = Projected.fit(centred, COMPONENTS, problem.seed).axes.astype(np.float32)
        weights = np.hstack([coefficients, axes])
        means = centre @ weights + np.r_[mean, np.zeros(axes.shape[1])]
        step = EmbeddingScores(embedded(problem.strings), problem.string_columns, weights, means)
        return step, np.hstack([scores, centred @ axes]), watch.seconds

    step, made, seconds = problem.cache.get((fold.split.name, "embedding scores"), fit)
    return fold.sharing(watch.seconds - seconds).then(step, step.inserted(features, made))
