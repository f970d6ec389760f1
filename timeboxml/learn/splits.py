"""Validation splits that respect classes, groups and time, however rare a class is."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.learn.problem import Problem

#: A holdout is a whole number of these equal parts.
HOLDOUT_PARTS = 20


@dataclass(frozen=True)
class Split:
    #: Equal names mean equal rows, so the name is a cache key.
    name: str
    fit: Array
    score: Array

    @classmethod
    def from_mask(cls, name: str, scored: Array) -> Split:
        return cls(name, np.flatnonzero(~scored), np.flatnonzero(scored))


def all_rows(problem: Problem) -> Split:
    return Split.from_mask("all", np.zeros(problem.rows, dtype=bool))


def scored_rows(splits: Iterable[Split]) -> Array:
    return np.concatenate([split.score for split in splits])


def holdout(problem: Problem, scored_share: float) -> Split:
    """The latest rows if they are in time order and both parts have every class."""
    if problem.chronological:
        latest = np.arange(problem.rows) >= round(problem.rows * (1 - scored_share))
        if _has_every_class(problem, latest) and _has_every_class(problem, ~latest):
            return Split.from_mask(f"latest {scored_share:.0%}", latest)
    part = _deal(problem, HOLDOUT_PARTS, repeat=0)
    # The scored parts are spread evenly, so that a class of few rows reaches both sides.
    scored = np.floor((part + 1) * scored_share + 1e-9) > np.floor(part * scored_share + 1e-9)
    if not scored.any():
        scored = part == part.max()
    return Split.from_mask(f"holdout {scored_share:.0%}", scored)


def folds(problem: Problem, count: int, repeat: int = 0) -> list[Split]:
    part = _deal(problem, count, repeat)
    return [
        Split.from_mask(f"fold {index + 1}/{count} #{repeat + 1}", part == index)
        for index in np.unique(part)
    ]


def _has_every_class(problem: Problem, mask: Array) -> bool:
    values = problem.target.values
    if not problem.target.has_classes:
        return bool(mask.any())
    return len(np.unique(values[mask])) == len(np.unique(values))


def _deal(problem: Problem, parts: int, repeat: int) -> Array:
    """Deal rows like cards, sorted by label. Unlike StratifiedKFold this suits every task."""
    random = np.random.default_rng([problem.seed, repeat])
    if problem.groups is not None:
        names, group = np.unique(problem.groups, return_inverse=True)
        return np.asarray(random.permutation(len(names))[group] % parts)
    labels = problem.target.values.reshape(problem.rows, -1)
    order = np.lexsort((random.permutation(problem.rows), *labels.T))
    part = np.empty(problem.rows, dtype=int)
    part[order] = np.arange(problem.rows) % parts
    return part
