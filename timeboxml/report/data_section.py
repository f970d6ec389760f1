"""The part of a model's report that describes its training data."""

from __future__ import annotations

from collections import Counter, defaultdict

from timeboxml.inspection.overview import Overview
from timeboxml.report import plots
from timeboxml.report.evaluation import Table
from timeboxml.report.pages import Cell, Section
from timeboxml.report.relations import draw_relations
from timeboxml.report.run import ModelView
from timeboxml.report.wording import amount, joined, percent

_SHOWN_CLASSES, _SHOWN_TARGETS = 12, 20
_REASONS = {
    "as asked": "You asked for that.",
    "identifier": "An id, with a new value in each row, tells nothing about new rows.",
    "empty": "There are no values.",
    "no time": "The time budget was too short to read more.",
}
_PAST_ONLY = "The values are not known ahead, so only earlier ones are used."
_KEY = "A key only links the row to its related tables."


def data_section(view: ModelView) -> Section:
    inputs, overview, layout = view.result.inputs, view.overview, view.layout
    computed = set(inputs.related.names) if inputs.related else set()
    own = [at for at, name in enumerate(layout.names) if name not in computed]
    kinds = Counter(layout.column(at).kind for at in own if layout.widths[at])
    facts = _row_facts(overview) if overview else {}
    facts["Columns used"] = f"{sum(kinds.values()):,} of {len(own):,}"
    if len(kinds) > 1:
        facts["Their types"] = ", ".join(f"{n:,} {kind}" for kind, n in kinds.most_common())
    if overview:
        facts["Columns with missing values"] = f"{overview.incomplete_columns or 'none'}"
    tables = {**_target_tables(view), **_missing_tables(view), **_left_out_tables(view)}
    figures = []
    if related := inputs.related:
        facts["Columns computed from related tables"] = f"{len(computed):,}"
        figures.append(("Tables, with arrows to parents", plots.svg(draw_relations, related)))
        tables["Relations"] = ["Relation"], [[str(one)] for one in related.schema.relations]
    notes = []
    if overview and overview.is_weighted:
        notes.append("The rows have weights. The errors, scores and quantiles here are weighted.")
    fitted = view.record.rows_fitted
    if fitted and any(fitted < one.rows for _, one in view.targets):
        notes.append(f"There was time for the final model to learn from only {fitted:,} rows.")
    return Section("The data", facts, [], figures, tables, True, notes=notes, has_wide_figures=True)


def _row_facts(overview: Overview) -> dict[str, str]:
    rows = max(target.rows for target in overview.targets)
    of = f" of {overview.given_rows:,}" if rows < overview.given_rows else ""
    facts = {"Rows used": f"{rows:,}{of}"}
    if validated := max(target.validation_rows for target in overview.targets):
        latest = ", the latest" if overview.is_chronological else ""
        facts["Rows checked for errors"] = f"{validated:,}{latest}"
    return facts


def _target_tables(view: ModelView) -> dict[str, Table]:
    if not view.targets:
        return {}
    if not view.classes:
        rows = [
            [name, f"{one.rows:,}", *map(amount, one.distribution)]
            for name, one in view.targets[:_SHOWN_TARGETS]
            if one.distribution
        ]
        head = ["Target", "Rows", "5% are under", "Median", "5% are over"]
        if len(rows) == 1:  # The facts above give its rows.
            return {f"Spread of {rows[0][0]}": (head[2:], [rows[0][2:]])}
        return {"Spread of the targets": (head, rows)} if rows else {}
    target = view.targets[0][1]
    sizes = sorted(zip(view.class_names, target.distribution), key=lambda pair: -pair[1])
    if len(sizes) > _SHOWN_CLASSES and not view.classes.multilabel:
        others = sizes[_SHOWN_CLASSES - 1 :]
        sizes[_SHOWN_CLASSES - 1 :] = [(f"{len(others):,} others", sum(n for _, n in others))]
    rows = [
        [name, f"{size:,.0f}", Cell.with_bar(percent(size / target.rows), size / target.rows)]
        for name, size in sizes[:_SHOWN_CLASSES]
    ]
    caption = "Commonest labels" if view.classes.multilabel else "Balance of the classes"
    return {caption: (["Class", "Rows", "Share"], rows)}


def _missing_tables(view: ModelView) -> dict[str, Table]:
    if not (overview := view.overview) or not overview.missing:
        return {}
    rows = [
        [view.layout.label(at), Cell.with_bar(percent(share), share)]
        for at, share in overview.missing.items()
    ]
    caption = "Missing values" + (", in a sample" if overview.is_sampled else "")
    if overview.incomplete_columns > len(rows):
        caption += f": the worst {len(rows)} columns"
    return {caption: (["Column", "Missing"], rows)}


def _left_out_tables(view: ModelView) -> dict[str, Table]:
    inputs, layout, by_reason = view.result.inputs, view.layout, defaultdict(list)
    past_only = inputs.past_only.names if inputs.past_only else ()
    keys = inputs.related.schema.main_keys if inputs.related else ()
    for at, name in enumerate(layout.names):
        if not layout.widths[at]:
            reason = str(layout.column(at).details().get("reason"))
            why = _PAST_ONLY if name in past_only else _KEY if name in keys else None
            by_reason[why or _REASONS.get(reason, reason)].append(layout.label(at))
    rows = [[joined(names), reason] for reason, names in by_reason.items()]
    return {"Columns left out": (["Columns", "Why"], rows)} if rows else {}
