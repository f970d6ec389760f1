"""What is to be learned. Workers get a copy of it, and every job starts from that copy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.learn.cache import ByteCache
from timeboxml.learn.target import Target
from timeboxml.metrics.scores import score


class Objective(Protocol):
    """A score to maximise."""

    @property
    def name(self) -> str: ...

    def __call__(self, truth: Target, prediction: Array, weights: Array | None) -> float: ...


@dataclass(frozen=True)
class ChallengeObjective:
    name: str

    def __call__(self, truth: Target, prediction: Array, weights: Array | None) -> float:
        multiclass = truth.task is Task.MULTICLASS
        return score(self.name, truth.matrix(), prediction, multiclass=multiclass)


@dataclass(frozen=True)
class Problem:
    features: Matrix
    target: Target
    #: Indexes of the columns whose numbers are names of categories.
    categorical: tuple[int, ...]
    objective: Objective
    chronological: bool = False
    weights: Array | None = None
    groups: Array | None = None
    seed: int = 0
    #: Each worker fills its own.
    cache: ByteCache = field(default_factory=ByteCache)

    @property
    def rows(self) -> int:
        return int(self.features.shape[0])

    @property
    def columns(self) -> int:
        return int(self.features.shape[1])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.features, np.ndarray)

    def features_at(self, rows: Array) -> Matrix:
        """Rows are ascending, so all of them are the matrix itself and need no copy."""
        return self.features if len(rows) == self.rows else self.features[rows]

    def weights_at(self, rows: Array) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def score(self, rows: Array, prediction: Array) -> float:
        return self.objective(self.target.take(rows), prediction, self.weights_at(rows))
