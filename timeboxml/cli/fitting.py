"""The commands fit and refit."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from timeboxml.api.base_estimator import AutoEstimator, spec_of
from timeboxml.api.estimators import AutoClassifier, AutoRegressor, estimator_of, load_estimator
from timeboxml.cli.arguments import given_options
from timeboxml.cli.messages import as_argument, warn
from timeboxml.cli.table_summary import describe_rows, file_source
from timeboxml.cli.threshold import threshold_sentence
from timeboxml.data.atomic import check_writable
from timeboxml.data.tables.names import listed
from timeboxml.errors import InputError, counted, error_at
from timeboxml.fitting.fit import Caller, fit, with_tables
from timeboxml.fitting.related_files import table_paths
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.spec import FitSpec
from timeboxml.runtime.clock import now
from timeboxml.runtime.cluster import connected

_NAMED_IMPORTANT_COLUMNS = 5


def fit_command(given: Namespace) -> int:
    _check_output(given)
    options = given_options(given)
    if given.grammar or given.component:
        options.setdefault("strategy", "dsge")
    with connected(given.scheduler) if given.scheduler else nullcontext() as client:
        return _fit_and_save(given, FitSpec(**options, executor=client))


def refit_command(given: Namespace) -> int:
    if given.repeatable and given.budget:
        raise InputError("--repeatable has no time limit; leave out --budget")
    given.output = given.output or given.model.with_stem(f"{given.model.stem}-refit")
    _check_output(given)
    model = load_estimator(given.model, given.allow_pickle, given.text_model)
    earlier, options = model.result_, given_options(given)
    if earlier.inputs.names is None or (earlier.classes and earlier.classes.multilabel):
        raise error_at(given.model, None, "was not fitted on named columns; refit it from Python")
    targets = options["target"] = given.target or tuple(map(str, earlier.spec.target or ()))
    if len(targets) != (len(earlier.record.targets) or 1):
        wanted = (
            f"its {len(earlier.record.targets)} targets" if earlier.record.targets else "its target"
        )
        raise error_at(given.model, None, f"needs {wanted} in the new rows; give --target COL")
    if not isinstance(model.cv, (int, type(None))):
        if given.cv is None and not given.validation:
            raise error_at(
                given.model,
                None,
                "was validated on splits that you gave; give --cv or --validation",
            )
        options.setdefault("cv", None)
    if given.threshold is not None:
        options["threshold"] = given.threshold
    return _fit_and_save(given, spec_of(model, **options), earlier)


def _check_output(given: Namespace) -> None:
    inputs = [given.table, *filter(None, [given.validation]), *table_paths(given.tables)]
    check_writable(given.output, *inputs)


def _fit_and_save(given: Namespace, spec: FitSpec, earlier: FitResult | None = None) -> int:
    source, rows = file_source(given, given.validation), list[int]()
    joined = with_tables(source, given.tables or None, spec, earlier)

    def announce(prepared: Any, resolved: FitSpec) -> None:
        describe_rows(prepared, resolved, source)
        rows.append(prepared.problem.rows)
        if not earlier and (left := given.started + spec.seconds - now()) < float("inf"):
            print(
                f"Searching for up to {max(left, 0):.0f} s. Ctrl-C keeps the best model so far.",
                flush=True,
            )

    caller = Caller(given.started, saves=True, warn=warn, on_prepared=announce)
    with warnings.catch_warnings(record=True) as caught:
        result = fit(joined, replace(spec, verbose=sys.stderr.isatty()), earlier, caller)
    warn(str(warning.message) for warning in caught)
    if result.record.answer == "prior":
        raise InputError(
            f"nothing was learned, so {given.output} is not written; give a larger --budget"
        )
    model = estimator_of(result)
    model.save(given.output)
    _describe_fit(model, given.output, rows[0], now() - given.started)
    return 0


def _describe_fit(model: AutoEstimator, path: Path, rows: int, seconds: float) -> None:
    record = model.result_.record
    if isinstance(model, AutoClassifier):
        print(threshold_sentence(model))
    if record.fallback:
        warn([f"{record.fallback}; give a larger --budget or --memory-gb"])
    elif record.blend_score is not None:
        print(f"{record.score_sentence}, after {counted(record.started_trials, 'trial')}.")
    if isinstance(model, AutoRegressor) and record.targets and record.blend_score is not None:
        for name, (score, *ends) in model.target_scores_.iterrows():
            print(f"  {name}: {record.score_text(score, (ends[0], ends[1]))}")
    if not (record.fallback or record.refit_of):
        print(model.time_advice_)
    if record.rows_fitted:
        print(f"The final model learned from {record.rows_fitted:,} of {rows:,} rows.")
    if leading := [name for name, drop in record.permutation_importance if drop > 0]:
        related = model.result_.inputs.related
        named = ("; " if related else ", ").join(leading[:_NAMED_IMPORTANT_COLUMNS])
        print(f"Most important columns: {named}")
        if tables := [name for name, drop in record.table_importance if drop > 0]:
            print(f"Most important tables: {', '.join(tables)}")
    if (known := model.result_.inputs.series) and (schema := model.result_.inputs.schema):
        if filled := [*known.constant, *known.rules]:
            print(f"A forecast fills in {listed(filled)} from the series and the time.")
        if needed := known.needed(schema):
            print(f"A forecast needs the future values of {listed(needed)}.")
    print(f"Wrote {path} after {seconds:.1f} s. For a report: timeboxml report {as_argument(path)}")
