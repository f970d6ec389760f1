"""Deferred operations on columns, so that all members' operations of one kind share their nodes.

For a single row a runtime spends its time per node, not per value, and a blend has dozens of fold
models with a dozen steps each. So a step only records a task, and `Program.tensor` runs all ready
tasks of one kernel side by side, as in agenda-based batching (Neubig et al. 2017).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Callable

import numpy as np

from timeboxml.arrays import Array
from timeboxml.export.graph import DOUBLE, Tensor, joined

#: From some tasks, the matrix of all their outputs, in order.
Kernel = Callable[["Program", Sequence["Task"]], Tensor]


@dataclass(frozen=True, eq=False)
class Columns:
    """Some columns of a matrix that is yet to be computed. Choosing and joining them is free."""

    program: Program
    ids: Array

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, positions: Any) -> Columns:
        return Columns(self.program, np.atleast_1d(self.ids[positions]))

    def with_replaced(self, positions: Any, others: Columns) -> Columns:
        ids = self.ids.copy()
        ids[positions] = others.ids
        return Columns(self.program, ids)


def hstack(parts: Sequence[Columns]) -> Columns:
    return Columns(parts[0].program, np.concatenate([part.ids for part in parts]))


@dataclass(frozen=True, eq=False)
class Task:
    #: Tasks run together if they agree in these two.
    kernel: Kernel | None
    group: Hashable
    inputs: tuple[Columns, ...]
    parameters: Any
    outputs: Columns
    parents: frozenset[Task]
    depth: int


class Program:
    def __init__(self, zero: Tensor) -> None:
        """`zero` is a column of zeros, from which a constant takes its number of rows."""
        self.graph = zero.graph
        #: By column id.
        self._makers: list[Task] = []
        #: For a task that has run: the matrix that holds its outputs, its width, and their start.
        self._places: dict[Task, tuple[Tensor, int, int]] = {}
        self._shared: dict[tuple[object, bytes], Columns] = {}
        self.zero = self.given(zero, 1)

    def given(self, matrix: Tensor, width: int) -> Columns:
        columns = self.add(None, (), None, width)
        self._places[self._makers[-1]] = matrix, width, 0
        return columns

    def add(
        self,
        kernel: Kernel | None,
        inputs: Sequence[Columns],
        parameters: Any,
        width: int,
        group: Hashable = None,
    ) -> Columns:
        outputs = Columns(self, len(self._makers) + np.arange(width))
        parents = frozenset(self._makers[at] for each in inputs for at in each.ids.tolist())
        depth = 1 + max((parent.depth for parent in parents), default=0)
        task = Task(kernel, group, tuple(inputs), parameters, outputs, parents, depth)
        self._makers += [task] * width
        return outputs

    def once(self, function: Callable[[Columns], Columns], columns: Columns) -> Columns:
        """For work on the same columns that every member would repeat."""
        key = function, columns.ids.tobytes()
        if key not in self._shared:
            self._shared[key] = function(columns)
        return self._shared[key]

    def tensor(self, columns: Columns) -> Tensor:
        """Add the nodes that these columns need, and no others."""
        groups = defaultdict(list)
        for task in self._needed(columns):
            groups[task.kernel, task.group].append(task)
        while groups:
            ready = {
                key: [task for task in tasks if all(p in self._places for p in task.parents)]
                for key, tasks in groups.items()
            }
            # A kernel whose tasks mostly lie deep waits, since more of them will become ready.
            key = min(filter(ready.get, ready), key=lambda k: fmean(t.depth for t in groups[k]))
            self._run(ready[key])
            groups[key] = [task for task in groups[key] if task not in self._places]
            if not groups[key]:
                del groups[key]
        return self.gathered([columns])

    def gathered(self, parts: Sequence[Columns], dtype: Any = DOUBLE) -> Tensor:
        """Columns that have been computed, side by side."""
        starts: dict[Tensor, int] = {}
        positions, total = [], 0
        for at in hstack(parts).ids.tolist():
            maker = self._makers[at]
            matrix, width, start = self._places[maker]
            if matrix not in starts:
                starts[matrix], total = total, total + width
            positions.append(starts[matrix] + start + at - int(maker.outputs.ids[0]))
        # Where the sources agree in type, only the chosen columns are converted.
        common = next(iter(starts)).dtype if len({m.dtype for m in starts}) == 1 else dtype
        matrix = joined([source.astype(common) for source in starts])
        return (matrix if positions == list(range(total)) else matrix.take(positions, 1)).astype(
            dtype
        )

    def _needed(self, columns: Columns) -> list[Task]:
        found: set[Task] = set()
        waiting = {self._makers[at] for at in columns.ids.tolist()}
        while waiting:
            found |= waiting
            waiting = {parent for task in waiting for parent in task.parents} - found
        return sorted(found - set(self._places), key=lambda task: task.outputs.ids[0])

    def _run(self, tasks: list[Task]) -> None:
        kernel, start = tasks[0].kernel, 0
        if kernel:
            matrix, width = kernel(self, tasks), sum(len(task.outputs) for task in tasks)
            for task in tasks:
                self._places[task] = matrix, width, start
                start += len(task.outputs)


def columnwise(dtype: Any) -> Callable[[Callable[..., Tensor]], Callable[..., Columns]]:
    """Defers a function of matrices and then of parameters, each of which goes with one column.

    It computes in this type. The caller gives `Columns`, and a number or a vector for a parameter.
    """

    def deferred(function: Callable[..., Tensor]) -> Callable[..., Columns]:
        def kernel(program: Program, tasks: Sequence[Task]) -> Tensor:
            inputs = [program.gathered(own, dtype) for own in zip(*(t.inputs for t in tasks))]
            return function(*inputs, *map(np.concatenate, zip(*(t.parameters for t in tasks))))

        def call(*arguments: Any) -> Columns:
            inputs = [each for each in arguments if isinstance(each, Columns)]
            width = len(inputs[0])
            parameters = [np.broadcast_to(each, width) for each in arguments[len(inputs) :]]
            return inputs[0].program.add(kernel, inputs, parameters, width)

        return call

    return deferred


def rowwise(function: Callable[[Tensor], Tensor]) -> Callable[[Columns], Columns]:
    """Defers a function that works along a tensor's last axis, and keeps its shape."""

    def kernel(program: Program, tasks: Sequence[Task]) -> Tensor:
        matrix, width = program.gathered([task.inputs[0] for task in tasks]), len(tasks[0].outputs)
        return function(matrix.reshape(-1, width)).reshape(-1, len(tasks) * width)

    return lambda columns: columns.program.add(kernel, [columns], None, len(columns), len(columns))


def alone(
    columns: Columns, function: Callable[[Tensor], Tensor], width: int, dtype: Any
) -> Columns:
    """Defers a function whose work is large enough to be worth nodes of its own."""

    def kernel(program: Program, tasks: Sequence[Task]) -> Tensor:
        return function(program.gathered([columns], dtype))

    return columns.program.add(kernel, [columns], None, width)
