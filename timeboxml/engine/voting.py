"""Strategy `voting`: a soft vote of three tree ensembles, tuned by GP-UCB (Kim and Choi, 2018)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.engine.loop import Trial, search
from timeboxml.engine.session import Session, parallel_seconds
from timeboxml.learn.codes import Codes, FillLow
from timeboxml.learn.diagnostics import diagnostics
from timeboxml.learn.growth import Allowance
from timeboxml.learn.predictors import Blend, FinalModel, Viewed
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import all_rows, holdout
from timeboxml.learn.vote import (
    BOOSTING,
    EXTRA_TREES,
    RANDOM_FOREST,
    Member,
    Stages,
    fit_member,
    fit_stages,
)
from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.jobs import Job, Status
from timeboxml.search.conditions import Condition, condition_for
from timeboxml.search.gp_ucb import GpUcb
from timeboxml.search.proposer import Candidate, Result

SCORED_SHARE = 0.4
#: A fit on all rows against a fit on 60% of them: trees cost a little more than linear time.
REFIT_FACTOR = 1.85
#: Of the budget, per core up to two: what one forest may take to fit on the 60%.
FOREST_SHARE = 0.05
#: Of the time after the forests: all depths of boosting and the refit. GP-UCB gets the rest.
BOOSTING_SHARE = 0.72
#: Of the budget: what one member may take to predict the test rows.
PREDICT_SHARE = 0.07
#: Of the time for the refit: room for the last tree and for sending the models back.
REFIT_SLACK = 0.08
#: Of the time after the bank is filled: GP-UCB gets this much even if the refit loses trees by it.
LEAST_SEARCH_SHARE = 0.1
KINDS = (BOOSTING, EXTRA_TREES, RANDOM_FOREST)


@dataclass(frozen=True)
class _Vote:
    members: tuple[Member, ...]
    weights: tuple[float, ...]
    #: Seconds that each member should take to refit.
    costs: tuple[float, ...]
    predict_seconds: float


def run(problem: Problem, session: Session) -> FinalModel | None:
    rows = problem.rows + session.settings.predict_rows
    condition = condition_for(rows, problem.columns, problem.chronological)
    session.journal.note(condition=condition.name)
    codes = Codes.fit(problem.features, problem.categorical)
    coded = codes.transform(problem.features)
    fill = FillLow.fit(coded)
    problem = replace(problem, features=fill.transform(coded))
    session.pool.share(problem)
    session.pool.await_workers(session.deadline)

    predict_seconds = PREDICT_SHARE * session.deadline.remaining
    ceiling = Allowance(
        row_seconds=session.row_seconds_within(predict_seconds), model_bytes=session.model_bytes
    )
    vote = None
    if condition.searches:
        bank = Bank(problem, condition, session, ceiling)
        proposer = GpUcb("vote", condition.space(), problem.seed, first=[condition.first_point()])
        search(session, proposer, bank.evaluate, bank.stop)
        vote = bank.best
        bank.note_diagnostics()
    if vote is None:
        members = tuple(
            Member(k, int(condition.trees.high), int(condition.depth.low)) for k in KINDS
        )
        reserve = 2 * predict_seconds if session.settings.predict_rows and session.timed else 0
        vote = _Vote(members, (1.0, 1.0, 1.0), (2.0, 1.0, 1.0), reserve)
    with session.journal.phase("refit"):
        blend = _refit(problem, session, vote, ceiling)
    if blend is None:
        return None
    return FinalModel(replace(blend, members=tuple(Viewed(fill, m) for m in blend.members)), codes)


class Bank:
    """One fit per forest and per boosting depth, from which every point is scored."""

    def __init__(
        self, problem: Problem, condition: Condition, session: Session, ceiling: Allowance
    ) -> None:
        self.best: _Vote | None = None
        self._best_score = -float("inf")
        self._best_prediction: Array | None = None
        self._problem, self._condition, self._session = problem, condition, session
        self._ceiling = ceiling
        self._split = holdout(problem, SCORED_SHARE)
        self._stages: dict[tuple[str, int], Stages] = {}
        self._filled = False
        self._search_at_least_until = Deadline.after(0)
        self._fill_by = session.deadline.share(0.65)
        session.journal.note(validation=self._split.name)

    def stop(self) -> Deadline:
        if self.best is None:
            return self._fill_by
        refit = parallel_seconds(self.best.costs, self._session.cores) / (1 - 2 * REFIT_SLACK)
        latest = self._session.deadline.earlier(refit + self.best.predict_seconds)
        return max(latest, self._search_at_least_until)

    def evaluate(self, candidate: Candidate) -> Trial:
        watch = Stopwatch()
        if not self._filled:
            self._fill()
        if not self._stages:
            return Result(candidate, Status.TIMEOUT, detail="no member could be fitted")
        vote, prediction = self.answer(candidate.values)
        score = self._problem.score(self._split.score, prediction)
        if score > self._best_score:
            self.best, self._best_score, self._best_prediction = vote, score, prediction
        yield []  # The bank has every fit already, so a point needs no job.
        return Result(candidate, Status.OK, score, watch.seconds)

    def note_diagnostics(self) -> None:
        if self._best_prediction is not None:
            truth = self._problem.target.take(self._split.score)
            self._session.journal.note(diagnostics=diagnostics(truth, self._best_prediction))

    def answer(self, point: dict[str, Any]) -> tuple[_Vote, Array]:
        members, weights, costs, parts, row_seconds = [], [], [], [], 0.0
        for kind in KINDS:
            depths = [depth for fitted, depth in self._stages if fitted == kind]
            if not depths:
                continue
            depth = min(depths, key=lambda depth: abs(depth - point["boosting_depth"]))
            stages = self._stages[kind, depth]
            scale = stages.trees / self._condition.trees.high
            trees, part = stages.nearest(point[f"{kind}_trees"] * scale)
            members.append(Member(kind, trees, depth))
            weights.append(point.get(f"{kind}_weight", 1.0))
            costs.append(REFIT_FACTOR * stages.fit_seconds * trees / stages.trees)
            row_seconds += stages.row_seconds * trees / stages.trees
            parts.append(weights[-1] * part)
        predict_seconds = self._session.predict_seconds(row_seconds)
        vote = _Vote(tuple(members), tuple(weights), tuple(costs), predict_seconds)
        return vote, np.sum(parts, axis=0) / sum(weights)

    def _fill(self) -> None:
        self._filled = True
        session, most = self._session, int(self._condition.trees.high)
        seconds = FOREST_SHARE * min(session.cores, 2) * session.deadline.remaining
        self._fit({Member(kind, most): seconds for kind in (EXTRA_TREES, RANDOM_FOREST)})
        # A boosted tree costs about as much as it is deep. The deepest go first, to pack well.
        depths = range(int(self._condition.depth.high), int(self._condition.depth.low) - 1, -1)
        levels = max(sum(depths) / session.cores + 1, depths[0]) + REFIT_FACTOR * depths[0]
        per_level = BOOSTING_SHARE * session.deadline.remaining / levels
        self._fit({Member(BOOSTING, most, depth): per_level * depth for depth in depths})
        scales = {
            f"{kind} depth {depth}" if depth else kind: round(stages.trees / most, 3)
            for (kind, depth), stages in self._stages.items()
        }
        session.journal.note(tree_scale=scales)
        self._search_at_least_until = session.deadline.share(LEAST_SEARCH_SHARE)

    def _fit(self, seconds: dict[Member, float]) -> None:
        fewest = int(self._condition.trees.low)
        jobs = [
            Job(fit_stages, (member, fewest, self._split, replace(self._ceiling, seconds=allowed)))
            for member, allowed in seconds.items()
        ]
        for member, outcome in zip(seconds, self._session.pool.run(jobs, self._fill_by)):
            if outcome.ok:
                self._stages[member.kind, member.depth] = outcome.value


def _refit(problem: Problem, session: Session, vote: _Vote, ceiling: Allowance) -> Blend | None:
    end = session.deadline.earlier(min(vote.predict_seconds, session.deadline.remaining / 2))
    until = end.share(1 - REFIT_SLACK)
    stretch = until.remaining / parallel_seconds(vote.costs, session.cores)
    jobs = [
        Job(
            fit_member,
            (member, all_rows(problem), replace(ceiling, seconds=cost * stretch, until=until)),
        )
        for member, cost in zip(vote.members, vote.costs)
    ]
    outcomes = session.refit(jobs, end)
    fitted = [entry for entry in zip(vote.members, vote.weights, outcomes) if entry[2].ok]
    if not fitted:
        return None
    total = sum(weight for _, weight, _ in fitted)
    session.journal.note(
        blend=[
            {
                "name": f"{member.kind}, depth {member.depth}" if member.depth else member.kind,
                "weight": weight / total,
                "trees": outcome.value[1],
                "trees_wanted": member.trees,
            }
            for member, weight, outcome in fitted
        ]
    )
    return Blend(
        tuple(outcome.value[0] for _, _, outcome in fitted),
        tuple(weight / total for _, weight, _ in fitted),
    )
