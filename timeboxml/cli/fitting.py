"""The command fit."""

from __future__ import annotations

import math
import sys
import warnings
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import AutoClassifier, AutoRegressor
from timeboxml.api.record import score_sentence
from timeboxml.cli.labelled import read_labelled, warn
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.catalog import regression_metric
from timeboxml.options import DEFAULT_FIT_BUDGET, DEFAULT_STRATEGY
from timeboxml.runtime.clock import now
from timeboxml.runtime.cluster import connected
from timeboxml.runtime.limits import granted_limits

#: Kept back for saving the model and leaving.
SAVING_SECONDS, SAVING_SHARE = 0.5, 0.04
_LEADING_COLUMNS = 5


def fit_command(given: Namespace) -> int:
    check_output(given.output, given.table)
    with connected(given.scheduler) if given.scheduler else nullcontext() as client:
        return _fit(given, client)


def _fit(given: Namespace, client: Any) -> int:
    if given.metric and not given.task:
        given.task = "regression" if regression_metric(given.metric) else "classification"
    budget = given.budget or (None if given.max_trials else DEFAULT_FIT_BUDGET)
    memory = granted_limits(given.cores, given.memory_gb).memory_bytes
    seconds = given.started + (budget or math.inf) - now()
    labelled = read_labelled(given, seconds, memory)
    dsge_only = given.grammar or given.component
    model = (AutoRegressor if labelled.regression else AutoClassifier)(
        strategy=given.strategy or ("dsge" if dsge_only else DEFAULT_STRATEGY),
        metric=given.metric,
        time_order=labelled.time_column or False,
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
        verbose=sys.stderr.isatty(),
    )
    if budget:
        left = given.started + budget * (1 - SAVING_SHARE) - SAVING_SECONDS - now()
        model.time_budget = max(left, 0.001)
        print(
            f"Searching for up to {max(left, 0):.0f} s. Ctrl-C keeps the best model so far.",
            flush=True,
        )
    reading = now() - given.started
    with warnings.catch_warnings(record=True) as caught:
        model.fit(labelled.table, labelled.labels, groups=labelled.groups)
    model.verbose = False
    warn([str(warning.message) for warning in caught])
    model._record.update(name=given.table.name, target=labelled.target, budget=budget)
    _count_from_the_commands_start(model._record, reading)
    _save_unless_prior(model, given.output)
    _describe_fit(model, given.output, len(labelled.labels), now() - given.started)
    return 0


def _save_unless_prior(model: AutoEstimator, path: Path) -> None:
    learned = model._record["answer"] != "prior"
    if learned or not path.exists():
        model.save(path)
        outcome = f"{path} predicts the same for every row"
    else:
        outcome = f"{path} is left as it was"
    if not learned:
        raise InputError(f"nothing was learned, so {outcome}; give a larger --budget")


def _count_from_the_commands_start(record: dict[str, Any], reading: float) -> None:
    record["seconds"] += reading
    record["phases"]["start and read"] = record["phases"].pop("start") + reading
    for trial in record["trials"]:
        trial["at"] += reading


def check_output(output: Path, *inputs: Path) -> None:
    """Before the work, so that none is lost to a typing mistake."""
    if output.is_dir() or any(output.resolve() == path.resolve() for path in inputs):
        raise error_at(output, None, "is a folder or an input; give another file to write")
    output.parent.mkdir(parents=True, exist_ok=True)


def _describe_fit(model: AutoEstimator, path: Path, rows: int, seconds: float) -> None:
    search = model._record["search"]
    if (positive := getattr(model, "pos_label_", None)) is not None:
        rule = f"predicted over a probability of {model.threshold_:.3f}"
        print(f"The positive class is {str(positive)!r}, {rule}.")
    if "fallback" in search:
        warn([f"{search['fallback']}; give a larger --budget or --memory-gb"])
    elif search.get("blend_score") is not None:
        print(f"{score_sentence(model._record)}, after {len(model.history_)} trials.")
    if "rows_fitted" in search:
        print(f"The final model learnt from {search['rows_fitted']:,} of {rows:,} rows.")
    if leading := [name for name, drop in search.get("permutation_importance", ()) if drop > 0]:
        print(f"Most important columns: {', '.join(leading[:_LEADING_COLUMNS])}")
    print(f"Wrote {path} after {seconds:.1f} s. For a report: timeboxml report {path}")
