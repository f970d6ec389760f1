"""The one evaluator: a candidate of any family, on the folds that all trials share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Callable

import numpy as np

from timeboxml.arrays import Array, Transform, spread_rows, weights_at
from timeboxml.data.task import Task
from timeboxml.engine.fold_job import FoldRequest, FoldResult, fit_fold
from timeboxml.engine.loop import Evaluation
from timeboxml.engine.session import Session
from timeboxml.engine.trials import Trial
from timeboxml.ensemble.adjustment import Adjustment
from timeboxml.ensemble.calibration import MANY_CLASSES, OddsShift, Platt
from timeboxml.ensemble.decisions import MOST_SCORINGS, decision_scores, thresholds_for
from timeboxml.metrics.losses import Logarithmic, Squared
from timeboxml.metrics.metric import Wants
from timeboxml.models.allowance import Allowance
from timeboxml.models.family import ModelFamily
from timeboxml.runtime.clock import Stopwatch
from timeboxml.runtime.jobs import Job, Outcome, Status
from timeboxml.search.proposer import Candidate, Result
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split, disorder_warning, scored_rows

_ADJUSTED_VALUES = 20_000


@dataclass(frozen=True)
class FoldLimits:
    allowance: Allowance = Allowance()  # noqa: RUF009
    #: The job is killed after this long.
    seconds: float = math.inf
    #: A larger fold model is not sent back.
    send_bytes: float = 0.0


class Evaluator:
    def __init__(
        self,
        problem: Problem,
        session: Session,
        families: Mapping[str, ModelFamily],
        splits: Sequence[Split],
        calibrates: bool,
    ) -> None:
        """If it `calibrates`, each trial's folds are pooled, calibrated and scored together.

        Otherwise predictions stay as the models give them, and the score is the folds' mean.
        """
        self.problem, self.families, self.splits, self.calibrates = (
            problem,
            families,
            splits,
            calibrates,
        )
        self.rows = np.unique(scored_rows(splits))
        self.truth, self.weights = problem.target.take(self.rows), problem.weights_at(self.rows)
        #: Those by which trials are scored.
        self.thresholds = np.empty(0)
        if not problem.target.is_regression:
            balance = problem.metric.balance if calibrates else 0.0
            self.thresholds = thresholds_for(balance, problem.target, problem.weights)
        self._session = session
        self._places = [np.searchsorted(self.rows, split.score) for split in splits]
        self._rankings: dict[str, Array] = {}
        session.warn(disorder_warning(problem, splits[0]))

    def earlier_trials(self) -> list[Trial]:
        trials = [t for t in self._session.store.trials() if t.candidate.family in self.families]
        for trial in trials:
            self._rankings.update(trial.rankings)
        return trials

    def evaluate(
        self,
        candidate: Candidate,
        limits: Callable[[Split], FoldLimits],
        give_up: Callable[[Array], float | None] = lambda prediction: None,
    ) -> Evaluation:
        """`give_up` sees the first fold's prediction, and may end the trial with an estimate."""
        first, *others = self.splits
        outcomes = yield [self.job(candidate, first, limits(first))]
        if outcomes[0].ok and others:
            self._note_ranking(first, outcomes[0].value)
            prediction = self._calibrated(candidate, outcomes[0].value.prediction, first.score)[0]
            if (estimate := give_up(prediction)) is not None:
                result = Result(
                    candidate,
                    Status.OK,
                    _known(estimate),
                    outcomes[0].seconds,
                    "stopped after one fold",
                )
                return Trial(result, rankings=self._found([outcomes[0].value]))
            outcomes += yield [self.job(candidate, split, limits(split)) for split in others]
        seconds = sum(outcome.seconds for outcome in outcomes)
        for split, outcome in zip(self.splits, outcomes):
            if not outcome.ok:
                return Trial(Result(candidate, outcome.status, None, seconds, outcome.detail))
            self._note_ranking(split, outcome.value)
        return self._pooled(candidate, outcomes)

    def job(self, candidate: Candidate, split: Split, limits: FoldLimits) -> Job:
        # Pooled fold models differ in their seeds too, so that their mean gains more.
        seed = self.problem.seed + int(split.score[:1].sum()) * self.calibrates
        seed += candidate.values.get("effort", 0)
        family, ranking = self.families[candidate.family], self._ranking(split)
        request = FoldRequest(
            family, candidate.values, split, limits.allowance, limits.send_bytes, ranking, seed
        )
        return Job(fit_fold, (request,), limits.seconds)

    def has_screened(self, split: Split) -> bool:
        return split.name in self._rankings

    def first_fold(self, prediction: Array) -> Array:
        return np.asarray(prediction[self._places[0]])

    def score_on(self, rows: Array, prediction: Array) -> float:
        if self.problem.metric.wants is Wants.LABELS and self.calibrates:
            prediction = decision_scores(self.thresholds, self.truth.task).transform(prediction)
        return self.problem.score(rows, prediction)

    def score(self, prediction: Array) -> float:
        if self.calibrates:
            return self.score_on(self.rows, prediction)
        scores = [
            self.score_on(s.score, prediction[at]) for s, at in zip(self.splits, self._places)
        ]
        return float(np.nanmean(scores))

    def scored(self, candidate: Candidate, prediction: Array, seconds: float) -> Trial:
        watch = Stopwatch()
        score, metric = self.score(prediction), self.problem.metric
        scorings = MOST_SCORINGS if metric.wants is Wants.LABELS or metric.is_own else 2
        known = self._session.finishing_seconds or math.inf
        self._session.finishing_seconds = min(known, scorings * watch.seconds)
        if math.isnan(score):
            self._session.warn(
                f"{metric.name} is undefined on the validation rows, so models were chosen by "
                "their loss; give more rows of each class"
            )
        merit = -self.problem.loss(self.rows, prediction) if math.isnan(score) else score
        return Trial(Result(candidate, Status.OK, _known(score), seconds), prediction, merit)

    def _ranking(self, split: Split) -> Array | None:
        """For the refit, the folds' rankings averaged, which is steadier than any one."""
        if len(split.score) or not self._rankings:
            return self._rankings.get(split.name)
        places = sum(np.log1p(np.argsort(self._rankings[name])) for name in sorted(self._rankings))
        return np.argsort(places, kind="stable")

    def _note_ranking(self, split: Split, fold: FoldResult) -> None:
        if fold.ranking is not None:
            self._rankings[split.name] = fold.ranking

    def _found(self, folds: list[FoldResult]) -> dict[str, Array]:
        return {
            s.name: fold.ranking for s, fold in zip(self.splits, folds) if fold.ranking is not None
        }

    def _calibrated(
        self, candidate: Candidate, raw: Array, rows: Array
    ) -> tuple[Array, Transform | None]:
        truth, weights = self.problem.target.take(rows), self.problem.weights_at(rows)
        loss = self.problem.metric.blend_loss
        link: Transform
        if not self.calibrates:
            return raw, None
        family = self.families[candidate.family]
        if (
            truth.task is Task.MULTICLASS
            and truth.width > MANY_CLASSES
            and family.gives_probabilities
        ):
            link = OddsShift.fit(raw, truth, weights, calibrated=False)
        elif not truth.is_regression:
            link = Platt.fit(raw, truth, family.gives_probabilities, weights)
        elif isinstance(loss, (Squared, Logarithmic)) and not candidate.values.get("log_target"):
            return raw, None
        else:
            # A model of the mean, or of the logarithm, aims beside what the metric wants.
            some = spread_rows(raw, _ADJUSTED_VALUES)
            values, weights = truth.matrix()[some], weights_at(weights, some)
            link = Adjustment.fit(
                raw[some], values, lambda moved: loss.mean(values, moved, weights)
            )
        return link.transform(raw), link

    def _pooled(self, candidate: Candidate, outcomes: list[Outcome]) -> Trial:
        folds: list[FoldResult] = [outcome.value for outcome in outcomes]
        total, times = np.zeros((len(self.rows), self.truth.width)), np.zeros((len(self.rows), 1))
        for places, fold in zip(self._places, folds):
            total[places] += fold.prediction
            times[places] += 1
        prediction, link = self._calibrated(candidate, total / times, self.rows)
        return replace(
            self.scored(candidate, prediction, sum(outcome.seconds for outcome in outcomes)),
            link=link,
            models=tuple(fold.model for fold in folds if fold.model),
            model_splits=tuple(at for at, fold in enumerate(folds) if fold.model),
            rounds=fmean(fold.rounds for fold in folds),
            fit_seconds=fmean(fold.fit_seconds for fold in folds),
            row_seconds=fmean(fold.row_seconds for fold in folds),
            handling_seconds=fmean(fold.handling_seconds for fold in folds),
            stages=folds[0].stages,
            rankings=self._found(folds),
        )


def _known(score: float) -> float | None:
    return score if math.isfinite(score) else None
