"""A forecast as a table: the series, the time, and each target's prediction with its interval."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.output_columns import INTERVAL_ENDS, distinct_names, target_columns
from timeboxml.fitting.future_rows import FutureRows
from timeboxml.fitting.result import FitResult
from timeboxml.inspection.intervals import Intervals

USUAL_COVERAGE = 0.9


def forecast(
    result: FitResult, rows: FutureRows, prediction: Array, coverage: float, threads: int = 1
) -> tuple[pd.DataFrame, list[str]]:
    """Return the forecast's table, and the warnings for the user."""
    targets, warnings = result.record.output_names, list(rows.warnings)
    if (ends := interval_ends(result, rows, prediction, coverage, threads)) is None:
        ends = np.full((*prediction.shape, 2), np.nan)
        warnings.append(_why_no_intervals(result))
    columns = [
        *target_columns(targets, "predicted", prediction, [""]),
        *target_columns(targets, "interval", ends, INTERVAL_ENDS),
    ]
    names = distinct_names(rows.labels.columns, columns)
    return rows.labels.assign(**{name: one.values for name, one in zip(names, columns)}), warnings


def interval_ends(
    result: FitResult,
    rows: FutureRows,
    prediction: Array,
    coverage: float = USUAL_COVERAGE,
    threads: int = 1,
) -> Array | None:
    """Return the ends by row and target, or None if the model cannot give the usual coverage."""
    found = _intervals(result)
    each = [one for one in found if coverage != USUAL_COVERAGE or one.can_cover(coverage)]
    if len(each) < prediction.shape[1]:
        return None
    around = partial(Intervals.around, coverage=coverage)
    return result.spread(each, rows.features, prediction, around, threads)


def _intervals(result: FitResult) -> list[Intervals]:
    targets = result.findings.by_target if result.findings else ()
    return [one.intervals for one in targets if one.intervals]


def _why_no_intervals(result: FitResult) -> str:
    rows = min((one.rows for one in _intervals(result)), default=0)
    if rows < 2 or len(_intervals(result)) < len(result.record.output_names):
        return "the intervals are empty, as the fit had too little time or too few rows; give more"
    cause = f"{rows} validation rows are too few for a coverage of {USUAL_COVERAGE}"
    most = 100 * (rows - 1) // (rows + 1) / 100
    return f"the intervals are empty, as {cause}; ask for at most {most:g}"
