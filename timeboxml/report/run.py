"""What the report of a fit or of a run shows: the record, and what only its model or host knows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from timeboxml.engine.record import FitRecord

if TYPE_CHECKING:
    from timeboxml.fitting.result import FitResult
    from timeboxml.inspection.columns import Layout
    from timeboxml.inspection.overview import Overview, TargetOverview
    from timeboxml.preparation.classes import Classes


@dataclass(frozen=True)
class Dependence:
    """The mean prediction at several values of one column, for each output of the model."""

    column: str
    values: list[Any]
    means: dict[str, list[float]]


@dataclass(frozen=True)
class Run:
    """A run under the harness, which leaves only a record."""

    record: FitRecord
    #: How a supervised run ended, and why.
    status: str = "ok"
    detail: str = ""
    peak_memory_mb: int | None = None

    @classmethod
    def of_run_record(cls, content: Mapping[str, Any]) -> Run:
        record = FitRecord.from_run_record(content)
        return cls(record, content["status"], content["detail"], content.get("peak_memory_mb"))


@dataclass(frozen=True)
class ModelView:
    """What a report needs of a fitted estimator, including curves made from its predictions."""

    result: FitResult
    layout: Layout
    #: The thresholds that `predict` uses now. The user may have assigned them after the fit.
    thresholds: tuple[float, ...] = ()
    dependence: Sequence[Dependence] = ()
    #: By target: the curves of the largest series' next periods. Or else why there are none.
    forecasts: Mapping[str, Sequence[dict[str, Any]]] = field(default_factory=dict)
    no_forecast: str | None = None

    @classmethod
    def of(cls, model: Any) -> ModelView:
        result, thresholds = model.result_, np.empty(0)
        if result.classes:
            given = result.classes.checked_thresholds(model.threshold_)
            thresholds = np.broadcast_to(given, len(result.classes.outputs))
        dependence = [
            Dependence(
                name if isinstance(name, str) else f"column {name + 1}",
                means.index.tolist(),
                {str(output): values.tolist() for output, values in means.items()},
            )
            for name, means in getattr(model, "partial_dependence_", {}).items()
        ]
        return cls(result, model._layout, tuple(thresholds.tolist()), dependence)

    @property
    def record(self) -> FitRecord:
        return self.result.record

    @property
    def classes(self) -> Classes | None:
        return self.result.classes

    @property
    def positive(self) -> str | None:
        """The positive class, if there are two."""
        label = self.classes.pos_label if self.classes else None
        return None if label is None else str(label)

    @property
    def class_names(self) -> list[str]:
        """The labels by their numbers at fit, where 1 is the positive one of two."""
        return list(map(str, self.classes.by_number)) if self.classes else []

    @property
    def target_names(self) -> list[str]:
        record = self.record
        several = [n if isinstance(n, str) else f"target {n + 1}" for n in record.targets]
        return several or [str(record.target or record.labels_from or "y")]

    @property
    def overview(self) -> Overview | None:
        """None for a model of an earlier release."""
        return self.result.findings.overview if self.result.findings else None

    @property
    def targets(self) -> list[tuple[str, TargetOverview]]:
        return list(zip(self.target_names, self.overview.targets)) if self.overview else []

    @property
    def has_fitted_thresholds(self) -> bool:
        """Whether the thresholds are still those at which the fit counted its mistakes."""
        return all(one.thresholds == self.thresholds or not one.errors for _, one in self.targets)
