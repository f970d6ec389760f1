"""When the first fold of a trial of strategy `auto` shows that the others would not pay."""

from __future__ import annotations

import math

from timeboxml.arrays import Array
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.trials import Trial
from timeboxml.ensemble.blending import minority_count
from timeboxml.ensemble.racing import possible_gain
from timeboxml.models.seasonal_naive import SEASONAL_NAIVE
from timeboxml.search.proposer import Candidate
from timeboxml.strategies.auto_blend import AutoBlend

#: A first fold whose loss is this many times the best one's ends the trial.
HOPELESS_RATIO = 1.3
#: So does one behind the worst kept of its kind by this share, over the root of the rows.
RIVAL_NOISE = 0.7
#: And one that could remove less than this share of the blend's loss, if the fold has so many rows
#: of the minority class. On fewer, the blend is not left to the validation rows alone.
LEAST_GAIN, RACING_ROWS = 0.001, 200


class Pruning:
    def __init__(self, evaluator: Evaluator, blend: AutoBlend) -> None:
        self._evaluator, self._blend = evaluator, blend
        self._rows = evaluator.splits[0].score
        self._truth = evaluator.problem.target.take(self._rows)
        self._least_loss = math.inf
        # Against drift, breadth is the defence. Under limits the blend at hand may not be allowed.
        # The members of a refit have been chosen already.
        settings = evaluator.session.settings
        self._races = minority_count(self._truth) >= RACING_ROWS and not (
            blend.plan.drifts or settings.limits_blend or settings.members
        )

    def estimate(self, candidate: Candidate, prediction: Array) -> float | None:
        """A guess at the trial's score if it shall end, from its prediction for the first fold."""
        problem, rows, kept = self._evaluator.problem, self._rows, self._blend.kept
        loss = problem.loss(rows, prediction)
        self._least_loss = min(loss, self._least_loss)
        # The seasonal-naive forecast is the reference, and needs a score.
        if candidate.family == SEASONAL_NAIVE.name or not kept:
            return None
        if rival := self._blend.rival(candidate):
            theirs = problem.loss(rows, self._evaluator.first_fold(rival.validated))
            if loss > (1 + RIVAL_NOISE / math.sqrt(len(rows))) * theirs:
                return self._behind(rival, prediction)
        # Few rows tell less, and any model may get a row or two wrong.
        ratio = HOPELESS_RATIO + 4 / math.sqrt(len(rows))
        slack = 2 / len(rows) * problem.trivial_loss(rows)
        if loss > ratio * self._least_loss + slack:
            # An easy first fold must not rank it above models that ran them all.
            return min(self._evaluator.score_on(rows, prediction), kept[-1].merit)
        # Users want to see the score of their own model.
        own = self._evaluator.families[candidate.family].is_own
        if self._races and not own and self._possible_gain(prediction) < LEAST_GAIN:
            return self._behind(kept[0], prediction)
        return None

    def _behind(self, other: Trial, prediction: Array) -> float:
        theirs = self._evaluator.first_fold(other.validated)
        ours, their = (self._evaluator.score_on(self._rows, one) for one in (prediction, theirs))
        return other.merit + min(0.0, ours - their)

    def _possible_gain(self, prediction: Array) -> float:
        problem, weights = self._evaluator.problem, self._blend.weights()
        blended = sum(
            weights[trial.candidate] * self._evaluator.first_fold(trial.validated)
            for trial in self._blend.kept
            if trial.candidate in weights
        ) / sum(weights.values())
        truth, row_weights = self._truth.matrix(), problem.weights_at(self._rows)
        return possible_gain(prediction, blended, truth, row_weights, problem.metric.blend_loss)
