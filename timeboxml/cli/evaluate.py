"""The command evaluate: a saved model against a table that has the answers."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import AutoClassifier
from timeboxml.arrays import Array
from timeboxml.challenge.records import Record
from timeboxml.cli.display import print_table
from timeboxml.cli.labelled import warn
from timeboxml.cli.new_rows import NewRows, load_for_tables
from timeboxml.data.atomic import check_writable, write_text
from timeboxml.data.tables.names import listed
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.diagnostics import diagnostics
from timeboxml.errors import error_at
from timeboxml.inspection.evaluation import Drift, Evaluation
from timeboxml.inspection.score import CONFIDENCE
from timeboxml.metrics.wording import unsigned
from timeboxml.preprocessing.known_labels import class_numbers, quantities_of
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.totals import total_rows
from timeboxml.report.evaluation import evaluation_remarks, evaluation_tables

COVERAGE = 0.9
#: Keeps the log-odds of a threshold of 0 or 1 finite.
_EDGE = 1e-13


def evaluate_command(given: Namespace) -> int:
    if given.output:
        if given.output.suffix.lower() not in (".html", ".htm", ".json"):
            raise error_at(given.output, None, "cannot be written; end the name in .html or .json")
        check_writable(given.output, given.table, given.model)
    result = _evaluated(load_for_tables(given), given)
    text = json.dumps(result, indent=1, allow_nan=False)
    if given.output and given.output.suffix.lower() == ".json":
        write_text(given.output, text + "\n")
    elif given.output:
        from timeboxml.report.pages import evaluation_page  # It imports the plotting.

        write_text(given.output, evaluation_page(result))
    if given.json:
        print(text)
        return 0
    print(f"{result['rows']:,} rows of {result['table']}, against {result['target']!r}.")
    print(*evaluation_remarks(result), sep="\n")
    for title, table in evaluation_tables(result).items():
        print(f"\n{title}")
        print_table(*table)
    if given.output:
        print(f"\nWrote {given.output}")
    return 0


def _evaluated(model: AutoEstimator, given: Namespace) -> Record:
    name = given.target or model._record.get("target") or model._record.get("labels_from")
    if not name:
        raise error_at(given.model, None, "does not know its target's name; give --target COL")
    findings, new = model._findings, NewRows(model, given)
    drift = Drift(model._layout, findings.profiles if findings else {})
    intervals = findings.intervals if findings else None
    cells, predictions, ends = [], [], []
    for rows, part in new.batches([name], usable=lambda batch: batch.drop(_totals(batch))):
        cells.append(part.iloc[:, 0])
        predictions.append(model._answer(rows))
        drift.add(rows.matrix)
        if intervals and intervals.can_cover(COVERAGE):
            ends.append(intervals.around(rows.matrix, predictions[-1], COVERAGE))
    if not cells:
        raise error_at(given.table, None, "has no rows to score; add some")
    truth, known = _truth(model, Cells(pd.concat(cells), name), new)
    prediction = np.vstack(predictions)[known]
    result = {
        "model": given.model.name,
        "table": given.table.name,
        "target": name,
        "rows": len(truth),
        **_measured(model, truth, prediction),
        "drift": drift.columns() if findings and findings.profiles else None,
        "curves": diagnostics(truth, prediction),
    }
    if ends:
        low, high = np.vstack(ends)[known].T
        covered = float(np.mean((low <= truth.values) & (truth.values <= high)))
        result["intervals"] = {"coverage": COVERAGE, "covered": covered}
    return result


def _totals(batch: pd.DataFrame) -> Any:
    return batch.index[total_rows(batch)]


def _truth(model: AutoEstimator, cells: Cells, new: NewRows) -> tuple[Target, Array]:
    """Also returns which of the rows have a label that can be scored."""
    if isinstance(model, AutoClassifier):
        values, strange = class_numbers(cells, model.classes_)
        messages: list[str] = []
    else:
        values, messages = quantities_of(cells, new.reading)
        strange = []
    known = np.isfinite(values)
    if not known.any():
        wanted = f" among {listed(model.classes_.tolist())}" if strange else ""
        raise new.reading.error(f"no row has a label{wanted} in {cells.name!r}; check the column")
    if not known.all():
        why = f", or one that the model never saw ({listed(strange)})," if strange else ""
        count = f"{np.sum(~known):,} of {len(known):,} rows"
        messages.append(f"{count} have no {cells.name!r}{why} and are not scored")
    warn(messages)
    if not isinstance(model, AutoClassifier):
        return Target(Task.REGRESSION, values[known], 1), known
    numbers = values[known].astype(int)
    if len(model.classes_) > 2:
        return Target(Task.MULTICLASS, numbers, len(model.classes_)), known
    return Target(Task.BINARY, (numbers == model._positive).astype(int), 1), known


def _measured(model: AutoEstimator, truth: Target, prediction: Array) -> Record:
    findings, metric = model._findings, model._record["search"]["metric"]
    thresholds = np.empty(0)
    if isinstance(model, AutoClassifier):
        thresholds = np.clip(np.atleast_1d(model._thresholds()), _EDGE, 1 - _EDGE)
    evaluation = Evaluation(truth, prediction, thresholds)
    if not (named := model.metric is None or isinstance(model.metric, str)):
        warn([f"{metric} is your own scorer, which a model file does not hold; run it from Python"])
    constant = findings.constant if findings else truth.mean()
    result: Record = {"scores": evaluation.scores(metric if named else None, constant)}
    if named and findings and findings.score and np.isfinite(findings.score.error):
        result["expected"] = {
            "score": unsigned(metric, findings.score.value),
            "confidence": CONFIDENCE,
            "range": sorted(unsigned(metric, end) for end in findings.score.interval(len(truth))),
        }
    if not isinstance(model, AutoClassifier):
        return {**result, "residuals": evaluation.residuals()}
    labels, predicted = model.classes_, model._labels_for(model._as_given(prediction))
    if truth.task is Task.BINARY:
        labels = labels[:: 1 if model._positive else -1]
        result.update(positive=str(model.pos_label_), threshold=float(model.threshold_))
    counts = evaluation.confusion(pd.Index(labels).get_indexer(predicted))
    return {**result, "confusion": {"labels": list(map(str, labels)), "counts": counts}}
