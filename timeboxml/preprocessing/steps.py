"""The contract of feature steps: how one is fitted inside a fold, and what it leaves.

A step is a function from a `Fold` to a `Fold`. It may read the labels of the fold's training rows
alone, and adds `FittedStep`s, which are saved as data and repeat its work on new rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Callable, Protocol, cast

import numpy as np

from timeboxml.arrays import Array, Matrix, Transform
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, array_features
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split


class FittedStep(Protocol):
    def transform(self, features: Matrix, /) -> Matrix:
        """No row's result depends on the other rows."""

    def describe(self, given: Sequence[Feature], /) -> Sequence[Feature]:
        """One for each column that `transform` makes of those given."""


@dataclass(frozen=True)
class Fold:
    """The training rows of a split, as the steps so far have made them."""

    problem: Problem
    split: Split
    steps: tuple[FittedStep, ...] = ()
    #: None before the first step, so that one which drops columns never copies them.
    made: Matrix | None = None
    #: Spent on what does not grow with a sample, and is cached for the next.
    shared_seconds: float = 0.0

    @property
    def features(self) -> Matrix:
        return self.problem.features_at(self.split.fit) if self.made is None else self.made

    @property
    def seed(self) -> int:
        """It differs by split, so that the mean of the fold models gains more."""
        return self.problem.seed + int(self.split.score[:1].sum())

    @property
    def is_sparse(self) -> bool:
        return (
            self.problem.is_sparse if self.made is None else not isinstance(self.made, np.ndarray)
        )

    @property
    def described(self) -> Sequence[Feature]:
        problem = self.problem
        given = problem.described or array_features(problem.columns, problem.categorical)
        return Chain(self.steps).describe(given)

    @property
    def categorical(self) -> tuple[int, ...]:
        if not self.problem.categorical:  # So that a wide table is not described for nothing.
            return ()
        return tuple(at for at, feature in enumerate(self.described) if feature.is_categorical)

    def then(self, step: FittedStep, made: Matrix | None = None) -> Fold:
        """`made` is for a step that treats its training rows otherwise than new ones."""
        made = step.transform(self.features) if made is None else made
        return replace(self, steps=(*self.steps, step), made=made)

    def sharing(self, seconds: float) -> Fold:
        return replace(self, shared_seconds=self.shared_seconds + seconds)


FeatureStep = Callable[[Fold], Fold]


@tagged("chain")
@dataclass(frozen=True)
class Chain:
    steps: tuple[Transform, ...]

    def transform(self, features: Matrix) -> Matrix:
        for step in self.steps:
            features = step.transform(features)
        return features

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        """For a chain of feature steps. One that adjusts predictions has nothing to describe."""
        for step in self.steps:
            given = cast(FittedStep, step).describe(given)
        return given


@tagged("columns")
@dataclass(frozen=True)
class Columns:
    kept: Array
    densify: bool = False

    def transform(self, features: Matrix) -> Matrix:
        if isinstance(features, np.ndarray):
            return features.take(self.kept, axis=1)
        return features[:, self.kept].toarray() if self.densify else features[:, self.kept]

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        return [given[at] for at in self.kept]
