"""The commands fit and predict."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from timeboxml.api.base_estimator import AutoEstimator
from timeboxml.api.estimators import AutoClassifier, AutoRegressor
from timeboxml.data.tables.files import Dialect, read_table, write_table
from timeboxml.data.tables.kinds import CATEGORY
from timeboxml.data.tables.roles import Labelled, assign_roles
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.catalog import regression_metric
from timeboxml.options import DEFAULT_FIT_BUDGET, DEFAULT_STRATEGY
from timeboxml.preprocessing.leaks import leak_warnings
from timeboxml.runtime.clock import now

#: Kept back for saving the model and leaving.
SAVING_SECONDS, SAVING_SHARE = 0.5, 0.04
_LISTED_NAMES = 8


def fit_command(given: Namespace) -> int:
    _check_output(given.output, given.table)
    if given.metric and not given.task:
        given.task = "regression" if regression_metric(given.metric) else "classification"
    labelled = read_labelled(given)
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
    )
    if budget := given.budget or (None if given.max_trials else DEFAULT_FIT_BUDGET):
        left = given.started + budget * (1 - SAVING_SHARE) - SAVING_SECONDS - now()
        model.time_budget = max(left, 0.001)
        print(
            f"Searching for up to {max(left, 0):.0f} s. Ctrl-C keeps the best model so far.",
            flush=True,
        )
    reading = now() - given.started
    with warnings.catch_warnings(record=True) as caught:
        model.fit(labelled.features, labelled.target)
    warn([str(warning.message) for warning in caught])
    model._record.update(name=given.table.name, target=str(labelled.target.name), budget=budget)
    _count_from_the_commands_start(model._record, reading)
    _save_unless_prior(model, given.output)
    _describe_fit(model, given.output, now() - given.started)
    return 0


def predict_command(given: Namespace) -> int:
    _check_output(given.output, given.table, given.model)
    model = AutoEstimator.load(given.model, allow_pickle=not given.no_pickle)
    encoder = model._inputs.encoder
    if encoder is None or model._inputs.names is None or getattr(model, "_multilabel", False):
        raise error_at(
            given.model, None, "was not fitted on named columns and one target; use it from Python"
        )
    kinds = {**dict.fromkeys(given.keep, CATEGORY), **encoder.kinds}
    table = read_table(given.table, _dialect(given), list(encoder.kinds), kinds)
    features = pd.DataFrame({name: table.frame[table.column(name)] for name in encoder.kinds})
    target = model._record.get("target", "prediction")
    answer = {name: table.frame[name].to_numpy() for name in map(table.column, given.keep)}
    label = f"predicted_{target}" if target in answer else target
    if isinstance(model, AutoClassifier):
        probabilities = model.predict_proba(features)
        answer[label] = model._labels_for(probabilities)
        answer.update(
            {f"probability_{name}": p for name, p in zip(model.classes_, probabilities.T)}
        )
    else:
        answer[label] = model.predict(features)
    write_table(given.output, pd.DataFrame(answer))
    print(f"Wrote {len(features):,} predictions to {given.output}")
    return 0


def read_labelled(given: Namespace) -> Labelled:
    """Read the table, and say what was made of it."""
    kinds = dict.fromkeys(given.categorical, CATEGORY)
    table = read_table(given.table, _dialect(given), [given.target], kinds)
    for name in given.categorical:
        table.column(name)
    labelled = assign_roles(table, given.target, given.task, given.ignore, given.time_order)
    print(
        f"{len(labelled.target):,} rows. Task: {labelled.task_text}, of {labelled.target.name!r}."
    )
    if labelled.time_column:
        print(f"Rows are in time order by {labelled.time_column!r}, so the latest ones validate.")
    warn(
        [
            *labelled.warnings,
            *leak_warnings(labelled.features, labelled.target, labelled.regression),
        ]
    )
    return labelled


def warn(messages: list[str]) -> None:
    sys.stdout.flush()
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)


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


def _dialect(given: Namespace) -> Dialect:
    return Dialect(given.encoding, given.decimal, given.dates and given.dates == "dmy")


def _check_output(output: Path, *inputs: Path) -> None:
    """Before the work, so that none is lost to a typing mistake."""
    if output.is_dir() or any(output.resolve() == path.resolve() for path in inputs):
        raise error_at(output, None, "is a folder or an input; give another file to write")
    output.parent.mkdir(parents=True, exist_ok=True)


def _describe_fit(model: AutoEstimator, path: Path, seconds: float) -> None:
    by_kind = defaultdict(list)
    for name, kind in model._inputs.encoder.kinds.items() if model._inputs.encoder else ():
        by_kind[kind].append(name)
    for kind, names in by_kind.items():
        more = f" and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else ""
        print(f"{kind.capitalize()} columns: {', '.join(names[:_LISTED_NAMES])}{more}")
    search = model._record["search"]
    if (positive := getattr(model, "pos_label_", None)) is not None:
        rule = f"predicted over a probability of {model.threshold_:.3f}"
        print(f"The positive class is {str(positive)!r}, {rule}.")
    if "fallback" in search:
        warn([f"{search['fallback']}; give a larger --budget or --memory-gb"])
    elif (score := search.get("blend_score")) is not None:
        name = search["metric"].removeprefix("neg_")
        score = score if name == search["metric"] else -score
        shown = f"{score:.4f}" if abs(score) > 0.01 else f"{score:.4g}"
        print(f"Validation {name}: {shown}, after {len(model.history_)} trials.")
    print(f"Wrote {path} after {seconds:.1f} s. For a report: timeboxml report {path}")
