"""The models that strategy `auto` has validated, and the blend that it would make of them now."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array, squared_error
from timeboxml.engine.session import Session, parallel_seconds
from timeboxml.learn.blending import (
    LEADERS,
    SHRINKAGE_ROWS,
    declining_weights,
    equal_weights,
    fitted_weights,
)
from timeboxml.learn.calibration import Platt
from timeboxml.learn.families import FAMILIES, Family
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import scored_rows
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Plan

#: Bounds the memory, and the freedom of the blend to fit noise.
KEPT_PER_KIND, KEPT = 3, 36
SMALLEST_WEIGHT = 0.015
#: Drift does not explain a squared error of more than this many times the best one's.
DRIFT_ERROR_RATIO = 1.5
#: A refit that cannot stop early must not fail, so it is planned with this much to spare.
REFIT_SAFETY = 1.3
#: A refitted forest stands in for all its fold models, so it gets more trees than any of them.
REFIT_TREES_FACTOR = 2.0
#: What a refit adds per unit of weight. After one fold it brings rows that no model has seen.
REFIT_WORTH, REFIT_WORTH_AFTER_ONE_FOLD = 0.05, 0.3
#: Unpickling a model here and saving it afterwards, as a multiple of its measured pickling.
HANDLING_FACTOR = 2.5


@dataclass(frozen=True, eq=False)
class Validated:
    candidate: Candidate
    score: float
    #: Calibrated out-of-fold predictions for the scored rows.
    prediction: Array
    link: Platt | None
    #: The pickled fold models. Empty if they were too large to send.
    models: tuple[bytes, ...]
    rounds: float
    fit_seconds: float
    row_seconds: float
    pickle_seconds: float

    @property
    def family(self) -> Family:
        return FAMILIES[self.candidate.family]

    @property
    def kind(self) -> str:
        values = self.candidate.values
        reductions = [key for key in ("keep", "components") if key in values]
        return " ".join([self.candidate.family, values.get("view", "plain"), *reductions])


@dataclass(frozen=True)
class Pick:
    member: Validated
    weight: float
    refit: bool
    #: For a refit: its trees, boosting rounds or epochs.
    rounds: int
    refit_seconds: float
    #: With the time to unpickle and to save it.
    predict_seconds: float


class Library:
    def __init__(self, problem: Problem, session: Session, plan: Plan) -> None:
        self.members: list[Validated] = []
        self.rows = np.unique(scored_rows(plan.splits))
        self.truth = problem.target.take(self.rows)
        self._problem, self._session, self._plan = problem, session, plan
        self._matrix = self.truth.matrix()
        self._growth = problem.rows / len(plan.splits[0].fit)
        self._refit_worth = REFIT_WORTH if len(plan.splits) > 1 else REFIT_WORTH_AFTER_ONE_FOLD

    def add(self, member: Validated) -> None:
        ranked = sorted([*self.members, member], key=lambda one: -one.score)
        kinds = [one.kind for one in ranked]
        kept = [one for at, one in enumerate(ranked) if kinds[:at].count(one.kind) < KEPT_PER_KIND]
        # The best that needs no refit is the answer when there is no time for one.
        ready = [one for one in ranked if one.models][:1]
        self.members = kept[:KEPT] + [one for one in ready if one not in kept[:KEPT]]

    def seconds_for(self, picks: list[Pick]) -> float:
        refits = sorted((pick.refit_seconds for pick in picks), reverse=True)
        predicting = sum(pick.predict_seconds for pick in picks)
        return parallel_seconds(refits, self._session.cores) + predicting

    def choose(self, seconds: float) -> list[Pick]:
        """The blend that can be finished, and can predict, within `seconds`."""
        members = [m for m in self.members if self.seconds_for([self._cheapest(m, 1)]) <= seconds]
        if not members:
            ready = [self.as_it_is(member, 1) for member in self.members if member.models]
            return sorted(ready, key=lambda pick: pick.predict_seconds)[:1]
        weights = self._weights(members)
        least = min(SMALLEST_WEIGHT, weights.max())
        picks = [self._preferred(m, float(w)) for m, w in zip(members, weights) if w >= least]
        while self.seconds_for(picks) > seconds:
            picks = self._after_one_cut(picks)
        return picks

    def _after_one_cut(self, picks: list[Pick]) -> list[Pick]:
        """Drop a member, or take it the cheaper way: whichever loses least per second saved."""
        total = sum(pick.weight for pick in picks)
        cuts: list[tuple[float, list[Pick]]] = []
        for at, pick in enumerate(picks):
            share, others = pick.weight / total, picks[:at] + picks[at + 1 :]
            if others:
                # Around fitted weights the error is flat, so a light member is hardly missed.
                # Against drift the weights are not fitted, and breadth is the defence.
                cuts.append((share if self._plan.drifts else share**2 / (1 - share), others))
            cheaper = self._cheapest(pick.member, pick.weight)
            if cheaper.refit != pick.refit:
                cuts.append((share * self._refit_worth, [*others, cheaper]))
        strain = self._strain(picks)
        return min(cuts, key=lambda cut: cut[0] / max(strain - self._strain(cut[1]), 1e-9))[1]

    def _strain(self, picks: list[Pick]) -> float:
        """Idle cores count a little, or two equal refits would each seem free to keep."""
        return self.seconds_for(picks) + 0.1 * sum(pick.refit_seconds for pick in picks)

    def as_it_is(self, member: Validated, weight: float) -> Pick:
        predicting = self._predict_seconds(member, len(member.models))
        return Pick(member, weight, False, round(member.rounds), 0.0, predicting)

    def _predict_seconds(self, member: Validated, fold_models: float) -> float:
        predicting = self._session.predict_seconds(member.row_seconds)
        return fold_models * (predicting + HANDLING_FACTOR * member.pickle_seconds)

    def _refitted(self, member: Validated, weight: float) -> Pick:
        family = member.family
        more = 1.0
        if family.keeps_time:
            many_folds = len(self._plan.splits) > 2
            more = (
                self._growth**0.5
                if family.prefers_folds
                else REFIT_TREES_FACTOR
                if many_folds
                else 1.0
            )
        cost = member.fit_seconds * more * self._growth**family.cost_power
        safety = 1.0 if family.keeps_time else REFIT_SAFETY
        predicting = self._predict_seconds(member, more * self._growth)
        return Pick(
            member, weight, True, math.ceil(member.rounds * more), safety * cost + 0.03, predicting
        )

    def _preferred(self, member: Validated, weight: float) -> Pick:
        folds_suffice = self._plan.covers_all_rows and member.family.prefers_folds
        if member.models and (folds_suffice or "refit" in self._session.settings.without):
            return self.as_it_is(member, weight)
        return self._refitted(member, weight)

    def _cheapest(self, member: Validated, weight: float) -> Pick:
        ways = [self._refitted(member, weight), self.as_it_is(member, weight)]
        return min(ways[: 1 + bool(member.models)], key=lambda pick: self.seconds_for([pick]))

    def _weights(self, members: list[Validated]) -> Array:
        scores, kinds = [m.score for m in members], [m.kind for m in members]
        if "blend" in self._session.settings.without:
            return equal_weights(scores, kinds, 1, 0.0)
        predictions = [member.prediction for member in members]
        errors = [squared_error(prediction, self._matrix) for prediction in predictions]
        if self._plan.drifts:
            fair = [error <= DRIFT_ERROR_RATIO * min(errors) for error in errors]
            standing = [score if ok else -math.inf for score, ok in zip(scores, fair)]
            return declining_weights(standing, kinds)
        fitted = fitted_weights(predictions, self._matrix, self._problem.weights_at(self.rows))
        share = 0.5 if self.truth.is_regression else float(self._matrix.mean())
        evidence = max(1.0, self._matrix.size * min(share, 1 - share))
        trust = evidence / (evidence + SHRINKAGE_ROWS)
        noise = 2 * min(errors) / math.sqrt(evidence)
        prior = equal_weights([-error for error in errors], kinds, LEADERS, noise)
        return trust * fitted + (1 - trust) * prior
