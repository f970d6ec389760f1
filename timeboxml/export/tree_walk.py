"""Thousands of small trees, walked side by side a level at a time.

The runtime's own node takes one tree after the other, and for a single row waits at each split for
the memory and a mispredicted branch. Here a level of all trees is a few look-ups with no branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.export.batching import Columns, Program, Task
from timeboxml.export.graph import BOOL, INTEGER, SINGLE, Tensor, joined

#: So many trees of one output and of like depths are summed first.
_BUNDLE = 32
#: Trees that have reached their leaves are set aside once they are so many.
_LEAST_DONE = 192
_INDEX = np.dtype(np.int32)


@dataclass(frozen=True)
class Walk:
    """The roots come first, then a leaf of zero, and then each split's children as a pair."""

    #: The ids of the columns that it reads, and whether a missing value is low in each.
    columns: Array
    missing_is_low: Array
    #: By node. A leaf's threshold is NaN, and its right child is itself.
    inputs: Array
    thresholds: Array
    right: Array
    values: Array
    #: By tree.
    depths: Array
    outputs: Array
    base: Array

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> Walk:
        models = [task.parameters for task in tasks]
        keys = [(2 * t.inputs[0].ids + m.missing_is_low)[m.inputs] for t, m in zip(tasks, models)]
        used, inputs = np.unique(np.concatenate(keys), return_inverse=True)

        def of_all(name: str, dtype: type = np.int64) -> Array:
            return np.concatenate([getattr(model, name).astype(dtype).ravel() for model in models])

        counts = of_all("split_counts")
        trees, first = np.arange(len(counts)), np.cumsum(counts) - counts
        children = np.column_stack([of_all("left"), of_all("right")]).ravel()
        tree = np.r_[trees, 0, np.repeat(trees, 2 * counts)]
        node = np.r_[np.zeros(len(trees), int), counts[0], children]
        is_split = node < counts[tree]
        split = np.where(is_split, first[tree] + node, 0)
        leaf = np.where(is_split, 0, first[tree] + tree + node - counts[tree])
        right = np.where(is_split, len(trees) + 2 + 2 * split, np.arange(len(node)))
        values = of_all("values", np.float32)[leaf]
        values[is_split] = values[len(trees)] = 0
        depths, reached = np.zeros(len(trees), int), trees
        while len(reached := reached[is_split[reached]]):
            depths[np.unique(tree[reached])] += 1
            reached = np.r_[right[reached] - 1, right[reached]]
        starts = np.cumsum([0, *(len(model.base) for model in models)])
        turns = [np.arange(len(model.split_counts)) % len(model.base) for model in models]
        return cls(
            *(used // 2, used % 2 == 1, inputs[split]),
            np.where(is_split, of_all("thresholds", np.float32)[split], np.nan),
            *(right, values, depths),
            np.concatenate([start + own for start, own in zip(starts, turns)]),
            of_all("base", float),
        )

    def sums(self, program: Program) -> Tensor:
        x = program.gathered([Columns(program, self.columns)], SINGLE)
        x = x.replaced(x.is_nan() & x.graph.constant(self.missing_is_low, BOOL), -np.inf)
        roots, outputs = self._bundles()
        depths = self.depths[roots[:, 0]]
        inputs, right = (x.graph.constant(own, _INDEX) for own in (self.inputs, self.right))
        thresholds, values = x.like(self.thresholds), x.like(self.values)
        width, done = roots.size, list[Tensor]()
        node = (program.gathered([program.zero], _INDEX) + roots.ravel()).reshape(-1)
        for level in range(depths[0]):
            if (deeper := _BUNDLE * int((depths > level).sum())) <= width - _LEAST_DONE:
                parts = node.reshape(-1, width), x.graph.constant([deeper, width - deeper], INTEGER)
                walking, arrived = x.graph.node("Split", parts, [_INDEX] * 2, axis=1)
                node, width, done = walking.reshape(-1), deeper, [arrived, *done]
            read = x.elements(inputs.elements(node).reshape(-1, width), 1).reshape(-1)
            node = right.elements(node) - (thresholds.elements(node) >= read).astype(_INDEX)
        leaves = values.elements(joined([node.reshape(-1, width), *done]).reshape(-1))
        bundles = leaves.reshape(-1, len(roots), _BUNDLE).sum(2, keepdims=False)
        return bundles.op("Gemm", outputs[:, None] == np.arange(len(self.base)), self.base)

    def _bundles(self) -> tuple[Array, Array]:
        """Rows of roots, the deepest first and padded with the leaf of zero, and their outputs."""
        order, rows, outputs = np.argsort(-self.depths, kind="stable"), [], []
        for output in np.unique(self.outputs):
            own = order[self.outputs[order] == output]
            rows.append(np.r_[own, np.full(-len(own) % _BUNDLE, len(order))].reshape(-1, _BUNDLE))
            outputs += [output] * len(rows[-1])
        roots = np.vstack(rows)
        deepest = np.argsort(-self.depths[roots[:, 0]], kind="stable")
        return roots[deepest], np.array(outputs)[deepest]
