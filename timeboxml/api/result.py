"""What a fit returns. The estimators' attributes, the commands' output and the report show it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from timeboxml.api.record import FitRecord
from timeboxml.arrays import Array, Transform
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.preparation.bounds import Bounds
from timeboxml.preparation.classes import Classes
from timeboxml.preparation.inputs import Inputs
from timeboxml.tags import tagged

if TYPE_CHECKING:
    from timeboxml.inspection.findings import Findings


@tagged("fit_result")
@dataclass(frozen=True)
class FitResult:
    model: FittedModel
    inputs: Inputs
    #: None for a regression, and for a solution in the challenge's form.
    classes: Classes | None
    #: As the fit chose them; see `ensemble/decisions.py`.
    thresholds: Array
    record: FitRecord
    #: None for `Entry`, which spends no time on them, and for a model of format 1.
    findings: Findings | None = None
    #: The model keeps them itself. They are here for its intervals.
    bounds: Transform = field(default_factory=Bounds)
