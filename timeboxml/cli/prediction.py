"""The command predict. It works a batch at a time, so a file of any length fits in memory."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

import pandas as pd

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import AutoClassifier
from timeboxml.api.inputs import EncodedRows
from timeboxml.cli.fitting import check_output
from timeboxml.cli.labelled import warn
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns, listed
from timeboxml.data.tables.output import check_format, write_table
from timeboxml.data.tables.reader import Reader
from timeboxml.data.tables.rows import batches
from timeboxml.errors import error_at
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import Schema
from timeboxml.preprocessing.totals import total_rows

#: A text or a list becomes many numbers, so a batch of cells is encoded in slices of this many.
_SLICE_NUMBERS = 4_000_000


def predict_command(given: Namespace) -> int:
    check_output(given.output, given.table, given.model)
    check_format(given.output)
    model = AutoEstimator.load(given.model, allow_pickle=not given.no_pickle)
    schema = model._inputs.schema
    if schema is None or model._inputs.names is None or getattr(model, "_multilabel", False):
        problem = "was not fitted on named columns and one target; use it from Python"
        raise error_at(given.model, None, problem)
    reading, rows = Reading(given.table, given.decimal, given.dates), 0

    def answers(reader: Reader, schema: Schema) -> Iterator[pd.DataFrame]:
        nonlocal rows
        kept = [find_columns([name], reader.names, given.table)[0] for name in given.keep]
        used = schema.used
        reader.may_be_numbers = [
            name
            for name, column in zip(find_columns(used, reader.names, given.table), used.values())
            if given.decimal != "," and column.details().get("decimal") == "." and name not in kept
        ]
        step = 1 + _SLICE_NUMBERS // len(schema.origins)
        for batch in batches(reader):
            if not rows:
                _note_other_rows(batch, reading)
            for start in range(0, len(batch), step):
                part = batch.iloc[start : start + step]
                yield _answer(model, EncodedRows(schema.encode(part, reading)), part[kept])
            rows += len(batch)
        messages = reading.warnings()  # It may refuse, and then no file is replaced.
        warn([*reader.warnings, *messages])

    with open_table(given.table, list(schema.used), given.encoding, given.sheet) as reader:
        write_table(given.output, answers(reader, schema))
    print(f"Wrote {rows:,} predictions to {given.output}")
    return 0


def _note_other_rows(batch: pd.DataFrame, reading: Reading) -> None:
    """They get their predictions too, so that the output lines up with the input."""
    empty = batch.index[batch.isna().all(axis=1)] if batch.iloc[:, 0].hasnans else []
    for lines, what in ((batch.index[total_rows(batch)], "totals"), (empty, "nothing")):
        if len(lines):
            place = f"line {listed(map(int, lines))}"
            reading.note(f"rows that hold {what} get predictions that mean nothing ({place})")


def _answer(model: AutoEstimator, rows: EncodedRows, kept: pd.DataFrame) -> pd.DataFrame:
    target = model._record.get("target", "prediction")
    if isinstance(model, AutoClassifier):
        probabilities = model.predict_proba(rows)
        predicted = {target: model._labels_for(probabilities)}
        predicted.update((f"probability_{c}", p) for c, p in zip(model.classes_, probabilities.T))
    else:
        predicted = {target: model.predict(rows)}
    answer = dict(kept.reset_index(drop=True).items())
    for name, values in predicted.items():
        answer[f"predicted_{name}" if name in answer else name] = values
    return pd.DataFrame(answer)
