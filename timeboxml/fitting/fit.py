"""The one fit under the commands, the estimators and `Entry`.

An array of numbers reaches the search without importing pandas or scikit-learn, so that the workers
can start importing them at once.
"""

from __future__ import annotations

import importlib
import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timeboxml.budget import BudgetPlan
from timeboxml.engine.answer import Answer
from timeboxml.engine.failures import TrialFailedWarning
from timeboxml.engine.first_answer import first_answer
from timeboxml.engine.record import FitRecord
from timeboxml.engine.settings import Settings
from timeboxml.ensemble.forecaster import forecasters_of
from timeboxml.errors import InputError, warn_caller
from timeboxml.fitting.components import import_components, own_estimators
from timeboxml.fitting.deployment import DeploymentLimits
from timeboxml.fitting.progress import ShownJournal
from timeboxml.fitting.provenance import Provenance
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.source import Source, limits_of, prepare_rows
from timeboxml.fitting.spec import FitSpec
from timeboxml.persistence.archive import loaded_versions
from timeboxml.preparation.prepare import Prepared
from timeboxml.runtime.clock import now
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.process_state import kept_warning_filters
from timeboxml.runtime.worker_source import WorkerSource
from timeboxml.strategies.preload import workers_for


@dataclass(frozen=True)
class Caller:
    """The entry point that waits for a fit, and how it wants to hear of it."""

    #: The moment from which the budget counts.
    started: float = field(default_factory=now)
    #: Whether it will save the model within the budget.
    saves: bool = False
    warn: Callable[[Iterable[str]], None] = warn_caller
    #: Is called before the search, with the prepared rows and the resolved specification.
    on_prepared: Callable[[Prepared, FitSpec], None] = lambda prepared, spec: None
    #: Is given each interim result, for anytime scoring.
    on_result: Callable[[FitResult], None] | None = None
    #: A file that receives the journal.
    event_log: Path | str | None = None
    #: For a warm start: the model so far, whose members the search tries first.
    warm_from: FitResult | None = None


def fit(
    source: Source, spec: FitSpec, earlier: FitResult | None = None, caller: Caller | None = None
) -> FitResult:
    """Fit a model to the source's rows. Given an `earlier` result, train only its members."""
    caller = caller or Caller()
    if earlier and not spec.for_contest:  # A contest's info settles the options each time.
        spec = spec.carried_from(earlier.spec)
    spec.check()
    plan = BudgetPlan(caller.started, spec.seconds)
    with kept_warning_filters, _early_workers(spec, earlier) as workers:
        prepared, spec = prepare_rows(source, spec, plan, earlier)
        if spec.threshold is not None and not earlier:
            # Late, as `Entry` has no use for it.
            from timeboxml.fitting.decision import checked_rule

            checked_rule(spec.threshold, prepared.classes, source.spell("threshold"))
        caller.on_prepared(prepared, spec)
        caller.warn(prepared.warnings)
        origin = Provenance()
        if not spec.for_contest:
            origin = Provenance.of(prepared.problem, source.path, spec.seconds)
        if caller.saves and (schema := prepared.inputs.schema):
            levels = sum(len(getattr(column, "rare", ())) for column in schema.columns)
            plan = plan.before_saving(len(schema.columns), levels)
        limits = DeploymentLimits.of(spec)
        settings = limits.narrowed(
            _settings(spec, prepared, source), prepared.inputs, source.first_row()
        )
        if on_result := caller.on_result:

            def publish(answer: Answer) -> None:
                on_result(FitResult.of(answer, prepared, spec, FitRecord()))

            publish(first_answer(prepared.problem))
            settings = replace(settings, on_answer=publish)
        journal = (
            ShownJournal(plan.start, spec.seconds) if spec.verbose else Journal(caller.event_log)
        )
        # These imports come late, so that the first answer does not wait for them.
        from timeboxml.fitting.refit import as_refit, check_refitted
        from timeboxml.fitting.search import Search
        from timeboxml.fitting.single_column import single_column_warnings

        search = Search(
            prepared, spec, settings, plan, journal, limits.part_bytes, source.path, caller.warn
        )
        search = as_refit(search, earlier, caller.warn) if earlier else search
        if caller.warm_from:
            from timeboxml.fitting.warm_start import from_members

            search = from_members(search, caller.warm_from, caller.warn)
        if prepared.known is None:
            result = search.result(workers)
        else:
            from timeboxml.fitting.separate_targets import separately_searched  # It imports pandas.

            result = separately_searched(search, workers)
    result = replace(result, provenance=replace(origin, versions=loaded_versions()))
    if earlier:
        check_refitted(result.record)
    if found := single_column_warnings(result, prepared, source.spell):
        result = replace(
            result, record=replace(result.record, warnings=[*result.record.warnings, *found])
        )
    if isinstance(journal, ShownJournal):
        journal.end(result.record.score_sentence)
    warn_of_trouble(result.record, caller.warn)
    if prepared.inputs.past_only and not any(forecasters_of(result.model)):
        cause = f"the model uses no past values, so {source.spell('past_only')} columns go unused"
        caller.warn([f"{cause}; that needs the strategy auto, a numeric target and regular times"])
    caller.warn(limits.overruns(result, prepared, source.first_row()))
    return result


