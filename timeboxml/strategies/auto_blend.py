"""The ensembler of strategy `auto`: the trials worth keeping, and the blend that they make now."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean

import numpy as np

from timeboxml.arrays import Array
from timeboxml.engine.ensembler import Member, ending_seconds
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.footprint import Footprint
from timeboxml.engine.trials import Trial
from timeboxml.ensemble.blending import (
    best_of_variants,
    declining_weights,
    effective_rows,
    minority_count,
    shrunk_weights,
    without_optimism,
)
from timeboxml.ensemble.thinning import thinned_weights
from timeboxml.metrics.losses import Squared
from timeboxml.models.family import ModelFamily
from timeboxml.models.registry import FAMILIES
from timeboxml.options import DEFAULT_FIT_BUDGET
from timeboxml.runtime.jobs import Status
from timeboxml.search.proposer import Candidate, non_defaults
from timeboxml.search.rules import Plan
from timeboxml.search.time_candidates import without_time

#: The most trials kept of a variant and in all. They bound memory, and the fitting of noise.
KEPT_PER_VARIANT, KEPT = 3, 36
SMALLEST_WEIGHT = 0.015
#: Drift does not explain a loss of more than this many times the best one's. Where the target is
#: noisy even a constant is within that, so the limit is at most half way to a constant's loss, but
#: never under the second ratio. Wider limits did worse in benchmarks/drift_blend.py.
DRIFT_LOSS_RATIO, LEAST_DRIFT_LOSS_RATIO = 1.5, 1.2
#: A refit that cannot stop early, and has no fold models to fall back on, gets this much to spare.
REFIT_MARGIN_FACTOR = 1.3
#: A refitted forest stands in for all its fold models, so it gets more trees than any of them.
REFIT_TREES_FACTOR = 2.0
#: A blend averages variance away, so its boosters do best past their own best round. For classes,
#: stopping by the calibrated loss goes that far already.
REFIT_ROUNDS_FACTOR = 1.5
#: What a refit, or the fold models beside it, add per unit of weight.
BAGGING_WORTH = 0.05
#: After one fold a refit brings rows that no model has seen. It adds this times their share.
UNSEEN_WORTH = 1.5
#: Unpickling a model here, readying it and saving it, as a multiple of what the worker measured.
HANDLING_FACTOR = 2.0
#: For each output: a blend that predicts a row within this time of one core is fast enough.
FREE_ROW_SECONDS = 1e-4
#: Under so many rows that time grows, by up to this factor. Averaging more models gains most there,
#: and a call's fixed cost inflates what is measured for a row. Within the same bound it grows with
#: a budget beyond the default, since whoever waits longer asks for accuracy.
SLOWER_UNDER_ROWS, MOST_FREE_FACTOR = 8000, 8.0
#: Fold models may make a blend of refits this much slower.
BAGGING_SLOWDOWN = 1.3
#: On so many rows, early stopping flatters a model too little to be worth a copy of them.
OPTIMISM_ROWS = 2000


def _variant(candidate: Candidate) -> str:
    """Return a name that candidates share if they differ only in the values of their settings."""
    family = FAMILIES.get(candidate.family)
    features, form = candidate.features, candidate.target_form
    own = [name for name in (family.variants if family else ()) if candidate.get(name)]
    chosen = [features.get("view") or "plain", features.get("without") or "", form.baseline]
    switched_on = [*dict(features.settings), *non_defaults(replace(form, squared_loss=False))]
    return " ".join([candidate.family, *own, *chosen, *switched_on])


def _shortlist(trials: Sequence[Trial]) -> list[Trial]:
    variants = [_variant(trial.candidate) for trial in trials]
    best = best_of_variants([trial.merit for trial in trials], variants, KEPT_PER_VARIANT)
    return [trials[at] for at in best[:KEPT]]


def _row_seconds(member: Member) -> float:
    trial = member.trial
    rounds = member.rounds / trial.rounds if trial.rounds else 1.0
    return trial.row_seconds * (rounds + member.folds if member.refit else len(trial.models))


def _last_fold_worth(member: Member) -> float:
    """Return the variance that a member's last fold model removes, per second of predicting."""
    if not member.folds:
        return math.inf
    return member.weight**2 / (member.folds * (member.folds + 1) * member.trial.row_seconds + 1e-12)


