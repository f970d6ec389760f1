"""The reference rows that explanations are measured against. None is a row of the table."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from timeboxml.arrays import Array, Matrix
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.validation.problem import Problem

#: Larger groups would draw every reference row to the table's centre.
GROUP_ROWS = 10
_COUNTED_ROWS = 20_000


def reference_rows(problem: Problem, rows: Array, count: int) -> Matrix:
    """Summaries of up to `count` groups of neighbours in `rows`, spread evenly over them."""
    parts = np.array_split(rows, max(1, min(count, len(rows) // GROUP_ROWS)))
    groups = [part[max(0, len(part) - GROUP_ROWS) // 2 :][:GROUP_ROWS] for part in parts]
    if problem.is_sparse:
        return sparse.vstack([_sparse_mean(problem.features[group]) for group in groups], "csr")
    reference = np.array([_mean(problem.features[group]) for group in groups])
    for block in problem.strings:
        # Tokens have no mean, so a reference row has no words.
        for tokens in block.parts(reference)[1:]:
            tokens[:] = 0
    random = np.random.default_rng(problem.seed)
    for at in problem.categorical:
        # Codes have no mean. Each column draws by itself, among levels that many rows have.
        column = problem.features[:: 1 + problem.rows // _COUNTED_ROWS, at]
        levels, sizes = np.unique(column, return_counts=True)
        drawn = problem.features[[random.choice(group) for group in groups], at]
        shared = np.isin(drawn, levels[sizes >= FEWEST_SHARING]) | np.isnan(drawn)
        reference[:, at] = np.where(shared, drawn, -1)
    return reference.astype(problem.features.dtype)


def _mean(rows: Array) -> Array:
    """Missing where too few rows have a value, and 0 where too few have another."""
    known = np.isfinite(rows)
    values, counts = np.where(known, rows, 0).astype(float), known.sum(axis=0)
    means = (values / np.maximum(counts, 1)).sum(axis=0)
    means[np.count_nonzero(values, axis=0) < FEWEST_SHARING] = 0
    return np.asarray(np.where(counts < FEWEST_SHARING, np.nan, means))


def _sparse_mean(rows: Matrix) -> Matrix:
    known = np.isfinite(rows.data) & (rows.data != 0)
    used, which, counts = np.unique(rows.indices[known], return_inverse=True, return_counts=True)
    means = np.bincount(which, rows.data[known] / rows.shape[0]).astype(rows.dtype)
    kept = counts >= FEWEST_SHARING
    return sparse.csr_matrix((means[kept], used[kept], [0, kept.sum()]), (1, rows.shape[1]))