def with_tables(
    source: Source, tables: Any, spec: FitSpec, earlier: FitResult | None = None
) -> Source:
    """Return the source with its related `tables`, if it has or needs any."""
    needs_tables, flag = bool(earlier and earlier.inputs.related), source.spell("tables")
    if tables is not None and earlier and not needs_tables:
        raise InputError(f"the model was fitted without {flag}; leave them out, or fit it anew")
    if tables is not None or needs_tables:
        from timeboxml.fitting.related_source import RelatedSource  # It imports the engine.

        return RelatedSource(source, tables)
    if named := next((name for name in ("relations", "table_times") if getattr(spec, name)), None):
        raise InputError(f"{source.spell(named)} is for related tables; give {flag}")
    return source


def import_search() -> None:
    """Import the search's modules now, so that a later fit does not spend its budget on that."""
    importlib.import_module("timeboxml.fitting.refit")
    importlib.import_module("sklearn.ensemble")


def warn_of_trouble(record: FitRecord, warn: Callable[[Iterable[str]], None] = warn_caller) -> None:
    warn(record.warnings)
    for failure in record.failures:
        cause = f"{failure['what']} failed in timeboxml's own code ({failure['detail']})"
        remedy = "the model is built without it; please report the traceback in the run's record"
        warnings.warn(f"{cause}; {remedy}", TrialFailedWarning, stacklevel=3)
    if record.prior_reason:
        warn([f"the model gives every row the same prediction, since {record.prior_reason}"])


def _early_workers(
    spec: FitSpec, earlier: FitResult | None
) -> AbstractContextManager[WorkerSource | None]:
    """Start the workers before the table is read, if they are sure to be needed.

    User-defined code may still change `sys.path`, which they copy at their start. A contest's
    first fit may leave too little time for any worker, which the engine decides.
    """
    third_party = spec.executor is not None or spec.components or spec.extra_models
    if third_party or (spec.for_contest and not earlier) or math.isinf(spec.seconds):
        return nullcontext()
    return closing(workers_for(spec.strategy, limits_of(spec)))


def _settings(spec: FitSpec, prepared: Prepared, source: Source) -> Settings:
    translated: dict[str, Any] = {
        "grammar": str(spec.grammar) if spec.grammar else None,
        "components": import_components(spec.components or {}),
        "extra_models": own_estimators(spec.extra_models, prepared.problem.target.is_regression),
        "cluster": spec.executor,
        "spell": source.spell,
        "stops_when_done": math.isfinite(spec.seconds) and not spec.time_budget,
        **dict.fromkeys(
            ("keep_on_interrupt", "weighs_speed", "wants_fold_models"), not spec.for_contest
        ),
    }
    return Settings(limits_of(spec), **{**spec.shared_with(Settings), **translated})
