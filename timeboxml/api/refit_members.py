"""The members that a refit trains, from the record of the search that chose them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from timeboxml.api.record import FitRecord, MemberRecord
from timeboxml.api.result import FitResult
from timeboxml.engine.settings import Settings
from timeboxml.errors import InputError
from timeboxml.search.proposer import Candidate
from timeboxml.validation.problem import Problem

#: A refit aims at this share of the budget, less the seconds to start and to review the model.
BUDGET_SHARE, OVERHEAD_SECONDS = 0.25, 3.0
#: No member is left out to get under so few seconds, nor below this share of the weight.
LEAST_SECONDS, LEAST_WEIGHT = 5.0, 0.5
#: Validating and then training on all rows, against validating: after few origins, or five folds.
TIMED_FACTOR, FOLDS_FACTOR = 1.9, 1.3
#: Settings that followed from the earlier rows, or from the machine.
_OUTDATED = ("rows", "threads", "fewest_share")


def searched(earlier: FitResult, strategy: str) -> FitRecord:
    """Every refit goes back to the search, so that what one left out is not lost to the next."""
    record = earlier.record.refit_of or earlier.record
    if earlier.findings is None:
        raise InputError("release 0.1 did not record what a refit needs; fit the model again")
    if not record.blend:
        raise InputError("the fit chose no members to refit; fit again with a larger budget")
    if (fitted := record.notes.get("strategy", strategy)) != strategy:
        raise InputError(f"the members are of the strategy {fitted!r}; set it back, or fit again")
    return record


def refit_members(
    record: FitRecord, problem: Problem, settings: Settings, budget: float
) -> dict[Candidate, float]:
    """With their weights, the heaviest first."""
    # `voting` chose its numbers of trees. Elsewhere early stopping finds the rounds anew.
    outdated = _OUTDATED if settings.strategy == "voting" else (*_OUTDATED, "rounds")

    def candidate(family: str, stored: Mapping[str, Any]) -> Candidate:
        return Candidate.of(family, {key: stored[key] for key in stored if key not in outdated})

    members: dict[Candidate, float] = defaultdict(float)
    # A distilled model is made anew from its teachers.
    teachers = [MemberRecord(**teacher) for teacher in record.notes.get("teachers", ())]
    for member in sorted(teachers or record.blend, key=lambda member: -member.weight):
        members[candidate(member.name, member.settings)] += member.weight
    # Under successive halving the members start on a sample again, and the time decides.
    if settings.strategy != "auto" or any("rows" in trial.settings for trial in record.trials):
        return dict(members)
    factor = TIMED_FACTOR if problem.chronological else FOLDS_FACTOR
    factor *= problem.rows / (record.rows_fitted or problem.rows) / settings.limits.cores
    seconds = {candidate(t.family, t.settings): factor * t.seconds for t in record.trials}
    return affordable(
        members, seconds, max(BUDGET_SHARE * budget - OVERHEAD_SECONDS, LEAST_SECONDS)
    )


def affordable(
    weights: Mapping[Candidate, float], seconds: Mapping[Candidate, float], wanted: float
) -> dict[Candidate, float]:
    """Leave out those of the least weight for their time, but never the first."""
    kept, costs = dict(weights), {one: seconds.get(one, 0.0) for one in weights}
    for member in sorted(list(weights)[1:], key=lambda one: -costs[one] / weights[one]):
        if sum(costs[one] for one in kept) <= wanted:
            break
        if sum(kept.values()) - weights[member] >= LEAST_WEIGHT * sum(weights.values()):
            del kept[member]
    return kept
