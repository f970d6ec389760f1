"""The facts about a model that `info` shows and that an ONNX file carries, as plain JSON data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from timeboxml.engine.record import MemberRecord
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.spec import OPTIONS, FitSpec
from timeboxml.fitting.stored_options import LeftOut
from timeboxml.metrics.wording import metric_name
from timeboxml.models.names import model_name
from timeboxml.preprocessing.schema.column import Column

#: These options are shown under keys of their own, and not under "options".
_SHOWN_APART = ("task", "target")


def model_info(result: FitResult, thresholds: Any) -> dict[str, Any]:
    """Return the facts, with None for those that the model's release did not record.

    `thresholds` are those in use, which the user may have assigned since the fit.
    """
    record, origin, classes, inputs = (
        result.record,
        result.provenance,
        result.classes,
        result.inputs,
    )
    score = record.blend_score if record.expected_score is None else record.expected_score
    schema, related = inputs.schema, inputs.related
    past_only = inputs.past_only.used if inputs.past_only else {}
    facts = {
        "fitted_at": origin.fitted_at,
        "updated_at": origin.updated_at,
        "refitted": record.refit_of is not None,
        "versions": origin.versions,
        "task": "classification" if classes else "regression",
        "targets": result.spec.target or (),
        "classes": classes and classes.labels,
        "positive_class": classes and classes.pos_label,
        "thresholds": classes
        and np.resize(classes.checked_thresholds(thresholds), len(classes.outputs)),
        "metric": metric_name(record.metric) if record.metric else None,
        "validation_score": score,
        "validation_interval": record.score_interval,
        "rows": origin.rows or record.rows_fitted,
        "data_digest": origin.data_digest,
        "file": record.name if record.name != type(record).name else None,
        "file_digest": origin.file_digest,
        "seconds": record.seconds,
        "trials": record.started_trials,
        "options": _options(result.spec),
        "column_count": inputs.columns,
        "columns": [
            _column(name, past_only.get(name, column), name in past_only)
            for name, column in (zip(schema.names, schema.columns) if schema else ())
        ],
        "tables": related.schema.lines() if related else [],
        "members": list(map(_member, sorted(record.blend, key=lambda member: -member.weight))),
    }
    return {name: _plain(value) for name, value in facts.items()}


def _options(spec: FitSpec) -> dict[str, Any]:
    """Return every option that has a value, with the guesses of the fit filled in."""
    values = {name: getattr(spec, name) for name in OPTIONS if name not in _SHOWN_APART}
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (value is False and getattr(FitSpec, name) is False)
    }


def _column(name: Any, column: Column, past_only: bool) -> dict[str, Any]:
    """Describe a column without its levels, which may be many. `schema_` has those."""
    details = {key: value for key, value in column.details().items() if key != "levels" and value}
    return {"name": name, "type": column.kind, **details, "past_only": past_only}


def _member(member: MemberRecord) -> dict[str, Any]:
    return {
        "model": model_name(member.name, member.settings),
        "weight": member.weight,
        "family": member.name,
        "settings": member.settings,
    }


def _plain(value: Any) -> Any:
    """Return the value as what JSON can hold. A number that is not finite becomes None."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, LeftOut):
        return f"<{value.description}, not stored>"
    return value if value is None or isinstance(value, (str, int)) else str(value)
