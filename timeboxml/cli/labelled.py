"""A file as a learning problem, for fit and convert. It says what it made of the file."""

from __future__ import annotations

import math
import re
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from timeboxml.arrays import Array
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns, listed, unnamed
from timeboxml.data.tables.rows import read_rows
from timeboxml.preprocessing.grouping import group_warnings, single_columns
from timeboxml.preprocessing.labels import Labels, read_labels
from timeboxml.preprocessing.leaks import SAMPLE_ROWS, leak_warnings
from timeboxml.preprocessing.schema.cells import Cells, is_missing, spread, text_of
from timeboxml.preprocessing.schema.numbers import Number, number_strays
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import Encoded, Schema, fit_schema
from timeboxml.preprocessing.schema.typer import parse_kind
from timeboxml.preprocessing.totals import total_rows
from timeboxml.runtime.clock import now

#: Of the time that is left at the start: for parsing the file, and for that and encoding it.
PARSING_SHARE, READING_SHARE = 0.25, 0.4
#: However short the budget, a small file is read in full.
LEAST_SECONDS = 0.5
#: The cells as text take about three times what their matrix does.
MEMORY_SHARE = 0.25
#: The clocks go back once a year, and a sorted column is still sorted.
_UNSORTED_SHARE = 0.002
_LISTED_NAMES = 8


@dataclass(frozen=True)
class Labelled:
    table: Encoded
    target: str
    labels: Array
    regression: bool
    #: The column by which the rows are in time order.
    time_column: str | None
    groups: Array | None


def read_labelled(
    given: Namespace, seconds: float = math.inf, memory: float = math.inf, compact: bool = True
) -> Labelled:
    """`seconds` and `memory` are what the whole command has left."""
    deadline = now() + max(seconds * READING_SHARE, 2 * LEAST_SECONDS)
    reading = Reading(given.table, given.decimal, given.dates)
    frame = _samples(given, max(seconds * PARSING_SHARE, LEAST_SECONDS), memory, reading)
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
    timed = own(given.time_order) if given.time_order not in (None, "none") else None
    if len(names) == 1 or timed == target:
        problem = "no column besides" if len(names) == 1 else "--time-order cannot name"
        raise reading.error(f"{problem} the target {target!r}; check the separator and the names")
    labels = _labels(frame, target, types.pop(target, None), given.task, reading)
    del frame[target]
    if not labels.known.all():
        frame = frame[labels.known]
    table = fit_schema(frame, reading, types, timed, deadline, compact)
    ignored = [name for name, kind in types.items() if kind == "ignore" and not group]
    ids = {name: _ids(frame[name])[table.rows] for name in ([group] if group else ignored)}
    del frame
    pa.default_memory_pool().release_unused()
    time_column = timed or (None if given.time_order else _sorted_dates(table))
    values, groups = labels.values[table.rows], ids[group] if group else None
    labelled = Labelled(table, target, values, labels.regression, time_column, groups)
    messages = reading.warnings()
    if hasattr(given, "group") and not group and not time_column:
        columns = {**ids, **single_columns(table.schema, table.matrix)}
        messages += group_warnings(columns, values, "use --group {!r}")
    print(f"{len(table.rows):,} rows. Task: {labels.task_text}, of {target!r}.")
    _describe(table.schema)
    if time_column:
        print(f"Rows are in time order by {time_column!r}, so the latest ones validate.")
    if group:
        print(
            f"Rows that share {group!r} validate together: {len(np.unique(ids[group])):,} groups."
        )
    warn([*messages, *_leaks(labelled)])
    return labelled


def warn(messages: Iterable[str]) -> None:
    sys.stdout.flush()
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)


def _samples(given: Namespace, seconds: float, memory: float, reading: Reading) -> pd.DataFrame:
    with open_table(given.table, [given.target], given.encoding, given.sheet) as reader:
        named = [given.target, *given.categorical, *(name for name, _ in given.type)]
        spelt = {find_columns([name], reader.names, given.table)[0] for name in named}
        if given.decimal != ",":
            reader.may_be_numbers = list(set(reader.names) - spelt - set(reader.nominal))
        frame = read_rows(reader, seconds, memory * MEMORY_SHARE)
    reading.notes += reader.warnings
    for number, name in enumerate(reader.names, 1):
        if name == unnamed(number) and not frame[name].count():
            del frame[name]
        elif name in reader.nominal:
            frame[name] = frame[name].astype(object).astype("category")
    if totals := total_rows(frame):
        lines = listed(int(line) for line in frame.index[totals] if line) or "at the end"
        reading.note(f"totals are no samples, and are left out (line {lines})")
        frame = frame.iloc[np.delete(np.arange(len(frame)), totals)]
    return frame


def _labels(
    frame: pd.DataFrame, target: str, kind: str | None, task: str | None, reading: Reading
) -> Labels:
    cells = Cells(frame[target], target)
    if re.search(r"\d[.,]\d{3}\b", " ".join(cells.texts)):
        for name, column in frame.items():  # They may show the target's decimal mark.
            if number_strays(other := Cells(column, name)) is not None:
                Number().observe(other, reading)
    return read_labels(cells, reading, task, parse_kind(target, kind, reading)[0] if kind else None)


def _ids(column: pd.Series) -> Array:
    """A row without an id is a group of its own."""
    codes, values = Cells(column, column.name).distinct
    keys = pd.Series([None if is_missing(value) else text_of(value) for value in values] + [None])
    ids = pd.factorize(keys)[0][codes]
    return np.where(ids < 0, len(values) + np.arange(len(ids)), ids)


def _sorted_dates(table: Encoded) -> str | None:
    for name, days in table.times.items():
        steps = np.diff(days[~np.isnan(days)])
        forward, back = np.sum(steps > 0), np.sum(steps < 0)
        if forward + back > 1 and min(forward, back) <= _UNSORTED_SHARE * (forward + back):
            return str(name)
    return None


def _leaks(labelled: Labelled) -> list[str]:
    rows = spread(len(labelled.labels), SAMPLE_ROWS)
    matrix, at = labelled.table.matrix[rows], 0
    columns: dict[str, Any] = {}
    for name, column in labelled.table.schema.used.items():
        if column.kind not in ("text", "tags"):
            columns[name] = pd.Categorical(matrix[:, at]) if column.categorical else matrix[:, at]
        at += column.width
    features = pd.DataFrame(columns, range(len(rows)))
    return leak_warnings(features, pd.Series(labelled.labels[rows]), labelled.regression)


def _describe(schema: Schema) -> None:
    by_kind = defaultdict(list)
    for name, column in schema.used.items():
        facts = column.details()
        notes = [facts.get(fact) for fact in ("unit", "date_order", "time_zone")]
        notes.append("decimal comma" if facts.get("decimal") == "," else None)
        remark = ", ".join(filter(None, notes))
        by_kind[column.kind].append(f"{name} ({remark})" if remark else name)
    for kind, names in by_kind.items():
        more = f" and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else ""
        print(f"{kind.capitalize()} columns: {', '.join(names[:_LISTED_NAMES])}{more}")
