"""Hashes of encoded rows. Saved models hold sums of them, so the hashes must never change."""

from __future__ import annotations

import numpy as np

from timeboxml.arrays import Array, Matrix

#: Few rows are hashed in wider blocks, and many rows in slices, of about so many cells.
HASHED_CELLS = 2**16


def dense_row_hashes(block: Array, first_column: int = 0) -> Array:
    """Return the sum of each row's hashes of its values and their columns' positions."""
    columns = np.arange(first_column, first_column + block.shape[1], dtype=np.uint64)
    slices = np.array_split(block, 1 + block.size // HASHED_CELLS)
    return np.concatenate([mixed(_hashed(rows) + columns).sum(axis=1) for rows in slices])


def sparse_row_hashes(features: Matrix) -> Array:
    """Return the same sum over the stored values of each row of a CSR matrix."""
    cells = mixed(_hashed(features.data) + features.indices.astype(np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])
    return np.asarray(np.diff(sums[features.indptr]))


def _hashed(values: Array) -> Array:
    """Return a hash of each value. Zero is added so that -0.0 and 0.0 get the same."""
    return mixed((values.astype(float) + 0.0).view(np.uint64))


def mixed(bits: Array) -> Array:
    """Apply the finaliser of SplitMix64. pandas has one, but takes long to import."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))
