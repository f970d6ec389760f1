"""A stored estimator of format 1 or 2, whose separate attributes become one result."""

from __future__ import annotations

from typing import Any

import numpy as np

from timeboxml.api.record import FitRecord
from timeboxml.api.result import FitResult
from timeboxml.preparation.classes import Classes


def with_result(attributes: dict[str, Any]) -> dict[str, Any]:
    if "_model" not in attributes:
        return attributes
    rest, classes = dict(attributes), None
    if "classes_" in rest:
        labels, positive = rest["classes_"], rest["pos_label_"]
        index = None if positive is None else int(labels[0] != positive)
        classes = Classes(labels, index, rest.pop("_multilabel"))
    result = FitResult(
        rest.pop("_model"),
        rest.pop("_inputs"),
        classes,
        np.atleast_1d(rest.get("threshold_", [])),
        FitRecord.from_run_record(rest.pop("_record")),
        rest.pop("_findings", None),
    )
    return {**rest, "result_": result}
