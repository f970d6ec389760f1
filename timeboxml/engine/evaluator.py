"""Evaluating a candidate of any family on the folds that all trials share."""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Callable

import numpy as np

from timeboxml.arrays import Array, Transform, spread_rows
from timeboxml.data.task import Task
from timeboxml.engine.fold_job import FoldRequest, FoldResult, fit_fold
from timeboxml.engine.session import Session
from timeboxml.engine.trials import Trial
from timeboxml.ensemble.adjustment import Adjustment, PerTarget
from timeboxml.ensemble.calibration import MANY_CLASSES, OddsShift, Platt
from timeboxml.ensemble.decisions import SCORER_CALLS, as_scored, thresholds_for, tuned_thresholds
from timeboxml.metrics.losses import Logarithmic, Squared
from timeboxml.metrics.metric import Wants
from timeboxml.models.allowance import Allowance
from timeboxml.models.family import ModelFamily
from timeboxml.models.staged_predictions import Stages
from timeboxml.runtime.clock import Stopwatch
from timeboxml.runtime.jobs import Job, Outcome, Status
from timeboxml.search.proposer import Candidate, Result
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split, disorder_warning, scored_rows

#: An evaluation yields batches of jobs, is sent their outcomes, and returns its trial.
Evaluation = Generator[list[Job], list[Outcome], Trial]
PRUNED_DETAIL = "stopped after one fold"
#: A trial's adjustment or thresholds are fitted to no more values than this.
_TUNED_VALUES = 20_000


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
        """Prepare to evaluate on these splits.

        If it `calibrates`, each trial's folds are pooled, calibrated and scored together. Otherwise
        predictions stay as the models give them, and the score is the folds' mean.
        """
        self.problem, self.session, self.families = problem, session, families
        self.splits, self.calibrates = splits, calibrates
        self.rows = np.unique(scored_rows(splits))
        self.truth, self.weights = problem.target.take(self.rows), problem.weights_at(self.rows)
        #: The thresholds that theory gives. Tuned ones must beat them by more than noise.
        self.thresholds = np.empty(0)
        if not problem.target.is_regression:
            balance = problem.metric.balance if calibrates else 0.0
            self.thresholds = thresholds_for(balance, problem.target, problem.weights)
        self._places = [np.searchsorted(self.rows, split.score) for split in splits]
        self._rankings: dict[str, Array] = {}
        session.warn(disorder_warning(problem, splits[0]))

    def restricted(self, rows: Array) -> Evaluator:
        """Return an evaluator of only these rows, for choosing among finished trials again.

        It scores by the blend's loss, which takes microseconds where a scorer takes milliseconds.
        """
        metric, session = self.problem.metric.by_loss(), self.session
        settings = replace(session.settings, blend_bytes=math.inf, blend_row_seconds=math.inf)
        problem, session = replace(self.problem, metric=metric), replace(session, settings=settings)
        split = replace(self.splits[0], score=rows)
        return Evaluator(problem, session, self.families, [split], calibrates=True)

    def on_first_splits(self, count: int) -> Evaluator:
        splits = self.splits[:count]
        return Evaluator(self.problem, self.session, self.families, splits, self.calibrates)

    def covering_splits(self) -> Sequence[Split]:
        """Return the fewest leading splits that score all validation rows."""
        scored = np.zeros(len(self.rows), dtype=bool)
        for count, places in enumerate(self._places, 1):
            scored[places] = True
            if scored.all():
                return self.splits[:count]
        return self.splits

    def stored_trials(self, with_models: bool = True) -> list[Trial]:
        """Return the stored trials that are valid for these rows and these families."""
        shape, trials = (self.problem.rows, self.problem.columns), []
        for trial in self.session.store.trials(with_models):
            family = self.families.get(trial.candidate.family)
            # Only sparse columns vary between fits, and not every checkpoint has recorded them.
            rows, columns = trial.shape or (shape[0], None if self.problem.is_sparse else shape[1])
            if not family or (rows, trial.foreign) != (shape[0], family.third_party):
                continue
            if trial.candidate.target_form.lags and not self.problem.panel:
                continue
            if trial.merged != self._merges(trial.candidate):
                continue
            if trial.prediction is None or len(trial.prediction) == len(self.rows):
                # Its predictions still hold, but it must be fitted again if its models are of
                # other columns, or could show single rows.
                fits = columns == shape[1] and (trial.pooled or self.session.settings.keep_rows)
                stale = replace(trial, models=(), model_splits=(), rankings={})
                trials.append(trial if fits else stale)
                self._rankings.update(trials[-1].rankings)
        return trials

    def evaluate(
        self,
        candidate: Candidate,
        limits: Callable[[Split], FoldLimits],
        prune: Callable[[Array], float | None] = lambda prediction: None,
    ) -> Evaluation:
        """Run a trial.

        `prune` sees the first fold's prediction, and may end it with an estimate.
        """
        first, *others = self.splits
        outcomes = yield [self.job(candidate, first, limits(first))]
        if (head := outcomes[0]).ok and others:
            found = self._note_rankings(outcomes)
            prediction = self._calibrated(candidate, head.value.prediction, first.score)[0]
            if (estimate := prune(prediction)) is not None:
                result = Result(
                    candidate, Status.PRUNED, None, head.seconds, PRUNED_DETAIL, _known(estimate)
                )
                return self._stamped(Trial(result, rankings=found))
            outcomes += yield [self.job(candidate, split, limits(split)) for split in others]
        seconds, found = sum(outcome.seconds for outcome in outcomes), self._note_rankings(outcomes)
        if failed := [outcome for outcome in outcomes if not outcome.ok]:
            worst = max(failed, key=lambda outcome: bool(outcome.traceback))
            self.session.report_failure(f"a trial of {candidate.family}", worst)
            result = Result(candidate, worst.status, None, seconds, worst.detail)
            return Trial(result, traceback=worst.traceback)
        trial = self.pooled(candidate, [outcome.value for outcome in outcomes], seconds)
        return self._stamped(replace(trial, rankings=found))

    def job(self, candidate: Candidate, split: Split, limits: FoldLimits) -> Job:
        # Pooled fold models differ in their seeds too, so that their mean gains more.
        seed = self.problem.seed + int(split.score[:1].sum()) * self.calibrates
        seed += candidate.fidelity.effort
        family, ranking = self.families[candidate.family], self._ranking(split)
        # A model of fewer rows would reveal them, so it may be scored but not shipped.
        send_bytes = limits.send_bytes if len(split.fit) >= self.session.settings.fewest_rows else 0
        request = FoldRequest(family, candidate, split, limits.allowance, send_bytes, ranking, seed)
        return Job(fit_fold, (request,), limits.seconds)

    def has_screened(self, split: Split) -> bool:
        return split.name in self._rankings

    def first_fold(self, prediction: Array) -> Array:
        return np.asarray(prediction[self._places[0]])

    def tuned_thresholds(self, rows: Array, probabilities: Array, incumbent: Array) -> Array:
        problem, metric = self.problem, self.problem.metric

        def score(thresholds: Array) -> float:
            return problem.score(
                rows, as_scored(probabilities, thresholds, metric, problem.target.task)
            )

        return tuned_thresholds(
            metric, problem.target, problem.weights, incumbent, score, len(rows)
        )

    def score_on(self, rows: Array, prediction: Array) -> float:
        return self.problem.score(rows, self._decided(rows, prediction))

    def scored(self, candidate: Candidate, prediction: Array, seconds: float) -> Trial:
        decided, metric = self._decided(self.rows, prediction), self.problem.metric
        watch = Stopwatch()
        if self.calibrates:
            score = self.problem.score(self.rows, decided)
        else:
            folds = zip(self.splits, self._places)
            score = float(np.nanmean([self.problem.score(s.score, decided[at]) for s, at in folds]))
        scorings = SCORER_CALLS if metric.wants is Wants.LABELS or metric.is_custom else 2
        known = self.session.finishing_seconds or math.inf
        self.session.finishing_seconds = min(known, scorings * watch.seconds)
        if math.isnan(score):
            self.session.warn(
                f"{metric.name} is undefined on the validation rows, so models were compared by "
                "the metric's loss function; give more rows of each class"
            )
        merit = -self.problem.loss(self.rows, prediction) if math.isnan(score) else score
        return Trial(Result(candidate, Status.OK, _known(score), seconds), prediction, merit)

    def _decided(self, rows: Array, prediction: Array) -> Array:
        """Apply tuned thresholds to the prediction, if the metric scores labels."""
        metric = self.problem.metric
        # The paper's fitness counts a pipeline's own labels.
        if metric.wants is not Wants.LABELS or self.session.settings.plain_evolution:
            return prediction
        some = spread_rows(prediction, _TUNED_VALUES)
        thresholds = self.tuned_thresholds(rows[some], prediction[some], self.thresholds)
        return as_scored(prediction, thresholds, metric, self.truth.task)

    def _merges(self, candidate: Candidate) -> bool:
        stores_rows = self.families[candidate.family].stores_rows(candidate.settings)
        return stores_rows and not self.session.settings.keep_rows

    def _stamped(self, trial: Trial) -> Trial:
        pooled = not self.session.settings.keep_rows
        trial = replace(trial, merged=self._merges(trial.candidate), pooled=pooled)
        shape = self.problem.rows, self.problem.columns
        return replace(
            trial, shape=shape, foreign=self.families[trial.candidate.family].third_party
        )

    def _ranking(self, split: Split) -> Array | None:
        """Return a split's ranking of columns. A refit gets the folds' mean, which is steadier."""
        if len(split.score) or not self._rankings:
            return self._rankings.get(split.name)
        places = sum(np.log1p(np.argsort(self._rankings[name])) for name in sorted(self._rankings))
        return np.argsort(places, kind="stable")

    def _note_rankings(self, outcomes: list[Outcome]) -> dict[str, Array]:
        found = {
            split.name: outcome.value.ranking
            for split, outcome in zip(self.splits, outcomes)
            if outcome.ok and outcome.value.ranking is not None
        }
        self._rankings.update(found)
        return found

    def _calibrated(
        self, candidate: Candidate, raw: Array, rows: Array
    ) -> tuple[Array, Transform | None]:
        truth, weights = self.problem.target.take(rows), self.problem.weights_at(rows)
        link: Transform
        # A shift or a factor for all series would suit only the largest.
        if not self.calibrates or candidate.target_form.lags:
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
        elif self._needs_no_adjustment(candidate):
            return raw, None
        else:
            # A model of the mean, or of the logarithm, aims beside what the metric wants.
            some = spread_rows(raw, _TUNED_VALUES)
            link = PerTarget.of(
                _adjustment(one, rows[some], column)
                for one, column in self.problem.with_columns(raw[some])
            )
        return link.transform(raw), link

    def _needs_no_adjustment(self, candidate: Candidate) -> bool:
        """Return whether the candidate is trained to predict just what the metric wants."""
        loss, form = self.problem.metric.training_loss, candidate.target_form
        if self.problem.has_transient_bias:
            is_trained = isinstance(loss, self.families[candidate.family].losses)
            return is_trained and not (form.squared_loss or form.log_target)
        return isinstance(loss, (Squared, Logarithmic)) and not form.log_target

    def _out_of_fold(self, predictions: Sequence[Array]) -> Array:
        """Join the splits' predictions. A row that several splits score gets their mean."""
        total, times = np.zeros((len(self.rows), self.truth.width)), np.zeros((len(self.rows), 1))
        for places, prediction in zip(self._places, predictions):
            total[places] += prediction
            times[places] += 1
        return total / times

    def pooled(self, candidate: Candidate, folds: list[FoldResult], seconds: float) -> Trial:
        """Return the trial that the results of all splits make."""
        raw = self._out_of_fold([fold.prediction for fold in folds])
        prediction, link = self._calibrated(candidate, raw, self.rows)
        return replace(
            self.scored(candidate, prediction, seconds),
            link=link,
            models=tuple(fold.model for fold in folds if fold.model),
            model_splits=tuple(at for at, fold in enumerate(folds) if fold.model),
            rounds=fmean(fold.rounds for fold in folds),
            fit_seconds=fmean(fold.fit_seconds for fold in folds),
            row_seconds=fmean(fold.row_seconds for fold in folds),
            handling_seconds=fmean(fold.handling_seconds for fold in folds),
            stages=Stages.joined([fold.stages for fold in folds], self._out_of_fold),
        )


def _adjustment(problem: Problem, rows: Array, raw: Array) -> Adjustment:
    values, weights = problem.target.take(rows).matrix(), problem.weights_at(rows)
    loss = problem.metric.blend_loss
    return Adjustment.fit(raw, values, lambda moved: loss.mean(values, moved, weights))


def _known(score: float) -> float | None:
    return score if math.isfinite(score) else None
