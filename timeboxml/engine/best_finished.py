"""Falling back to the best finished trial when lack of time leaves a weak blend.

A stall of the machine can leave time only for the quickest members, or make refits fail. The fold
models of finished trials exist already, so they need only the time to predict.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from timeboxml.engine.ensembler import Ensembler, Member
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.footprint import Footprint, Ready
from timeboxml.engine.session import Session
from timeboxml.engine.trials import Trial

#: A blend is clearly worse than another if it adds this share of the other's loss, or gives up
#: this share of what the other gains over a constant prediction.
CLEARLY_WORSE_SHARE = 0.05


def finished_trials(session: Session, ensembler: Ensembler) -> list[Ready]:
    """Return each kept trial whose fold models can still predict on time, the best first."""
    ranked = sorted(ensembler.kept, key=lambda one: (one.prediction is None, -one.merit))
    options = [_with_fold_models(session, trial) for trial in ranked if trial.models]
    # Only the time to predict the caller's rows rules a trial out, never the time to load it.
    return [
        (member, models)
        for member, models in options
        if session.predict_seconds(member.trial.row_seconds) <= session.hard_deadline.remaining
    ]


def or_best_finished(
    evaluator: Evaluator, ensembler: Ensembler, ready: list[Ready], finished: list[Ready]
) -> list[Ready]:
    """Return the `ready` blend, or the best `finished` trial if that blend is clearly worse."""
    if not ready:
        ready = finished[:1]
    members = [member for member, _ in ready]
    best = max(
        ensembler.kept, key=lambda one: (one.prediction is not None, one.merit), default=None
    )
    if not best or not _is_clearly_worse(evaluator, members, [_alone(best)]):
        return ready
    # A blend may trail the best trial on purpose, under drift, on few rows or within a limit.
    unhurried = ensembler.choose(math.inf)
    if not _is_clearly_worse(evaluator, members, unhurried):
        return ready
    footprint = Footprint(evaluator)
    spare = next((one for one in finished if footprint.share([one[0]]) <= 1), None)
    if spare and _loss(evaluator, [spare[0]]) < _loss(evaluator, members):
        ready, members = [spare], [spare[0]]
    if all(_is_clearly_worse(evaluator, members, other) for other in (unhurried, [_alone(best)])):
        evaluator.session.warn(
            f"the best model ({best.candidate.family}) could not be trained in time, "
            "so a clearly weaker one is used; allow more time or memory"
        )
    return ready


def _alone(trial: Trial, predict_seconds: float = 0.0) -> Member:
    return Member(trial, 1.0, False, round(trial.rounds), 0.0, predict_seconds)


def _with_fold_models(session: Session, trial: Trial) -> Ready:
    """Return the trial as a member, with its fold models.

    Only the first model is used if the deadline or the limits on size and speed require it.
    """
    each = session.predict_seconds(trial.row_seconds) + trial.handling_seconds
    hurried = len(trial.models) * each > session.deadline.remaining
    models = trial.models[:1] if hurried or session.settings.limits_blend else trial.models
    return _alone(replace(trial, models=models), len(models) * each), models


def _loss(evaluator: Evaluator, members: Sequence[Member]) -> float:
    """Return the blend's validation loss: infinite if it is empty, NaN if it was not validated."""
    if not members:
        return math.inf
    if any(member.trial.prediction is None for member in members):
        return math.nan
    predictions = [member.trial.validated for member in members]
    blended = np.average(predictions, axis=0, weights=[member.weight for member in members])
    return evaluator.problem.loss(evaluator.rows, blended)


def _is_clearly_worse(
    evaluator: Evaluator, members: Sequence[Member], others: Sequence[Member]
) -> bool:
    loss, other_loss = _loss(evaluator, members), _loss(evaluator, others)
    if not loss > other_loss:
        return False
    gain = abs(evaluator.problem.trivial_loss(evaluator.rows) - other_loss)
    return loss - other_loss > CLEARLY_WORSE_SHARE * min(other_loss, gain)
