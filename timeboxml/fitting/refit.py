"""A refit, which trains the members that an earlier search chose."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from timeboxml.engine.record import FitRecord
from timeboxml.engine.session import parallel_seconds
from timeboxml.engine.settings import Settings
from timeboxml.errors import InputError
from timeboxml.fitting.decision import checked_rule
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.search import Search
from timeboxml.models.target_form import ADDITIVE, MULTIPLICATIVE
from timeboxml.preparation.classes import Classes
from timeboxml.preparation.inputs import Inputs
from timeboxml.search.proposer import Candidate
from timeboxml.validation.problem import Problem

#: A refit aims at this share of the budget, less the seconds to start and to review the model.
REFIT_BUDGET_SHARE, REFIT_OVERHEAD_SECONDS = 0.25, 3.0
#: Under drift a broad blend is the defence, so the refit may take this share.
DRIFT_REFIT_BUDGET_SHARE = 1 / 3
#: Members are dropped only while the refit would take longer than these seconds, and the members
#: that stay must hold this share of the blend's weight.
LEAST_REFIT_SECONDS, LEAST_KEPT_WEIGHT = 5.0, 0.5
#: The members must fit into this share of the time to the deadline, after the workers' start.
DEADLINE_SHARE, WORKERS_START_SECONDS = 0.85, 1.5
#: In time order a member may take this many times its expected seconds. If the members have less
#: than the given share of those, they are left to successive halving.
MEMBER_SLACK, LEAST_MEMBER_SHARE = 1.5, 0.5
#: How much longer a member takes if it is also trained on all rows: in time order, and otherwise.
TIMED_FACTOR, FOLDS_FACTOR = 1.9, 1.3
#: Hyperparameters that a refit chooses anew, since they depended on the rows or on the machine.
_OUTDATED = ("rows", "threads", "fewest_share")


def as_refit(search: Search, earlier: FitResult, warn: Callable[[Iterable[str]], None]) -> Search:
    """Return the search with the earlier members as its only candidates."""
    spec, prepared = replace(search.spec, checkpoint=None), search.prepared
    has_rule = spec.threshold is not None
    if has_rule and _class_keys(earlier.classes) != _class_keys(prepared.classes):
        cause = "the classes have changed, or which of them is positive"
        warn([f"{cause}, so the threshold that you assigned is replaced"])
        spec = replace(spec, threshold=None)
    elif has_rule:
        checked_rule(spec.threshold, prepared.classes, search.settings.spell("threshold"))
    warn(_lost_observations(earlier.inputs, prepared.inputs))
    record = searched(earlier, spec.strategy)
    members = refit_members(record, prepared.problem, search.settings)
    settings = replace(search.settings, members=members, has_drifted=record.drifts, max_trials=None)
    # All members are kept under successive halving, which itself drops those that lack time.
    # A repeatable refit must not depend on the refits that came between the search and it.
    if settings.strategy == "auto" and not (_has_samples(record) or spec.repeatable):
        settings = _within_time(settings, search, record, earlier.record)
    if settings.strategy == "auto" and settings.limits_blend:
        settings = _within_earlier_rounds(settings, record, prepared.problem)
    return replace(search, spec=spec, settings=settings, refit_of=record)


def _lost_observations(earlier: Inputs, now: Inputs) -> list[str]:
    """Warn if the new rows end before the model's last observation, such as an update's."""
    if not (old := earlier.series) or not (new := now.series):
        return []
    if new.frequency.steps(old.frequency.times(old.last.steps)).max() <= new.last_step:
        return []
    from timeboxml.fitting.written_times import time_text  # It imports pandas.

    end, observed = time_text(now, new, new.last_step), time_text(earlier, old, old.last_step)
    cause = f"these rows end at {end}, and the model had observed up to {observed}"
    return [f"{cause}; forecasts now start after {end}, until you update it with the later rows"]


def _class_keys(classes: Classes | None) -> list[float | str]:
    """Return the labels and then the positive one, spelt so that 1, 1.0, "1" and True are equal."""

    def key(label: Any) -> float | str:
        try:
            return float(label)
        except (TypeError, ValueError):
            return str(label)

    return list(map(key, [*classes.labels, classes.pos_label])) if classes else []


def check_refitted(record: FitRecord) -> None:
    if not record.blend or record.prior_reason or record.fallback:
        cause = record.prior_reason or "none of its models finished training"
        raise InputError(f"the model was not refitted, as {cause}; give more rows, or more time")


def searched(earlier: FitResult, strategy: str) -> FitRecord:
    """Return the record of the first search, so that no member is lost by an earlier refit."""
    record = earlier.record.refit_of or earlier.record
    if earlier.findings is None and not earlier.spec.for_contest:
        raise InputError("release 0.1 did not record what a refit needs; fit the model again")
    if not record.blend:
        raise InputError("the fit finished no model to train again; fit again with a larger budget")
    if (fitted := record.strategy or strategy) != strategy:
        raise InputError(
            f"the model was found by the strategy {fitted!r}; set it back, or fit again"
        )
    return record


def refit_members(
    record: FitRecord, problem: Problem, settings: Settings
) -> dict[Candidate, float]:
    """Return the candidates to train, with their weights and the heaviest first."""
    members: dict[Candidate, float] = defaultdict(float)
    # A distilled model is made anew from its teachers.
    for member in sorted(record.teachers or record.blend, key=lambda member: -member.weight):
        members[_candidate(member.name, member.settings, problem, settings)] += member.weight
    return dict(members)


def _candidate(
    family: str, stored: Mapping[str, Any], problem: Problem, settings: Settings
) -> Candidate:
    """Return a recorded member or trial as a candidate that suits the new rows."""
    # `voting` chose its numbers of trees. Elsewhere early stopping finds the rounds anew.
    outdated = _OUTDATED if settings.strategy == "voting" else (*_OUTDATED, "rounds")
    has_logarithm = problem.target.values.min() >= 0
    kept = {key: stored[key] for key in stored if key not in outdated}
    if not has_logarithm and kept.get("baseline") == MULTIPLICATIVE:
        kept["baseline"] = ADDITIVE
    if not has_logarithm and not problem.target.are_several:  # Several targets check it singly.
        kept.pop("log_target", None)
    return Candidate.of(family, kept)


def _within_earlier_rounds(settings: Settings, record: FitRecord, problem: Problem) -> Settings:
    """Let no member train more rounds than it had, since those met the limits on size and speed."""
    rounds = {
        _candidate(member.name, member.settings, problem, settings): member.settings.get("rounds")
        for member in record.blend
    }

    def capped(by_member: Mapping[Candidate, float]) -> dict[Candidate, float]:
        return {
            replace(member, fidelity=replace(member.fidelity, rounds=rounds.get(member))): value
            for member, value in by_member.items()
        }

    members, seconds = capped(settings.members), capped(settings.member_seconds)
    return replace(settings, members=members, member_seconds=seconds)


def _has_samples(record: FitRecord) -> bool:
    return any("rows" in trial.settings for trial in record.trials)


def _within_time(settings: Settings, search: Search, first: FitRecord, last: FitRecord) -> Settings:
    """Return the settings with the members that there is time for, and the time of each.

    `first` is the record of the search, and `last` that of the model so far, whose times are newer.
    """
    problem, cores, members = search.prepared.problem, settings.limits.cores, settings.members
    seconds = {
        _candidate(trial.family, trial.settings, problem, settings): trial.seconds
        * (problem.rows / (record.rows_fitted or problem.rows))
        for record in ([first] if _has_samples(last) else [first, last])
        for trial in record.trials
        if record is first or trial.score is not None
    }
    factor = TIMED_FACTOR if problem.chronological else FOLDS_FACTOR
    costs = {member: factor * seconds.get(member, 0.0) / cores for member in members}
    if drifts := problem.chronological and first.drifts:
        tried = [_candidate(t.family, t.settings, problem, settings) for t in last.trials]
        members = renewed_weights(members, refit_members(last, problem, settings), tried)
    # A contest has no use for time that is left over.
    if not search.spec.for_contest:
        aim = (DRIFT_REFIT_BUDGET_SHARE if drifts else REFIT_BUDGET_SHARE) * search.spec.seconds
        members = affordable(members, costs, max(aim - REFIT_OVERHEAD_SECONDS, LEAST_REFIT_SECONDS))
    limit = DEADLINE_SHARE * max(search.plan.search_end().remaining - WORKERS_START_SECONDS, 0.0)
    members = affordable(members, costs, limit, 0.0)
    needed = parallel_seconds(sorted((cores * costs[one] for one in members), reverse=True), cores)
    share = 1.0 if needed <= limit else limit / needed
    if not problem.chronological or share < LEAST_MEMBER_SHARE or math.isinf(limit):
        return replace(settings, members=members)
    allowed = {one: MEMBER_SLACK * share * seconds.get(one, 0.0) for one in members}
    return replace(settings, members=members, member_seconds=allowed)


def renewed_weights(
    first: Mapping[Candidate, float], last: Mapping[Candidate, float], tried: Iterable[Candidate]
) -> dict[Candidate, float]:
    """Return the search's weights, moved halfway to those of the last refit, heaviest first.

    Under drift the search's weights age. Members that the refit has not `tried` keep theirs, and so
    get their turn when others fall behind.
    """
    shared = first.keys() & set(tried)
    total = sum(first[one] for one in first if one in shared)
    moved = {
        one: (weight + total * last.get(one, 0.0)) / 2 if one in shared else weight
        for one, weight in first.items()
    }
    return dict(sorted(moved.items(), key=lambda pair: -pair[1]))


def affordable(
    weights: Mapping[Candidate, float],
    seconds: Mapping[Candidate, float],
    wanted: float,
    least_weight: float = LEAST_KEPT_WEIGHT,
) -> dict[Candidate, float]:
    """Leave out the members that add least for their time, but never the first.

    What a member adds goes with the square of its weight. By the weight alone, quick and poor
    members would stay at the cost of slow and good ones. A forecaster keeps the first of its
    members with lags, and the first of the others.
    """
    kept, costs = dict(weights), {one: seconds.get(one, 0.0) for one in weights}
    leaders = {one.target_form.lags: one for one in reversed(list(weights))}.values()
    others = [one for one in weights if one not in leaders]
    for member in sorted(others, key=lambda one: -costs[one] / weights[one] ** 2):
        if sum(costs[one] for one in kept) <= wanted:
            break
        if sum(kept.values()) - weights[member] >= least_weight * sum(weights.values()):
            del kept[member]
    return kept
