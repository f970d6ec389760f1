"""Encodings of categories and of pairs of them: by target, by frequency and one-hot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_matrix, hstack

from timeboxml.arrays import Array, Matrix, most_varying
from timeboxml.preprocessing.steps import Chain
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived

#: Pairs are formed among this many columns, those with the most levels.
PAIRED_COLUMNS = 10
#: A level's mean is pulled towards the overall mean as if by this many rows.
PRIOR_ROWS = 5.0
INNER_FOLDS = 5
#: Many classes would otherwise multiply the columns.
MOST_TARGET_COLUMNS = 6
KEY_BASE = 2**26


@tagged("levels")
@dataclass(frozen=True)
class Levels:
    """The value combinations that the fitted rows have in one or two coded columns."""

    columns: tuple[int, ...]
    keys: Array
    counts: Array

    @classmethod
    def fit(cls, features: Array, columns: tuple[int, ...]) -> Levels:
        return cls(columns, *np.unique(_keys(features, columns), return_counts=True))

    def most_common(self, limit: int, fewest_rows: int) -> Levels:
        kept = np.sort(np.argsort(-self.counts, kind="stable")[:limit])
        kept = kept[self.counts[kept] >= min(fewest_rows, self.counts.max())]
        return Levels(self.columns, self.keys[kept], self.counts[kept])

    def index(self, features: Array) -> Array:
        """Each row's level. An unknown one gets the index after the last."""
        keys = _keys(features, self.columns)
        if 0 <= keys.min(initial=0) <= keys.max(initial=0) < len(keys):
            # On many rows a table of all keys is several times faster than searching for each.
            return np.asarray(self._search(np.arange(keys.max() + 1))[keys])
        return self._search(keys)

    def feature(self, name: str, given: Sequence[Feature]) -> Feature:
        parents = [given[at] for at in self.columns]
        return derived(f"{name} of {' and '.join(parent.name for parent in parents)}", *parents)

    def _search(self, keys: Array) -> Array:
        found = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == keys, found, len(self.keys))


def _keys(features: Array, columns: tuple[int, ...]) -> Array:
    keys = np.zeros(len(features), dtype=np.int64)
    for column in columns:
        # Doubled, since a level that the training data lacks has a code ending in .5.
        keys = keys * KEY_BASE + (2 * np.nan_to_num(features[:, column], nan=-1) + 2).astype(
            np.int64
        )
    return keys


def fit_levels(features: Array, categorical: tuple[int, ...], pairs: bool) -> list[Levels]:
    singles = [Levels.fit(features, (column,)) for column in categorical]
    richest = (
        sorted(singles, key=lambda levels: -len(levels.keys))[:PAIRED_COLUMNS] if pairs else []
    )
    return singles + [
        Levels.fit(features, a.columns + b.columns) for a, b in combinations(richest, 2)
    ]


@tagged("target_encoding")
@dataclass(frozen=True)
class TargetEncoding:
    """Appends each level's mean target and its frequency."""

    levels: tuple[Levels, ...]
    tables: tuple[Array, ...]

    @classmethod
    def fit_transform(
        cls,
        features: Array,
        truth: Array,
        levels: list[Levels],
        inner: Array,
        weights: Array | None,
    ) -> tuple[TargetEncoding, Array]:
        """Also returns the new columns for these rows.

        A fitted row gets means from the other `inner` folds, or a learner would read its label.
        """
        columns, tables, blocks = target_columns(truth, weights), [], []
        for level in levels:
            index, rows = level.index(features), np.append(level.counts, 0)[:, None]
            means, held_out = held_out_means(columns, index, len(rows), inner)
            # A fitted row counts itself, so a new row must too.
            blocks.append(np.hstack([held_out, np.log(rows[index])]).astype(np.float32))
            tables.append(np.hstack([means, np.log1p(rows)]).astype(np.float32))
        return cls(tuple(levels), tuple(tables)), np.hstack(blocks)

    def transform(self, features: Array) -> Array:
        pairs = zip(self.levels, self.tables)
        return np.hstack([features, *(table[level.index(features)] for level, table in pairs)])

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = [
            level.feature(name, given)
            for level, table in zip(self.levels, self.tables)
            for name in ["target mean"] * (table.shape[1] - 1) + ["frequency"]
        ]
        return [*given, *made]


def target_columns(truth: Array, weights: Array | None) -> Array:
    """A row for each standardised output, times the weights, and a last one of the weights."""
    truth = truth[:, most_varying(truth, MOST_TARGET_COLUMNS)]
    spread = np.where(truth.std(axis=0) > 0, truth.std(axis=0), 1)
    truth = (truth - np.average(truth, axis=0, weights=weights)) / spread
    return np.vstack([truth.T, np.ones(len(truth))]) * (1 if weights is None else weights)


def held_out_means(columns: Array, index: Array, size: int, inner: Array) -> tuple[Array, Array]:
    """The means of `target_columns` by level, and by row those of the other `inner` folds."""
    cell = inner * size + index
    sums = np.stack([np.bincount(cell, column, INNER_FOLDS * size) for column in columns], axis=-1)
    sums = sums.reshape(INNER_FOLDS, size, -1)
    totals = sums.sum(axis=0)
    return _shrunk_means(totals), _shrunk_means((totals - sums).reshape(-1, len(columns)))[cell]


def _shrunk_means(sums: Array) -> Array:
    return np.asarray(sums[:, :-1] / (sums[:, -1:] + PRIOR_ROWS))


def inner_folds(rows: int, groups: Array | None, seed: int) -> Array:
    """A group's rows share a fold, since they tell of each other's labels."""
    group = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    return np.asarray(np.random.default_rng(seed).permutation(group.max() + 1)[group] % INNER_FOLDS)


@tagged("one_hot")
@dataclass(frozen=True)
class OneHot:
    """One column per level, after the numeric columns as `numeric` makes them."""

    levels: tuple[Levels, ...]
    numeric: Chain
    sparse: bool

    def transform(self, features: Array) -> Matrix:
        rows = len(features)
        blocks = [csr_matrix(self.numeric.transform(features))] if self.sparse else []
        for level in self.levels:
            ones = np.ones(rows, dtype=np.float32), level.index(features), np.arange(rows + 1)
            blocks.append(csr_matrix(ones, shape=(rows, len(level.keys) + 1)))
        joined = hstack(blocks, format="csr")
        return (
            joined
            if self.sparse
            else np.hstack([self.numeric.transform(features), joined.toarray()])
        )

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = [[level.feature("level", given)] * (len(level.keys) + 1) for level in self.levels]
        return [*self.numeric.describe(given), *(feature for each in made for feature in each)]
