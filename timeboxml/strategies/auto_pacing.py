"""How much a trial of strategy `auto` may spend."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from timeboxml.engine.convergence import Convergence
from timeboxml.engine.distillation import Distillation
from timeboxml.engine.evaluator import Evaluation, Evaluator, FoldLimits
from timeboxml.engine.time_plan import TimePlan
from timeboxml.engine.trials import Trial
from timeboxml.models.allowance import Allowance
from timeboxml.runtime.clock import Deadline
from timeboxml.search.halving import Outlook
from timeboxml.search.proposer import Candidate
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.auto_lags import ForecasterBlends
from timeboxml.strategies.auto_pruning import Pruning
from timeboxml.validation.splits import Split

#: The share of all cores' time that one candidate may take over all its folds, and a refit.
CANDIDATE_SHARE = 0.12
#: Each level of refinement multiplies that by this, up to so many levels.
EFFORT_FACTOR, MOST_EFFORT = 2.0, 2
#: A fit that took this share of its allowance was cut short by it.
CUT_SHARE = 0.8
#: A fit that cannot keep time is killed at this multiple of its allowance, a user's model later.
OVERRUN_FACTOR, OWN_OVERRUN_FACTOR = 2.5, 4.0
#: The largest share of the budget that one model may take to predict.
MODEL_PREDICT_SHARE = 0.08
#: The share of the budget that is kept for distilling the blend, under deployment limits.
DISTILLING_SHARE = 0.15
#: A trial's fold models are sent back if they take under this share of a final model's size limit.
FOLD_MODELS_SHARE = 1 / 16
#: A trial that has all the time left stops growing after this share, to be scored and sent in time.
PROMOTION_SHARE = 0.93
#: Copies of its rows that a fit holds at its peak, and the share of the memory for all fits.
FIT_COPIES, FITS_MEMORY_SHARE = 4, 0.5


class Pacing:
    def __init__(
        self,
        evaluator: Evaluator,
        blend: AutoBlend | ForecasterBlends,
        convergence: Convergence | None = None,
    ) -> None:
        self.plan, self._convergence = TimePlan(evaluator.session, blend), convergence
        #: By family: the cause of its last failed trial.
        self.failures: dict[str, str] = {}
        self._evaluator, self._session, self._blend = evaluator, evaluator.session, blend
        self._pruning = Pruning(evaluator, blend)
        self._granted: dict[Candidate, float] = {}
        #: Until when each running trial that has all the time left may count on it.
        self._promised: dict[Candidate, Deadline] = {}
        if self._session.timed and Distillation.planned(evaluator):
            self._session.distilling_seconds = DISTILLING_SHARE * self.plan.budget

    def stop(self) -> Deadline:
        """Return when the search must stop. A long trial is not lost to a refit planned later."""
        usual = Deadline.after(0) if self._is_done() else self.plan.stop()
        return max([usual, *self._promised.values()])

    def evaluate(self, candidate: Candidate) -> Evaluation:
        if self._has_all_time(candidate):
            stop = self._long_stop(candidate)
            if not self._is_done():  # A search that is done waits for no further long trial.
                self._promised[candidate] = stop
            limits, seconds = partial(self._long_limits, candidate, stop), stop.remaining
        else:
            planned = self._session.settings.member_seconds.get(candidate, 0.0)
            allowance = self._allowance(candidate.fidelity.effort, planned)
            limits, seconds = partial(self._limits, candidate, allowance), allowance.seconds
        self._granted[candidate] = seconds
        trial = yield from self._evaluator.evaluate(
            candidate, limits, partial(self._pruning.estimate, candidate)
        )
        self._promised.pop(candidate, None)
        if trial.prediction is None:
            self.failures[candidate.family] = trial.result.detail
        # Some of the fold models would not predict as the trial was scored.
        complete = len(trial.models) == len(self._blend.plan.model_splits)
        return trial if complete else replace(trial, models=())

    @property
    def rows_in_memory(self) -> int:
        problem, limits = self._evaluator.problem, self._session.settings.limits
        row_bytes = FIT_COPIES * limits.cores * problem.nbytes / problem.rows
        return int(FITS_MEMORY_SHARE * limits.memory_bytes / max(row_bytes, 1))

    def can_double(self, candidate: Candidate) -> bool:
        """Return whether twice this trial's effort would end within the next level's allowance."""
        trial = next(one for one in self._blend.kept if one.candidate == candidate)
        effort = candidate.fidelity.effort + 1
        refined = replace(candidate, fidelity=replace(candidate.fidelity, effort=effort))
        allowed = self._allowance(effort).seconds
        if self._has_all_time(refined):
            allowed = self._long_stop(refined).remaining
        return trial.fit_seconds * (4 if self._was_cut(trial) else 2) <= allowed

    def outlook(self) -> Outlook:
        costs = {trial.candidate: trial.fit_seconds for trial in self._blend.kept}
        return Outlook(self.stop().remaining, self._blend.weights(), costs)

    def _is_done(self) -> bool:
        return bool(self._convergence and self._convergence.is_reached())

    def _was_cut(self, trial: Trial) -> bool:
        return trial.fit_seconds >= CUT_SHARE * self._granted.get(trial.candidate, math.inf)

    def _has_all_time(self, candidate: Candidate) -> bool:
        """Return whether a trial may use all the time that is left.

        A promotion to more rows may, and on a long table so may the refinement of a booster or a
        network.
        """
        plan, fidelity = self._blend.plan, candidate.fidelity
        iterative = self._evaluator.families[candidate.family].is_iterative
        return fidelity.rows > plan.sample_rows or (
            plan.is_long and iterative and fidelity.effort > 0
        )

    def _long_stop(self, candidate: Candidate) -> Deadline:
        """Return when a trial with all the time left must stop.

        If the clock has cut the blend's leader short, more training gains more than refits, and
        gets their time too.
        """
        weights, kept = self._blend.weights(), self._blend.kept
        leader = max(kept, key=lambda trial: weights.get(trial.candidate, 0), default=None)
        if leader and leader.candidate.family == candidate.family and self._was_cut(leader):
            return self.plan.stop_without_refits() if self._blend.plan.is_long else self.plan.stop()
        return self.plan.stop()

    def _long_limits(self, candidate: Candidate, stop: Deadline, split: Split) -> FoldLimits:
        """Allow all the time until `stop`, less what the model will take to predict."""
        session, budget = self._session, self.plan.budget
        below = [t.row_seconds for t in self._blend.kept if t.candidate.family == candidate.family]
        row_seconds = session.row_seconds_within(MODEL_PREDICT_SHARE * budget)
        expected = min(3 * max(below, default=0.0), row_seconds)
        stop = stop.earlier(expected * len(split.score) + session.predict_seconds(expected))
        allowance = Allowance(
            until=stop.share(PROMOTION_SHARE),
            row_seconds=row_seconds,
            model_bytes=session.model_bytes,
        )
        return FoldLimits(allowance, send_bytes=session.model_bytes)

    def _allowance(self, effort: int, least_seconds: float = 0.0) -> Allowance:
        session, fits = self._session, len(self._evaluator.splits)
        share = CANDIDATE_SHARE * self.plan.budget * session.cores / (fits + 1)
        share *= EFFORT_FACTOR ** min(effort, MOST_EFFORT)
        # Halving and long tables keep most of the time for their promotions and refinements.
        share /= 2 if self._blend.plan.sample_rows else 1.5 if self._blend.plan.is_long else 1
        share = max(share, least_seconds)
        return Allowance(
            min(share, self.stop().remaining * min(session.cores, fits) / (1.5 * fits)),
            row_seconds=session.row_seconds_within(MODEL_PREDICT_SHARE * self.plan.budget)
            / min(fits, 2),
            model_bytes=session.model_bytes / 4,
        )

    def _limits(self, candidate: Candidate, allowance: Allowance, split: Split) -> FoldLimits:
        evaluator, family = self._evaluator, self._evaluator.families[candidate.family]
        lags = candidate.target_form.lags
        alike = (one for one in self._blend.kept if one.candidate.target_form.lags == lags)
        has_answer = any(trial.models for trial in alike)
        share = FOLD_MODELS_SHARE if has_answer else 1
        send_bytes = share * self._session.model_bytes / max(5, len(evaluator.splits))
        if all(split is not wanted for wanted in self._blend.plan.model_splits):
            send_bytes = 0
        # Screening is paid for once and serves every later candidate.
        screens = candidate.features.get("keep") and not evaluator.has_screened(split)
        factor = OWN_OVERRUN_FACTOR if family.is_custom else OVERRUN_FACTOR
        seconds = factor * allowance.seconds + 0.2
        if not family.is_custom and (not has_answer or screens or family.keeps_time):
            seconds = math.inf
        return FoldLimits(replace(allowance, until=self.stop()), seconds, send_bytes)
