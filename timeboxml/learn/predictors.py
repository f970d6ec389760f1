"""Fitted models. They hold no search machinery and no path.

Saved models refer to these classes and their fields by name: renaming one needs a migration.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Protocol

import numpy as np
import threadpoolctl

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.learn.target import Target

#: Rows are predicted in blocks, which bounds memory and gives every thread work.
BLOCK_ROWS = 8192
BLOCK_VALUES = 8_000_000


class Predictor(Protocol):
    def predict(self, features: Matrix) -> Array:
        """A matrix in the shape of the solution."""


class Transform(Protocol):
    def transform(self, features: Matrix) -> Matrix: ...


@dataclass(frozen=True)
class Prior:
    mean: Array

    @classmethod
    def fit(cls, target: Target, weights: Array | None = None) -> Prior:
        return cls(np.average(target.matrix(), axis=0, weights=weights))

    def predict(self, features: Matrix) -> Array:
        return np.tile(self.mean, (features.shape[0], 1))


@dataclass(frozen=True)
class Learned:
    """A scikit-learn estimator, which may have seen only some of the classes."""

    estimator: Any
    task: Task
    width: int

    def predict(self, features: Matrix) -> Array:
        if self.task is Task.REGRESSION:
            return self.shaped(self.estimator.predict(features))
        return self.shaped(self.estimator.predict_proba(features))

    def shaped(self, output: Any) -> Array:
        if isinstance(output, list):
            pairs = zip(output, self.estimator.classes_)
            return np.column_stack([part[:, seen == 1].sum(axis=1) for part, seen in pairs])
        if self.task in (Task.REGRESSION, Task.MULTILABEL):
            return np.asarray(output).reshape(-1, self.width)
        full = np.zeros((len(output), max(2, self.width)))
        full[:, np.asarray(self.estimator.classes_, dtype=int)] = output
        return full[:, -self.width :]


@dataclass(frozen=True)
class PerLabel:
    labels: tuple[Predictor, ...]

    def predict(self, features: Matrix) -> Array:
        return np.hstack([label.predict(features) for label in self.labels])


@dataclass(frozen=True)
class Viewed:
    view: Transform
    model: Predictor

    def predict(self, features: Matrix) -> Array:
        return self.model.predict(self.view.transform(features))


@dataclass(frozen=True)
class Blend:
    """A weighted sum."""

    members: tuple[Predictor, ...]
    weights: tuple[float, ...]

    def predict(self, features: Matrix) -> Array:
        pairs = zip(self.weights, self.members)
        return np.asarray(sum(weight * member.predict(features) for weight, member in pairs))


@dataclass(frozen=True)
class FinalModel:
    """Encode, blend on several threads, and adjust the blend to the metric."""

    blend: Blend
    encoder: Transform | None = None
    finish: Transform | None = None

    @classmethod
    def of(cls, model: Predictor) -> FinalModel:
        return cls(Blend((model,), (1.0,)))

    def predict(self, features: Matrix, threads: int = 1) -> Array:
        if self.encoder:
            features = self.encoder.transform(features)
        rows = features.shape[0]
        row_values = max(1, features.size // max(1, rows))
        step = max(1, min(BLOCK_ROWS, BLOCK_VALUES // row_values))
        pool = ThreadPoolExecutor(threads, initializer=_openmp_limiter())
        with threadpoolctl.threadpool_limits(1), pool:
            blocks = [self._block(features[at : at + step], pool) for at in range(0, rows, step)]
        prediction = np.vstack(blocks)
        return np.asarray(self.finish.transform(prediction)) if self.finish else prediction

    def _block(self, block: Matrix, pool: ThreadPoolExecutor) -> Array:
        parts = pool.map(lambda member: member.predict(block), self.blend.members)
        return np.asarray(sum(weight * part for weight, part in zip(self.blend.weights, parts)))


def _openmp_limiter() -> Callable[[], object] | None:
    """OpenMP keeps its limit per thread. Looking for its library from a thread could deadlock."""
    controller = getattr(threadpoolctl, "ThreadpoolController", None)
    return partial(controller().limit, limits=1, user_api="openmp") if controller else None
