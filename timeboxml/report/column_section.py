"""The part of a model's report that shows which columns matter, and how."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from timeboxml.engine.record import FitRecord
from timeboxml.ensemble.diagnostics import PLOTTED_TARGETS
from timeboxml.ensemble.forecaster import forecasters_of
from timeboxml.metrics.wording import metric_name
from timeboxml.report import plots
from timeboxml.report.evaluation import Table
from timeboxml.report.pages import Cell, Section
from timeboxml.report.run import Dependence, ModelView
from timeboxml.report.wording import amount, joined, named

_LISTED_COLUMNS, _PLOTTED_CLASSES, _CURVES_OF_SEVERAL = 12, 6, 3
#: A curve that moves by less than this share of the shared scale looks flat, and is not drawn.
_FLAT_SHARE = 0.1
#: The curve of a column with less than this share of the leading one's importance is mostly noise.
_LEAST_PLOTTED_SHARE = 0.005
#: The first sentence names up to three columns with at least this share of the top importance.
_NAMED_SHARE, _MOST_NAMED = 0.2, 3


def column_section(view: ModelView) -> Section:
    record, figures = view.record, list(_dependence_figures(view))
    tables, notes, lead = importance_tables(record), [], ""
    if drops := _positive(record.permutation_importance):
        leading = [
            named(n) for n, drop in drops[:_MOST_NAMED] if drop >= _NAMED_SHARE * drops[0][1]
        ]
        has_lags = any(forecasters_of(view.result.model))
        start = "Apart from the target's earlier values, the" if has_lags else "The"
        lead = f"{start} model relies most on {joined(leading)}."
        notes.append(
            f"Importance is how much worse the {metric_name(record.metric)} gets on held-out rows "
            "when a column's values are shuffled. Columns that say the same share their credit."
        )
    elif record.permutation_importance:
        lead = "Shuffling any one column does not make the score worse."
    elif figures:
        lead = "The fit had too little time or too few rows to measure the columns' importance."
    if figures:
        notes.append(
            "Each plot changes one column of typical rows, and keeps the others as they are. The "
            "plots of a target share one scale, and those that show little are left out. They "
            "describe the model, not causes."
        )
    return Section("The columns that matter", {}, [], figures, tables, True, lead=lead, notes=notes)


def importance_tables(record: FitRecord) -> dict[str, Table]:
    if not record.permutation_importance:
        shares = [
            (f"column {n + 1}" if isinstance(n, int) else n, share)
            for n, share in record.importance
        ]
        found = {"Column importance": _bars(["Column", "Share in a small forest"], shares)}
    else:
        found = {
            "Column importance": _bars(["Column", "Importance"], record.permutation_importance),
            "Table importance": _bars(["Table", "Importance"], record.table_importance),
        }
    return {caption: table for caption, table in found.items() if table[1]}


def _positive(values: Sequence[tuple[str, float]]) -> list[tuple[str, float]]:
    known = [pair for pair in values if 0 < pair[1] < math.inf]
    return sorted(known, key=lambda pair: -pair[1])


def _bars(head: list[str], values: Sequence[tuple[str, float]]) -> Table:
    shown = _positive(values)[:_LISTED_COLUMNS]
    return head, [[name, Cell.with_bar(amount(size), size / shown[0][1])] for name, size in shown]


def _dependence_figures(view: ModelView) -> Iterator[tuple[str, str]]:
    drops = dict(view.record.permutation_importance)
    least = _LEAST_PLOTTED_SHARE * max(drops.values(), default=0)
    curves = [
        curve
        for curve in view.dependence
        if len(curve.values) > 1 and drops.get(curve.column, math.inf) > least
    ]
    if not curves:
        return
    outputs = list(curves[0].means)
    if view.classes:
        # Every plot has the same classes, so that each keeps its colour.
        moving = sorted(outputs, key=lambda name: -max(np.ptp(c.means[name]) for c in curves))
        label = "probability" + (f" of {view.positive}" if view.positive is not None else "")
        yield from _on_one_scale(curves, moving[:_PLOTTED_CLASSES], "the prediction", label)
    elif len(outputs) == 1:
        label = f"predicted {view.target_names[0]}"
        yield from _on_one_scale(curves, outputs, "the prediction", label)
    else:
        for output, name in zip(outputs[:PLOTTED_TARGETS], view.target_names):
            ranked = sorted(curves, key=lambda curve: -np.ptp(curve.means[output]))
            yield from _on_one_scale(
                ranked[:_CURVES_OF_SEVERAL], [output], name, f"predicted {name}"
            )


def _on_one_scale(
    curves: Sequence[Dependence], outputs: list[str], subject: str, label: str
) -> Iterator[tuple[str, str]]:
    shown = [
        replace(curve, means={name: curve.means[name] for name in outputs}) for curve in curves
    ]
    values = np.concatenate([means for curve in shown for means in curve.means.values()])
    low, high = float(values.min()), float(values.max())
    for curve in shown:
        if max(map(np.ptp, curve.means.values())) > _FLAT_SHARE * (high - low):
            column = plots.short_label(curve.column, plots.LONGEST_NAME)
            figure = plots.svg(plots.dependence, curve, label, (low, high))
            yield f"How {subject} moves with {column}", figure
