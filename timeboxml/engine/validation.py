"""A trial of strategy `auto`: one candidate on the shared folds."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from timeboxml.arrays import Array, squared_error
from timeboxml.engine.library import Library, Validated
from timeboxml.engine.loop import Trial
from timeboxml.engine.session import Session
from timeboxml.learn.calibration import Platt, default_tilt
from timeboxml.learn.families import FAMILIES
from timeboxml.learn.fold_fitting import FoldResult, fit_family
from timeboxml.learn.growth import Allowance
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import Split
from timeboxml.learn.target import Target
from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.jobs import Job, Status
from timeboxml.search.proposer import Candidate, Result
from timeboxml.search.rules import Plan

#: Of all cores' time: what one candidate may take over all its folds, and a refit.
CANDIDATE_SHARE = 0.12
#: A fit that cannot keep time is killed at this multiple of its allowance.
OVERRUN_FACTOR = 2.5
#: Of the budget: the most that the ending is planned to take, and one model to predict.
ENDING_SHARE, PREDICT_SHARE = 0.3, 0.08
#: Of the size allowed for a final model: the largest fold model that is worth sending.
FOLD_MODEL_SHARE = 1 / 80
#: A first fold whose squared error is this many times the best one's ends the trial.
HOPELESS_RATIO = 1.3
#: Replanning the ending takes no more than this share of the parent's time.
REPLAN_SHARE = 0.02


class Validator:
    def __init__(self, problem: Problem, session: Session, plan: Plan, library: Library) -> None:
        self._problem, self._session, self._splits = problem, session, plan.splits
        self._library = library
        self._budget = session.deadline.remaining
        self._rankings: dict[str, Array] = {}
        self._tilt = default_tilt(problem.objective.name, problem.target)
        self._least_first_error = math.inf
        self._ending_seconds = 0.0
        self._replan: Deadline | None = None
        self._replan_pause = 0.0

    def stop(self) -> Deadline:
        if self._replan and self._replan.passed and self._session.timed:
            watch = Stopwatch()
            picks = self._library.choose(ENDING_SHARE * self._budget)
            self._ending_seconds = self._library.seconds_for(picks)
            self._replan, self._replan_pause = None, watch.seconds / REPLAN_SHARE
        return self._session.deadline.earlier(
            1.1 * self._ending_seconds + 4 * REPLAN_SHARE * self._replan_pause
        )

    def evaluate(self, candidate: Candidate) -> Trial:
        splits = self._splits
        allowance = self._allowance()
        outcomes = yield [self._fold_job(candidate, splits[0], allowance)]
        if outcomes[0].ok and len(splits) > 1:
            first = outcomes[0].value
            self._note_ranking(splits[0], first)
            truth = self._problem.target.take(splits[0].score)
            prediction = self._calibrate(candidate, first.prediction, truth)[0]
            if self._is_hopeless(prediction, truth):
                # An easy first fold must not rank it above models that ran them all.
                weakest = min(member.score for member in self._library.members)
                score = min(self._score(splits[0].score, prediction), weakest)
                seconds = outcomes[0].seconds
                return Result(candidate, Status.OK, score, seconds, "stopped after one fold")
            outcomes += yield [self._fold_job(candidate, split, allowance) for split in splits[1:]]
        seconds = sum(outcome.seconds for outcome in outcomes)
        for split, outcome in zip(splits, outcomes):
            if not outcome.ok:
                return Result(candidate, outcome.status, None, seconds, outcome.detail)
            self._note_ranking(split, outcome.value)
        member = self._validated(candidate, [outcome.value for outcome in outcomes])
        self._library.add(member)
        self._replan = self._replan or Deadline.after(self._replan_pause)
        return Result(candidate, Status.OK, member.score, seconds)

    def job(
        self,
        candidate: Candidate,
        split: Split,
        allowance: Allowance,
        send_bytes: float,
        **extra: Any,
    ) -> Job:
        settings, ranking = {**candidate.values, **extra}, self._ranking(split)
        return Job(fit_family, (candidate.family, settings, split, ranking, allowance, send_bytes))

    def _ranking(self, split: Split) -> Array | None:
        """For the refit, the folds' rankings averaged, which is steadier than any one."""
        if len(split.score) or not self._rankings:
            return self._rankings.get(split.name)
        places = sum(np.log1p(np.argsort(self._rankings[name])) for name in sorted(self._rankings))
        return np.argsort(places, kind="stable")

    def _note_ranking(self, split: Split, fold: FoldResult) -> None:
        if fold.ranking is not None:
            self._rankings[split.name] = fold.ranking

    def _allowance(self) -> Allowance:
        session, fits = self._session, len(self._splits)
        share = CANDIDATE_SHARE * self._budget * session.cores / (fits + 1)
        return Allowance(
            min(share, self.stop().remaining * min(session.cores, fits) / (1.5 * fits)),
            row_seconds=session.row_seconds_within(PREDICT_SHARE * self._budget) / min(fits, 2),
            model_bytes=session.model_bytes / 4,
        )

    def _fold_job(self, candidate: Candidate, split: Split, allowance: Allowance) -> Job:
        session = self._session
        has_answer = any(member.models for member in self._library.members)
        send_bytes = (
            session.model_bytes
            * (5 * FOLD_MODEL_SHARE if has_answer else 1)
            / max(5, len(self._splits))
        )
        job = self.job(candidate, split, replace(allowance, until=self.stop()), send_bytes)
        # Screening is paid for once and serves every later candidate.
        screens = "keep" in candidate.values and split.name not in self._rankings
        if not has_answer or screens or FAMILIES[candidate.family].keeps_time:
            return job
        return replace(job, time_limit=OVERRUN_FACTOR * allowance.seconds + 0.2)

    def _is_hopeless(self, prediction: Array, truth: Target) -> bool:
        error = squared_error(prediction, truth.matrix())
        self._least_first_error = min(error, self._least_first_error)
        # Few rows tell less, and any model may get a row or two wrong.
        ratio = HOPELESS_RATIO + 4 / math.sqrt(len(truth))
        slack = 2 / len(truth) * float(truth.matrix().var())
        return bool(self._library.members) and error > ratio * self._least_first_error + slack

    def _calibrate(
        self, candidate: Candidate, raw: Array, truth: Target
    ) -> tuple[Array, Platt | None]:
        if truth.is_regression:
            return raw, None
        link = Platt.fit(raw, truth, FAMILIES[candidate.family].gives_probabilities)
        return link.transform(raw), link

    def _score(self, rows: Array, prediction: Array) -> float:
        return self._problem.score(
            rows, self._tilt.transform(prediction) if self._tilt else prediction
        )

    def _validated(self, candidate: Candidate, folds: list[FoldResult]) -> Validated:
        library = self._library
        total = np.zeros((len(library.rows), self._problem.target.width))
        times = np.zeros((len(library.rows), 1))
        for split, fold in zip(self._splits, folds):
            places = np.searchsorted(library.rows, split.score)
            total[places] += fold.prediction
            times[places] += 1
        prediction, link = self._calibrate(candidate, total / times, library.truth)
        models = tuple(fold.model for fold in folds if fold.model)
        return Validated(
            candidate,
            self._score(library.rows, prediction),
            prediction,
            link,
            models if len(models) == len(folds) else (),
            fmean(fold.rounds for fold in folds),
            fmean(fold.fit_seconds for fold in folds),
            fmean(fold.row_seconds for fold in folds),
            fmean(fold.pickle_seconds for fold in folds),
        )
