"""The report of a fitted model, for a reader who did not fit it, and that of a harness's runs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from timeboxml.engine.record import FitRecord
from timeboxml.fitting.future_rows import Asker
from timeboxml.fitting.stored_warnings import HIDDEN
from timeboxml.metrics.wording import metric_definition, metric_name, range_text, score_text
from timeboxml.options import CONFIDENCE
from timeboxml.report import plots
from timeboxml.report.column_section import column_section, importance_tables
from timeboxml.report.data_section import data_section
from timeboxml.report.error_section import error_section
from timeboxml.report.forecasts import with_forecasts
from timeboxml.report.page import Page, Record
from timeboxml.report.pages import Section, render
from timeboxml.report.run import ModelView, Run
from timeboxml.report.search_section import search_section
from timeboxml.report.segment_section import segment_section
from timeboxml.report.verdict import verdict
from timeboxml.report.wording import joined, sentence

#: The table of the columns that were left out says this already.
_LEFT_OUT = re.compile(r"(with a new value in each row|is empty), and is left out")
_EARLIER_RELEASE = (
    "An earlier release saved this model, without the summaries of its data and errors. For the "
    "whole report, refit it."
)


def model_report(model: Any, future: pd.DataFrame | None, asker: Asker) -> Page:
    """Return the report of an estimator. `future` has the values that its forecast needs."""
    view = with_forecasts(ModelView.of(model), model._predicted, future, asker)
    record, said, warnings = view.record, verdict(view), _warnings(view)
    title = f"{'Forecasting' if view.result.inputs.series else 'Predicting'} "
    title += joined(view.target_names)
    facts = {} if record.name == FitRecord.name else {"Data": record.name}
    notes = [metric_definition(record.metric)] if record.metric else []
    notes += [] if view.overview else [_EARLIER_RELEASE]
    hidden = any(HIDDEN in warning for warning in warnings)
    withheld = ["A model keeps no value of a single row, so those that the fit named are hidden."]
    forecasts = [
        figure
        for name, own in view.forecasts.items()
        for figure in plots.forecast_figures(own, name)
    ]
    sections = [
        Section("", {**facts, **_score_facts(record)}, [], [], {}, lead=said, notes=notes),
        Section("Warnings", {}, [], [], {}, warnings=warnings, notes=withheld if hidden else []),
        data_section(view),
        Section("The forecast", {}, list(filter(None, [view.no_forecast])), forecasts, {}),
        error_section(view),
        segment_section(view),
        column_section(view),
        search_section(Run(record)),
    ]
    text = "\n".join([said, *(f"Warning: {warning}" for warning in warnings)])
    return Page(title, render(title, [one for one in sections if not one.is_empty]), text)


def runs_report(runs: Sequence[Run], scores: Mapping[str, Record]) -> Page:
    """Return the report of a harness's runs. `scores` has their test scores, where known."""
    sections, title = [], f"Runs on {joined([run.record.name for run in runs])}"
    for run in runs:
        record, test = run.record, scores.get(f"{run.record.name}_test")
        facts = {f"Test {metric_name(test['metric'])}": f"{test['score']:.4f}"} if test else {}
        metrics = dict.fromkeys(filter(None, (record.metric, test and test["metric"])))
        status = [f"Status {run.status}: {run.detail}."] if run.detail else []
        section = Section(
            record.name,
            {**facts, **_score_facts(record)},
            [],
            list(plots.quality_figures(record.diagnostics, None, ", on validation rows")),
            importance_tables(record),
            warnings=[*status, *map(sentence, _search_warnings(record))],
            notes=[metric_definition(str(metric)) for metric in metrics],
        )
        sections += [section, search_section(run, f"The search on {record.name}")]
    return Page(title, render(title, sections))


def _score_facts(record: FitRecord) -> dict[str, str]:
    metric, facts = record.metric, {}
    best = max((score for _, score in record.scored), default=None)
    scores = [one for one in (record.expected_score, record.blend_score, best) if one is not None]
    if scores:
        mean = ", the targets' mean" if record.targets else ""
        facts[f"Validation {metric_name(metric)}{mean}"] = score_text(metric, scores[0])
    if ends := record.score_interval:
        facts[f"{CONFIDENCE:.0%} range on new rows"] = range_text(metric, ends)
    naive = [score for trial, score in record.scored if trial.family == "seasonal_naive"]
    if naive and not any(record.by_series):
        facts["Seasonal-naive forecast"] = score_text(metric, max(naive))
    return facts


def _search_warnings(record: FitRecord) -> list[str]:
    found = [record.prior_reason and f"nothing was learned: {record.prior_reason}", record.fallback]
    if record.interrupted:
        found.append("the search was interrupted, so this is the best model until then")
    return [*filter(None, found), *record.warnings]


def _warnings(view: ModelView) -> list[str]:
    lines = []
    if findings := view.result.findings:
        kept = (line for line in findings.warnings if not _LEFT_OUT.search(line))
        lines = [line.removeprefix(f"{view.record.name}: ") for line in kept]
        lines += findings.threshold_warnings if view.has_fitted_thresholds else ()
    return list(map(sentence, dict.fromkeys([*lines, *_search_warnings(view.record)])))
