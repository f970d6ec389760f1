"""Everything that one fit of one family is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Callable, NamedTuple

import numpy as np

from timeboxml.arrays import Array, Matrix, squared_error
from timeboxml.data.task import Task
from timeboxml.learn.growth import Allowance
from timeboxml.learn.predictors import Learned, PerLabel, Predictor, Prior
from timeboxml.learn.target import Target


@dataclass(frozen=True)
class Lesson:
    features: Matrix
    target: Target
    weights: Array | None
    #: Rows that tell an iterative learner when to stop. A refit has none, and is told `rounds`.
    check_features: Matrix
    check_target: Target
    settings: dict[str, Any]
    allowance: Allowance
    seed: int

    @property
    def has_check(self) -> bool:
        return len(self.check_target) > 0

    def learned(self, estimator: Any) -> Learned:
        return Learned(estimator, self.target.task, self.target.width)

    def check_loss(self, model: Predictor) -> float:
        truth, guess = self.check_target.matrix(), model.predict(self.check_features)
        if self.target.is_regression:
            return squared_error(guess, truth)
        if self.target.task is Task.MULTICLASS:
            return float(-np.log((truth * guess).sum(axis=1) + 1e-6).mean())
        return float(-np.log(np.where(truth == 1, guess, 1 - guess) + 1e-6).mean())


class Taught(NamedTuple):
    model: Predictor
    #: Trees, boosting rounds or epochs that the model has.
    rounds: int = 0


Teach = Callable[[Lesson], Taught]


def label_by_label(teach: Teach) -> Teach:
    """Let a learner of one target take several labels."""

    def teach_each(lesson: Lesson) -> Taught:
        if lesson.target.task is not Task.MULTILABEL:
            return teach(lesson)
        share, parts = lesson.allowance.divided(lesson.target.width), []
        for column in range(lesson.target.width):
            target, check = lesson.target.label(column), lesson.check_target.label(column)
            part = replace(lesson, target=target, check_target=check, allowance=share)
            parts.append(Taught(Prior.fit(target)) if target.is_constant else teach(part))
        rounds = round(float(np.mean([part.rounds for part in parts])))
        return Taught(PerLabel(tuple(part.model for part in parts)), rounds)

    return teach_each
