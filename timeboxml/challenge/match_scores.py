"""Compute what a tournament stores of a match: its score, resampled scores and learning curve."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from timeboxml.arrays import Array
from timeboxml.challenge import scoring
from timeboxml.challenge.records import Record, has_failed
from timeboxml.data.info import Info
from timeboxml.data.task import Task
from timeboxml.errors import InputError
from timeboxml.metrics.leaderboard import Result
from timeboxml.metrics.learning_curve import answer_weights, area
from timeboxml.metrics.resampling import RESAMPLES, resampled_scores
from timeboxml.metrics.scores import FAILURE_SCORE, score

#: Entrants are ranked by one of these: the last answer, or the area under the learning curve.
FINAL, AREA = "score", "area"
#: A match's keys for the best constant's score, and for labels given in place of probabilities.
BASELINE, GAVE_LABELS = "baseline", "gave_labels"
_METRICS_OF_PROBABILITIES = ("auc_metric", "pac_metric")
#: Labels that score this are all correct and get no remark. Clipping keeps their PAC just under 1.
_NEARLY_PERFECT = 1 - 1e-9


def match_scores(
    reference: scoring.Reference, info: Info, predictions: Path, run: Record, anytime: bool
) -> Record:
    """Return the score fields of a match. For a faulty prediction, they include a new status."""
    solutions, task, metric = scoring.read_reference(reference, info)
    parts = [
        _part_scores(part, (solution, task, metric), info, predictions, run, anytime)
        for part, solution in zip(reference.parts, solutions)
    ]
    baseline = {BASELINE: fmean(_constant_score(solution, task, metric) for solution in solutions)}
    if len(parts) == 1 or any(part[FINAL] == FAILURE_SCORE for part in parts):
        return {**min(parts, key=lambda part: part[FINAL] != FAILURE_SCORE), **baseline}
    draws = np.mean([part[f"resampled_{FINAL}"] for part in parts], axis=0)
    scores = [part[FINAL] for part in parts]
    return {
        **parts[0],
        **baseline,
        FINAL: fmean(scores),
        f"resampled_{FINAL}": _stored(draws),
        "batches": scores,
    }


def _part_scores(
    reference: scoring.Reference,
    truth: tuple[Array, Task, str],
    info: Info,
    predictions: Path,
    run: Record,
    anytime: bool,
) -> Record:
    solution, task, metric = truth
    multiclass, timed = task is Task.MULTICLASS, bool(info["is_chronological_order"])
    resampled = partial(resampled_scores, metric, multiclass=multiclass, chronological=timed)
    failed = {"metric": metric, FINAL: FAILURE_SCORE, **({AREA: FAILURE_SCORE} if anytime else {})}
    if has_failed(run):
        return failed
    try:
        last = scoring.read_prediction(reference, predictions, solution, task)
        if (final := score(metric, *last, multiclass=multiclass)) == FAILURE_SCORE:
            raise InputError(scoring.UNDEFINED_METRIC.format(metric))
    except InputError as error:
        detail = str(error).replace(f"{predictions}{os.sep}", "")
        return {**failed, "status": "error", "detail": detail, "answer": "none"}
    scores = {"metric": metric, FINAL: final, f"resampled_{FINAL}": _stored(resampled(*last))}
    if metric in _METRICS_OF_PROBABILITIES and final < _NEARLY_PERFECT and _are_labels(*last):
        scores[GAVE_LABELS] = True
    if anytime:
        curve, draws = [], []
        # Submitted predictions have no run, and so no time at which they were ready.
        answers = (
            scoring.read_answers(reference, predictions, solution, task) if run["budget"] else ()
        )
        for seconds, *pair in answers:
            curve.append((seconds, score(metric, *pair, multiclass=multiclass)))
            draws.append(resampled(*pair))
        budget = run["budget"] or 1.0
        weights = answer_weights([seconds for seconds, _ in curve], budget)
        areas = weights @ np.reshape(draws, (-1, RESAMPLES))
        scores.update({AREA: area(curve, budget), f"resampled_{AREA}": _stored(areas)}, curve=curve)
    return scores


def _constant_score(solution: Array, task: Task, metric: str) -> float:
    """Return the best score that one answer for all rows can get."""
    guesses = solution.mean(axis=0), np.median(solution, axis=0), solution.max(axis=0)
    multiclass = task is Task.MULTICLASS
    return max(
        score(metric, solution, np.broadcast_to(guess, solution.shape), multiclass=multiclass)
        for guess in guesses
    )


def _are_labels(solution: Array, prediction: Array) -> bool:
    """Return whether a prediction varies between the rows, but only between the two labels."""
    labels = [0, 1, solution.min(), solution.max()]
    return bool(np.isin(prediction, labels).all() and np.ptp(prediction, axis=0).any())


def results_by(measure: str, matches: Sequence[Record]) -> dict[tuple[str, str, int], Result]:
    """Convert stored matches to the leaderboard's results, by entrant, data set and seed."""
    return {
        (match["entrant"], match["set"], match["seed"]): (
            Result(None)
            if has_failed(match)
            else Result(match[measure], match.get(f"resampled_{measure}", ()))
        )
        for match in matches
    }


def _stored(values: Array) -> list[float]:
    return list(values.round(9).tolist())
