"""Writing labelled rows as a data set in the AutoML format, with its reference data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.data.atomic import replacing, write_text
from timeboxml.data.automl import DEFAULT_BUDGET, Source
from timeboxml.data.info import format_info
from timeboxml.data.task import Task, one_hot
from timeboxml.errors import InputError


@dataclass(frozen=True)
class Labelled:
    name: str
    features: Matrix
    #: Class numbers, real numbers, or for multilabel a 0/1 matrix.
    labels: Array
    task: Task
    metric: str | None = None
    budget: float = DEFAULT_BUDGET
    categorical: Sequence[int] = ()
    chronological: bool = False
    feature_names: Sequence[str] = ()
    label_names: Sequence[str] = ()


def safe_name(text: str) -> str:
    """A name fit for files. Some kits cut a name at its underscore, so there is none."""
    return re.sub(r"[\W_]+", "-", text).strip("-")[:60] or "data"


def write_dataset(data: Labelled, folder: Path, test_share: float, seed: int) -> Source:
    source, hidden = (
        Source(folder / "input" / data.name, data.name),
        Source(folder / "reference", data.name),
    )
    if source.folder.exists() and any(source.folder.iterdir()):
        raise InputError(f"{source.folder} exists already; remove it, or choose another name")
    tested = _test_rows(data, test_share, seed)
    solution = data.labels.reshape(len(tested), -1)
    if data.task is Task.MULTICLASS:
        solution = one_hot(solution, np.unique(solution))
    sparse = not isinstance(data.features, np.ndarray)
    info = {
        "name": data.name,
        "task": data.task.value,
        "metric": data.metric or data.task.default_metric,
        "time_budget": int(data.budget) if data.budget == int(data.budget) else data.budget,
        "feat_type": "Mixed" if data.categorical else "Numerical",
        "feat_num": data.features.shape[1],
        "target_num": solution.shape[1],
        "label_num": {Task.BINARY: 2, Task.REGRESSION: 0}.get(data.task, solution.shape[1]),
        "train_num": int((~tested).sum()),
        "valid_num": 0,
        "test_num": int(tested.sum()),
        "has_categorical": int(bool(data.categorical)),
        "has_missing": int(not sparse and np.isnan(data.features).any()),
        "is_sparse": int(sparse),
        "is_chronological_order": int(data.chronological),
    }
    for place, split, rows in ((source, "train", ~tested), (hidden, "test", tested)):
        place.folder.mkdir(parents=True, exist_ok=True)
        write_text(place.file("public.info"), format_info(info))
        _write_rows(source.file(f"{split}.data"), data.features[np.flatnonzero(rows)])
        _write_rows(place.file(f"{split}.solution"), solution[rows])
    types = [
        "Categorical" if c in data.categorical else "Numerical"
        for c in range(data.features.shape[1])
    ]
    for suffix, names in (
        ("feat.type", types),
        ("feat.name", data.feature_names),
        ("label.name", data.label_names),
    ):
        if len(names):
            write_text(
                source.file(suffix), "".join(" ".join(name.split()) + "\n" for name in names)
            )
    return source


def _test_rows(data: Labelled, share: float, seed: int) -> Array:
    """The latest rows, or every so many after sorting by label, which stratifies any task."""
    rows = len(data.labels)
    order = np.arange(rows)
    if data.chronological:
        tested = order >= rows - round(rows * share)
    else:
        shuffled = np.random.default_rng(seed).permutation(rows)
        place = np.argsort(np.lexsort((shuffled, *data.labels.reshape(rows, -1).T)))
        tested = np.floor((place + 1) * share) > np.floor(place * share)
    if tested.all() or not tested.any():
        raise InputError(
            f"a test share of {share:g} leaves one side of {rows} rows empty; change it"
        )
    return tested


def _number(value: float) -> str:
    return "NaN" if value != value else repr(value).removesuffix(".0")


def _write_rows(path: Path, matrix: Matrix) -> None:
    with replacing(path) as file:
        for row in matrix:
            if isinstance(row, np.ndarray):
                words = [_number(value) for value in row.tolist()]
            else:
                words = [
                    f"{i + 1}:{_number(v)}"
                    for i, v in sorted(zip(row.indices.tolist(), row.data.tolist()))
                ]
            file.write((" ".join(words) + "\n").encode())
