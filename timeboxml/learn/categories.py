"""Encodings of categories and of pairs of them: by target, by frequency and one-hot.

Saved models refer to these classes and their fields by name: renaming one needs a migration.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_matrix, hstack

from timeboxml.arrays import Array, Matrix
from timeboxml.learn.predictors import Transform

#: Pairs are formed among this many columns, those with the most levels.
PAIRED_COLUMNS = 10
#: A level's mean is pulled towards the overall mean as if by this many rows.
PRIOR_ROWS = 5.0
INNER_FOLDS = 5
#: Many classes would otherwise multiply the columns.
MOST_TARGET_COLUMNS = 6
_KEY_BASE = 2**26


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
        found = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == keys, found, len(self.keys))


def _keys(features: Array, columns: tuple[int, ...]) -> Array:
    keys = np.zeros(len(features), dtype=np.int64)
    for column in columns:
        # Doubled, since a level that the training data lacks has a code ending in .5.
        keys = keys * _KEY_BASE + (2 * np.nan_to_num(features[:, column], nan=-1) + 2).astype(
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


@dataclass(frozen=True)
class TargetEncoding:
    """Appends each level's mean target and its frequency."""

    levels: tuple[Levels, ...]
    tables: tuple[Array, ...]

    @classmethod
    def fit_transform(
        cls, features: Array, truth: Array, levels: list[Levels], seed: int
    ) -> tuple[TargetEncoding, Array]:
        """The fitted rows get means from other rows only, or a learner would read the label."""
        truth = truth[:, np.argsort(-truth.var(axis=0), kind="stable")[:MOST_TARGET_COLUMNS]]
        truth = (truth - truth.mean(axis=0)) / np.maximum(truth.std(axis=0), 1e-12)
        inner = np.random.default_rng(seed).permutation(len(truth)) % INNER_FOLDS
        tables, blocks = [], [features]
        for level in levels:
            index, size = level.index(features), len(level.keys) + 1
            cell = inner * size + index
            sums = np.stack([np.bincount(cell, v, INNER_FOLDS * size) for v in truth.T], axis=-1)
            sums = sums.reshape(INNER_FOLDS, size, -1)
            rows = np.bincount(cell, minlength=INNER_FOLDS * size).reshape(INNER_FOLDS, size, 1)
            all_sums, all_rows = sums.sum(axis=0), rows.sum(axis=0)
            other_rows = all_rows[index] - rows[inner, index]
            means = (all_sums[index] - sums[inner, index]) / (other_rows + PRIOR_ROWS)
            # A fitted row counts itself, so a new row must too.
            blocks.append(np.hstack([means, np.log(all_rows[index])]).astype(np.float32))
            table = np.hstack([all_sums / (all_rows + PRIOR_ROWS), np.log1p(all_rows)])
            tables.append(table.astype(np.float32))
        return cls(tuple(levels), tuple(tables)), np.hstack(blocks)

    def transform(self, features: Array) -> Array:
        pairs = zip(self.levels, self.tables)
        return np.hstack([features, *(table[level.index(features)] for level, table in pairs)])


@dataclass(frozen=True)
class OneHot:
    """One column per level, after the numeric columns as `numeric` makes them."""

    levels: tuple[Levels, ...]
    numeric: Transform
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
