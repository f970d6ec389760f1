"""Starting a search from the members of an earlier model, whose other trials may be lost."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from timeboxml.fitting.refit import refit_members
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.search import Search
from timeboxml.models.registry import FAMILIES, TIME_FAMILIES
from timeboxml.preparation.inputs import Inputs


def from_members(
    search: Search, earlier: FitResult, warn: Callable[[Iterable[str]], None]
) -> Search:
    """Return the search with the earlier members as its first candidates, if they suit the rows."""
    record, settings, problem = earlier.record, search.settings, search.prepared.problem
    if not settings.strategy == record.strategy == "auto":
        return search
    before = _form(earlier.inputs), earlier.spec.time_order, len(earlier.thresholds)
    outputs = 0 if problem.target.is_regression else problem.target.width
    if before != (_form(search.prepared.inputs), search.spec.time_order, outputs):
        warn(["the columns, classes or time order have changed, so warm_start begins a new search"])
        return search
    # The user's own models and those with lags are among the first to be tried anyway.
    first = tuple(
        member
        for member in refit_members(record, problem, settings)
        if member.family in {**FAMILIES, **TIME_FAMILIES} and not member.target_form.lags
    )
    return replace(search, settings=replace(settings, first_candidates=first))


def _form(inputs: Inputs) -> object:
    schema = inputs.schema
    kinds = schema and ([column.kind for column in schema.columns], list(schema.strings))
    return inputs.columns, inputs.is_sparse, kinds
