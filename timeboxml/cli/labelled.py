"""A file with a target column, prepared for fit and convert. It says what it made of the file."""

from __future__ import annotations

import math
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from timeboxml.api.inputs import schema_of
from timeboxml.arrays import Array
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns, listed, unnamed
from timeboxml.data.tables.rows import read_rows
from timeboxml.data.task import Task
from timeboxml.preparation.prepare import Prepared, prepare
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.totals import total_rows
from timeboxml.runtime.clock import now

#: Of the time that is left at the start: for parsing the file, and for that and encoding it.
PARSING_SHARE, READING_SHARE = 0.25, 0.4
#: However short the budget, a small file is read in full.
LEAST_SECONDS = 0.5
#: The cells as text take about three times what their matrix does.
MEMORY_SHARE = 0.25
#: More classes than this, or than a few with under two rows each, are a sign of the wrong column.
MOST_CLASSES, FEW_CLASSES = 1000, 20
_LISTED_NAMES = 8


def read_labelled(
    given: Namespace, request: Request, seconds: float = math.inf, memory: float = math.inf
) -> Prepared:
    """`request` has what the command alone decides. It has `seconds` and `memory` left in all."""
    deadline = now() + max(seconds * READING_SHARE, 2 * LEAST_SECONDS)
    reading = Reading(given.table, given.decimal, given.dates)
    frame, weights = _samples(given, max(seconds * PARSING_SHARE, LEAST_SECONDS), memory, reading)
    names = list(frame.columns)

    def own(name: str) -> str:
        return str(find_columns([name], names, given.table)[0])

    target = own(given.target)
    types = {own(name): kind for name, kind in given.type}
    types.update(dict.fromkeys(map(own, given.categorical), "category"))
    types.update(dict.fromkeys(set(map(own, given.ignore)) - {target}, "ignore"))
    group = own(given.group) if getattr(given, "group", None) else None
    if group == target:
        raise reading.error(f"--group cannot name the target {target!r}; name the column of ids")
    if group:  # A new group's id would mean nothing to the model.
        types.setdefault(group, "ignore")
    timed = given.time_order and given.time_order != "none" and own(given.time_order)
    if len(names) == 1 or timed == target:
        problem = "no column besides" if len(names) == 1 else "--time-order cannot name"
        raise reading.error(f"{problem} the target {target!r}; check the separator and the names")
    series = getattr(given, "series", None)
    request = replace(
        request,
        task=given.task or request.task,
        target_name=target,
        target_type=types.pop(target, None),
        column_types=types,
        time_order=timed,
        series=series and series != ["none"] and list(map(own, series)),
        groups=frame[group] if group else None,
        sample_weight=weights,
        deadline=deadline,
        path=given.table,
    )
    prepared = prepare(frame, frame.pop(target), request, reading)
    del frame, request
    pa.default_memory_pool().release_unused()
    _check_classes(prepared, reading)
    _describe(prepared, group)
    warn(prepared.warnings)
    return prepared


def warn(messages: Iterable[str]) -> None:
    sys.stdout.flush()
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)


def _samples(
    given: Namespace, seconds: float, memory: float, reading: Reading
) -> tuple[pd.DataFrame, Array | None]:
    """The rows, and their weights if the file gives any."""
    with open_table(given.table, [given.target], given.encoding, given.sheet) as reader:
        named = [given.target, *given.categorical, *(name for name, _ in given.type)]
        spelt = {find_columns([name], reader.names, given.table)[0] for name in named}
        if given.decimal != ",":
            reader.may_be_numbers = list(set(reader.names) - spelt - set(reader.nominal))
        reader.unused = [
            find_columns([name], reader.names, given.table)[0] for name in given.ignore
        ]
        frame = read_rows(reader, seconds, memory * MEMORY_SHARE)
    reading.notes += reader.warnings
    weights = frame.pop(reader.weights).to_numpy(float) if reader.weights else None
    for number, name in enumerate(reader.names, 1):
        if name == unnamed(number) and not frame[name].count():
            del frame[name]
        elif name in reader.nominal:
            frame[name] = frame[name].astype(object).astype("category")
    if totals := total_rows(frame):
        lines = listed(int(line) for line in frame.index[totals] if line) or "at the end"
        reading.note(f"totals are no samples, and are left out (line {lines})")
        frame = frame.iloc[np.delete(np.arange(len(frame)), totals)]
        weights = None if weights is None else np.delete(weights, totals)
    return frame, weights


def _check_classes(prepared: Prepared, reading: Reading) -> None:
    target, named = prepared.problem.target, f"the target {prepared.target_name!r}"
    if target.is_constant:
        raise reading.error(f"{named} has fewer than two different values; choose another column")
    if target.width > min(MOST_CLASSES, max(FEW_CLASSES, len(target) / 2)):
        cause = f"has {target.width:,} classes in {len(target):,} rows"
        raise reading.error(f"{named} {cause}; choose another column or task")


def _describe(prepared: Prepared, group: str | None) -> None:
    problem, by_kind = prepared.problem, defaultdict(list)
    task = {Task.REGRESSION: "regression", Task.BINARY: "binary classification"}.get(
        problem.target.task, f"classification with {problem.target.width} classes"
    )
    print(f"{problem.rows:,} rows. Task: {task}, of {prepared.target_name!r}.")
    for name, column in schema_of(prepared.inputs).used.items():
        facts = column.details()
        notes = [facts.get(fact) for fact in ("unit", "date_order", "time_zone")]
        notes.append("decimal comma" if facts.get("decimal") == "," else None)
        remark = ", ".join(filter(None, notes))
        by_kind[column.kind].append(f"{name} ({remark})" if remark else name)
    for kind, names in by_kind.items():
        more = f" and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else ""
        print(f"{kind.capitalize()} columns: {', '.join(names[:_LISTED_NAMES])}{more}")
    if prepared.time_column:
        print(f"Rows are in time order by {prepared.time_column!r}, so the latest ones validate.")
    if prepared.series:
        print(f"There is a series for each {' and '.join(map(repr, prepared.series))}.")
    if group and problem.groups is not None:
        count = len(np.unique(problem.groups))
        print(f"Rows that share {group!r} validate together: {count:,} groups.")
