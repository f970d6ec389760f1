"""What the user says about a table, whichever entry point they use."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timeboxml.data.task import Task
from timeboxml.errors import InputError

#: A task that leaves the number of classes to the labels.
CLASSIFICATION = "classification"
DEFAULT_METRICS = {
    Task.BINARY: "roc_auc",
    Task.MULTICLASS: "neg_log_loss",
    Task.MULTILABEL: "auc_metric",
    Task.REGRESSION: "r2",
}


@dataclass(frozen=True)
class Request:
    #: "classification", "regression", or None to infer it. With one of the challenge's other
    #: tasks, `y` is a solution in the challenge's form, of `class_count` classes if that is known.
    task: str | None = None
    class_count: int = 0
    metric: Any = None
    default_metrics: Mapping[Task, str] = field(default_factory=lambda: DEFAULT_METRICS)
    pos_label: Any = None
    #: Whether the later of two sorted labels is the positive one, as in the challenge's format.
    positive_last: bool = False
    target_name: str | None = None
    #: If there are several numeric targets, of which `y` is then a frame.
    target_names: tuple[Any, ...] = ()
    target_type: str | None = None
    column_types: Mapping[Any, str] = field(default_factory=dict)
    #: Of an array: the columns whose numbers are names.
    categorical: tuple[int, ...] = ()
    #: The column that orders the rows, whether they are in order as given, or None to detect it.
    time_order: bool | str | None = None
    #: The column or the two that name each row's series, False for none, or None to infer them.
    series: Any = None
    #: How far ahead the model will predict: in days, or in the unit of a numeric time column.
    horizon: Any = None
    #: A sentence encoder's Hugging Face name, or its folder.
    text_model: str | None = None
    #: The threads that it may run on.
    cores: int = 1
    sample_weight: Any = None
    groups: Any = None
    #: A number of folds, a scikit-learn splitter, or pairs of the rows to fit and to score.
    cv: Any = None
    #: By column: 1 if the prediction must never fall as it rises, -1 if never rise.
    monotone: Any = None
    seed: int = 0
    #: When encoding must end, on the clock of `runtime.clock`.
    deadline: float = math.inf
    #: For a data set that will be published: all its digits, and also its ids and empty columns.
    exact: bool = False
    keep_all: bool = False
    #: As release 0.2.0 did, whose checkpoint is resumed: no parts of strings, no inferred series.
    plain: bool = False
    #: The file that the table came from. Messages then name it, and flags instead of parameters.
    path: Path | None = None

    def error(self, problem: str) -> InputError:
        return InputError(self.located(problem))

    def located(self, message: str) -> str:
        return f"{self.path}: {message}" if self.path else message
