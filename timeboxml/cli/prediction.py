"""The command predict."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import AutoClassifier, AutoRegressor
from timeboxml.api.inputs import EncodedRows
from timeboxml.cli.labelled import warn
from timeboxml.cli.new_rows import NewRows, load_for_tables
from timeboxml.data.atomic import check_writable, is_stdout
from timeboxml.data.tables.names import listed
from timeboxml.data.tables.output import check_format, write_table
from timeboxml.errors import error_at
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.totals import total_rows


def predict_command(given: Namespace) -> int:
    check_writable(given.output, given.table, given.model)
    check_format(given.output, given.table)
    model = load_for_tables(given)
    if given.interval and not isinstance(model, AutoRegressor):
        raise error_at(given.model, None, "is a classifier; leave out --interval")
    new = NewRows(model, given)

    def every_row(batch: pd.DataFrame) -> pd.DataFrame:
        if not new.count:
            _note_other_rows(batch, new.reading)
        return batch

    parts = new.batches(given.keep, every_row)
    warn(write_table(given.output, (_answer(model, rows, kept, given) for rows, kept in parts)))
    if not is_stdout(given.output):
        print(f"Wrote {new.count:,} predictions to {given.output}")
    return 0


def _note_other_rows(batch: pd.DataFrame, reading: Reading) -> None:
    """They get their predictions too, so that the output lines up with the input."""
    empty = batch.index[batch.isna().all(axis=1)] if batch.iloc[:, 0].hasnans else []
    for lines, what in ((batch.index[total_rows(batch)], "totals"), (empty, "nothing")):
        if len(lines):
            place = f"line {listed(map(int, lines))}"
            reading.note(f"rows that hold {what} get predictions that mean nothing ({place})")


def _answer(
    model: AutoEstimator, rows: EncodedRows, kept: pd.DataFrame, given: Namespace
) -> pd.DataFrame:
    target = model.result_.record.target or "prediction"
    if isinstance(model, AutoClassifier) and (classes := model.result_.classes):
        probabilities = model.predict_proba(rows)
        predicted = {target: classes.decide(probabilities, model.threshold_)}
        predicted.update((f"probability_{c}", p) for c, p in zip(model.classes_, probabilities.T))
    else:
        predicted = {target: model.predict(rows)}
    if given.interval:
        low, high = model.predict_interval(rows, given.interval).T
        predicted.update({f"{target}_low": low, f"{target}_high": high})
    if given.explain:
        predicted.update(_leading_reasons(model.explain(rows), given.explain))
    answer = dict(kept.reset_index(drop=True).items())
    for name, values in predicted.items():
        answer[f"predicted_{name}" if name in answer else name] = values
    return pd.DataFrame(answer)


def _leading_reasons(effects: pd.DataFrame, count: int) -> Iterator[tuple[str, Any]]:
    order = np.argsort(-effects.abs().to_numpy(), axis=1, kind="stable")[:, :count]
    for rank, columns in enumerate(order.T, 1):
        yield f"reason_{rank}", effects.columns.to_numpy(object)[columns]
        yield f"effect_{rank}", effects.to_numpy()[np.arange(len(effects)), columns]
