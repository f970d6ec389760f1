"""Fitting a named view inside one fold, and caching it for the next learner that asks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from timeboxml.arrays import Array, Matrix, Transform, weights_at
from timeboxml.preprocessing.arithmetic import Arithmetic, search_arithmetic
from timeboxml.preprocessing.categories import OneHot, TargetEncoding, fit_levels, inner_folds
from timeboxml.preprocessing.codes import FillLow
from timeboxml.preprocessing.views import Chain, Columns, Gaussian, Projected, Scaled, Weighted
from timeboxml.runtime.clock import Stopwatch
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split
from timeboxml.validation.traits import MANY_LEVELS

#: Sparse columns are made dense only after screening has left so few values.
MOST_DENSIFIED_COLUMNS, MOST_DENSIFIED_VALUES = 500, 20_000_000
MOST_CACHED_ROWS = 200_000
#: The settings of `ViewSpec` that each add a step to a view.
VIEW_STEPS = ("keep", "components", "derived")
#: Views for learners that measure distances or sum columns.
_NUMERIC_VIEWS = ("scaled", "centred", "quantile", "one_hot")


@dataclass(frozen=True)
class ViewSpec:
    #: plain, target, pairs, scaled, centred, quantile or one_hot.
    view: str = "plain"
    #: Screen down to this many columns first; 0 keeps all.
    keep: int = 0
    #: Project onto this many principal components last; 0 does not.
    components: int = 0
    #: Search for this many arithmetic columns, after the screening.
    derived: int = 0

    @classmethod
    def take_from(cls, settings: dict[str, Any]) -> ViewSpec:
        names = [field.name for field in fields(cls)]
        return cls(**{name: settings.pop(name) for name in names if name in settings})

    @staticmethod
    def screens(settings: Mapping[str, Any], columns: int) -> bool:
        return bool(0 < settings.get("keep", 0) < columns)


class FittedView(NamedTuple):
    transform: Chain
    fit: Matrix
    score: Matrix
    fit_seconds: float
    score_seconds: float


def fit_view(problem: Problem, spec: ViewSpec, split: Split, ranking: Array | None) -> FittedView:
    def make() -> FittedView:
        watch = Stopwatch()
        builder = _Builder(problem, split)
        if ranking is not None:
            builder.keep(np.sort(ranking[: spec.keep]))
        if spec.derived:
            builder.derive(spec)
        builder.encode(spec.view)
        if spec.components:
            builder.add(Projected.fit(builder.features, spec.components, problem.seed))
            builder.add(Scaled.fit(builder.features, common_spread=True))
        chain, fit_seconds = Chain(tuple(builder.steps)), watch.seconds
        scored = problem.features[split.score]
        scored = chain.transform(scored) if len(split.score) else scored
        return FittedView(
            chain,
            builder.features,
            scored,
            fit_seconds - builder.shared_seconds,
            watch.seconds - fit_seconds,
        )

    # No other trial asks for the rows of a climb.
    return (
        make() if len(split.fit) > MOST_CACHED_ROWS else problem.cache.get((split.name, spec), make)
    )


def filled(view: FittedView) -> FittedView:
    """The same view for a learner that takes no missing value."""
    fill = FillLow.fit(view.fit)
    scored = fill.transform(view.score) if view.score.shape[0] else view.score
    chain = Chain((*view.transform.steps, fill))
    return view._replace(transform=chain, fit=fill.transform(view.fit), score=scored)


class _Gathered:
    """Some rows of a matrix, of which only the columns that are asked for are ever copied."""

    def __init__(self, features: Array, rows: Array) -> None:
        self._features, self._rows = features, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: tuple[slice, int]) -> Array:
        return np.asarray(self._features[self._rows, place[1]])


class _Builder:
    def __init__(self, problem: Problem, split: Split) -> None:
        self.steps: list[Transform] = []
        #: Spent on what does not grow with a sample, and is cached for the next.
        self.shared_seconds = 0.0
        self._problem, self._split = problem, split
        self._categorical = problem.categorical
        self._features: Matrix | None = None

    @property
    def features(self) -> Matrix:
        if self._features is None:
            self._features = self._problem.features_at(self._split.fit)
        return self._features

    def add(self, step: Transform) -> None:
        self.steps.append(step)
        self._features = step.transform(self.features)

    def keep(self, columns: Array) -> None:
        values = len(columns) * self._problem.rows
        step = Columns(
            columns, len(columns) <= MOST_DENSIFIED_COLUMNS and values <= MOST_DENSIFIED_VALUES
        )
        self.steps.append(step)
        # Columns before rows, so that the wide matrix is never copied.
        self._features = step.transform(self._problem.features)[self._split.fit]
        self._categorical = tuple(np.flatnonzero(np.isin(columns, self._categorical)).tolist())

    def derive(self, spec: ViewSpec) -> None:
        problem, split = self._problem, self._split
        if not isinstance(self.features, np.ndarray):
            return

        def search() -> tuple[tuple[Arithmetic, ...], float]:
            truth = problem.target.take(split.fit).matrix()
            seed = problem.seed + int(split.score[:1].sum())
            found = search_arithmetic(self.features, truth, self._categorical, spec.derived, seed)
            return found, watch.seconds

        watch = Stopwatch()
        steps, seconds = problem.cache.get((split.name, spec.keep, spec.derived), search)
        # A refit will find nothing in the cache.
        self.shared_seconds += watch.seconds - seconds
        for step in steps:
            self.add(step)

    def encode(self, view: str) -> None:
        if not isinstance(self.features, np.ndarray):
            if view in _NUMERIC_VIEWS:
                self.add(Weighted.fit(self.features))
        elif view in _NUMERIC_VIEWS:
            self._make_numeric(view)
        elif view != "plain" and self._categorical:
            self._append_target_means(self._categorical, pairs=view == "pairs")

    def _append_target_means(self, columns: tuple[int, ...], pairs: bool) -> None:
        problem, split = self._problem, self._split

        def encode(coded: Matrix, rows: Array) -> tuple[TargetEncoding, Array]:
            inner = inner_folds(len(rows), weights_at(problem.groups, rows), problem.seed)
            truth, levels = problem.target.take(rows).matrix(), fit_levels(coded, columns, pairs)
            return TargetEncoding.fit_transform(
                coded, truth, levels, inner, problem.weights_at(rows)
            )

        rows = split.population
        # A level's mean gains from every row, and costs little. Pairs cost too much.
        if rows is None or pairs or self.steps:
            step, means = encode(self.features, split.fit)
        else:
            watch, key = Stopwatch(), ("population", len(split.score), columns)
            step, means = problem.cache.get(
                key, lambda: encode(_Gathered(problem.features, rows), rows)
            )
            self.shared_seconds += watch.seconds
            means = means[np.searchsorted(rows, split.fit)]
        self._features = np.hstack([self.features, means])
        self.steps.append(step)

    def _make_numeric(self, view: str) -> None:
        if not self._categorical:
            self._scale(view)
            return
        sparse = view == "one_hot"
        levels = fit_levels(self.features, self._categorical, pairs=sparse)
        fine = tuple(level.columns[0] for level in levels if len(level.keys) > MANY_LEVELS)
        if fine and not sparse:
            self._append_target_means(fine, pairs=False)
        coded, first = self.features, len(self.steps)
        self.add(Columns(np.setdiff1d(np.arange(coded.shape[1]), self._categorical)))
        self._scale("quantile" if sparse else view)
        numeric = Chain(tuple(self.steps[first:]))
        del self.steps[first:]
        self._features = coded
        limit = len(coded) if sparse else MANY_LEVELS // 2
        self.add(OneHot(tuple(level.most_common(limit, 2) for level in levels), numeric, sparse))

    def _scale(self, view: str) -> None:
        if view == "quantile":
            self.add(Gaussian.fit(self.features))
        self.add(Scaled.fit(self.features, common_spread=view == "centred"))
