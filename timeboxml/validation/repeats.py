"""Rows that repeat others. Across a split they would reward a model for its memory."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from timeboxml.arrays import Array, Matrix

#: With fewer groups there would be too little left to split.
FEWEST_GROUPS = 20
_BLOCK_COLUMNS, _PROBED_CELLS = 16, 2_000_000


def with_repeats_grouped(features: Matrix, groups: Array | None) -> Array | None:
    """`groups`, joined so that equal rows share one.

    Columns of a few values each repeat rows by chance. New rows will then repeat them too, and to
    hold them out would hide from the model what it is meant to learn.
    """
    same, rows = _numbered(features), features.shape[0]
    if same.max() + 1 == rows or _repeat_by_chance(features, same):
        return groups
    if groups is not None:
        ends = (same, rows + np.unique(groups, return_inverse=True)[1])
        links = coo_matrix((np.ones(rows), ends), (2 * rows, 2 * rows))
        same = connected_components(links, directed=False)[1][same]
    return same if len(pd.unique(same)) >= FEWEST_GROUPS else groups


def _numbered(features: Matrix) -> Array:
    """Equal rows get equal numbers, from 0 up."""
    if not isinstance(features, np.ndarray):
        cells = _hashed(_hashed(features.data) + features.indices.astype(np.uint64))
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])
        return np.asarray(pd.factorize(np.diff(sums[features.indptr]))[0])
    keys, alike = np.zeros(len(features), np.uint64), np.arange(len(features))
    # Most rows are told apart by their first columns, so the others are seldom read.
    for start in range(0, features.shape[1], _BLOCK_COLUMNS):
        own = keys[alike]
        for column in features[alike, start : start + _BLOCK_COLUMNS].T:
            own = _hashed(own + _hashed(column + 0.0) + np.uint64(1))
        keys[alike] = own
        alike = alike[pd.Series(own).duplicated(keep=False).to_numpy()]
        if not len(alike):
            break
    return np.asarray(pd.factorize(keys)[0])


def _hashed(values: Array) -> Array:
    return np.asarray(pd.util.hash_array(np.ascontiguousarray(values)))


def _repeat_by_chance(features: Matrix, same: Array) -> bool:
    """Whether half as many rows repeat when each column is shuffled by itself."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(same))[: max(200, _PROBED_CELLS // features.shape[1])]
    sample = features[rows]
    if not isinstance(sample, np.ndarray):
        sample = sample[:, np.union1d(sample.indices, [0])[: _PROBED_CELLS // len(rows)]].toarray()
    by_chance = len(rows) - 1 - _numbered(random.permuted(sample, axis=0)).max()
    return bool(2 * by_chance > len(rows) - len(pd.unique(same[rows])))
