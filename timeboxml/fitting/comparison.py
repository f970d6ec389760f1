"""Two models on the same labelled rows: whether they can be compared, and which is better."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed, name_key
from timeboxml.data.task import Task
from timeboxml.errors import InputError
from timeboxml.fitting.evaluated_model import EvaluatedModel
from timeboxml.fitting.evaluation_labels import Labelled
from timeboxml.fitting.known_labels import class_numbers
from timeboxml.fitting.result import FitResult
from timeboxml.inspection.evaluation import USUAL_METRICS, Evaluation
from timeboxml.metrics.leaderboard import SIGNIFICANCE
from timeboxml.metrics.paired_test import paired_test
from timeboxml.metrics.wording import metric_name, unsigned
from timeboxml.preparation.classes import Classes
from timeboxml.preprocessing.schema.cells import Cells


def rival_places(first: FitResult, second: FitResult, name: str) -> list[int]:
    """Return the position of each of the first model's targets among those of the second.

    Raise if the second, which has this `name`, predicts something else.
    """
    own, other = (list(map(name_key, one.record.targets)) for one in (first, second))
    if first.classes and second.classes:
        if _class_places(first.classes, second.classes) is not None:
            return [0]
    elif not first.classes and not second.classes and sorted(own) == sorted(other):
        return list(map(other.index, own)) or [0]
    cause = f"{name} predicts {_subject(second)}, and the first model {_subject(first)}"
    raise InputError(f"{cause}; compare models of the same target")


def compared(
    model: EvaluatedModel,
    rival: EvaluatedModel,
    target: Any,
    labelled: Labelled,
    prediction: Array,
    times: Array,
) -> dict[str, Any]:
    """Test the two models by the first one's metric, on the target of this name."""
    metric = model.metric or USUAL_METRICS[labelled.truth.task][0]
    own = model.evaluation(labelled.truth, prediction, labelled.weights)
    other = _rival_evaluation(own, model, rival, target, labelled.known)
    # Rows in time order are resampled in blocks of neighbours.
    order = np.argsort(times, kind="stable")
    scorers = [one.take(order).scorer(metric) for one in (own, other)]
    is_timed = bool(model.result.spec.time_order)
    test = paired_test(scorers, prediction.shape, is_timed)
    names = [model.name, rival.name]
    return {
        "metric": metric.removeprefix("neg_"),
        "name": metric_name(metric),
        "models": names,
        "scores": [unsigned(metric, s) if math.isfinite(s) else None for s in test.scores],
        "confidence": 1 - SIGNIFICANCE,
        "difference": test.interval and sorted(unsigned(metric, end) for end in test.interval),
        "ignores_thresholds": _ignores_thresholds(own, other, metric),
        "better": None if test.better is None else names[test.better],
    }


def _ignores_thresholds(own: Evaluation, other: Evaluation, metric: str) -> bool:
    """Return whether the models' thresholds differ, and the score does not depend on them."""
    if np.allclose(own.thresholds, other.thresholds):
        return False
    swapped = replace(own, thresholds=other.thresholds)
    return swapped.scorer(metric)(slice(None)) == own.scorer(metric)(slice(None))


def _rival_evaluation(
    own: Evaluation, model: EvaluatedModel, rival: EvaluatedModel, target: Any, known: Array
) -> Evaluation:
    """Return the rival's predictions and thresholds, with the first model's order of classes."""
    prediction = np.vstack(rival.rows.target(target).predictions)[known]
    thresholds = rival.thresholds
    if (first := model.result.classes) and (second := rival.result.classes):
        places = np.asarray(_class_places(first, second))
        if own.truth.task is not Task.BINARY:
            prediction, thresholds = prediction[:, places], thresholds[places]
        elif places[first.positive] != second.positive:
            prediction, thresholds = 1 - prediction, 1 - thresholds
    return replace(own, prediction=prediction, thresholds=thresholds)


def _class_places(first: Classes, second: Classes) -> Array | None:
    """Return where each of the first model's labels is among the second's, if they are the same."""
    if first.multilabel != second.multilabel or len(first.labels) != len(second.labels):
        return None
    places = class_numbers(Cells(pd.Series(first.labels), "y"), second.labels)[0]
    is_same = np.array_equal(np.sort(places), np.arange(len(places)))
    return places.astype(int) if is_same else None


def _subject(result: FitResult) -> str:
    if result.classes:
        return f"the classes {listed(result.classes.labels.tolist())}"
    return f"the targets {listed(result.record.targets)}" if result.record.targets else "a number"
