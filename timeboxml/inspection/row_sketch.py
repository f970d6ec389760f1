"""A count sketch of the training rows, which tells what share of another table they make up.

Each row adds +1 or -1, by its hash, to a few counters, and about twenty rows share a counter. The
sketch of another table correlates with it as far as their rows overlap. Unlike a Bloom filter, it
gives only a weak hint whether any one row was fitted, and the target has no part in it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.row_hashes import dense_row_hashes, mixed, sparse_row_hashes
from timeboxml.tags import tagged
from timeboxml.validation.table import Table, TableLike

#: The most columns that are hashed, and the most rows and cells. A larger table is sampled.
SKETCHED_COLUMNS, SKETCHED_ROWS, SKETCHED_CELLS = 32, 60_000, 2_000_000
#: Each row goes into so many counters. There is one counter for every `FEWEST_SHARING` rows.
COUNTERS_PER_ROW = 4
FEWEST_COUNTERS = 8
#: How often chance alone may find training rows in a table, and the least share that matters.
FALSE_OVERLAPS, LEAST_NOTABLE_SHARE = 1e-3, 0.05


@tagged("row_sketch")
@dataclass(frozen=True)
class RowSketch:
    #: The columns of a dense matrix that are hashed.
    places: Array
    counters: Array
    #: The number of rows that were sampled, and their share of the training rows.
    rows: int
    sampled_share: float
    #: How many different rows occur once in the sample, and twice. Only the former are sketched.
    singles: int
    pairs: int

    @classmethod
    def of(cls, table: TableLike, places: Array, room: float, seed: int) -> RowSketch | None:
        """Return a sketch of at most `room` bytes, or None if too few rows are unique."""
        count, places = table.shape[0], places[:SKETCHED_COLUMNS]
        parts = Table.of(table)
        cells = parts.size / count
        if isinstance(parts.values, np.ndarray):
            cells -= parts.shape[1] - len(places)
        size = int(min(count, SKETCHED_ROWS, SKETCHED_CELLS / max(1, cells), FEWEST_SHARING * room))
        rows = np.sort(np.random.default_rng(seed).choice(count, size, replace=False))
        hashes, repeats = np.unique(_hashes(parts, places, rows), return_counts=True)
        singles = hashes[repeats == 1]
        if (width := len(singles) // FEWEST_SHARING) < FEWEST_COUNTERS:
            return None
        counters, sharing = _counters(singles, width)
        counters = np.where(sharing < FEWEST_SHARING, 0, counters).clip(-127, 127).astype(np.int8)
        return cls(places, counters, size, size / count, len(singles), int(np.sum(repeats == 2)))

    def hashes(self, table: TableLike) -> Array:
        """Return a hash of each new row, for `share_of`."""
        return _hashes(Table.of(table), self.places, np.arange(table.shape[0]))

    def share_of(self, hashes: Array) -> float | None:
        """Return the share of these rows that were fitted, unless chance may explain it.

        Where rows repeat, new rows equal some training rows too. Good and Turing's estimate says
        how many, from the rows that occur twice.
        """
        from scipy.special import stdtrit

        count, width = len(hashes), len(self.counters)
        then, now = self.counters.astype(float), _counters(distinct := np.unique(hashes), width)[0]
        by_chance = 2 * self.pairs / self.rows
        if_fitted = self.sampled_share * (self.singles / self.rows - by_chance)
        if if_fitted <= 0 or not now.any() or not then.any():
            return None
        # A row of both tables is in both sketches. The smaller table's is regressed on the other.
        smaller, larger = (now, then) if len(distinct) < self.singles else (then, now)
        slope = (smaller @ larger) / (smaller @ smaller)
        variance = np.sum((larger - slope * smaller) ** 2) / (width - 1) / (smaller @ smaller)
        scale = min(len(distinct), self.singles) / count
        noise = math.sqrt(variance * scale**2 + by_chance * (1 / count + 2 / self.rows))
        excess = slope * scale - by_chance
        is_sure = excess > stdtrit(width - 1, 1 - FALSE_OVERLAPS) * noise
        share = min(1.0, float(excess / if_fitted))
        return share if is_sure and share >= LEAST_NOTABLE_SHARE else None


def _hashes(table: Table, places: Array, rows: Array) -> Array:
    if not isinstance(table.values, np.ndarray):
        part = table.values[rows]
        part.data = _comparable(part.data)
        part.eliminate_zeros()
        return sparse_row_hashes(part)
    values = _comparable(table.values[np.ix_(rows, places)])
    return dense_row_hashes(np.column_stack([values, *(t[rows].hashes() for t in table.strings)]))


def _comparable(values: Array) -> Array:
    """Return the values in single precision, as a large table is fitted, with one kind of NaN."""
    with np.errstate(over="ignore"):
        return np.asarray(np.where(np.isfinite(values), values, np.inf), dtype=np.float32)


def _counters(hashes: Array, width: int) -> tuple[Array, Array]:
    """Return each counter's sum, and the number of rows that went into it."""
    bits = mixed(hashes[:, None] + np.arange(COUNTERS_PER_ROW, dtype=np.uint64)).ravel()
    at = ((bits >> np.uint64(1)) % np.uint64(width)).astype(int)
    signs = 1.0 - 2.0 * (bits & np.uint64(1))
    return np.bincount(at, signs, width), np.bincount(at, minlength=width)
