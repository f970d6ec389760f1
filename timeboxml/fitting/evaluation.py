"""The evaluation of a model on new rows, which the command and `model.evaluate` share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array, weights_at
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.adjustment import PerTarget
from timeboxml.ensemble.diagnostics import diagnostics
from timeboxml.fitting.comparison import compared
from timeboxml.fitting.evaluated_model import EvaluatedModel
from timeboxml.fitting.evaluation_labels import Labelled, LabelReader
from timeboxml.fitting.predicted_rows import COVERAGE, PredictedRows, PredictedTarget
from timeboxml.fitting.series_view import SeriesView
from timeboxml.inspection.drift import prediction_drift
from timeboxml.inspection.implied_scores import DrawnLabels, label_noise
from timeboxml.inspection.over_time import over_time
from timeboxml.metrics.wording import unsigned
from timeboxml.options import CONFIDENCE
from timeboxml.preparation.extreme_target import extreme_target_warnings
from timeboxml.preprocessing.schema.reading import Reading

Record = dict[str, Any]
#: A warning rounds the share of training rows to the first, and calls one over the second "all".
_SHARE_STEP, _ALL_ROWS = 0.05, 0.9
#: The log loss of a perfect prediction is rounding error, which a range should not show.
_DECIMALS = 12
#: Fewer predictions say nothing of their distribution, so they imply no score and no drift.
FEWEST_JUDGED_ROWS = 10


@dataclass(frozen=True)
class NewRowsEvaluation:
    model: EvaluatedModel
    #: A second model, which has predicted the same rows.
    rival: EvaluatedModel | None
    #: The reading of the rows' file, or an empty one for rows in memory.
    reading: Reading
    warn: Callable[[Iterable[str]], None]
    #: Spells an option in a message, as the user's entry point takes it.
    spell: Callable[[str], str]

    def results(self, expects_every_target: bool = True) -> list[Record]:
        """Return a result for each target that has labels, or one without scores if none has."""
        rows, path = self.model.rows, self.reading.path
        about: Record = {"model": self.model.name, "table": path.name if path else "X"}
        targets = [target for target in rows.targets if target.has_labels]
        names = self.model.result.spec.target or ()
        scored = {target.place for target in targets}
        unlabelled = [str(name) for at, name in enumerate(names) if at not in scored]
        reader, drift = LabelReader(rows, self.reading, self.warn), drift_of(rows)
        if not targets:
            if self.rival:
                remedy = f"give them, or leave out {self.spell('against')}"
                raise self.reading.error(f"two models can be compared only on labels; {remedy}")
            implied = self._implied(reader.weights_without_labels())
            about.update(unlabelled=unlabelled, rows=rows.count, labels_option=self.spell("y"))
            seen = _training_rows([("the model", rows.fitted_share(0))], "they hide any drift")
            self.warn(seen["warnings"])
            return [{**about, **implied, **seen, **drift}]
        if expects_every_target:
            self.warn(f"the table has no values of {n!r}, so it is not scored" for n in unlabelled)
        self._warn_of_other_scores(is_weighted=bool(rows.weights))
        results = [{**about, **self._scored(t, reader.labelled(t)), **drift} for t in targets]
        self.warn(dict.fromkeys(line for one in results for line in one["warnings"]))
        return results

    def _warn_of_other_scores(self, is_weighted: bool) -> None:
        """Warn if the fit's weights or its scorer are missing, so that the scores differ."""
        fitted = self.model.result
        if fitted.spec.weighted and not is_weighted:
            remedy = f"give {self.spell('weight')}"
            self.warn([f"the fit's score was weighted, and these scores are not; {remedy}"])
        if not self.model.metric:
            cause = f"{fitted.record.metric} is your own scorer, which a model file does not hold"
            self.warn([f"{cause}; in Python, give it to set_params(metric=...) and then evaluate"])

    def _implied(self, weights: Array | None) -> Record:
        """Return the scores that a classifier's probabilities imply, if they were calibrated."""
        model, rows, findings = self.model, self.model.rows, self.model.result.findings
        classes = model.result.classes
        if not (classes and len(classes.labels) > 1 and findings and findings.score):
            return {}
        if rows.count < FEWEST_JUDGED_ROWS:
            return {}
        task = Task.MULTICLASS if classes.positive is None else Task.BINARY
        task = Task.MULTILABEL if classes.multilabel else task
        drawn = DrawnLabels.of(task, rows.sample, weights_at(weights, rows.sampled_rows))
        self._warn_of_other_scores(is_weighted=weights is not None)
        evaluation = model.evaluation(drawn.truth, drawn.prediction, drawn.weights)
        scores = evaluation.scores(model.metric, findings.constant)
        implied: Record = {"scores": scores}
        if (metric := model.metric) and (own := scores[0]["model"]) is not None:
            noise = label_noise(evaluation, metric, rows.count)
            ends = findings.score.interval_around(unsigned(metric, own), noise)
            implied["validation"] = unsigned(metric, findings.score.value)
            if np.isfinite(ends).all():
                shown = [round(end, _DECIMALS) for end in _shown_range(metric, ends)]
                implied.update(confidence=CONFIDENCE, range=shown)
        weight = None if weights is None else rows.weights[0].name
        return {"implied": implied, "weight": weight, **model.decision_rule()}

    def _scored(self, target: PredictedTarget, labelled: Labelled) -> Record:
        rows, fitted, truth = self.model.rows, self.model.result, labelled.truth
        prediction = np.vstack(target.predictions)[labelled.known]
        target.predictions.clear()  # With many classes they are most of the memory.
        shares = self._fitted_shares(target)
        result = {
            "target": str(target.name),
            "rows": len(truth),
            "weight": rows.weights[0].name if rows.weights else None,
            **self._measured(target, truth, prediction, labelled.weights),
            **_training_rows(shares, "its scores are too good"),
            "curves": diagnostics(truth, prediction),
        }
        result["warnings"] += self._extreme_targets(target, labelled)
        ahead = np.concatenate(rows.ahead)[labelled.known] if rows.end else np.zeros(len(truth))
        if self.rival:
            test = compared(self.model, self.rival, target.name, labelled, prediction, ahead)
            if dict(shares).get(test["better"]):  # It may only remember these rows better.
                test.update(favoured=test["better"], better=None)
            result["comparison"] = test
        ends, naive = self._bounded_ends(target)[labelled.known] if target.ends else None, None
        if series := fitted.inputs.series:
            places = np.vstack(rows.places)[labelled.known]
            view = SeriesView.of(fitted, series, target.place, places)
            result.update(_by_series(view, truth.values, prediction[:, 0], ends))
            naive = None if view.naive is None else view.naive[:, None]
        if rows.end and (curves := over_time(rows.end, ahead, truth, prediction, naive)):
            result["over_time"] = curves
        if ends is not None:
            inside = (ends[:, 0] <= truth.values) & (truth.values <= ends[:, 1])
            covered = float(np.average(inside, weights=labelled.weights))
            result["intervals"] = {"coverage": COVERAGE, "covered": covered}
        return result

    def _measured(
        self, target: PredictedTarget, truth: Target, prediction: Array, weights: Array | None
    ) -> Record:
        model, expected, metric = self.model, target.findings.score, self.model.metric
        findings, classes = model.result.findings, model.result.classes
        evaluation = model.evaluation(truth, prediction, weights)
        constant = findings.constant[target.outputs] if findings else truth.mean()
        result: Record = {"scores": evaluation.scores(metric, constant)}
        if metric and expected and math.isfinite(expected.error):
            result["expected"] = {
                "score": unsigned(metric, expected.value),
                "confidence": CONFIDENCE,
                "range": _shown_range(metric, expected.interval(len(truth))),
            }
        if not classes:
            return {**result, "residuals": evaluation.residuals()}
        if classes.multilabel:
            return result
        labels = classes.by_number
        predicted = classes.decide(classes.probabilities(prediction), model.threshold)
        counts = evaluation.confusion(pd.Index(labels).get_indexer(predicted))
        confusion = {"labels": list(map(str, labels)), "counts": counts}
        return {**result, **model.decision_rule(), "confusion": confusion}

    def _extreme_targets(self, target: PredictedTarget, labelled: Labelled) -> list[str]:
        """Warn if a few of the true values dominate the squared errors."""
        if not labelled.truth.is_regression:
            return []
        lines, positions = pd.concat(target.cells).index, np.flatnonzero(labelled.known)

        def place(at: int) -> str:
            row = positions[at]
            return f"line {lines[row]}" if self.reading.path else f"the row at position {row}"

        values, remedy = labelled.truth.values, "judge by the MAE"
        return extreme_target_warnings(values, labelled.weights, target.name, place, remedy)

    def _fitted_shares(self, target: PredictedTarget) -> list[tuple[str, float | None]]:
        """Return what to call each model, with the share of the rows that it was fitted on."""
        if not self.rival:
            return [("the model", self.model.rows.fitted_share(target.place))]
        return [
            (one.name, one.rows.fitted_share(one.rows.target(target.name).place))
            for one in (self.model, self.rival)
        ]

    def _bounded_ends(self, target: PredictedTarget) -> Array:
        bounds = self.model.result.bounds
        own = bounds.steps[target.place] if isinstance(bounds, PerTarget) else bounds
        return np.asarray(own.transform(np.vstack(target.ends)))


