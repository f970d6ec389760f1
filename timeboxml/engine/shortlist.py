"""The best pipelines of an evolution, and the choice of those that give the answer."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from timeboxml.arrays import Array, squared_error
from timeboxml.engine.session import Session, parallel_seconds
from timeboxml.learn.pipelines.fitting import CrossValidation
from timeboxml.learn.pipelines.phenotype import learner_name
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import Split, scored_rows

#: A fit on all rows against one on two thirds. Kernel methods are quadratic, and it must not fail.
REFIT_FACTOR = 2.6
#: Neighbours and kernels predict more slowly once they hold all rows.
PREDICT_FACTOR = 1.5
VOTERS, VOTERS_PER_LEARNER = 7, 2
#: The pipelines that a newcomer's first fold is compared with.
FRONT = 5
#: A score's standard error is about this over the root of the rows scored.
NOISE = 0.5
#: The best of hundreds of fitnesses may be this many standard errors too high.
LUCK = 3
FEW_ROWS = 3000
#: The vote on few rows: so many learners, as many defaults, and an anchor that casts two votes.
STEADY_VOTERS, ANCHOR, ANCHOR_VOTES = 3, "extra_trees", 2


@dataclass(frozen=True, eq=False)
class Finalist:
    phenotype: str
    scores: tuple[float, ...]
    predictions: tuple[Array, ...]
    refit_seconds: float
    predict_seconds: float

    @classmethod
    def of(cls, phenotype: str, validation: CrossValidation, session: Session) -> Finalist:
        return cls(
            phenotype,
            validation.scores,
            validation.predictions,
            REFIT_FACTOR * validation.fit_seconds,
            session.predict_seconds(PREDICT_FACTOR * validation.row_seconds),
        )

    @property
    def fitness(self) -> float:
        return fmean(self.scores)


def _standard_error(splits: list[Split]) -> float:
    return NOISE / math.sqrt(sum(len(split.score) for split in splits))


class Shortlist:
    """Keeps the best few pipelines of each learner."""

    def __init__(
        self, problem: Problem, session: Session, vote: bool, defaults: Collection[str] = ()
    ) -> None:
        self._problem, self._session, self._vote = problem, session, vote
        self._ranked: list[Finalist] = []
        self._steady = vote and problem.rows < FEW_ROWS and problem.target.has_classes
        self._least_error: dict[str, tuple[float, Finalist]] = {}
        self._anchor: Finalist | None = None
        self._defaults = defaults
        self._untuned: list[Finalist] = []

    def add(self, finalist: Finalist, splits: list[Split]) -> bool:
        """Say whether it was good enough to keep."""
        steady = self._steady and self._keep_if_steady(finalist, splits)
        seen: Counter[str] = Counter()
        ranked = sorted([*self._ranked, finalist], key=lambda one: -one.fitness)
        self._ranked = []
        for one in ranked:
            learner = learner_name(one.phenotype)
            seen[learner] += 1
            if seen[learner] <= VOTERS_PER_LEARNER and len(self._ranked) < 2 * VOTERS:
                self._ranked.append(one)
        return steady or finalist in self._ranked

    def hopeless_below(self, splits: list[Split]) -> float:
        if len(self._ranked) < FRONT or len(splits) == 1:
            return -math.inf
        weakest = min(one.scores[0] for one in self._ranked[:FRONT])
        return weakest - _standard_error(splits[:1])

    def estimate_from_first_fold(self, score: float) -> float:
        """Allow for the first fold being easy or hard, but stay below the front."""
        front = self._ranked[:FRONT]
        offset = fmean(one.fitness - one.scores[0] for one in front)
        return min(score + offset, math.nextafter(front[-1].fitness, -math.inf))

    def seconds_for(self, chosen: list[Finalist]) -> float:
        refits = sorted((one.refit_seconds for one in set(chosen)), reverse=True)
        predicting = sum(one.predict_seconds for one in set(chosen))
        return parallel_seconds(refits, self._session.cores) + predicting

    def fitness_of(self, voters: list[Finalist], splits: list[Split]) -> float:
        by_fold = zip(splits, zip(*(one.predictions for one in voters)))
        return fmean(self._problem.score(s.score, np.mean(parts, axis=0)) for s, parts in by_fold)

    def choose(self, splits: list[Split], seconds: float) -> list[Finalist]:
        """One entry for each vote cast, by the pipelines that there is time for."""
        luck = LUCK * _standard_error(splits)
        leading, steady = self._leading_vote(splits, seconds), self._steady_vote(luck, seconds)
        if not steady:
            return leading
        # Squared error is a poor guide to some metrics, such as bac with a rare class.
        behind = self.fitness_of(leading, splits) - self.fitness_of(steady, splits)
        return leading if behind > luck else steady

    def _keep_if_steady(self, finalist: Finalist, splits: list[Split]) -> bool:
        truth = self._problem.target.take(scored_rows(splits))
        error = squared_error(np.vstack(finalist.predictions), truth.matrix())
        learner = learner_name(finalist.phenotype)
        if learner == ANCHOR and self._anchor is None:
            self._anchor = finalist
        if untuned := finalist.phenotype in self._defaults:
            self._untuned.append(finalist)
        if better := error < self._least_error.get(learner, (math.inf,))[0]:
            self._least_error[learner] = error, finalist
        return better or untuned

    def _steady_vote(self, luck: float, seconds: float) -> list[Finalist]:
        """On few rows the best of hundreds of fitnesses is mostly luck.

        Squared error is less noisy than a count of right answers, the defaults are too few to be
        that lucky, and the anchor was not selected at all.
        """
        by_error = [one for _, one in sorted(self._least_error.values(), key=lambda kept: kept[0])]
        anchor = [self._anchor] * ANCHOR_VOTES if self._anchor else []
        untuned = sorted(self._untuned, key=lambda one: -one.fitness)
        close = [one for one in untuned if one.fitness >= self._ranked[0].fitness - luck]
        voters = [*by_error[:STEADY_VOTERS], *anchor, *close[:STEADY_VOTERS]]
        return self._affordable(voters, seconds)

    def _affordable(self, candidates: list[Finalist], seconds: float) -> list[Finalist]:
        voters: list[Finalist] = []
        for one in candidates:
            if self.seconds_for([*voters, one]) <= seconds:
                voters.append(one)
        return voters

    def _leading_vote(self, splits: list[Split], seconds: float) -> list[Finalist]:
        """The widest vote that is within the noise of the best one: it averages luck away."""
        voters = self._affordable(self._ranked, seconds)[:VOTERS]
        if not voters or not self._vote:
            return voters[:1] or self._ranked[:1]
        fitness = [self.fitness_of(voters[:size], splits) for size in range(1, len(voters) + 1)]
        # Scores near the ceiling vary less, as a binomial share does.
        spread = math.sqrt(min(1.0, 4 * abs(1 - max(fitness))))
        noise = spread * _standard_error(splits)
        return voters[
            : max(n for n, value in enumerate(fitness, 1) if value >= max(fitness) - noise)
        ]
