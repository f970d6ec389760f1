"""A table's target column: a quantity, or classes that keep the spelling that they have."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed
from timeboxml.data.task import ROWS_PER_CLASS
from timeboxml.preprocessing.schema.categories import Boolean, Category, truth_of, typed_key
from timeboxml.preprocessing.schema.cells import Cells, is_missing, text_of
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.numbers import Number, number_strays
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.typer import kind_of

#: Whole numbers with more distinct values than this are a quantity, not classes.
MOST_NUMBERED_CLASSES = 20
MOST_CLASSES = 1000
#: Among names these may be one too: North America, or not applicable.
_NAMELIKE_GAPS = ("na", "n/a")


@dataclass(frozen=True)
class Labels:
    #: Which of the table's rows have one.
    known: Array
    values: Array
    regression: bool

    @property
    def task_text(self) -> str:
        if self.regression:
            return "regression"
        classes = len(pd.unique(self.values))
        return "binary classification" if classes == 2 else f"classification with {classes} classes"


def read_labels(
    cells: Cells, reading: Reading, task: str | None, kind: type[Column] | None = None
) -> Labels:
    """`task` and `kind` are the user's word, where there is one."""
    problem = f"the target {cells.name!r}"
    numeric = bool(cells.sample) and number_strays(cells) is not None
    if task == "regression" and not numeric and kind is not Number:
        raise reading.error(
            f"{problem} does not hold numbers; mend it, or give --task classification"
        )
    kind = Number if task == "regression" else kind or kind_of(cells)
    if kind is Category and numeric and not task and _are_padded_amounts(cells):
        kind = Number
    if kind is Number:
        Number().observe(cells, reading)
        numbers = Number.fit(cells, reading, None).encode(cells, reading)[:, 0]
        known = np.isfinite(numbers)
        regression = task == "regression" if task else _is_quantity(numbers[known])
    else:
        numbers, regression = np.empty(0), False
        known = cells.convert(lambda value: _is_label(value, kind is Boolean))[0] == 1
    _report_gaps(cells, known, reading)
    labelled = cells if known.all() else cells.take(np.flatnonzero(known))
    values = numbers[known] if regression else _classes(labelled, kind is Boolean, reading)
    distinct, rows = len(pd.unique(values)), len(values)
    if distinct < 2:
        raise reading.error(f"{problem} has fewer than two different values; choose another column")
    if not regression and distinct > min(MOST_CLASSES, max(MOST_NUMBERED_CLASSES, rows / 2)):
        cause = f"has {distinct:,} classes in {rows:,} rows"
        raise reading.error(f"{problem} {cause}; choose another column or task")
    return Labels(known, values, regression)


def _are_padded_amounts(cells: Cells) -> bool:
    """Too many to be codes of classes, and not declared to be."""
    declared = isinstance(cells.column.dtype, pd.CategoricalDtype)
    return not declared and len(cells.distinct[1]) > max(MOST_NUMBERED_CLASSES, len(cells) / 2)


def _is_label(value: object, boolean: bool) -> bool:
    return not is_missing(value) or (not boolean and text_of(value).lower() in _NAMELIKE_GAPS)


def _is_quantity(numbers: Array) -> bool:
    distinct = pd.unique(numbers)
    few = len(distinct) <= min(MOST_NUMBERED_CLASSES, max(3, len(numbers) / ROWS_PER_CLASS))
    return len(distinct) > 2 and not (few and (distinct % 1 == 0).all())


def _report_gaps(cells: Cells, known: Array, reading: Reading) -> None:
    if known.all():
        return
    gaps = cells.take(np.flatnonzero(~known))
    spelt = [text for text in map(text_of, gaps.distinct[1]) if text]
    details = [f"written {listed(spelt)}"] * bool(spelt)
    details += [f"first: line {gaps.column.index[0]}"] * bool(gaps.column.index[0])
    count = "1 row has" if len(gaps) == 1 else f"{len(gaps):,} rows have"
    brackets = f" ({'; '.join(details)})" * bool(details)
    reading.note(f"{count} no {cells.name!r}, and so no part in the fit{brackets}")


def _classes(cells: Cells, boolean: bool, reading: Reading) -> Array:
    codes, values = cells.distinct
    if all(isinstance(value, (bool, np.bool_)) for value in values):
        return np.array(values, dtype=bool)[codes]
    texts = [_written(value) for value in values]
    counts = Counter[str]()
    for text, rows in zip(texts, np.bincount(codes)):
        counts[text] += rows
    usual: dict[Any, str] = {}
    spelling = {}
    for text, _ in counts.most_common():
        # 01 and 1, or 1.1 and 1.10, may be two codes. 1.0 is only ever 1.
        numeric = re.fullmatch(r"[+-]?[\d.,]+", text)
        key = re.sub(r"[.,]0+$", "", text) if numeric else typed_key(text)
        spelling[text] = usual.setdefault(truth_of(text) if boolean else key, text)
        if spelling[text] != text:
            reading.note(f"the label {text!r} is read as {spelling[text]!r}")
        elif is_missing(text):
            reading.note(f"the label {text!r} is a class; if it means no label, leave it empty")
    labels = [spelling[text] for text in texts]
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return np.array(list(map(int, labels)) if whole else labels, None if whole else object)[codes]


def _written(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else text_of(value)
