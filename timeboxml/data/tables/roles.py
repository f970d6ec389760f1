"""A table as a learning problem: its target, its task, and the columns that should not be used."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types

from timeboxml.data.tables.files import Table
from timeboxml.data.tables.spelling import level_key
from timeboxml.data.task import ROWS_PER_CLASS
from timeboxml.errors import error_at

#: Whole numbers with more distinct values than this are a quantity, not classes.
MOST_NUMBERED_CLASSES = 20
MOST_CLASSES = 1000
#: With fewer rows, all-different values are no sign of an id.
FEWEST_ROWS_FOR_ID = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index))$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Labelled:
    features: pd.DataFrame
    target: pd.Series
    regression: bool
    #: A date column by which the rows are sorted.
    time_column: str | None
    warnings: list[str]

    @property
    def task_text(self) -> str:
        if self.regression:
            return "regression"
        classes = self.target.nunique()
        return "binary classification" if classes == 2 else f"classification with {classes} classes"


def assign_roles(
    table: Table,
    target: str,
    task: str | None,
    ignore: Sequence[str],
    time_order: str | None = None,
) -> Labelled:
    """`time_order` is a column's name, "none", or None to look for one."""
    name, warnings = table.column(target), list(table.warnings)
    frame = table.frame.drop(columns=[c for c in map(table.column, ignore) if c != name])
    unlabelled = frame[name].isna() | frame[name].isin([np.inf, -np.inf])
    if unlabelled.any():
        first = frame.index[unlabelled][0]
        warnings.append(
            f"{unlabelled.sum()} rows have no {name!r} and are left out (first: line {first})"
        )
        frame = frame[~unlabelled]
    labels = frame[name]
    regression = task == "regression" if task else _is_quantity(labels)
    if not regression:
        labels = _as_classes(labels, warnings)
    _check_target(table, labels, regression)
    timed = table.column(time_order) if time_order and time_order != "none" else None
    ids = [
        column for column in frame.columns if column not in (name, timed) and _is_id(frame[column])
    ]
    if len(ids) == frame.shape[1] - 1:
        ids = [column for column in ids if not types.is_numeric_dtype(frame[column])]
    warnings += [
        f"{column!r} looks like an id, with a new value in each row, and is left out"
        for column in ids
    ]
    features = frame.drop(columns=[name, *ids])
    if features.empty:
        raise error_at(
            table.path, None, f"no column besides {name!r} to learn from; check the separator"
        )
    return Labelled(
        features,
        labels,
        regression,
        timed or (None if time_order else _time_column(features)),
        warnings,
    )


def _is_quantity(labels: pd.Series) -> bool:
    if not types.is_numeric_dtype(labels) or types.is_bool_dtype(labels) or labels.nunique() <= 2:
        return False
    few = labels.nunique() <= min(MOST_NUMBERED_CLASSES, max(3, len(labels) / ROWS_PER_CLASS))
    return not (few and (labels % 1 == 0).all())


def _as_classes(labels: pd.Series, warnings: list[str]) -> pd.Series:
    if types.is_bool_dtype(labels):
        return labels.astype(bool)
    if types.is_numeric_dtype(labels):
        return labels.astype("int64") if (labels % 1 == 0).all() else labels.astype(str)
    labels = labels.astype(str)
    usual: dict[str, str] = {}
    spelling = {
        text: usual.setdefault(level_key(text), text) for text in labels.value_counts().index
    }
    warnings += [
        f"the label {odd!r} is read as {main!r}" for odd, main in spelling.items() if odd != main
    ]
    return labels.map(spelling)


def _check_target(table: Table, labels: pd.Series, regression: bool) -> None:
    distinct = labels.nunique()
    if regression and not types.is_numeric_dtype(labels):
        problem = "does not hold numbers; mend it, or give --task classification"
    elif distinct < 2:
        problem = "has fewer than two different values; choose another column"
    elif not regression and distinct > min(
        MOST_CLASSES, max(MOST_NUMBERED_CLASSES, len(labels) / 2)
    ):
        problem = f"has {distinct:,} classes in {len(labels):,} rows; choose another column or task"
    else:
        return
    raise error_at(table.path, None, f"the target {labels.name!r} {problem}")


def _is_id(column: pd.Series) -> bool:
    if (
        len(column) < FEWEST_ROWS_FOR_ID
        or not column.is_unique
        or types.is_datetime64_any_dtype(column)
    ):
        return False
    if not types.is_numeric_dtype(column):
        return bool(column.astype(str).str.count(" ").median() < 2)
    counts_rows = column.iloc[0] in (0, 1) and column.diff().iloc[1:].eq(1).mean() > 0.95
    return bool((column % 1 == 0).all() and (counts_rows or _ID_NAME.search(str(column.name))))


def _time_column(features: pd.DataFrame) -> str | None:
    for name, column in features.items():
        if types.is_datetime64_any_dtype(column) and column.nunique() > 2:
            known = column.dropna()
            if known.is_monotonic_increasing or known.is_monotonic_decreasing:
                return str(name)
    return None
