"""What a fit returns. The estimators' attributes, the commands' output and the report show it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Callable

import numpy as np

from timeboxml.arrays import Array, Matrix, Transform
from timeboxml.engine.advice import time_advice
from timeboxml.engine.record import FitRecord
from timeboxml.ensemble.decisions import decision_scores
from timeboxml.ensemble.fitted_model import PREDICTION_BLOCK_ROWS, FittedModel
from timeboxml.ensemble.threshold_curve import ThresholdCurve
from timeboxml.fitting.provenance import Provenance
from timeboxml.fitting.spec import FitSpec
from timeboxml.fitting.stored_options import storable
from timeboxml.metrics.metric import Wants
from timeboxml.preparation.bounds import Bounds
from timeboxml.preparation.classes import Classes
from timeboxml.preparation.inputs import Inputs
from timeboxml.runtime.process_state import thread_pool
from timeboxml.tags import tagged

if TYPE_CHECKING:
    from timeboxml.engine.answer import Answer
    from timeboxml.inspection.findings import Findings
    from timeboxml.inspection.intervals import Intervals
    from timeboxml.preparation.prepare import Prepared


@tagged("fit_result")
@dataclass(frozen=True)
class FitResult:
    model: FittedModel
    #: The columns, with the type that each was taken for.
    inputs: Inputs
    #: None for a regression, and for a solution in the challenge's form.
    classes: Classes | None
    #: The user's thresholds, or else those that the fit chose; see `ensemble/decisions.py`.
    thresholds: Array
    record: FitRecord
    #: The expected score, importances and intervals. None for `Entry` and for a model of format 1.
    findings: Findings | None = None
    #: The target's bounds. The model keeps them itself, and its intervals need them too.
    bounds: Transform = field(default_factory=Bounds)
    #: The options, with every guess resolved. An older file gets them when it is loaded.
    spec: FitSpec = field(default_factory=FitSpec)
    #: For two classes, or for each label: what each threshold did on the validation rows.
    threshold_curves: tuple[ThresholdCurve, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def of(
        cls,
        answer: Answer,
        prepared: Prepared,
        spec: FitSpec,
        record: FitRecord,
        findings: Findings | None = None,
    ) -> FitResult:
        model, problem = bounded_model(answer, prepared), prepared.problem
        thresholds = answer.thresholds
        if spec.for_contest and problem.metric.wants is Wants.LABELS:
            model = model.followed_by(decision_scores(thresholds, problem.target.task))
        spec = FitSpec(**storable({**vars(spec), "verbose": False, "force": False}))
        inputs, classes = prepared.inputs, prepared.classes
        if inputs.series and not (spec.keep_rows or model.forecaster):
            inputs = replace(inputs, series=inputs.series.without_rare())
        return cls(model, inputs, classes, thresholds, record, findings, prepared.bounds, spec)

    @property
    def time_advice(self) -> str:
        return time_advice(self.record)

    def spread(
        self,
        each: list[Intervals],
        features: Matrix,
        prediction: Array,
        values: Callable[..., Array],
        threads: int = 1,
    ) -> Array:
        """Return the `values` of each target's intervals within its bounds, by row and target."""
        # Late, since the first answer of a fit must not wait for it.
        from timeboxml.inspection.series_traits import recent_values

        recents = [recent_values(self.model, at) for at in range(len(each))]

        def of_block(rows: Array) -> Array:
            own, parts = features[rows], zip(each, np.hsplit(prediction[rows], len(each)), recents)
            return np.dstack([values(one, own, part, recent=recent) for one, part, recent in parts])

        order = np.arange(len(prediction))
        if len(order) <= PREDICTION_BLOCK_ROWS:
            found = of_block(order)
        else:
            if recent := next(filter(None, recents), None):  # A series' past is then read once.
                order = np.argsort(recent.past.queries(features).series, kind="stable")
            with thread_pool(threads) as pool:
                blocks = np.array_split(order, len(order) // PREDICTION_BLOCK_ROWS)
                found = np.concatenate(list(pool.map(of_block, blocks)))
            found[order] = found.copy()
        bounded = self.bounds.transform(found.reshape(-1, len(each))).reshape(found.shape)
        return np.asarray(bounded.swapaxes(1, 2))

    def for_file(self, out_of_fold_bytes: float) -> FitResult:
        """Return the result without the out-of-fold predictions, unless a file may hold them."""
        return replace(self, findings=self.findings and self.findings.for_file(out_of_fold_bytes))

    def with_text_model(self, name: str) -> FitResult:
        """Return the result with its sentence encoder taken from this folder, or by this name."""
        schema = self.inputs.schema and self.inputs.schema.with_text_model(name)
        return replace(self, inputs=replace(self.inputs, schema=schema))


def bounded_model(answer: Answer, prepared: Prepared) -> FittedModel:
    """Return the answer's model, with its predictions clipped to the target's bounds, if any."""
    return (
        answer.model if prepared.bounds == Bounds() else answer.model.followed_by(prepared.bounds)
    )
