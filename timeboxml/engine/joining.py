"""Joining costly models to the finished blend, on the rows that they have predicted.

A costly model may have run only the first few splits. Its share is fitted on their rows, and from
then on only those rows validate, since the joined blend has no prediction for the others.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.engine.ensembler import Member, Replayable
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.footprint import Ready
from timeboxml.engine.trials import Trial
from timeboxml.ensemble.blending import fitted_weights
from timeboxml.search.proposer import Candidate

#: A costly model slows every prediction, so it joins only if its gain is this many standard errors.
#: At a fitted share, about one in fifteen models without a true gain gets that far.
JOINING_STANDARD_ERRORS = 0.75
#: The standard error is that of the gains in so many blocks of rows.
GAIN_BLOCKS = 20
#: A member is dropped if the costly models leave it less weight than this.
LEAST_REMAINING_WEIGHT = 0.002


@dataclass(frozen=True)
class CostlyModel:
    #: Its trial has a prediction for the rows of the first `splits`, and no fold models.
    member: Member
    splits: int
    #: The one model that answers for it, pickled.
    model: bytes


@dataclass(frozen=True)
class Joined:
    """A blend, with the evaluator of the rows that all of its members have predicted."""

    evaluator: Evaluator
    ensembler: Replayable
    ready: list[Ready]

    def with_costly(self, models: Sequence[CostlyModel]) -> Joined:
        """Return the blend with each of the models that clearly improves it."""
        joined = self
        # In this order each model has predicted all rows that the next one is judged on.
        for model in sorted(models, key=lambda model: -model.splits):
            joined = joined._with_one(model)
        return joined

    def _with_one(self, model: CostlyModel) -> Joined:
        whole, session, trial = self.evaluator, self.evaluator.session, model.member.trial
        name, judge = trial.candidate.family, whole.on_first_splits(model.splits)
        judge = whole if len(judge.rows) == len(whole.rows) else judge
        places = np.searchsorted(whole.rows, judge.rows)
        ready = [
            (replace(member, trial=_narrowed(member.trial, places, len(judge.splits))), models)
            for member, models in self.ready
        ]
        share = _share(judge, {member.trial: member.weight for member, _ in ready}, trial)
        if not share:
            return self
        if model.member.predict_seconds > session.hard_deadline.remaining:
            session.warn_left_out(name, "no time was left for it to predict")
            return self
        if judge is not whole:
            fewer = f"the blend is scored on {model.splits} of those splits, which {name!r} has run"
            session.recorder.set(condition=f"{session.recorder.record.condition}; {fewer}")
        if not session.settings.keep_rows:
            session.warn(
                f"your model {name!r} may store every training row and label; share it only with "
                f"people who may see them, and give {session.settings.spell('keep_rows', True)} "
                "to confirm that"
            )
        scale = (1 - share) / (sum(member.weight for member, _ in ready) or 1)
        ready = [(replace(one, weight=scale * one.weight), models) for one, models in ready]
        ready = [one for one in ready if one[0].weight >= LEAST_REMAINING_WEIGHT]
        ready.append((replace(model.member, weight=share), (model.model,)))
        ready.sort(key=lambda one: -one[0].weight)
        return Joined(judge, _JoinedEnsembler(self.ensembler, places, trial), ready)


@dataclass(frozen=True)
class _JoinedEnsembler:
    """An ensembler and one costly trial, whose choices the review can repeat on other rows."""

    others: Replayable
    #: The positions of the costly trial's rows among those of the other trials.
    places: Array
    costly: Trial

    def contenders(self) -> Iterable[Trial]:
        others = (one for one in self.others.contenders() if one.prediction is not None)
        return [*(_narrowed(one, self.places, 0) for one in others), self.costly]

    def replay(self, evaluator: Evaluator, trials: Sequence[Trial]) -> Mapping[Candidate, float]:
        others = {trial.candidate: trial for trial in trials}
        costly = others.pop(self.costly.candidate)
        if not others:
            return {costly.candidate: 1.0}
        weights = self.others.replay(evaluator, list(others.values()))
        share = _share(evaluator, {others[one]: w for one, w in weights.items()}, costly)
        return {**{one: (1 - share) * w for one, w in weights.items()}, costly.candidate: share}


def _narrowed(trial: Trial, places: Array, splits: int) -> Trial:
    """Return the trial with its predictions for these places, and for only the first `splits`."""
    within = tuple(at for at in trial.model_splits if at < splits)
    return replace(trial, prediction=trial.validated[places], model_splits=within)


def _share(evaluator: Evaluator, blend: Mapping[Trial, float], costly: Trial) -> float:
    """Return the costly trial's share beside the blend. It is 0 unless it clearly gains."""
    truth, weights, own = evaluator.truth, evaluator.weights, costly.validated
    # Even a constant can gain by chance, by tempering the blend.
    if not _clearly_gains(evaluator, own, np.tile(truth.mean(weights), (len(own), 1))):
        return 0.0
    if not blend:
        return 1.0
    blended = np.average([trial.validated for trial in blend], 0, list(blend.values()))
    loss = evaluator.problem.metric.blend_loss
    share = float(fitted_weights([blended, own], truth.matrix(), weights, loss)[1])
    return share if _clearly_gains(evaluator, blended + share * (own - blended), blended) else 0.0


def _clearly_gains(evaluator: Evaluator, prediction: Array, rival: Array) -> bool:
    """Return whether the prediction's loss is below the rival's by more than noise."""
    problem, rows = evaluator.problem, evaluator.rows
    units = rows if problem.groups is None else problem.groups[rows]
    block = np.unique(units, return_inverse=True)[1] % GAIN_BLOCKS
    gains = [
        problem.loss(rows[at], rival[at]) - problem.loss(rows[at], prediction[at])
        for at in (block == number for number in np.unique(block))
    ]
    gains = list(filter(math.isfinite, gains))  # A block may have no row with any weight.
    if len(gains) < 2:
        return problem.loss(rows, prediction) < problem.loss(rows, rival)
    error = np.std(gains, ddof=1) / math.sqrt(len(gains))
    return bool(np.mean(gains) > JOINING_STANDARD_ERRORS * error)
