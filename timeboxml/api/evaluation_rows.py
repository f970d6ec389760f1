"""Adapting the arguments of `model.evaluate` to the evaluation that the command also uses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from timeboxml.api.evaluation import EvaluationResult
from timeboxml.data.tables.names import name_key
from timeboxml.errors import InputError, warn_caller
from timeboxml.fitting.comparison import rival_places
from timeboxml.fitting.evaluated_model import EvaluatedModel
from timeboxml.fitting.evaluation import NewRowsEvaluation
from timeboxml.fitting.frames import check_aligned, checked_table, schema_of
from timeboxml.fitting.memory_source import target_names
from timeboxml.fitting.predicted_rows import PredictedRows
from timeboxml.fitting.result import FitResult
from timeboxml.options import as_parameter
from timeboxml.preprocessing.schema.frames import as_frame
from timeboxml.preprocessing.schema.reading import Reading

if TYPE_CHECKING:
    from timeboxml.api.inspection import Inspection

#: What the result calls the two models of a comparison.
THIS_MODEL, OTHER_MODEL = "this model", "the other model"


def evaluated(
    model: Inspection, X: Any, y: Any, weights: Any, other: Inspection | None, tables: Any
) -> EvaluationResult:
    check_aligned(X, y=y, sample_weight=weights)
    fitted, table = model.result_, checked_table(X)
    places = rival_places(fitted, other.result_, OTHER_MODEL) if other else []
    targets = _own_targets(fitted, table) if y is None else _given_targets(fitted, y)
    weights = _column(table, fitted.spec.weight) if weights is None else _given_weights(weights)
    for name, given in [
        *(("y", cells) for _, cells in targets.values()),
        ("sample_weight", weights),
    ]:
        if given is not None and len(given) != table.shape[0]:
            cause = f"X has {table.shape[0]:,} rows and {name} has {len(given):,}"
            raise InputError(f"{cause}; give one per row")

    def predicted(name: str, one: Inspection, own: Mapping[int, tuple[Any, Any]]) -> EvaluatedModel:
        # If only one of two models uses related tables, the other must not be given them.
        are_for_other = other and any(m.result_.inputs.related for m in (model, other))
        own_tables = None if are_for_other and not one.result_.inputs.related else tables
        features = one._features(one._flat(X, own_tables))
        rows = PredictedRows(one.result_, {at: target for at, (target, _) in own.items()})
        rows.add(features, one._predicted(features), dict(own.values()), weights)
        return EvaluatedModel.of(name, one, rows)

    first = predicted(THIS_MODEL if other else type(model).__name__, model, targets)
    rival = None
    if other:
        rival = predicted(OTHER_MODEL, other, {places[at]: one for at, one in targets.items()})
    return EvaluationResult(
        NewRowsEvaluation(first, rival, Reading(), warn_caller, as_parameter).results()
    )


def _own_targets(fitted: FitResult, table: Any) -> dict[int, tuple[Any, Any]]:
    """Return the name and the cells of each of the model's targets that is a column of `table`."""
    features = set(map(name_key, schema_of(fitted.inputs).used))
    if fitted.classes and fitted.classes.multilabel:
        return {}
    return {
        at: (name, cells)
        for at, name in enumerate(fitted.spec.target or ())
        if name_key(name) not in features and (cells := _column(table, name)) is not None
    }


def _given_targets(fitted: FitResult, y: Any) -> dict[int, tuple[Any, Any]]:
    """Return the name and the cells of each target in `y`, by its position in the model."""
    names, given, frame = fitted.spec.target or ("y",), target_names(y), as_frame(y)
    if frame is None:
        values = y.toarray() if hasattr(y, "toarray") else y
        if isinstance(y, str):
            raise InputError(f"y is the text {y!r}; give the labels themselves, such as X[{y!r}]")
        if np.ndim(values) not in (1, 2):
            raise InputError(f"y has the shape {np.shape(values)}; give a label for each row")
        frame = pd.DataFrame(
            values if isinstance(values, (pd.Series, list)) else np.asarray(values)
        )
    frame = frame.reset_index(drop=True)
    if given and len(names) > 1 and all(isinstance(name, str) for name in (*names, *given)):
        frame = frame.set_axis(given, axis=1)
        found = {at: _column(frame, name) for at, name in enumerate(names)}
        found = {at: cells for at, cells in found.items() if cells is not None}
        if len(found) < len(given):
            raise InputError(f"y has the columns {list(given)}; give those of fit, {list(names)}")
    else:
        found = {at: cells for at, (_, cells) in enumerate(frame.items())}
        count = len(fitted.record.targets) or 1
        if len(found) != count and not (fitted.classes and fitted.classes.multilabel):
            raise InputError(
                f"y has the shape {frame.shape}; give as many columns as at fit, {count}"
            )
    if fitted.classes and fitted.classes.multilabel:
        return {0: ("y", pd.concat(found, axis=1))}
    return {at: (names[at], cells) for at, cells in found.items()}


def _given_weights(weights: Any) -> pd.Series:
    if np.ndim(weights) != 1:
        raise InputError(
            f"sample_weight has the shape {np.shape(weights)}; give one number per row"
        )
    return pd.Series(np.asarray(weights), name="sample_weight")


def _column(table: Any, name: Any) -> pd.Series | None:
    """Return a frame's column of this name, however it is capitalised, if it has one."""
    if not isinstance(table, pd.DataFrame) or not isinstance(name, str):
        return None
    alike = [own for own in table.columns if name_key(own) == name_key(name)]
    return table[name if name in alike else alike[0]].rename(name) if alike else None
