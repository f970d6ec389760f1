"""Ratios, products, sums and differences of columns, chosen by what they add to a booster.

Trees cut along one column at a time, so they need many rows to trace a ratio.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.preprocessing.residuals import (
    FEWEST_SEARCH_ROWS,
    MOST_SEARCH_ROWS,
    best_columns,
    booster_residuals,
)
from timeboxml.preprocessing.steps import FeatureStep, Fold
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived
from timeboxml.validation.traits import FEWEST_VALUES

RATIO, PRODUCT, SUM = range(3)
MOST_OPERANDS = 100
#: The best of the first round are combined once more with every given column.
PARENTS = 4
LARGEST_RESULT = 1e30


@tagged("arithmetic")
@dataclass(frozen=True)
class Arithmetic:
    """Appends left / right, left * right or left + factor * right. An undefined one is missing."""

    operations: Array
    left: Array
    right: Array
    factors: Array

    def __len__(self) -> int:
        return len(self.operations)

    def take(self, which: Array) -> Arithmetic:
        return Arithmetic(
            self.operations[which], self.left[which], self.right[which], self.factors[which]
        )

    def values(self, columns: Array) -> Array:
        """Compute the new columns. Both `columns` and the result are transposed."""
        values, right = columns[self.left], columns[self.right]
        with np.errstate(all="ignore"):
            for value, other, operation, factor in zip(
                values, right, self.operations, self.factors
            ):
                if operation == RATIO:
                    value /= other
                elif operation == PRODUCT:
                    value *= other
                else:
                    value += factor * other
            values[np.abs(values) > LARGEST_RESULT] = np.nan
        return np.asarray(values)

    def transform(self, features: Array) -> Array:
        return np.hstack([features, self.values(features.T).T])

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = []
        for operation, left, right, factor in zip(
            self.operations, self.left, self.right, self.factors
        ):
            sign = {RATIO: "/", PRODUCT: "*"}.get(operation, f"{factor:+.3g} *")
            name = f"({given[left].name} {sign} {given[right].name})"
            made.append(derived(name, given[left], given[right]))
        return [*given, *made]


def with_arithmetic(fold: Fold, count: int) -> Fold:
    def search() -> tuple[Arithmetic, ...]:
        truth = fold.problem.target.take(fold.split.fit).matrix()
        return search_arithmetic(fold.features, truth, fold.categorical, count, fold.seed)

    names = tuple(feature.name for feature in fold.described)
    fold, steps = fold.cached(("arithmetic", names, count), search)
    for step in steps:
        fold = fold.then(step)
    return fold


ARITHMETIC = FeatureStep(
    "derived",
    "combinations of numeric columns",
    with_arithmetic,
    arguments=("derived",),
    takes_sparse=False,
)


def search_arithmetic(
    features: Array, truth: Array, categorical: tuple[int, ...], count: int, seed: int
) -> tuple[Arithmetic, ...]:
    """Return steps that append up to `count` columns. The second may use those of the first."""
    random = np.random.default_rng(seed)
    # In a random order, or tied values would be ranked as the file's rows are.
    rows = random.permutation(len(features))[:MOST_SEARCH_ROWS]
    features, truth = features[rows], truth[rows]
    numeric = np.setdiff1d(np.arange(features.shape[1]), categorical)
    numeric = random.permutation(numeric)[:MOST_OPERANDS]
    numeric = numeric[[len(np.unique(features[:, at])) >= FEWEST_VALUES for at in numeric]]
    if len(numeric) < 2 or len(rows) < FEWEST_SEARCH_ROWS:
        return ()
    residuals, columns = booster_residuals(features, truth, seed), np.ascontiguousarray(features.T)
    left, right = numeric[np.array(np.triu_indices(len(numeric), 1))]
    first = _best(_formulas(columns, left, right), columns, residuals, count - count // 3, random)
    parents = len(columns) + np.arange(min(PARENTS, len(first)))
    columns = np.vstack([columns, first.values(columns)])
    left, right = np.repeat(parents, len(numeric)), np.tile(numeric, len(parents))
    return first, _best(_formulas(columns, left, right), columns, residuals, count // 3, random)


def _formulas(columns: Array, left: Array, right: Array) -> Arithmetic:
    """Return each pair's ratio, product and difference, and its sum and difference when scaled."""
    known = np.nan_to_num(columns)
    low, high = np.quantile(known, [0.1, 0.9], axis=1)
    spread = np.where(high > low, high - low, 1)
    even, one = (spread[left] / spread[right]).clip(1e-12, 1e12), np.ones(len(left))
    return Arithmetic(
        np.repeat([RATIO, PRODUCT, SUM, SUM, SUM], len(left)),
        np.tile(left, 5),
        np.tile(right, 5),
        np.concatenate([one, one, -one, even, -even]).astype(np.float32),
    )


def _best(
    formulas: Arithmetic, columns: Array, residuals: Array, count: int, random: np.random.Generator
) -> Arithmetic:
    def values(which: Array) -> Array:
        return formulas.take(which).values(columns)

    return formulas.take(best_columns(values, len(formulas), residuals, count, random))
