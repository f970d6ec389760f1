"""The command evaluate: a saved model's scores on a table, and the drift since its fit."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import pandas as pd

from timeboxml.api.evaluation import EvaluationResult, check_output_name
from timeboxml.api.prediction import FittedEstimator
from timeboxml.cli.messages import warn
from timeboxml.cli.new_rows import NewRows, load_for_tables
from timeboxml.data.atomic import check_writable
from timeboxml.data.tables.names import find_columns, name_key
from timeboxml.errors import error_at
from timeboxml.fitting.comparison import rival_places
from timeboxml.fitting.evaluated_model import EvaluatedModel
from timeboxml.fitting.evaluation import NewRowsEvaluation
from timeboxml.fitting.predicted_rows import PredictedRows
from timeboxml.preprocessing.totals import total_rows

#: Differs from 1 for bad input and 2 for bad arguments, so that a script can tell them apart.
DRIFT_EXIT_CODE = 3
_FLAGS = {"y": "--target COL", "weight": "--weight COL", "against": "--against"}


def evaluate_command(given: Namespace) -> int:
    if given.output:
        check_output_name(given.output)
        check_writable(given.output, given.table, given.model, *filter(None, [given.against]))
    model = load_for_tables(given)
    findings = model.result_.findings
    if given.fail_on_drift and not (findings and findings.profiles):
        cause = "has no record of its columns' values, so drift cannot be checked"
        raise error_at(given.model, None, f"{cause}; fit it again, or leave out --fail-on-drift")
    result = _evaluated(model, given)
    if given.output:
        result.save(given.output)
    print(result.to_json() if given.json else result)
    if given.output and not given.json:
        print(f"\nWrote {given.output}")
    return DRIFT_EXIT_CODE if given.fail_on_drift and result.drifted else 0


def _evaluated(model: FittedEstimator, given: Namespace) -> EvaluationResult:
    """Read and predict the table once for all targets, and once more for a second model."""
    other, of_other = _second_model(model, given)
    places = rival_places(model.result_, other.result_, str(given.against)) if other else []
    new = NewRows(model, _with_needed_tables(given, model, other))
    targets = _targets(model, given, new)
    rows = _predicted(model, new, targets, _weight_column(model, given, new))
    if not rows.count:
        raise error_at(given.table, None, "has no rows to score; add some")
    if given.target and not rows.targets[0].has_labels:
        raise error_at(given.table, None, f"{given.target!r} is empty; leave out --target")
    name, rival = given.model.name, None
    if other:
        own = {places[at]: target for at, target in targets.items()}
        predicted = _predicted(other, NewRows(other, of_other), own, None)
        if predicted.count != rows.count:
            cause = "has a row of totals that only one of the two models leaves out"
            raise error_at(given.table, None, f"{cause}; remove that row")
        name, other_name = _distinct_names(given)
        rival = EvaluatedModel.of(other_name, other, predicted)
    first = EvaluatedModel.of(name, model, rows)
    evaluation = NewRowsEvaluation(first, rival, new.reading, warn, _FLAGS.__getitem__)
    return EvaluationResult(evaluation.results(expects_every_target=not given.target))


def _second_model(
    first: FittedEstimator, given: Namespace
) -> tuple[FittedEstimator | None, Namespace]:
    """Return the model to compare with, and its arguments. It keeps its own threshold."""
    if not given.against:
        return None, given
    own = Namespace(**{**vars(given), "model": given.against, "threshold": None})
    model = load_for_tables(own)
    return model, _with_needed_tables(own, model, first)


def _with_needed_tables(
    given: Namespace, model: FittedEstimator, other: FittedEstimator | None
) -> Namespace:
    """Return the arguments without --tables, if those are only for the other model."""
    if other and other.result_.inputs.related and not model.result_.inputs.related:
        return Namespace(**{**vars(given), "tables": None})
    return given


def _distinct_names(given: Namespace) -> tuple[str, str]:
    if given.model.name != given.against.name:
        return given.model.name, given.against.name
    return str(given.model), str(given.against)


def _predicted(
    model: FittedEstimator, new: NewRows, targets: Mapping[int, str], weight: str | None
) -> PredictedRows:
    rows, names = (
        PredictedRows(model.result_, targets),
        [*targets.values(), *filter(None, [weight])],
    )
    for encoded, part in new.batches(names, usable=lambda batch: batch.drop(_totals(batch))):
        cells = {name: column.rename(name) for name, (_, column) in zip(names, part.items())}
        rows.add(encoded.matrix, model.raw_predict(encoded), cells, cells.get(weight or ""))
    return rows


def _targets(model: FittedEstimator, given: Namespace, new: NewRows) -> dict[int, str]:
    """Return the columns to score, by their positions among the model's targets.

    Unless the user names one, a target that the table lacks is left out.
    """
    names = list(map(str, model.result_.spec.target or ()))
    if not given.target:
        present = set(map(name_key, new.names))
        return {at: name for at, name in enumerate(names) if name_key(name) in present}
    if len(names) > 1:
        (name,) = find_columns([given.target], names, given.model)
        return {names.index(name): name}
    return {0: given.target}


def _weight_column(model: FittedEstimator, given: Namespace, new: NewRows) -> str | None:
    """Return the column by which the rows are weighted: the one given, or the one of the fit."""
    fitted = model.result_.spec.weight
    if given.weight or (fitted and name_key(fitted) in map(name_key, new.names)):
        return str(given.weight or fitted)
    return None


def _totals(batch: pd.DataFrame) -> Any:
    return batch.index[total_rows(batch)]
