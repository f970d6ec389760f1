"""The command predict."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.api.prediction import FittedClassifier, FittedEstimator, FittedRegressor
from timeboxml.cli.messages import warn
from timeboxml.cli.new_rows import NewRows, load_for_tables
from timeboxml.cli.row_ids import kept_columns
from timeboxml.cli.sample_submission import PROBABILITIES, SampleSubmission
from timeboxml.data.atomic import check_writable
from timeboxml.data.paths import is_stdout
from timeboxml.data.tables.names import find_columns, listed
from timeboxml.data.tables.output import check_format, write_table
from timeboxml.data.tables.output_columns import (
    INTERVAL_ENDS,
    OutputColumn,
    distinct_names,
    target_columns,
)
from timeboxml.errors import InputError, error_at
from timeboxml.fitting.frames import EncodedRows, schema_of
from timeboxml.inspection.words import leading_words
from timeboxml.preprocessing.schema.cells import text_of
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.totals import total_rows

#: The value behind a reason is cut to this length, since it may be a whole text.
_VALUE_CHARACTERS = 100


def predict_command(given: Namespace) -> int:
    check_writable(given.output, given.table, given.model, *filter(None, [given.like]))
    check_format(given.output, given.table)
    model = load_for_tables(given)
    _check_flags(model, given)
    new = NewRows(model, given)

    def every_row(batch: pd.DataFrame) -> pd.DataFrame:
        if not new.count:
            _note_other_rows(batch, new.reading)
        return batch

    if given.like:
        sample = SampleSubmission.read(
            given.like, given.encoding, new.names, model.result_, given.answer
        )
        predict = model.predict
        if isinstance(model, FittedClassifier) and sample.kind == PROBABILITIES:
            predict = model.predict_proba
        parts = new.batches(sample.ids, every_row)
        answers = ((ids, predict(rows).reshape(len(ids), -1)) for rows, ids in parts)
        frame, warnings = sample.filled(answers, given.table)
        warn([*warnings, *write_table(given.output, [frame])])
        written = f"{len(frame):,} {sample.kind}"
        if sample.kind == PROBABILITIES and len(sample.answers) == 1:
            written += f" of {model.classes_.tolist()[min(sample.answers.values())]!r}"
    else:
        kept = kept_columns(given.keep, model.result_, new.names)
        parts = new.batches(kept, every_row, explained=bool(given.explain))
        warn(write_table(given.output, _answers(model, parts, given)))
        written = f"{new.count:,} predictions"
    if not is_stdout(given.output):
        print(f"Wrote {written} to {given.output}")
    return 0


def _check_flags(model: FittedEstimator, given: Namespace) -> None:
    regressor = isinstance(model, FittedRegressor)
    for flag in ("answer",) if regressor else ("interval", "quantiles"):
        if getattr(given, flag):
            role = "regressor" if regressor else "classifier"
            raise error_at(given.model, None, f"is a {role}; leave out --{flag}")
    for flag in ("keep", "interval", "quantiles", "explain"):
        if given.like and getattr(given, flag):
            raise InputError(f"--like decides the columns; leave out --{flag}")
    if given.answer and not given.like:
        raise InputError("--answer is for a sample submission; give --like too")


def _note_other_rows(batch: pd.DataFrame, reading: Reading) -> None:
    """Warn of empty rows and totals. They are predicted too, so that the output lines up."""
    empty = batch.index[batch.isna().all(axis=1)] if batch.iloc[:, 0].hasnans else []
    for lines, what in ((batch.index[total_rows(batch)], "totals"), (empty, "nothing")):
        if len(lines):
            place = f"line {listed(map(int, lines))}"
            reading.note(f"rows that hold {what} get predictions that mean nothing ({place})")


def _answers(
    model: FittedEstimator, parts: Iterable[tuple[EncodedRows, pd.DataFrame]], given: Namespace
) -> Iterator[pd.DataFrame]:
    """Yield the table to write, a batch at a time: the kept columns, and then the outputs."""
    for number, (rows, kept) in enumerate(parts):
        columns = list(_outputs(model, rows, given))
        names = distinct_names(kept.columns, columns)
        # The prefix for a kept column's name is documented, and needs no warning.
        usual = (f"predicted_{c.name}" if c.name in kept else c.name for c in columns)
        if not number and (
            moved := [(c, name) for c, name, own in zip(columns, names, usual) if name != own]
        ):
            renamed = ", ".join(f"the {c.kind} {c.name!r} as {name!r}" for c, name in moved)
            warn([f"some outputs' usual names are taken, so this writes {renamed}"])
        values = dict(zip(names, (column.values for column in columns)))
        yield pd.DataFrame({**dict(kept.reset_index(drop=True).items()), **values})


def _outputs(model: FittedEstimator, rows: EncodedRows, given: Namespace) -> Iterator[OutputColumn]:
    targets = model.result_.record.output_names
    by_target = partial(target_columns, targets)
    if isinstance(model, FittedClassifier) and (classes := model.result_.classes):
        probabilities = model.predict_proba(rows)
        yield OutputColumn("predicted", targets[0], classes.decide(probabilities, model.threshold_))
        for label, column in zip(model.classes_, probabilities.T):
            yield OutputColumn("class", f"probability_{label}", column)
    else:
        yield from by_target("predicted", model.predict(rows), [""])
    if isinstance(model, FittedRegressor):
        if given.interval:
            ends = model.predict_interval(rows, given.interval)
            yield from by_target("interval", ends, INTERVAL_ENDS)
        if levels := list(dict.fromkeys(given.quantiles or ())):
            quantiles = model.predict_quantiles(rows, levels)
            yield from by_target("quantile", quantiles, [f"_q{level}" for level in levels])
    if given.explain:
        for name, values in _explanations(model, rows, given.explain):
            yield OutputColumn("explanation", name, values)


def _explanations(
    model: FittedEstimator, rows: EncodedRows, count: int
) -> Iterator[tuple[str, Any]]:
    effects, targets = model.explain(rows), model.result_.record.targets
    words = model.explain_words(rows) if schema_of(model.result_.inputs).strings else None
    cells = _cells_by_name(model, rows)
    for at, target in enumerate(targets or [None]):
        found = list(_leading_reasons(effects[target] if targets else effects, count, cells))
        if words is not None:
            size = len(words) // (len(targets) or 1)  # Each target has the same words, in turn.
            own = words.iloc[at * size : (at + 1) * size]
            found += leading_words(own.droplevel(0) if targets else own, len(effects), count)
        yield from ((f"{target}_{name}" if targets else name, values) for name, values in found)


def _cells_by_name(model: FittedEstimator, rows: EncodedRows) -> dict[Any, pd.Series]:
    """Return the cells of each used column, under the name that it had at fit."""
    used, table = schema_of(model.result_.inputs).used, pd.DataFrame(rows.table)
    return {name: table[own] for name, own in zip(used, find_columns(used, table.columns, None))}


def _leading_reasons(
    effects: pd.DataFrame, count: int, cells: dict[Any, pd.Series]
) -> Iterator[tuple[str, Any]]:
    order = np.argsort(-effects.abs().to_numpy(), axis=1, kind="stable")[:, :count]
    for rank, columns in enumerate(order.T, 1):
        yield f"reason_{rank}", effects.columns.to_numpy(object)[columns]
        values = np.full(len(effects), "", dtype=object)
        for at in np.unique(columns):
            if (own := cells.get(effects.columns[at])) is not None:
                values[columns == at] = list(map(_value_text, own[columns == at].tolist()))
        yield f"value_{rank}", values
        yield f"effect_{rank}", effects.to_numpy()[np.arange(len(effects)), columns]


def _value_text(cell: Any) -> str:
    """Return a cell as text, since one column of reasons mixes numbers, dates and words."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    text = f"{cell:.15g}" if isinstance(cell, float) else text_of(cell)
    return text if len(text) <= _VALUE_CHARACTERS else f"{text[: _VALUE_CHARACTERS - 3]}..."
