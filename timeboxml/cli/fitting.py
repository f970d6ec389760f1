"""The command fit."""

from __future__ import annotations

import math
import sys
import warnings
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import AutoClassifier, AutoRegressor
from timeboxml.cli.labelled import read_labelled, warn
from timeboxml.data.atomic import check_writable
from timeboxml.errors import InputError
from timeboxml.metrics.catalog import regression_metric
from timeboxml.options import DEFAULT_FIT_BUDGET, DEFAULT_STRATEGY
from timeboxml.persistence.checkpoint import is_of_earlier_release
from timeboxml.preparation.request import CLASSIFICATION, Request
from timeboxml.runtime.clock import now
from timeboxml.runtime.cluster import connected
from timeboxml.runtime.limits import granted_limits

#: Kept back for saving the model and leaving.
SAVING_SECONDS, SAVING_SHARE = 0.5, 0.04
_LEADING_COLUMNS = 5


def fit_command(given: Namespace) -> int:
    check_writable(given.output, given.table)
    with connected(given.scheduler) if given.scheduler else nullcontext() as client:
        return _fit(given, client)


def _fit(given: Namespace, client: Any) -> int:
    task = given.metric and ("regression" if regression_metric(given.metric) else CLASSIFICATION)
    request = Request(
        task,
        metric=given.metric,
        pos_label=given.positive,
        horizon=given.horizon,
        text_model=given.text_model,
        seed=given.seed,
    )
    if given.checkpoint:
        request = replace(request, plain=is_of_earlier_release(given.checkpoint))
    budget = given.budget or (None if given.max_trials else DEFAULT_FIT_BUDGET)
    memory = granted_limits(given.cores, given.memory_gb).memory_bytes
    seconds = given.started + (budget or math.inf) - now()
    prepared = read_labelled(given, request, seconds, memory)
    dsge_only = given.grammar or given.component
    model = (AutoClassifier if prepared.classes else AutoRegressor)(
        budget and max(budget * (1 - SAVING_SHARE) - SAVING_SECONDS, 0.001),
        strategy=given.strategy or ("dsge" if dsge_only else DEFAULT_STRATEGY),
        metric=given.metric,
        time_order=prepared.time_column or False,
        series=list(prepared.series) or False,
        horizon=given.horizon,
        max_trials=given.max_trials,
        n_jobs=given.cores,
        memory_gb=given.memory_gb,
        grammar=given.grammar,
        components=dict(given.component),
        random_state=given.seed,
        pos_label=given.positive,
        extra_models=dict(given.model) or None,
        checkpoint=given.checkpoint,
        executor=client,
        max_model_mb=given.max_model_mb,
        max_predict_ms=given.max_predict_ms,
        keep_rows=given.keep_rows,
        text_model=given.text_model,
        verbose=sys.stderr.isatty(),
    )
    if model.time_budget:
        left = max(given.started + model.time_budget - now(), 0)
        print(f"Searching for up to {left:.0f} s. Ctrl-C keeps the best model so far.", flush=True)
    with warnings.catch_warnings(record=True) as caught:
        model.fit_prepared(prepared, given.started)
    model.verbose = False
    warn([str(warning.message) for warning in caught])
    record = replace(
        model.result_.record, name=given.table.name, target=prepared.target_name, budget=budget
    )
    if record.answer == "prior":
        remedy = "give a larger --budget"
        raise InputError(f"nothing was learned, so {given.output} is not written; {remedy}")
    model.result_ = replace(model.result_, record=record)
    model.save(given.output)
    _describe_fit(model, given.output, prepared.problem.rows, now() - given.started)
    return 0


def _describe_fit(model: AutoEstimator, path: Path, rows: int, seconds: float) -> None:
    record = model.result_.record
    if (positive := getattr(model, "pos_label_", None)) is not None:
        rule = f"predicted over a probability of {model.threshold_:.3f}"
        print(f"The positive class is {str(positive)!r}, {rule}.")
    if record.fallback:
        warn([f"{record.fallback}; give a larger --budget or --memory-gb"])
    elif record.blend_score is not None:
        print(f"{record.score_sentence}, after {len(record.trials)} trials.")
    if record.rows_fitted:
        print(f"The final model learnt from {record.rows_fitted:,} of {rows:,} rows.")
    if leading := [name for name, drop in record.permutation_importance if drop > 0]:
        print(f"Most important columns: {', '.join(leading[:_LEADING_COLUMNS])}")
    print(f"Wrote {path} after {seconds:.1f} s. For a report: timeboxml report {path}")
