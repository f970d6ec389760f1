"""The feature steps for categories: target encoding, and one-hot columns beside scaled numbers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Callable

import numpy as np

from timeboxml.arrays import Array, Matrix, row_blocks
from timeboxml.preprocessing.categories import OneHot, TargetEncoding, fit_levels
from timeboxml.preprocessing.group_means import GroupMeans
from timeboxml.preprocessing.scaling import quantile_normal, standardised
from timeboxml.preprocessing.steps import Chain, Columns, FeatureStep, Fold
from timeboxml.runtime.clock import Stopwatch
from timeboxml.validation.table import Table
from timeboxml.validation.traits import MANY_LEVELS, rating_columns

#: More rows would barely change a quantile or a mean, and each scaling step copies its rows.
MOST_SCALING_ROWS = 200_000
_SCALED_BLOCK_ROWS = 8192


def target_encoded(fold: Fold, pairs: bool = False, columns: tuple[int, ...] = ()) -> Fold:
    """Append the target means of these categories, or of all, and perhaps of their pairs."""
    problem, split, columns = fold.problem, fold.split, columns or fold.categorical
    if not columns:
        return fold

    def encode(coded: Matrix, rows: Array) -> tuple[TargetEncoding, Array]:
        levels = fit_levels(coded, columns, pairs)
        return TargetEncoding.fit_transform(coded, levels, GroupMeans.of(problem, rows))

    rows, features = split.population, fold.features
    # A level's mean gains from every row, and costs little. Pairs cost too much.
    if rows is None or pairs or fold.steps:
        step, means = encode(features, split.fit)
    else:
        watch, key = Stopwatch(), ("population", len(split.score), columns)
        step, means = problem.cache.get(
            key, lambda: encode(_Gathered(problem.features, rows), rows)
        )
        fold, means = fold.sharing(watch.seconds), means[np.searchsorted(rows, split.fit)]
    return fold.then(step, np.hstack([features, means]))


def one_hot(
    fold: Fold, scale: Callable[[Fold], Fold], sparse: bool = False, ratings: bool = False
) -> Fold:
    """Replace categories by indicator columns, and `scale` the numbers.

    A dense result has only the commonest levels, and target means for categories with many levels.
    With `ratings`, those numbers get indicator columns too, since each value may have its own
    meaning, as 0 has for "does not apply".
    """
    categorical = fold.categorical
    rated = rating_columns(fold.features, categorical) if ratings else ()
    if not (categorical or rated):
        return scale(fold)
    fold = replace(fold, made=fold.table)
    levels = fit_levels(fold.features, (*categorical, *rated), pairs=sparse)
    fine = tuple(level.columns[0] for level in levels if len(level.keys) > MANY_LEVELS)
    if fine and not sparse:
        fold = target_encoded(fold, columns=fine)
    rows, width = fold.features.shape
    sample = fold
    if rows > MOST_SCALING_ROWS:
        some = np.random.default_rng(fold.seed).permutation(rows)[:MOST_SCALING_ROWS]
        sample = replace(fold, made=Table(fold.features[some]))
    scaled = scale(sample.then(Columns(np.setdiff1d(np.arange(width), categorical))))
    numeric, numbers = Chain(scaled.steps[len(fold.steps) :]), scaled.features
    if sample is not fold:
        numbers = np.empty((rows, numbers.shape[1]), numbers.dtype)
        del sample, scaled
        for block in row_blocks(rows, _SCALED_BLOCK_ROWS):
            numbers[block] = numeric.transform(fold.features[block])
    most, fewest_rows = rows if sparse else MANY_LEVELS // 2, max(2, fold.problem.fewest_rows)
    kept = tuple(level.most_common(most, fewest_rows) for level in levels)
    step = OneHot(kept, numeric, sparse)
    compact = step.compact(numbers, fold.features)
    return fold.then(step, compact if fold.may_be_compact and not sparse else step.matrix(compact))


def _scaling(
    choice: str,
    label: str,
    scale: Callable[[Fold], Fold],
    sparse: bool = False,
    ratings: bool = False,
) -> FeatureStep:
    fit = partial(one_hot, scale=scale, sparse=sparse, ratings=ratings)
    return FeatureStep("view", label, fit, choice, keeps_constraints=False)


#: The value of the setting `view` that leaves the columns as they are, as its absence does.
NO_ENCODING = "plain"
ENCODINGS = (
    FeatureStep("view", "target-encoded categories", target_encoded, "target"),
    FeatureStep("view", "pairs of categories", partial(target_encoded, pairs=True), "pairs"),
    _scaling("scaled", "", standardised),
    _scaling("centred", "", partial(standardised, common_spread=True)),
    _scaling("quantile", "ranks", quantile_normal),
    _scaling("ratings", "ranks and one-hot ratings", quantile_normal, ratings=True),
    _scaling("one_hot", "one-hot pairs of categories", quantile_normal, sparse=True),
)


class _Gathered:
    """Some rows of a matrix, of which only the columns that are asked for are ever copied."""

    def __init__(self, features: Array, rows: Array) -> None:
        self._features, self._rows = features, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: tuple[slice, int]) -> Array:
        return np.asarray(self._features[self._rows, place[1]])