def drift_of(rows: PredictedRows) -> Record:
    """Return the drift of the rows' columns and predictions, and whether there is any."""
    fitted = rows.result
    columns, predictions = rows.drift.columns() if rows.drift else None, None
    # A forecast follows trend and seasons, so its predictions are meant to move.
    can_tell = rows.count >= FEWEST_JUDGED_ROWS and not fitted.inputs.series
    if fitted.findings and fitted.findings.prediction_profiles and can_tell:
        names = fitted.record.targets or [fitted.record.labels_from or "y"]
        outputs = fitted.classes.outputs if fitted.classes else names
        predictions = prediction_drift(fitted.findings, outputs, rows.sample)
    return {
        "drifted": bool(columns) or any(one["drifted"] for one in predictions or ()),
        "checked_rows": rows.count,
        "drift": columns,
        "predictions": predictions,
        "probabilities": bool(fitted.classes),
    }


def _training_rows(shares: Sequence[tuple[str, float | None]], consequence: str) -> Record:
    """Return the first model's share of training rows, and a warning for each model with some."""
    warnings = [
        f"{name} was fitted on {_share_text(share)} of these rows, so {consequence}; "
        "evaluate it on rows that it has not seen"
        for name, share in shares
        if share
    ]
    return {"training_rows": shares[0][1], "warnings": warnings}


def _share_text(share: float) -> str:
    if share > _ALL_ROWS:
        return "all or nearly all"
    return f"about {round(share / _SHARE_STEP) * _SHARE_STEP:.0%}"


def _shown_range(metric: str, ends: tuple[float, float]) -> list[float]:
    return sorted(unsigned(metric, end) for end in ends)


def _by_series(view: SeriesView, truth: Array, prediction: Array, ends: Array | None) -> Record:
    observed = (view.series >= 0) & np.isfinite(view.steps) & ~view.is_ahead
    return {
        "by_series": view.errors(truth, prediction),
        "observed_rows": int(observed.sum()),
        "forecasts": view.curves(prediction, ends, truth),  # Only the page has them.
    }
