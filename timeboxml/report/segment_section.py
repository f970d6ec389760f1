"""The part of a model's report that names the segments on which the model is worst."""

from __future__ import annotations

import math

import pandas as pd

from timeboxml.inspection.columns import Layout
from timeboxml.inspection.explanations import shown_value
from timeboxml.inspection.overview import TargetOverview
from timeboxml.inspection.segments import Segment
from timeboxml.inspection.validation_errors import RegressionErrors
from timeboxml.report.evaluation import Table
from timeboxml.report.pages import Cell, Section
from timeboxml.report.run import ModelView
from timeboxml.report.thresholds import TwoClasses
from timeboxml.report.wording import amount, percent

_TITLE = "Where the model is worst"
_METHOD = (
    "A segment is a level, or a range of values, of one leading column. It is listed if its "
    "errors are larger than chance explains. Segments of different columns may share rows. "
    "Of a long table, their sizes and errors are estimated from a sample."
)
_NONE_FOUND = "In no segment of a leading column are the errors clearly larger than elsewhere."


def segment_section(view: ModelView) -> Section:
    searched = [(name, one) for name, one in view.targets if one.segments is not None]
    tables: dict[str, Table] = {}
    for name, target in searched:
        if isinstance(target.errors, RegressionErrors):
            caption = "Largest errors" + (f" of {name}" if view.record.targets else "")
            tables[caption] = _error_table(view.layout, target, target.errors)
        else:
            tables.update(_mistake_tables(view, target))
    # The last row of each table is that of all rows.
    tables = {caption: table for caption, table in tables.items() if len(table[1]) > 1}
    if not tables:
        return Section(_TITLE, {}, [], [], {}, lead=_NONE_FOUND if searched else "")
    return Section(_TITLE, {}, [], [], tables, notes=[_METHOD])


def _error_table(layout: Layout, target: TargetOverview, errors: RegressionErrors) -> Table:
    segments, overall = target.segments or (), errors.mean_absolute
    largest = max((one.error for one in segments), default=1.0)
    rows = [
        [
            *(segment_text(layout, one), f"{one.rows:,}"),
            Cell.with_bar(amount(one.error), one.error / largest),
            *(amount(one.actual), amount(one.predicted)),
        ]
        for one in segments
    ]
    last = Cell.with_bar(amount(overall), overall / largest)
    rows.append(["All rows", f"{target.validation_rows:,}", last, "", ""])
    return ["Segment", "Rows", "Mean error", "Mean actual", "Mean predicted"], rows


def _mistake_tables(view: ModelView, target: TargetOverview) -> dict[str, Table]:
    def rows(
        segments: tuple[Segment, ...], whole: str, count: float, share: float
    ) -> list[list[str]]:
        lines = [(segment_text(view.layout, one), one.rows, one.error) for one in segments]
        return [
            [text, f"{size:,.0f}", Cell.with_bar(percent(error), error)]
            for text, size, error in [*lines, (whole, count, share)]
        ]

    at = "" if view.has_fitted_thresholds else ", at the fit's thresholds"
    tables = {}
    if counts := TwoClasses.of(view):
        at = at and f", at the fit's threshold of {target.thresholds[0]:.3g}"
        missed = 1 - counts.at(target.thresholds[0])[1] / counts.positives
        lines = rows(target.missed_segments, "All cases", counts.positives, missed)
        tables[f"Most cases missed{at}"] = ["Segment", "Cases", "Missed"], lines
    wrong = target.mistake_share or 0.0
    lines = rows(target.segments or (), "All rows", target.validation_rows, wrong)
    return {f"Most wrong answers{at}": (["Segment", "Rows", "Wrong"], lines), **tables}


def segment_text(layout: Layout, segment: Segment) -> str:
    """Return the condition that a segment's rows meet, such as "age is over 60"."""

    def shown(value: float) -> str:
        own = shown_value(layout, segment.column, value)
        if isinstance(own, pd.Timestamp):
            return str(own).removesuffix(" 00:00:00")
        # A year has no comma.
        return own if isinstance(own, str) else f"{own:{',.12' if abs(own) >= 1e4 else '.7'}g}"

    name, low, high = layout.label(segment.column), segment.low, segment.high
    is_date = layout.column(segment.column).kind == "date"
    over, up_to = ("after", "no later than") if is_date else ("over", "at most")
    if math.isnan(low):
        return f"{name} is missing"
    if low == high:
        return f"{name} is {shown(low)}"
    ends = [f"{over} {shown(low)}"] if math.isfinite(low) else []
    ends += [f"{up_to} {shown(high)}"] if math.isfinite(high) else []
    return f"{name} is {' and '.join(ends)}"
