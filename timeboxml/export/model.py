"""The whole model as an ONNX graph, with an account of what it leaves out."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.ensemble.forecaster import forecasters_of
from timeboxml.errors import InputError
from timeboxml.export.batching import Columns
from timeboxml.export.converters import NoConverter, applied, converter, name_of
from timeboxml.export.graph import INTEGER, STRING, Tensor, joined
from timeboxml.export.inputs import Samples, lost_levels, read
from timeboxml.export.lags import with_closures, with_lags
from timeboxml.export.links import corrected
from timeboxml.export.operations import added, multiplied, weighted_sum
from timeboxml.metrics.wording import metric_name, score_text
from timeboxml.models.names import model_name
from timeboxml.preparation.classes import Classes
from timeboxml.validation.table import TableLike, values_of

if TYPE_CHECKING:
    from timeboxml.fitting.result import FitResult

#: Importing these registers every converter.
for _module in ("forecasts", "kernels", "libraries", "links", "predictors", "steps"):
    importlib.import_module(f"timeboxml.export.{_module}")


@dataclass(frozen=True)
class Export:
    #: An `onnx.ModelProto`.
    model: Any
    #: What the inputs must be, and what the outputs are.
    contract: list[str]
    #: What is left out, and at which cost.
    losses: list[str]


def export(result: FitResult, thresholds: Any, samples: Samples) -> Export:
    features, contract = read(result.inputs, samples)
    try:
        columns, losses = _prediction(result, features)
    except NoConverter as part:
        remedy = "fit again without it, or serve the model as it is"
        raise InputError(
            f"the model needs {part}, which has no ONNX equivalent; {remedy}"
        ) from None
    losses += lost_levels(result.inputs, samples)
    prediction = features.program.tensor(columns)
    graph = prediction.graph
    if result.classes:
        contract += _classified(prediction, result.classes, thresholds)
    elif len(columns) == 1:
        graph.output("prediction", prediction.take(0, 1), "the target")
    else:
        doc = f"a column for each of {', '.join(map(repr, result.record.targets))}"
        graph.output("prediction", prediction, doc, len(columns))
        contract.append(f"The prediction has {doc}.")
    if any(forecasters_of(result.model)):
        contract.append("It forecasts from the observations so far; export again after an update.")
    graph.model.doc_string = "\n".join([*contract, *losses])
    return Export(graph.model, contract, losses)


@converter
def _one_target(model: FittedModel, features: Columns) -> Columns:
    """Convert the whole model of a target that was searched by itself."""
    prediction, lacking, lacking_near = _whole(model, features)
    if lacking or lacking_near:
        raise NoConverter(next(iter((lacking or lacking_near).values())))
    return prediction


def _whole(model: FittedModel, features: Columns) -> tuple[Columns, dict[int, str], dict[int, str]]:
    """Return the prediction, and what `_blended` leaves out without lags and with them."""
    prediction, lacking = _blended(model, features)
    lacking_near: dict[int, str] = {}
    if forecaster := model.forecaster:
        rows, shares = with_lags(forecaster, features)
        near, lacking_near = _blended(forecaster.model, rows)
        change = weighted_sum([near, prediction], [1.0, -1.0])
        prediction = added(prediction, multiplied(change, shares[[0] * len(change)]))
        prediction = with_closures(forecaster.past, features, prediction)
    return applied(model.last, prediction) if model.last else prediction, lacking, lacking_near


def _blended(model: FittedModel, features: TableLike) -> tuple[Columns, dict[int, str]]:
    """Return the prediction, and for each member that is left out the part that it needs."""
    coded = applied(model.encoder, features) if model.encoder else features
    parts, lacking = {}, {}
    for at, member in enumerate(model.blend.members):
        try:
            parts[at] = applied(member, coded)
        except NoConverter as part:
            lacking[at] = str(part)
    if not parts:
        raise NoConverter(lacking[0])
    weights = np.array(model.blend.weights)
    kept = weights[list(parts)]
    prediction = weighted_sum(list(parts.values()), (kept * weights.sum() / kept.sum()).tolist())
    if model.second_layer and not lacking:
        prediction = corrected(
            model.second_layer, values_of(coded), prediction, list(parts.values())
        )
    return applied(model.finish, prediction) if model.finish else prediction, lacking


def _prediction(result: FitResult, features: Columns) -> tuple[Columns, list[str]]:
    model = result.model
    prediction, lacking, lacking_near = _whole(model, features)
    losses = [_cost(result, lacking)] if lacking else []
    if lacking_near:
        parts = " and ".join(dict.fromkeys(lacking_near.values()))
        losses.append(
            f"the forecasting models that need {parts} have no ONNX equivalent and are left out"
        )
    if model.recall:
        losses.append(
            f"{name_of(model.recall)} has no ONNX equivalent and is left out, so a row that "
            "repeats a training row is predicted like a new one; the validation score still holds"
        )
    return prediction, losses


def _cost(result: FitResult, lacking: dict[int, str]) -> str:
    """Describe what the export leaves out, and how that changes the validation score.

    `lacking` names, for some of the blend's fold models, the part that has no converter.
    """
    record, weights = result.record, np.array(result.model.blend.weights)
    share = weights[list(lacking)].sum() / weights.sum()
    # The record has the members in the same order, each with its fold models' summed weight.
    ends = np.cumsum([member.weight for member in record.blend if not member.settings.get("lags")])
    middles = (np.cumsum(weights) - weights / 2) * ends[-1] / weights.sum()
    causes = {int(np.searchsorted(ends, middles[at])): cause for at, cause in lacking.items()}
    names = [
        f"{model_name(record.blend[at].name, record.blend[at].settings)} (for {cause})"
        for at, cause in causes.items()
    ]
    said = f"{share:.0%} of the blend has no ONNX equivalent and is left out"
    said += ", and with it the stacking model" if result.model.second_layer else ""
    said += f": {', '.join(dict.fromkeys(names))}"
    scores = result.findings.scores_without if result.findings else {}
    before, after = record.blend_score, scores.get(tuple(causes))
    if before is None or after is None:
        return f"{said}; the model does not record what that costs, so score the export on new rows"
    change = " to ".join(score_text(record.metric, score) for score in (before, after))
    return f"{said}; the validation {metric_name(record.metric)} goes from {change}"


def _classified(prediction: Tensor, classes: Classes, given: Any) -> list[str]:
    graph, count = prediction.graph, len(classes.labels)
    thresholds = classes.checked_thresholds(given)
    if classes.multilabel:
        probabilities, label = prediction, (prediction >= thresholds).astype(INTEGER)
    else:
        if count != 2:
            probabilities = prediction / prediction.sum(1) if count > 2 else prediction * 0 + 1
            ratios = probabilities / thresholds
            index = ratios.op("ArgMax", dtype=INTEGER, axis=1, keepdims=0)
            labels = classes.labels
        else:
            probabilities = joined([1 - prediction, prediction][:: 1 if classes.positive else -1])
            index, labels = (prediction > thresholds).take(0, 1).astype(INTEGER), classes.by_number
        labels = _typed(labels)
        label = graph.constant(labels, labels.dtype).take(index)
    doc = f"a column for each of {', '.join(map(repr, classes.labels.tolist()))}"
    graph.output("label", label, "as predict gives it", count if classes.multilabel else None)
    graph.output("probabilities", probabilities, doc, count)
    return [f"The probabilities have {doc}."]


def _typed(labels: Array) -> Array:
    """Return the labels as booleans, integers or floats if they all are, and else as strings."""
    inferred = np.array(labels.tolist())
    return inferred if inferred.dtype.kind in "biuf" else np.array(list(map(str, labels)), STRING)