class AutoBlend:
    def __init__(self, evaluator: Evaluator, plan: Plan) -> None:
        #: The best first.
        self.kept: list[Trial] = []
        #: The families that have a trial that did not fail.
        self.heard_of: set[str] = set()
        self._evaluator, self._session, self.plan = evaluator, evaluator.session, plan
        self._footprint = Footprint(evaluator)
        self._patience = max(1.0, self._session.deadline.remaining / DEFAULT_FIT_BUDGET)
        self._losses: dict[Trial, float] = {}
        self._weighted: dict[Candidate, float] | None = {}
        self._refit_worth = (
            BAGGING_WORTH if len(plan.model_splits) > 1 else UNSEEN_WORTH * plan.held_out_share
        )

    def add(self, trial: Trial) -> None:
        if trial.result.status in (Status.OK, Status.PRUNED):
            self.heard_of.add(trial.candidate.family)
        if trial.prediction is None:
            return
        self._weighted = None
        ranked = sorted([*self.kept, trial], key=lambda one: -one.merit)
        # The best that needs no refit is the answer when there is no time for one.
        ready = [one for one in ranked if one.models][:1]
        if self._footprint.is_limited:  # Better trials that are too large must not oust it.
            ready += islice(
                (one for one in ranked if self._within_limits(self._preferred(one, 1))), 1
            )
        self.kept = list(dict.fromkeys(_shortlist(ranked) + ready))
        self._losses[trial] = self._evaluator.problem.loss(
            self._evaluator.rows, self._fair(self._evaluator, trial)
        )
        self._losses = {one: self._losses[one] for one in self.kept}

    def rival(self, candidate: Candidate) -> Trial | None:
        """Return the trial that a candidate must beat, if its variant's places are full."""
        alike = [one for one in self.kept if _variant(one.candidate) == _variant(candidate)]
        return alike[KEPT_PER_VARIANT - 1] if len(alike) >= KEPT_PER_VARIANT else None

    def choose(self, seconds: float) -> list[Member]:
        trials = [one for one in self.kept if self._seconds([self._cheapest(one, 1)]) <= seconds]
        if not trials:
            ready = [self.as_it_is(trial, 1) for trial in self.kept if trial.models]
            return sorted(ready, key=lambda member: member.predict_seconds)[:1]
        trials = [one for one in trials if self._within_limits(self._preferred(one, 1))] or trials
        weights = self._weights(trials)
        least = min(SMALLEST_WEIGHT, weights.max())
        members = [self._preferred(t, float(w)) for t, w in zip(trials, weights) if w >= least]
        members = self._footprint.trimmed(self._thinned(members))
        while self._seconds(members) > seconds:
            members = self.after_one_cut(members)
        return members

    def weights(self) -> dict[Candidate, float]:
        """Return the weights of the blend if time were no limit."""
        if self._weighted is None:
            weights = zip(self.kept, self._weights(self.kept).tolist())
            self._weighted = {trial.candidate: w for trial, w in weights if w >= SMALLEST_WEIGHT}
        return self._weighted

    def prediction(self) -> Array | None:
        """Return the current blend's out-of-fold prediction, or None before the first trial."""
        weights = self.weights()
        if not (trials := [trial for trial in self.kept if trial.candidate in weights]):
            return None
        total = sum(weights[one.candidate] * self._fair(self._evaluator, one) for one in trials)
        return np.asarray(total / sum(weights.values()))

    def effective_rows(self) -> float:
        """Return the effective number of validation rows, judged from the best trial's losses."""
        evaluator, truth = self._evaluator, self._evaluator.truth
        if not self.kept:
            return minority_count(truth)
        return effective_rows(self.kept[0].validated, truth, evaluator.problem.metric.blend_loss)

    def contenders(self) -> Iterable[Trial]:
        return [trial for trial in self._stored() if not trial.candidate.target_form.lags]

    def _stored(self) -> list[Trial]:
        return self._evaluator.stored_trials(with_models=False)

    def replay(self, evaluator: Evaluator, trials: Sequence[Trial]) -> Mapping[Candidate, float]:
        kept = _shortlist(trials)
        weights = self._fitted_weights(evaluator, kept, [-trial.merit for trial in kept])
        return {trial.candidate: weight for trial, weight in zip(kept, weights)}

    def _thinned(self, members: list[Member]) -> list[Member]:
        """Drop members that predict slowly and add little.

        Under drift all are kept, since validation underrates a diverse blend.
        """
        evaluator, problem = self._evaluator, self._evaluator.problem
        if not (self._session.settings.weighs_speed and self._session.timed) or self.plan.drifts:
            return members
        factor = max(1.0, SLOWER_UNDER_ROWS / problem.rows) * self._patience
        free = FREE_ROW_SECONDS * problem.target.width * min(MOST_FREE_FACTOR, factor)
        shares = np.array([member.weight for member in members])
        weights = thinned_weights(
            [member.trial.validated for member in members],
            shares / shares.sum(),
            np.array([_row_seconds(replace(member, folds=0)) for member in members]),
            free,
            evaluator.truth.matrix(),
            evaluator.weights,
            problem.metric.blend_loss,
        )
        members = [replace(one, weight=w) for one, w in zip(members, weights.tolist()) if w]
        lean = sum(_row_seconds(replace(member, folds=0)) for member in members)
        while sum(map(_row_seconds, members)) > max(free, BAGGING_SLOWDOWN * lean):
            at = min(range(len(members)), key=lambda at: _last_fold_worth(members[at]))
            members[at] = self._refitted(
                members[at].trial, members[at].weight, members[at].folds - 1
            )
        return members

    def _growth(self, trial: Trial) -> float:
        """Return how many times the trial's training rows a refit has."""
        if rows := trial.candidate.fidelity.rows:
            return float(1 + len(self._evaluator.rows) / rows)
        return self._evaluator.problem.rows / fmean(len(split.fit) for split in self.plan.splits)

    def _within_limits(self, member: Member) -> bool:
        return self._footprint.share([member]) <= 1

    def _seconds(self, members: list[Member]) -> float:
        return ending_seconds(members, self._session.cores)

    def after_one_cut(self, members: list[Member]) -> list[Member]:
        """Drop one member or make it cheaper, whichever loses least per second saved.

        Return no members if neither can be done.
        """
        total = sum(member.weight for member in members)
        cuts: list[tuple[float, list[Member]]] = []
        for at, member in enumerate(members):
            share, others = member.weight / total, members[:at] + members[at + 1 :]
            if others:
                # Around fitted weights the error is flat, so a light member is hardly missed.
                # Under drift the weights are not fitted, and every member adds diversity.
                cuts.append((share if self.plan.drifts else share**2 / (1 - share), others))
            cheaper = self._cheapest(member.trial, member.weight)
            if cheaper.refit != member.refit:
                cuts.append((share * self._refit_worth, [*others, cheaper]))
            if member.folds:
                alone = self._refitted(member.trial, member.weight)
                cuts.append((share * BAGGING_WORTH, [*others, alone]))
        if not cuts:
            return []
        strain = self._strain(members)
        return min(cuts, key=lambda cut: cut[0] / max(strain - self._strain(cut[1]), 1e-9))[1]

    def _strain(self, members: list[Member]) -> float:
        """Return the seconds to finish the members, plus a little for each refit's work.

        Without that, two equal refits that run side by side would each seem free to keep.
        """
        return self._seconds(members) + 0.1 * sum(member.refit_seconds for member in members)

    def as_it_is(self, trial: Trial, weight: float) -> Member:
        predicting = self._predict_seconds(trial, len(trial.models))
        return Member(trial, weight, False, round(trial.rounds), 0.0, predicting)

    def _predict_seconds(self, trial: Trial, fold_models: float) -> float:
        predicting = self._session.predict_seconds(trial.row_seconds)
        return fold_models * (predicting + HANDLING_FACTOR * trial.handling_seconds)

    def _refitted(self, trial: Trial, weight: float, folds: int = 0) -> Member:
        family, more = self._evaluator.families[trial.candidate.family], 1.0
        growth = self._growth(trial)
        ample_time = len(self.plan.splits) > 2
        if family.averages_rounds:
            more = REFIT_TREES_FACTOR if ample_time else 1.0
        elif family.keeps_time:
            more = growth**0.5
        cost = more * family.seconds_for(trial.fit_seconds, growth)
        # No time is booked for these rounds: the clock may cut them, and a refit skips validation.
        if ample_time and self._overshoots(family):
            more *= REFIT_ROUNDS_FACTOR
        safety = 1.0 if family.keeps_time or trial.models else REFIT_MARGIN_FACTOR
        predicting = self._predict_seconds(trial, more * growth + folds)
        rounds = math.ceil(trial.rounds * more)
        return Member(trial, weight, True, rounds, safety * cost + 0.03, predicting, folds)

    def _overshoots(self, family: ModelFamily) -> bool:
        plain = isinstance(self._evaluator.problem.metric.training_loss, Squared)
        return family.adds_rounds and plain and self._averages_freely

    @property
    def _averages_freely(self) -> bool:
        """Whether fold models may join a refit. Under deployment limits they take too much room."""
        return self.plan.folds_stand_in and not self._footprint.is_limited

    def _preferred(self, trial: Trial, weight: float) -> Member:
        # Successive halving spends the time on promotions, unless the held-out rows are the latest.
        if trial.models and self.plan.sample_rows and not self.plan.is_ordered:
            return self.as_it_is(trial, weight)
        bagged = self._evaluator.families[trial.candidate.family].gains_from_bagging
        bagged &= self._averages_freely
        return self._refitted(trial, weight, len(trial.models) * bagged)

    def _cheapest(self, trial: Trial, weight: float) -> Member:
        ways = [self._refitted(trial, weight), self.as_it_is(trial, weight)]
        return min(ways[: 1 + bool(trial.models)], key=lambda member: self._seconds([member]))

    def _fair(self, evaluator: Evaluator, trial: Trial) -> Array:
        """Return the out-of-fold prediction, corrected for the optimism of early stopping."""
        rows = len(self.plan.splits[0].score)
        if rows < OPTIMISM_ROWS and evaluator.families[trial.candidate.family].is_iterative:
            return without_optimism(trial.validated, evaluator.truth.matrix(), rows)
        return trial.validated

    def _weights(self, trials: list[Trial]) -> Array:
        return self._fitted_weights(self._evaluator, trials, [self._losses[t] for t in trials])

    def _fitted_weights(
        self, evaluator: Evaluator, trials: list[Trial], losses: list[float]
    ) -> Array:
        variants = [_variant(trial.candidate) for trial in trials]
        predictions = [self._fair(evaluator, trial) for trial in trials]
        loss = evaluator.problem.metric.blend_loss
        given = predictions, evaluator.truth, evaluator.weights, loss, losses, variants
        if not self.plan.drifts:
            return shrunk_weights(*given)
        # The model that suits the latest rows is often not the best for the future, so ranks count.
        best = min(losses)
        half_way = (best + evaluator.problem.trivial_loss(evaluator.rows)) / 2
        worst = min(max(half_way, LEAST_DRIFT_LOSS_RATIO * best), DRIFT_LOSS_RATIO * best)
        merits = [t.merit if own <= worst else -math.inf for t, own in zip(trials, losses)]
        # A model with time steps takes its plain counterpart's rank only by validating better.
        by_rank = declining_weights(merits, [_variant(without_time(t.candidate)) for t in trials])
        # With the time at hand some models follow the drift, and fitted weights carry over better.
        return (by_rank + shrunk_weights(*given)) / 2 if evaluator.problem.timeline else by_rank
