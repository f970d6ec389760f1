"""What a classifier of two classes flags and finds on its validation rows, at any threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.ensemble.threshold_curve import ThresholdCurve
from timeboxml.inspection.validation_errors import ClassCounts
from timeboxml.report.run import ModelView


@dataclass(frozen=True)
class TwoClasses:
    #: The exact counts at the fit's threshold.
    counts: ClassCounts
    fitted_threshold: float
    curve: ThresholdCurve

    @classmethod
    def of(cls, view: ModelView) -> TwoClasses | None:
        """Return None for another task, and unless rows of both classes validated."""
        if view.positive is None or not view.targets or not view.result.threshold_curves:
            return None
        target = view.targets[0][1]
        if not isinstance(target.errors, ClassCounts) or not target.errors.actual.all():
            return None
        return cls(target.errors, target.thresholds[0], view.result.threshold_curves[0])

    @property
    def rows(self) -> float:
        return float(self.counts.actual.sum())

    @property
    def positives(self) -> float:
        return float(self.counts.actual[1])

    def is_counted(self, threshold: float) -> bool:
        return threshold == self.fitted_threshold or threshold in self.curve.thresholds

    def at(self, threshold: float) -> tuple[float, float]:
        """Return the flagged rows, and the positive ones among them."""
        if threshold == self.fitted_threshold:
            return float(self.counts.predicted[1]), float(self.counts.right[1])
        # The curve may be of another sample of the rows, so each class is scaled by itself.
        curve, points = self.curve, [*self.curve.thresholds, 1.0]
        false, found = (
            float(np.interp(threshold, points, [*own, 0]) / (own[0] or 1) * rows)
            for own, rows in zip((curve.flagged - curve.found, curve.found), self.counts.actual)
        )
        return false + found, found

    def thresholds_for(self, shares: Sequence[float]) -> list[float]:
        """Return the known thresholds that flag about these shares of the rows."""
        known, flagged = self.curve.thresholds[1:], self.curve.flagged[1:] / self.curve.flagged[0]
        nearest = [abs(flagged - share).argmin() for share in shares] if len(known) else []
        return [float(known[at]) for at in nearest]
