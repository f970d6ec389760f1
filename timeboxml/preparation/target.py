"""The target as it is given: which rows have one, and then the task and the classes."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.data.target import Target
from timeboxml.data.task import Task, infer_task
from timeboxml.errors import InputError
from timeboxml.preparation.classes import Classes, positive_index
from timeboxml.preparation.request import CLASSIFICATION, Request
from timeboxml.preparation.tasks import FEW_CLASSES, are_classes
from timeboxml.preprocessing.schema.missing_codes import is_code, missing_codes

if TYPE_CHECKING:
    from timeboxml.preparation.labels import WrittenTarget
    from timeboxml.preprocessing.schema.reading import Reading


class GivenTarget:
    """One target. `table` holds the features as given; `reading` is needed if a cell is text."""

    #: As in `SeveralTargets`.
    cells_known: Array | None = None

    def __init__(self, y: Any, request: Request, reading: Reading | None, table: Any) -> None:
        self._request, self.notes = request, list[str]()
        self._written: WrittenTarget | None = None
        #: None if the labels are names.
        self.numbers: Array | None
        if reading and is_written(y, request):
            from timeboxml.preparation.labels import WrittenTarget

            self._written = WrittenTarget(y, request, reading, table)
            self.numbers, self.known = self._written.numbers, self._written.known
        else:
            self.numbers = np.asarray(y)
            self.known = np.isfinite(self.numbers.reshape(len(y), -1).astype(float)).all(axis=1)
        name = repr(request.target_name or "y")
        if not self.known.any():
            raise request.error(f"every value of the target {name} is missing or infinite; mend it")
        if not self.known.all():
            details = "; ".join(self._written.describe_missing() if self._written else [])
            self._note(~self.known, f"no {name}", f" ({details})" if details else "")
        if self.numbers is not None and (codes := self._missing_codes(self.numbers[self.known])):
            coded = is_code(1.0 * self.numbers, codes)
            written = " or ".join(f"{code:.12g}" for code in codes)
            self._note(coded, f"{written} as {name}, which is taken for a missing value")
            self.known = self.known & ~coded

    @property
    def as_numbers(self) -> Array | None:
        """Each row's targets as numbers, by which to tell whether a column predicts."""
        if self.numbers is None:
            return self._written.codes if self._written else None
        return self.numbers.astype(float)

    def _missing_codes(self, values: Array) -> tuple[float, ...]:
        task = self._request.task
        many = task is None and len(np.unique(values[:1000])) > FEW_CLASSES
        numeric = values.ndim == 1 and (task == Task.REGRESSION or many)
        return missing_codes(1.0 * values) if numeric else ()

    def _note(self, rows: Array, what: str, details: str = "") -> None:
        count = "1 row has" if rows.sum() == 1 else f"{rows.sum():,} rows have"
        self.notes.append(
            f"{count} {what}, and {'is' if rows.sum() == 1 else 'are'} left out{details}"
        )

    def at(self, rows: Array, features: Matrix) -> tuple[Target, Classes | None]:
        """Return the target of these rows, whose `features` help to infer the task.

        A regression has no `Classes`, nor has a solution in the challenge's form.
        """
        request, numbers = self._request, None if self.numbers is None else self.numbers[rows]
        task, classes = request.task, None
        if numbers is not None and task is None and numbers.ndim == 1:
            whole = self._written and self._written.is_whole and (numbers % 1 == 0).all()
            inferred = are_classes(features, numbers.astype(int) if whole else numbers)
            task = CLASSIFICATION if inferred else Task.REGRESSION
        if numbers is None or (task == CLASSIFICATION and numbers.ndim == 1):
            labels = self._written.labels(rows) if self._written else np.asarray(numbers)
            labels, indexes, counts = np.unique(labels, return_inverse=True, return_counts=True)
            classes = Classes(labels, self._positive(labels, counts))
            target = classes.target(indexes)
        else:
            solution = numbers.reshape(len(rows), -1).astype(float)
            if task == CLASSIFICATION:
                task, classes = Task.MULTILABEL, Classes(np.arange(solution.shape[1]), None, True)
            task = Task(task) if task else infer_task(solution)
            target = Target.from_solution(solution, task, request.class_count)
        if request.pos_label is not None and target.task is not Task.BINARY:
            raise InputError(
                f"a positive class needs two classes, not {target.width}; give none"
                if classes
                else "a regression has no positive class; give none, or fit a classification"
            )
        return target, classes

    def _positive(self, labels: Array, counts: Array) -> int | None:
        if len(labels) > 2:
            return None
        if self._request.positive_last:
            return len(labels) - 1
        with suppress(InputError):
            if (earlier := self._request.earlier_pos_label) is not None:
                return positive_index(labels, counts, earlier)
        return positive_index(labels, counts, self._request.pos_label)


def is_written(y: Any, request: Request) -> bool:
    """Return whether any target is text that must be read."""
    if request.target_names and np.ndim(y) == 2:
        return any(is_written(column, request) for _, column in y.items())
    return request.labels_are_text or (np.ndim(y) == 1 and np.asarray(y).dtype.kind not in "biuf")
