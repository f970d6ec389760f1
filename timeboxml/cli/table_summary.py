"""Opening a command's training file, and telling the user what was made of it."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from timeboxml.data.tables.names import listed
from timeboxml.data.task import Task
from timeboxml.fitting.dialect import Dialect
from timeboxml.fitting.file_source import FileSource
from timeboxml.fitting.frames import schema_of
from timeboxml.fitting.spec import FitSpec

if TYPE_CHECKING:
    from timeboxml.preparation.prepare import Prepared

_NAMES_OF_A_TYPE = 8


def file_source(given: Namespace, validation: Path | None = None) -> FileSource:
    dialect = Dialect(given.encoding, given.sheet, given.decimal, given.dates)
    return FileSource(given.table, dialect, validation)


def describe_rows(prepared: Prepared, spec: FitSpec, source: FileSource) -> None:
    problem, by_type = prepared.problem, defaultdict[str, list[str]](list)
    task = {Task.REGRESSION: "regression", Task.BINARY: "binary classification"}.get(
        problem.target.task, f"classification with {problem.target.width} classes"
    )
    print(f"{problem.rows:,} rows. Task: {task}, of {listed(spec.target or ())}.")
    related = prepared.inputs.related
    for name, column in schema_of(prepared.inputs).used.items():
        if related and name in related.names:
            continue
        facts = column.details() if len(by_type[column.kind]) < _NAMES_OF_A_TYPE else {}
        notes = [facts.get(fact) for fact in ("unit", "date_order", "time_zone")]
        notes.append("decimal comma" if facts.get("decimal") == "," else None)
        remark = ", ".join(filter(None, notes))
        by_type[column.kind].append(f"{name} ({remark})" if remark else name)
    for kind, names in by_type.items():
        more = f" and {len(names) - _NAMES_OF_A_TYPE} more" if names[_NAMES_OF_A_TYPE:] else ""
        print(f"{kind.capitalize()} columns: {', '.join(names[:_NAMES_OF_A_TYPE])}{more}")
    if related:
        print("Tables:", *related.schema.lines(), sep="\n  ")
        print(f"Features computed from the related tables: {len(related.features)}.")
        if isinstance(spec.time_order, str) and spec.horizon is None:
            print("If a target covers a period after its row's time, give its length as --horizon.")
    if spec.time_order:
        by = "" if spec.time_order is True else f" by {prepared.time_label}"
        print(f"Rows are in time order{by}, so the latest ones are used for validation.")
    if spec.series:
        print(f"There is a series for each {' and '.join(map(repr, spec.series))}.")
    if spec.group and problem.groups is not None:
        count = len(np.unique(problem.groups))
        print(f"Rows that share {spec.group!r} stay together in validation: {count:,} groups.")
    if source.validation_rows:
        print(
            f"The {source.validation_rows:,} rows of {source.validation} are used for validation."
        )
