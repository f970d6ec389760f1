"""Several targets that are known on different rows: a search for each, and one result for all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.engine.record import FitRecord
from timeboxml.ensemble.diagnostics import joined_diagnostics
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.errors import InputError
from timeboxml.fitting.refit import refit_members
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.search import Search
from timeboxml.fitting.stored_warnings import stored_warnings
from timeboxml.inspection.findings import Findings, OutOfFold
from timeboxml.inspection.score import ExpectedScore
from timeboxml.models.predictors import PerLabel
from timeboxml.preparation.bounds import Bounds
from timeboxml.preparation.prepare import Prepared
from timeboxml.runtime.clock import now
from timeboxml.runtime.worker_source import WorkerSource
from timeboxml.validation.problem import pairs_among


def _target_searches(whole: Search) -> Iterator[Search]:
    """Yield a search for each target, with an even share of the time that is left by then."""
    prepared, settings, count = whole.prepared, whole.settings, len(whole.prepared.target_names)
    for at, problem in enumerate(prepared.problem.by_target()):
        rows, folder = np.flatnonzero(np.asarray(prepared.known)[:, at]), whole.spec.checkpoint
        own = replace(problem.take(rows), taken=None)
        seconds = now() - whole.plan.start + whole.plan.end.remaining / (count - at)
        members, chosen = settings.members, whole.refit_of
        if chosen:
            blend = tuple(member for member in chosen.blend if member.target == at) or chosen.blend
            members = refit_members(replace(chosen, blend=blend), own, settings)
        yield replace(
            whole,
            prepared=replace(
                prepared,
                problem=own,
                bounds=Bounds.of(own.target.values),
                positions=prepared.positions[rows],
                known=None,
            ),
            spec=replace(whole.spec, checkpoint=folder and Path(folder, f"target-{at + 1}")),
            settings=replace(
                settings,
                members=members,
                blend_bytes=settings.blend_bytes / count,
                blend_row_seconds=settings.blend_row_seconds / count,
            ),
            plan=replace(whole.plan, seconds=seconds),
            part_bytes=whole.part_bytes / count,
        )


def _check_targets(whole: Search) -> None:
    """Raise `InputError` for a target that has too few rows, or none to validate on."""
    prepared, splits, fewest = whole.prepared, whole.prepared.problem.cv, whole.settings.fewest_rows
    for name, known in zip(prepared.target_names, np.asarray(prepared.known).T):
        remedy = "give it more rows, or leave it out"
        if known.sum() < fewest:
            raise InputError(f"the target {name!r} is known on under {fewest} rows; {remedy}")
        if not isinstance(splits, int) and not pairs_among(splits, np.flatnonzero(known)):
            cause = f"no validation split has the target {name!r} on both of its sides"
            raise InputError(f"{cause}; {remedy}")


def separately_searched(whole: Search, workers: WorkerSource | None) -> FitResult:
    """Return one result whose model predicts every target. Its scores are their means."""
    _check_targets(whole)
    # A search ends its workers, so only the first can use those that have started.
    results = [
        one.result(None if at else workers) for at, one in enumerate(_target_searches(whole))
    ]
    findings = _joined_findings([one.findings for one in results if one.findings], whole.prepared)
    record = _joined_record([one.record for one in results], whole.prepared.target_names)
    return replace(
        results[0],
        model=FittedModel.of(PerLabel(tuple(one.model for one in results))),
        inputs=next((one for one in results if one.model.forecaster), results[0]).inputs,
        record=whole.described(record, findings),
        findings=findings,
        bounds=whole.prepared.bounds,
    )


def _joined_record(records: Sequence[FitRecord], names: Sequence[Any]) -> FitRecord:
    phases: Counter[str] = Counter()
    for record in records:
        phases.update({name: seconds for name, seconds in record.phases.items() if name != "start"})
    scores = [record.blend_score for record in records if record.blend_score is not None]
    # The record of a target that fared badly says why.
    worst = max(records, key=lambda record: (bool(record.prior_reason), bool(record.fallback)))
    return replace(
        worst,
        phases={"start": records[0].phases["start"], **phases},
        trials=tuple(
            replace(trial, detail=trial.detail or f"for the target {name!r}")
            for name, record in zip(names, records)
            for trial in record.trials
        ),
        blend=tuple(
            replace(member, weight=member.weight / len(records), target=at)
            for at, record in enumerate(records)
            for member in record.teachers or record.blend
        ),
        teachers=(),
        blend_score=fmean(scores) if len(scores) == len(records) else None,
        rows_fitted=max(record.rows_fitted or 0 for record in records) or None,
        expected_score=None,
        score_interval=None,
        diagnostics=joined_diagnostics([record.diagnostics for record in records]),
        over_time=None,
        by_series=[next(iter(record.by_series), None) for record in records],
        warnings=list(dict.fromkeys(line for record in records for line in record.warnings)),
        failures=[failure for record in records for failure in record.failures],
    )


def _joined_findings(each: Sequence[Findings], prepared: Prepared) -> Findings:
    by_target = [pd.Series(one.measured_importances, dtype=float) for one in each]
    drops = pd.concat(by_target, axis=1).mean(axis=1).sort_index()
    drops = drops.sort_values(ascending=False, kind="stable")
    leading = pd.unique(np.concatenate([drops.index.astype(int), *(one.leading for one in each)]))
    scores = [one.score for one in each if one.score]
    tables = [one.table_importances for one in each if one.table_importances]
    held = [one.out_of_fold for one in each if one.out_of_fold]
    overviews = [one.overview for one in each if one.overview]
    targets = tuple(overview.targets[0] for overview in overviews)
    return replace(
        each[0],
        overview=replace(overviews[0], targets=targets) if len(targets) == len(each) else None,
        warnings=stored_warnings(prepared),
        constant=np.concatenate([one.constant for one in each]),
        leading=leading,
        importances=drops.to_numpy() if len(drops) else None,
        prediction_profiles={
            at: one.prediction_profiles[0] for at, one in enumerate(each) if one.prediction_profiles
        },
        row_sketches=tuple(next(iter(one.row_sketches), None) for one in each),
        score=_mean_score(scores) if len(scores) == len(each) else None,
        intervals=None,
        out_of_fold=_joined_predictions(held) if len(held) == len(each) else None,
        targets=tuple(one.by_target[0] for one in each),
        scores_without={},
        table_importances=pd.DataFrame(tables).mean().to_dict() if tables else None,
    )


def _mean_score(scores: Sequence[ExpectedScore]) -> ExpectedScore:
    """Return the mean score. The errors are averaged too, which holds even if they correlate."""
    means = {name: fmean(vars(score)[name] for score in scores) for name in vars(scores[0])}
    return ExpectedScore(**{**means, "rows": round(means["rows"])})  # type: ignore[arg-type]


def _joined_predictions(each: Sequence[OutOfFold]) -> OutOfFold:
    rows = np.unique(np.concatenate([one.rows for one in each]))
    return replace(each[0], rows=rows, predictions=np.hstack([one.spread()[rows] for one in each]))
