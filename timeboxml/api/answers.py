"""What `y` asks for when no info says so: the task, and whether the answer is a label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task, infer_task
from timeboxml.errors import InputError
from timeboxml.tags import tagged

#: Up to so many different whole numbers are classes, as the ten digits are.
FEW_CLASSES = 10
#: Fewer rows per value than this make a quantity: of a few values, and of more.
ROWS_PER_FEW, ROWS_PER_MANY = 2, 4
#: Class numbers may skip a few, and the rarest of evenly filled classes has this share of the mean.
NUMBERING_SLACK, EVEN_SHARE = 1.25, 0.25
#: A straight line explains about 1 / (K - 1) of what K unordered classes do, and nearly all of
#: what a quantity does.
ORDERED_SHARE = 0.5
SAMPLE_ROWS, SAMPLE_COLUMNS = 2000, 500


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
            chosen = probabilities.argmax(axis=1)[:, None]
            if self.columns > 1:
                chosen = chosen == np.arange(self.columns)
        else:
            chosen = probabilities >= 0.5
        return np.asarray(np.array(self.values)[chosen.clip(0, len(self.values) - 1).astype(int)])


def read_target(features: Matrix, y: Array, output: str) -> tuple[Array, Task, Labels | None]:
    """The solution as numbers, its task, and the labels if they are to be the answer."""
    import pandas as pd  # Slow to import, and a fit that is told its task never comes here.

    table = y.reshape(len(y), -1)
    if pd.isna(table).any():
        raise InputError("a label is missing or infinite; drop those rows")
    if table.dtype == object:
        table = np.array(table.tolist())
    values, numbers, counts = np.unique(table, return_inverse=True, return_counts=True)
    if table.shape[1] > 1:
        task = infer_task(table.astype(float))
        labels = Labels(tuple(values[[0, -1]].tolist()), table.shape[1], task is Task.MULTICLASS)
        return table.astype(float), task, labels if output == "labels" else None
    numbers = numbers.reshape(-1, 1)
    if not _are_classes(features, values, numbers[:, 0], counts, insisted=output == "labels"):
        return table.astype(float), Task.REGRESSION, None
    # ChaLearn's kits give a binary task in this form, and score its probabilities.
    signs = y.ndim == 1 and y.dtype.kind == "f" and set(values) - {1} in (set(), {0}, {-1})
    as_labels = output == "labels" or (output == "auto" and not signs)
    task = Task.BINARY if len(values) <= 2 else Task.MULTICLASS
    solution = table if signs else numbers
    return solution.astype(float), task, Labels(tuple(values.tolist())) if as_labels else None


def _are_classes(
    features: Matrix, values: Array, numbers: Array, counts: Array, insisted: bool
) -> bool:
    if values.dtype.kind not in "iuf":
        return True
    if not np.isfinite(values).all():
        raise InputError("a label is missing or infinite; drop those rows")
    whole = bool((values == values.round()).all())
    if whole and len(values) <= 2:
        return True
    if insisted or (whole and len(values) <= FEW_CLASSES):
        return bool(counts.mean() >= ROWS_PER_FEW)
    if not whole or counts.mean() < ROWS_PER_MANY:
        return False
    numbered = values[0] in (0, 1) and values[-1] <= NUMBERING_SLACK * len(values)
    even = counts.min() >= EVEN_SHARE * counts.mean()
    if _follows_order(features, numbers):
        return bool(numbered and even and values.dtype.kind != "f")
    return bool(numbered or even)


def _follows_order(features: Matrix, numbers: Array) -> bool:
    """Whether the features' means rise or fall with the value, as they would with a quantity."""
    import pandas as pd

    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(numbers))[:SAMPLE_ROWS])
    sample = features[rows][:, np.sort(random.permutation(features.shape[1])[:SAMPLE_COLUMNS])]
    dense = sample if isinstance(sample, np.ndarray) else sample.toarray()
    ranks = pd.DataFrame(dense).rank()  # So that no outlier or unit decides.
    ranks = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0)
    groups = ranks.groupby(numbers[rows])
    by_chance = (groups.ngroups - 1) / len(rows) * (ranks**2).mean().sum()
    by_class = (groups.transform("mean") ** 2).mean().sum() - by_chance
    position = numbers[rows] - numbers[rows].mean()
    by_line = ((position @ ranks.to_numpy() / len(rows)) ** 2).sum() / max(position.var(), 1e-12)
    return bool(by_line >= ORDERED_SHARE * by_class)
