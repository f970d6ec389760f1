"""The part of a model's report that shows its errors on the validation rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from timeboxml.inspection.validation_errors import ClassCounts, RegressionErrors
from timeboxml.report import plots
from timeboxml.report.evaluation import MOST_SHOWN_CLASSES, Table
from timeboxml.report.pages import Cell, Section
from timeboxml.report.run import ModelView
from timeboxml.report.series import series_remarks, series_tables
from timeboxml.report.thresholds import TwoClasses
from timeboxml.report.wording import amount, named, percent, ratio_percent

_LISTED_ROWS = 20
#: The table of thresholds has those that flag about these shares of the rows.
_TABULATED_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)
_RECALL, _PRECISION = "Cases found (recall)", "Flags right (precision)"


def error_section(view: ModelView) -> Section:
    record, tables, notes = view.record, {}, []
    errors = view.targets[0][1].errors if view.targets else None
    if counts := TwoClasses.of(view):
        tables, notes = _two_class_tables(view, counts), list(_two_class_notes(view, counts))
    elif isinstance(errors, ClassCounts) and view.positive is None:
        tables = _class_tables(view, errors)
    elif isinstance(errors, RegressionErrors):
        tables = {"Errors in the target's own unit": _regression_table(view)}
    suffixes = [f" of {name}" for name in view.target_names] if record.targets else [""]
    for suffix, by_series in zip(suffixes, record.by_series):
        if by_series:
            tables.update(series_tables(by_series, suffix))
            notes += series_remarks(by_series, suffix)
    figures = list(plots.time_figures(record.over_time, ""))
    threshold = view.thresholds[0] if view.positive is not None else None
    each = record.diagnostics.get("targets", [record.diagnostics])
    for suffix, curves in zip(suffixes, each):
        figures += plots.quality_figures(curves, threshold, suffix.replace(" of ", ": ", 1))
    if any(curves.get("residuals") for curves in each):
        notes.append("A dot is the mean of five or more similar rows. Exact ones lie on the line.")
    notes = list(dict.fromkeys(notes))
    return Section("The errors", {}, [], figures, tables, tables_first=True, notes=notes)


def _regression_table(view: ModelView) -> Table:
    lines = {
        name: [errors.mean_absolute, errors.baseline, *errors.quantiles, errors.bias]
        for name, one in view.targets[:_LISTED_ROWS]
        if isinstance(errors := one.errors, RegressionErrors)
    }
    measures = [
        "Mean error",
        "Mean error of guessing the median",
        "Half of the errors are under",
        "Nine in ten are under",
        "Mean of predicted less actual",
    ]
    if len(lines) > 1:
        return ["Target", *measures], [[name, *map(amount, own)] for name, own in lines.items()]
    [(name, own)] = lines.items()
    return ["Measure", name], [[measure, amount(value)] for measure, value in zip(measures, own)]


def _matrix(names: list[str], counts: list[list[float]]) -> Table:
    rows = [
        [
            f"Actually {name}",
            *(Cell.marked(f"{n:,.0f}", at == column) for column, n in enumerate(line)),
        ]
        for at, (name, line) in enumerate(zip(names, counts))
    ]
    return ["", *(f"Predicted {name}" for name in names)], rows


def _two_class_tables(view: ModelView, counts: TwoClasses) -> dict[str, Table]:
    rows, positives, own = counts.rows, counts.positives, view.thresholds[0]
    flagged, found = counts.at(own)
    missed = positives - found
    matrix = [[found, missed], [flagged - found, rows - flagged - missed]]
    shown = counts.thresholds_for(_TABULATED_SHARES)

    def line(threshold: float) -> list[str]:
        flagged, found = counts.at(threshold)
        cells = [
            f"{threshold:.3g}" + (" (in use)" if threshold == own else ""),
            percent(flagged / rows),
            percent(found / positives),
            ratio_percent(found, flagged),
            f"{found / flagged * rows / positives:.1f}" if flagged else "none",
        ]
        return [Cell.marked(cell, threshold == own) for cell in cells]

    head = ["Threshold", "Rows flagged", _RECALL, _PRECISION, "Lift"]
    return {
        f"Confusion matrix at the threshold of {own:.3g}": _matrix(view.class_names[::-1], matrix),
        "What other thresholds would do": (head, list(map(line, sorted({*shown, own})[::-1]))),
    }


def _two_class_notes(view: ModelView, counts: TwoClasses) -> Iterator[str]:
    yield (
        f"A row is flagged as {named(view.positive)} if its probability is over the threshold. "
        "Lift says how many times as many cases the flagged rows hold as a random pick of as many."
    )
    if not counts.is_counted(view.thresholds[0]):
        yield (
            "The threshold in use was set after the errors were counted, so its figures are "
            "interpolated between two nearby thresholds."
        )


def _class_tables(view: ModelView, counts: ClassCounts) -> dict[str, Table]:
    names, tables = view.class_names, {}
    changed = "" if view.has_fitted_thresholds else ", at the fit's thresholds"
    if counts.cells and len(names) <= MOST_SHOWN_CLASSES:
        matrix = np.zeros((len(names), len(names)))
        for actual, predicted, rows in counts.cells:
            matrix[actual, predicted] = rows
        tables[f"Confusion matrix{changed}"] = _matrix(names, matrix.tolist())
    elif mistakes := [[names[a], names[p], f"{n:,.0f}"] for a, p, n in counts.cells if a != p]:
        head = ["Actual", "Mistaken for", "Rows"]
        tables[f"Commonest mistakes{changed}"] = head, mistakes[:_LISTED_ROWS]
    largest = np.argsort(-counts.actual, kind="stable")[:_LISTED_ROWS]
    lines = [
        [
            names[at],
            f"{counts.actual[at]:,.0f}",
            ratio_percent(counts.right[at], counts.actual[at]),
            ratio_percent(counts.right[at], counts.predicted[at]),
        ]
        for at in largest
    ]
    part = f": the {len(largest)} largest" if len(largest) < len(names) else ""
    head = ["Class", "Rows", "Found (recall)", "Right when predicted (precision)"]
    return {**tables, f"By class{part}{changed}": (head, lines)}
