"""Small trees evaluated without branches, after QuickScorer (Lucchese et al. 2015).

A tree's leaves are the bits of a word, from left to right. A split that sends a row right rules
out the leaves on its left, and the row ends in the first leaf that no split rules out. What all
splits on one column rule out depends only on the rank of its value, so it is one row of a table.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from timeboxml.arrays import Array

if TYPE_CHECKING:
    from timeboxml.models.trees import Trees

#: By a word's bits: a de Bruijn sequence, whose product with each single bit has its own top bits.
_SEQUENCES = {8: 0x1D, 16: 0x09AF, 32: 0x077CB531, 64: 0x03F79D71B4CB0A89}
#: Reading so many bytes of masks takes as long as walking down one level of a tree.
LEVEL_BYTES = 50
#: The words of so many bytes, for so many rows, stay in the processor's cache.
_CHUNK_BYTES, _BLOCK_ROWS = 256, 1024


class LeafMasks:
    def __init__(self, trees: Trees) -> None:
        counts, bits = trees.split_counts.astype(np.int64), _word_bits(trees)
        self._word = word = np.dtype(f"u{bits // 8}").type
        self._sequence, self._shift = word(_SEQUENCES[bits]), word(bits - int(math.log2(bits)))
        self._outputs = len(trees.base)
        self._starts = np.append(0, np.cumsum(counts))
        self._owners = np.repeat(np.arange(len(counts)), counts)
        first, on_left, leaf_places = _leaf_places(trees)
        single = word(1) << np.arange(bits, dtype=word)
        self._masks = ~(single[first + on_left] - single[first])
        self._values = np.zeros((len(counts), bits))
        leaf_owners = np.repeat(np.arange(len(counts)), counts + 1)
        self._values[leaf_owners, self._slots(single)[leaf_places]] = trees.values[:, 0]
        self._columns, used = np.unique(trees.columns, return_inverse=True)
        self._missing_goes_right = ~trees.missing_is_low[trees.inputs]
        # The ranks of all columns are numbered through. Each has one more than it has thresholds.
        self._thresholds, self._ranks, self._offsets = [], np.empty(len(first), np.int64), [0]
        for at in range(len(self._columns)):
            own = used[trees.inputs] == at
            thresholds, ranks = np.unique(trees.thresholds[own], return_inverse=True)
            self._thresholds.append(thresholds)
            self._ranks[own] = self._offsets[-1] + ranks
            self._offsets.append(self._offsets[-1] + len(thresholds) + 1)

    @staticmethod
    def pay_for(trees: Trees) -> bool:
        """Whether they hold these trees, and are quicker than walking down each."""
        if trees.values.shape[1] > 1 or (bits := _word_bits(trees)) not in _SEQUENCES:
            return False
        levels = math.log2(1 + trees.split_counts.mean())
        return len(np.unique(trees.columns)) * bits / 8 < LEVEL_BYTES * levels

    def sums(self, features: Array) -> Array:
        """For each row and output, the sum of the leaves that it reaches."""
        ranks, values = [], features.T[self._columns].astype(np.float32, copy=False)
        for at, (thresholds, column) in enumerate(zip(self._thresholds, values)):
            rank = self._offsets[at] + np.searchsorted(thresholds, column)
            ranks.append(np.where(np.isnan(column), self._offsets[-1] + at, rank))
        (count, bits), total = self._values.shape, np.zeros((len(features), self._outputs))
        step = 8 * _CHUNK_BYTES // bits
        for start in range(0, count, step):
            chunk = np.arange(start, min(count, start + step))
            table, lines = self._table(chunk, ranks)
            turns = np.eye(self._outputs)[chunk % self._outputs]
            for at in range(0, len(features), _BLOCK_ROWS):
                rows = slice(at, at + _BLOCK_ROWS)
                left = table.take(lines[0][rows], axis=0)
                for line in lines[1:]:
                    left &= table.take(line[rows], axis=0)
                left = left.view(self._word)[:, : len(chunk)]
                slots = np.add(self._slots(left & -left), chunk * bits, dtype=int, casting="unsafe")
                total[rows] += self._values.take(slots) @ turns
        return total

    def _table(self, chunk: Array, ranks: list[Array]) -> tuple[Array, list[Array]]:
        """The leaves that remain after each column's first so many splits, and each row's lines.

        It is made anew for each call, since the tables take many times the room of the trees.
        """
        splits = np.arange(self._starts[chunk[0]], self._starts[chunk[-1] + 1])
        splits = splits[np.argsort(self._ranks[splits])]
        # By column, a line without a split and one for each split. Those of missing values follow.
        columns = np.repeat(np.arange(len(ranks)), np.diff(self._offsets))
        below = np.bincount(self._ranks[splits] + 1, minlength=len(columns))
        ranked = len(splits) + len(ranks)
        line_of_rank = np.append(np.cumsum(below) + columns, ranked + np.arange(len(ranks)))
        table = np.full((ranked + len(ranks), _CHUNK_BYTES // 8), ~np.uint64(0))
        places = np.arange(len(splits)) + columns[self._ranks[splits]] + 1
        table.view(self._word)[places, self._owners[splits] - chunk[0]] = self._masks[splits]
        goes_right = np.zeros(len(table), dtype=bool)
        goes_right[places] = self._missing_goes_right[splits]
        starts = line_of_rank[self._offsets]
        lines: list[Array] = []
        for at, (rank, own) in enumerate(zip(ranks, map(slice, starts, starts[1:]))):
            if own.stop > own.start + 1 or not lines:
                table[ranked + at] = np.bitwise_and.reduce(table[own][goes_right[own]], axis=0)
                np.bitwise_and.accumulate(table[own], axis=0, out=table[own])
                lines.append(line_of_rank.take(rank))
        return table, lines

    def _slots(self, single_bits: Array) -> Array:
        return np.asarray(single_bits * self._sequence >> self._shift)


def _word_bits(trees: Trees) -> int:
    return max(8, 1 << int(trees.split_counts.max()).bit_length())


def _leaf_places(trees: Trees) -> tuple[Array, Array, Array]:
    """By split, the place of its first leaf and the leaves on its left; by leaf, its place."""
    counts = trees.split_counts.astype(np.int64)
    starts = np.cumsum(counts) - counts
    roots = 2 * starts + np.arange(len(counts))
    root = np.repeat(roots, counts)
    nodes = root + np.arange(counts.sum()) - np.repeat(starts, counts)
    left, right = root + trees.left.astype(np.int64), root + trees.right.astype(np.int64)
    leaves = np.ones(2 * len(nodes) + len(counts), np.int64)
    first = np.zeros_like(leaves)
    # A child's number is above its parent's.
    by_number = [starts[counts > number] + number for number in range(counts.max())]
    for splits in reversed(by_number):
        leaves[nodes[splits]] = leaves[left[splits]] + leaves[right[splits]]
    for splits in by_number:
        first[left[splits]] = first[nodes[splits]]
        first[right[splits]] = first[nodes[splits]] + leaves[left[splits]]
    return first[nodes], leaves[left], np.delete(first, nodes)
