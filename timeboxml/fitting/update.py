"""An update, which gives a forecaster new observations without any search or training."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, cast

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import find_columns, listed
from timeboxml.data.task import Task
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.ensemble.forecaster import by_target, forecasters_of
from timeboxml.errors import InputError
from timeboxml.fitting.provenance import timestamp
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.update_checks import UpdateRows
from timeboxml.models.predictors import PerLabel
from timeboxml.preparation.request import Request
from timeboxml.preparation.target import GivenTarget
from timeboxml.preprocessing.observations import Observations
from timeboxml.preprocessing.past import STRETCH_STEPS, is_named
from timeboxml.preprocessing.schema.categories import Category
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import Schema
from timeboxml.validation.table import values_of

NO_LAGS = "the model uses no past values, so the rows {}; refit on all rows to learn from them"


def updated(
    result: FitResult, frame: pd.DataFrame, y: Any, new_reading: Callable[[], Reading] = Reading
) -> tuple[FitResult, list[str]]:
    """Return the result with these observations, and the warnings for the user.

    `y` is a vector, or a frame with the targets in the fitted order.
    """
    reading, inputs = new_reading(), result.inputs
    if not isinstance(result.spec.time_order, str):
        remedy = "fit with time_order, or refit on all rows"
        raise reading.error(
            f"the model has no column of times, so there is nothing to update; {remedy}"
        )
    if len(y) != len(frame):
        raise InputError(f"X has {len(frame):,} rows and y has {len(y):,}; give one for each row")
    if not (known := inputs.series):
        return result, [NO_LAGS.format("change nothing")]
    schema, keys = cast(Schema, inputs.schema), list(known.timeline.series)
    matrix = values_of(schema.encode(frame, reading))
    if not is_named(matrix[:, keys]).all():
        schema, reading = with_new_series(schema, frame, keys), new_reading()
        matrix = values_of(schema.encode(frame, reading))
    unknown_ahead = inputs.past_only.encode(frame, reading) if inputs.past_only else matrix[:, :0]
    truth, notes = _targets(result, y, frame, reading)
    steps = known.frequency.steps(known.timeline.times(matrix))
    rows = UpdateRows(replace(inputs, schema=schema), known, frame, matrix, reading)
    is_placed, unplaced = rows.placed(steps)
    is_open, closed = rows.open_days()
    truth[~(is_placed & is_open)] = np.nan
    steps[np.isnan(truth).all(axis=1)] = np.nan
    lookbacks = [one.past.lookback for one in forecasters_of(result.model) if one]
    notes += unplaced + closed + rows.check_repeats(steps, truth)
    notes += rows.check_gap(steps, min(lookbacks, default=STRETCH_STEPS[0]))
    known, changes = known.joined(schema, frame, matrix, steps)
    notes += changes if lookbacks else [*changes, NO_LAGS.format("only move the forecast's start")]
    models = by_target(result.model)
    models = tuple(
        _informed(model, matrix, own, unknown_ahead)
        for model, own in zip(models, np.hsplit(truth, len(models)))
    )
    model = models[0] if len(models) == 1 else FittedModel.of(PerLabel(models))
    notes += rows.check_jumps([one.past for one in forecasters_of(model) if one])
    result = replace(result, model=model, inputs=replace(inputs, schema=schema, series=known))
    result = replace(result, provenance=replace(result.provenance, updated_at=timestamp()))
    outside = np.isfinite(truth) & (result.bounds.transform(truth) != truth)
    if outside.any():
        cause = f"{truth[outside][0]:g} lies beyond the bounds that the target had at fit"
        notes.append(f"{cause}, within which forecasts stay; refit on all rows to lift them")
    return result, [*reading.warnings(), *notes]


def with_new_series(schema: Schema, frame: pd.DataFrame, keys: list[int]) -> Schema:
    """Return the schema with a code for each level that is new in the columns of the series."""
    columns, names = dict(zip(schema.names, schema.columns)), [schema.origins[at] for at in keys]
    for name, own in zip(names, find_columns(names, frame.columns, None)):
        if isinstance(column := columns[name], Category):
            columns[name] = column.with_new_levels(Cells(frame[own], own))
    return replace(schema, columns=tuple(columns.values()))


def _targets(
    result: FitResult, y: Any, frame: pd.DataFrame, reading: Reading
) -> tuple[Array, list[str]]:
    """Read the targets as the fit did. Return a column for each, with NaN where one is missing."""
    names = result.record.targets or (result.record.labels_from,)
    columns = [y] if np.ndim(y) == 1 else [column for _, column in pd.DataFrame(y).items()]
    if len(columns) != len(names):
        wanted = listed(names) if len(names) > 1 else "one target"
        raise reading.error(f"the model predicts {wanted}; give the new rows the same")
    request = Request(Task.REGRESSION, labels_are_text=bool(reading.path), path=reading.path)
    truth, notes = np.full((len(frame), len(names)), np.nan), []
    for at, (name, column) in enumerate(zip(names, columns)):
        if len(names) == 1 or pd.notna(column).any():
            given = GivenTarget(column, replace(request, target_name=name), reading, frame)
            truth[:, at] = np.where(given.known, np.asarray(given.numbers, float), np.nan)
            notes += [note.replace("in the fit", "in the update") for note in given.notes]
    return truth, notes


def _informed(model: FittedModel, matrix: Array, truth: Array, unknown_ahead: Array) -> FittedModel:
    if not model.forecaster:
        return model
    past = model.forecaster.past
    steps = past.frequency.steps(past.timeline.times(matrix))
    rows = np.flatnonzero(np.isfinite(steps) & np.isfinite(truth).any(axis=1))
    if not len(rows):
        return model
    values = np.hstack([truth, matrix[:, list(past.covariates)], unknown_ahead])
    codes = matrix[:, list(past.timeline.series)]
    newer = Observations.of(codes[rows], steps[rows], values[rows])
    past = replace(past, observations=past.observations.joined(newer)).recent()
    return replace(model, forecaster=replace(model.forecaster, past=past))
