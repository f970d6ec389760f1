"""Duplicate rows. Across a split they would reward a model for its memory."""

from __future__ import annotations

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.row_hashes import HASHED_CELLS, dense_row_hashes, sparse_row_hashes

#: With fewer distinct rows, duplicates are not grouped, since too little would be left to split.
FEWEST_DISTINCT_ROWS = 20
_FIRST_COLUMNS, _HASHED_COLUMNS, _SHUFFLED_CELLS = 3, 16, 2_000_000


def with_duplicates_grouped(features: Matrix, groups: Array | None) -> Array | None:
    """Return the groups, joined so that equal rows share one.

    Columns of a few values each repeat rows by chance. New rows will then repeat them too, and to
    hold them out would hide from the model what it is meant to learn.
    """
    same, rows = _numbered(features), features.shape[0]
    if same.max() + 1 == rows or _repeat_by_chance(features, same):
        return groups
    if groups is not None:
        from scipy.sparse import coo_matrix
        from scipy.sparse.csgraph import connected_components

        ends = (same, rows + np.unique(groups, return_inverse=True)[1])
        links = coo_matrix((np.ones(rows), ends), (2 * rows, 2 * rows))
        same = connected_components(links, directed=False)[1][same]
    return same if len(np.unique(same)) >= FEWEST_DISTINCT_ROWS else groups


def _numbered(features: Matrix) -> Array:
    """Return a number from 0 up for each row, which equal rows share."""
    if not isinstance(features, np.ndarray):
        return _by_first_row(sparse_row_hashes(features))
    keys, alike = np.zeros(len(features), np.uint64), np.arange(len(features))
    # Most rows are told apart by their first columns, so the others are seldom read.
    start, stop = 0, _FIRST_COLUMNS
    while len(alike) and start < features.shape[1]:
        own = keys[alike] + dense_row_hashes(features[alike, start:stop], start)
        keys[alike] = own
        _, which, counts = np.unique(own, return_inverse=True, return_counts=True)
        alike = alike[counts[which] > 1]
        start, stop = stop, stop + max(_HASHED_COLUMNS, HASHED_CELLS // max(len(alike), 1))
    return _by_first_row(keys) if len(alike) else np.arange(len(keys))


def _by_first_row(keys: Array) -> Array:
    """Number the keys in the order of their first rows, so that no fold depends on the hash."""
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[which])


def _repeat_by_chance(features: Matrix, same: Array) -> bool:
    """Return whether at least half as many rows repeat when each column is shuffled by itself."""
    random = np.random.default_rng(0)
    row_cells = max(1, features.size // len(same))
    rows = random.permutation(len(same))[: max(200, _SHUFFLED_CELLS // row_cells)]
    if isinstance(features, np.ndarray):
        shuffled = random.permuted(features[rows], axis=0)
    else:
        shuffled = features[rows].tocsc()
        # The rows are in a random order, so rolling each column by its own step shuffles it.
        column = np.repeat(np.arange(shuffled.shape[1]), np.diff(shuffled.indptr))
        turn = random.integers(len(rows), size=shuffled.shape[1])[column]
        shuffled.indices = ((shuffled.indices + turn) % len(rows)).astype(shuffled.indices.dtype)
        shuffled = shuffled.tocsr()
    by_chance = len(rows) - 1 - _numbered(shuffled).max()
    return bool(2 * by_chance > len(rows) - len(np.unique(same[rows])))
