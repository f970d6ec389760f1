"""The form of `Entry`'s answer where no info says: labels as they were taught, or probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.task import Task
from timeboxml.preparation.prepare import Prepared
from timeboxml.preparation.request import CLASSIFICATION
from timeboxml.preparation.tasks import ROWS_PER_FEW
from timeboxml.tags import tagged


@tagged("labels")
@dataclass(frozen=True)
class Labels:
    """Turns probabilities into the labels that were taught."""

    #: In the order of the probabilities. Several target columns have just two, for no and yes.
    values: tuple[Any, ...]
    columns: int = 1
    #: Whether one of several columns is chosen, instead of each being decided by itself.
    exclusive: bool = True

    def choose(self, probabilities: Array) -> Array:
        if self.exclusive and probabilities.shape[1] > 1:
            chosen: Array = probabilities.argmax(axis=1)[:, None]
            if self.columns > 1:
                chosen = chosen == np.arange(self.columns)
        else:
            chosen = probabilities >= 0.5
        return np.asarray(np.array(self.values)[chosen.clip(0, len(self.values) - 1).astype(int)])


def implied_form(y: Array, output: str) -> tuple[str | None, bool]:
    """The task, if the form of `y` or the `output` implies one, and whether classes are labels."""
    if output == "labels":
        repeats = y.dtype.kind in "fiu" and len(y) >= ROWS_PER_FEW * len(np.unique(y))
        return CLASSIFICATION if repeats and y.size == len(y) else None, True
    # ChaLearn's kits give a binary task in this form, and score its probabilities.
    kinds = "biuf" if output == "probabilities" else "f"
    if y.ndim == 1 and y.dtype.kind in kinds and set(np.unique(y)) - {1} in (set(), {0}, {-1}):
        return Task.BINARY, False
    return None, output == "auto" and y.size == len(y)


def taught_labels(y: Array, prepared: Prepared) -> Labels | None:
    if prepared.classes:
        return Labels(tuple(prepared.classes.labels.tolist()))
    if prepared.problem.target.is_regression:
        return None
    exclusive = prepared.problem.target.task is Task.MULTICLASS
    return Labels(tuple(np.unique(y)[[0, -1]].tolist()), y.shape[1], exclusive)
