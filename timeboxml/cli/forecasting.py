"""The commands forecast and update."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import load_estimator
from timeboxml.cli.messages import warn
from timeboxml.data.atomic import check_writable
from timeboxml.data.paths import is_stdout
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns
from timeboxml.data.tables.output import check_format, write_table
from timeboxml.data.tables.rows import batches
from timeboxml.errors import InputError, error_at
from timeboxml.fitting.forecast import forecast
from timeboxml.fitting.frames import EncodedRows, schema_of
from timeboxml.fitting.future_rows import (
    Asker,
    future_rows,
    series_of,
)
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.update import updated
from timeboxml.fitting.written_times import time_text
from timeboxml.persistence.models import load_model
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.totals import total_rows


def forecast_command(given: Namespace) -> int:
    check_writable(given.output, given.model, *filter(None, [given.future]))
    check_format(given.output, given.future)
    model = _load(given)
    known = series_of(model.result_)
    rows = future_rows(model.result_, given.periods, *future_table(model.result_, given))
    prediction = model.raw_predict(EncodedRows(rows.features))
    table, warnings = forecast(model.result_, rows, prediction, given.interval)
    warn([*warnings, *write_table(given.output, [_with_plain_dates(table)])])
    if not is_stdout(given.output):
        last = time_text(model.result_.inputs, known, known.last_step)
        series = f" of {len(table) // given.periods:,} series" if known.keys else ""
        periods = f"{given.periods:,} periods" if given.periods > 1 else "period"
        print(f"Wrote the {periods}{series} after {last} to {given.output}")
    return 0


def future_table(result: FitResult, given: Namespace) -> tuple[pd.DataFrame | None, Asker]:
    """Return the table that --future names, if any, and how to read it."""
    future = given.future and _read(given.future, series_of(result).time_names, given)
    reading = Reading(given.future, given.decimal, given.dates)
    return future, Asker(reading, "--future TABLE", '--horizon "{} steps"', "--past-only")


def update_command(given: Namespace) -> int:
    output = given.output or given.model
    check_writable(output, given.table)
    model = _load(given)
    before = series_of(model.result_)
    targets = list(map(str, model.result_.spec.target or ()))
    if given.target and len(targets) > 1:
        raise error_at(given.model, None, "has several targets; leave out --target")
    if not (targets := [given.target] if given.target else targets):
        raise error_at(given.model, None, "does not know its target's name; give --target COL")
    frame = _read(given.table, [*targets, *schema_of(model.result_.inputs).used], given)
    y = frame[find_columns(targets, frame.columns, given.table)]
    reading = partial(Reading, given.table, given.decimal, given.dates)
    model.result_, warnings = updated(model.result_, frame, y.squeeze(axis=1), reading)
    warn(warnings)
    # Loading blanks the options that would import code, and the file must not lose them.
    model.set_params(**load_model(given.model, given.allow_pickle).parameters).save(output)
    if not is_stdout(output):
        known = series_of(model.result_)
        joined = len(known.rows) - len(before.rows)
        print(f"Read {len(frame):,} rows" + (f", with {joined:,} new series." if joined else "."))
        last = time_text(model.result_.inputs, known, known.last_step)
        print(f"Wrote {output}, whose forecasts start after {last}")
    return 0


def _load(given: Namespace) -> AutoEstimator:
    """Load a model, and refuse one that has no regular series."""
    model = load_estimator(given.model, given.allow_pickle, given.text_model)
    try:
        series_of(model.result_)
    except InputError as error:
        raise error_at(given.model, None, str(error)) from None
    return model


def _read(path: Path, expected: Sequence[str], given: Namespace) -> pd.DataFrame:
    """Return a table's rows, without those that hold totals."""
    with open_table(path, expected, given.encoding, given.sheet) as reader:
        frame = pd.concat(batches(reader))
    warn(reader.warnings)
    return frame.drop(frame.index[total_rows(frame)])


def _with_plain_dates(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with dates in place of times that are all at midnight, in no zone."""
    times = table.select_dtypes("datetime").items()
    return table.assign(**{n: own.dt.date for n, own in times if own.equals(own.dt.normalize())})
