"""Ratios, products, sums and differences of columns, chosen by what they add to a booster.

Trees cut along one column at a time, so they need many rows to trace a ratio. The search follows
OpenFE (Zhang et al. 2023) in scoring a new column against a booster's residuals.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array, most_varying
from timeboxml.preprocessing.codes import FillLow
from timeboxml.preprocessing.steps import Fold
from timeboxml.runtime.clock import Stopwatch
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived
from timeboxml.validation.traits import FEWEST_VALUES

RATIO, PRODUCT, SUM = range(3)
#: Bounds on the search: its rows, its columns, and the values that one round computes.
MOST_ROWS, MOST_COLUMNS, MOST_VALUES = 6000, 100, 32_000_000
BINS = 32
#: So many times the wanted columns go on to be compared with each other.
SHORTLIST_FACTOR = 6
#: The best of the first round are combined once more with every given column.
PARENTS = 4
#: A range of a column counts as if it had this many more rows, all without a residual.
PRIOR_ROWS = 10
_BLOCK_VALUES, _MOST_OUTPUTS, LARGEST_RESULT = 500_000, 3, 1e30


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

    def take(self, which: Array | slice) -> Arithmetic:
        return Arithmetic(
            self.operations[which], self.left[which], self.right[which], self.factors[which]
        )

    def values(self, columns: Array) -> Array:
        """Both `columns` and the result have one row for each column."""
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
    if fold.is_sparse:
        return fold
    problem, split, features, watch = fold.problem, fold.split, fold.features, Stopwatch()

    def search() -> tuple[tuple[Arithmetic, ...], float]:
        truth = problem.target.take(split.fit).matrix()
        seed = problem.seed + int(split.score[:1].sum())
        return search_arithmetic(features, truth, fold.categorical, count, seed), watch.seconds

    steps, seconds = problem.cache.get((split.name, "arithmetic", features.shape[1], count), search)
    fold = fold.sharing(watch.seconds - seconds)  # A refit will find nothing in the cache.
    for step in steps:
        fold = fold.then(step, features := step.transform(features))
    return fold


def search_arithmetic(
    features: Array, truth: Array, categorical: tuple[int, ...], count: int, seed: int
) -> tuple[Arithmetic, ...]:
    """Steps that append up to `count` columns. The second may use those of the first."""
    random = np.random.default_rng(seed)
    # In a random order, or tied values would be ranked as the file's rows are.
    rows = random.permutation(len(features))[:MOST_ROWS]
    features, truth = features[rows], truth[rows]
    numeric = np.setdiff1d(np.arange(features.shape[1]), categorical)
    numeric = random.permutation(numeric)[:MOST_COLUMNS]
    numeric = numeric[[len(np.unique(features[:, at])) >= FEWEST_VALUES for at in numeric]]
    if len(numeric) < 2 or len(rows) < 2 * BINS:
        return ()
    residuals, columns = _residuals(features, truth, seed), np.ascontiguousarray(features.T)
    left, right = numeric[np.array(np.triu_indices(len(numeric), 1))]
    first = _best(_formulas(columns, left, right), columns, residuals, count - count // 3, random)
    parents = len(columns) + np.arange(min(PARENTS, len(first)))
    columns = np.vstack([columns, first.values(columns)])
    left, right = np.repeat(parents, len(numeric)), np.tile(numeric, len(parents))
    return first, _best(_formulas(columns, left, right), columns, residuals, count // 3, random)


def _residuals(features: Array, truth: Array, seed: int) -> Array:
    """Each half of the rows against a booster of the other, with one row for each output."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    booster = HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_iter=20,
        max_leaf_nodes=12,
        max_bins=BINS,
        early_stopping=False,
        random_state=seed,
    )
    features, odd = FillLow.fit(features).transform(features), np.arange(len(truth)) % 2 == 1
    outputs = truth.T[most_varying(truth, _MOST_OUTPUTS)]
    outputs = (outputs - outputs.mean(axis=1, keepdims=True)) / (outputs.std() or 1.0)
    for output in outputs:
        fitted = [
            booster.fit(features[~half], output[~half]).predict(features[half])
            for half in (odd, ~odd)
        ]
        output[odd] -= fitted[0]
        output[~odd] -= fitted[1]
    # One wild value must not choose the columns.
    limit = 5 * outputs.std()
    return np.asarray(outputs.clip(-limit, limit), dtype=np.float32)


def _formulas(columns: Array, left: Array, right: Array) -> Arithmetic:
    """For each pair: ratio, product, difference, and sum and difference at equal spreads."""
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
    """Takes from `residuals` what each chosen column explains, so the next tells something new."""
    rows = columns.shape[1]
    formulas = formulas.take(np.sort(random.permutation(len(formulas))[: MOST_VALUES // rows]))
    step = max(1, _BLOCK_VALUES // rows)
    blocks = (formulas.take(slice(at, at + step)) for at in range(0, len(formulas), step))
    gains = np.concatenate([_gains(_orders(b, columns), residuals)[0] for b in blocks])
    formulas = formulas.take(np.argsort(-gains, kind="stable")[: SHORTLIST_FACTOR * count])
    orders = _orders(formulas, columns)
    chosen: list[int] = []
    for _ in range(min(count, len(formulas))):
        gains, starts, ends = _gains(orders, residuals)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        inside = orders[best, starts[best] : ends[best]]
        residuals[:, inside] -= residuals[:, inside].mean(axis=1, keepdims=True) / 2
        residuals -= residuals.mean(axis=1, keepdims=True)
    return formulas.take(np.array(chosen, dtype=int))


def _orders(formulas: Arithmetic, columns: Array) -> Array:
    """Missing values come last, as numbers, since NaN makes sorting several times slower."""
    return np.asarray(np.fmin(formulas.values(columns), np.float32(LARGEST_RESULT)).argsort())


def _gains(orders: Array, residuals: Array) -> tuple[Array, Array, Array]:
    """For each order of the rows: the most squared error that one range explains, and its ends."""
    rows = orders.shape[1]
    edges = np.linspace(0, rows, BINS + 1).astype(int)
    start, end = np.triu_indices(BINS + 1, 1)
    sizes = edges[end] - edges[start]
    gains = np.zeros((len(orders), len(start)), dtype=np.float32)
    for output in residuals:
        sums = np.add.reduceat((output - output.mean())[orders], edges[:-1], axis=1).cumsum(axis=1)
        sums = np.pad(sums, ((0, 0), (1, 0)))
        gains += np.square(sums[:, end] - sums[:, start])
    gains /= sizes * (1 - sizes / rows) + PRIOR_ROWS
    best = gains.argmax(axis=1)
    return gains.max(axis=1), edges[start[best]], edges[end[best]]
