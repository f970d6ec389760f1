"""Facts about a problem that decide which methods suit it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Matrix, spread_rows
from timeboxml.data.task import Task
from timeboxml.validation.problem import Problem

#: A category with more levels than this is too fine for one-hot columns.
MANY_LEVELS = 32
#: A column with fewer distinct values is a flag or a grade.
FEWEST_VALUES = 5
#: A column of whole numbers from 0 to this is taken for a rating, such as one from 1 to 5.
HIGHEST_RATING = 10
_TRAIT_ROWS, _TRAIT_VALUES = 100_000, 500_000
TRAIT_NAMES = (
    *("dense", "sparse", "counts", "scalable", "missing", "complete", "categories", "numbers"),
    *("many_levels", "classification", "regression", "one_target", "common_classes"),
    *("few_rows", "narrow", "modest_width", "wide", "continuous", "modest_rows", "strings"),
    *("embeddings", "many_rows", "mergeable", "levels"),
)


@dataclass(frozen=True)
class Traits:
    task: Task
    rows: int
    columns: int
    categorical: tuple[int, ...]
    #: Rows of the rarest and of the commonest class.
    class_rows: tuple[int, int]
    names: frozenset[str]

    @classmethod
    def of(cls, problem: Problem) -> Traits:
        features, target, sparse = problem.features, problem.target, problem.is_sparse
        levels = [
            len(np.unique(features[:: 1 + problem.rows // _TRAIT_ROWS, column]))
            for column in problem.categorical
        ]
        width = problem.columns + sum(min(count, MANY_LEVELS) - 1 for count in levels)
        counts = np.bincount(target.values) if target.has_classes else np.array([problem.rows])
        rarest = int(counts[counts > 0].min())
        missing = not sparse and bool(np.isnan(features).any())
        nonnegative = sparse and not (features.data < 0).any()
        facts = {
            "dense": not sparse,
            "sparse": sparse,
            "counts": nonnegative,
            "scalable": nonnegative or not sparse,
            "missing": missing,
            "complete": not missing,
            "categories": bool(levels),
            "levels": bool(levels or rating_columns(features, ())),
            "numbers": not levels,
            "continuous": not sparse and _continuous_columns(problem) > 1,
            "many_levels": max(levels, default=0) > MANY_LEVELS,
            "classification": not target.is_regression,
            "regression": target.is_regression,
            "one_target": target.task is not Task.MULTILABEL,
            "common_classes": target.task is not Task.MULTILABEL and rarest >= 20,
            "few_rows": problem.rows <= 10_000,
            "many_rows": problem.rows > 10_000,
            "modest_rows": problem.rows <= 200_000,
            "narrow": not sparse and width <= 40,
            "modest_width": not sparse and width <= 1000,
            "strings": bool(problem.strings),
            "embeddings": any(tokens.embedding.size for tokens in problem.strings),
            "mergeable": not problem.repeats_parents,
            "wide": problem.columns >= 100,
        }
        names = frozenset(name for name in TRAIT_NAMES if facts[name])
        class_rows = (rarest, int(counts.max()))
        return cls(
            target.task, problem.rows, problem.columns, problem.categorical, class_rows, names
        )

    def has(self, *names: str) -> bool:
        return self.names.issuperset(names)


def rating_columns(features: Matrix, categorical: tuple[int, ...]) -> tuple[int, ...]:
    """Return the numeric columns that have only small whole numbers, and more than two of them."""
    if not isinstance(features, np.ndarray):
        return ()
    sample = features[spread_rows(features, _TRAIT_VALUES)]
    is_small = (np.isin(sample, np.arange(HIGHEST_RATING + 1)) | np.isnan(sample)).all(axis=0)
    has_middle = ((sample > np.fmin.reduce(sample)) & (sample < np.fmax.reduce(sample))).any(axis=0)
    return tuple(sorted({*np.flatnonzero(is_small & has_middle).tolist()} - {*categorical}))


def _continuous_columns(problem: Problem) -> int:
    sample = problem.features[spread_rows(problem.features, _TRAIT_VALUES)]
    ranked = np.sort(np.delete(sample, problem.categorical, axis=1), axis=0)
    return int((1 + (ranked[1:] > ranked[:-1]).sum(axis=0) >= FEWEST_VALUES).sum())
