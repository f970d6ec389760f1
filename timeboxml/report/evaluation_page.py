"""The page of an evaluation."""

from __future__ import annotations

from collections.abc import Sequence

from timeboxml.report import plots
from timeboxml.report.evaluation import evaluation_remarks, evaluation_tables
from timeboxml.report.page import Page, Record
from timeboxml.report.pages import Section, render

_TITLE = "timeboxml evaluation"


def evaluation_page(results: Sequence[Record]) -> Page:
    """Return the page of an evaluation, which has one result for each target."""
    warnings = dict.fromkeys(line for result in results for line in result.get("warnings", ()))
    sections = [_section(result, is_last=result is results[-1]) for result in results]
    return Page(_TITLE, render(_TITLE, sections, [f"Warning: {line}." for line in warnings]))


def _section(result: Record, is_last: bool) -> Section:
    target = result.get("target", "not scored")
    facts = {"Model": result["model"], "Target": target, "Rows": f"{result['rows']:,}"}
    figures = list(plots.forecast_figures(result.get("forecasts", ()), target))
    if "curves" in result:
        figures += plots.quality_figures(result["curves"], result.get("threshold"), "")
    figures += plots.time_figures(result.get("over_time"), "")
    remarks, tables = evaluation_remarks(result, is_last), evaluation_tables(result, is_last)
    return Section(result["table"], facts, remarks, figures, tables, tables_first=True)
