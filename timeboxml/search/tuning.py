"""The search after the portfolio: GP-UCB on the best families, and refinement of the blend."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from timeboxml.models.space import Range
from timeboxml.search.gp_ucb import GpUcb
from timeboxml.search.proposer import Candidate, Proposer, Result
from timeboxml.search.rules import SMALL_ROWS

#: The range of the half-life of row weights in time-ordered data, as a share of the rows.
HALF_LIFE = Range(0.08, 2, log=True)
TUNED_FAMILIES = 3
#: Choosing among many trials overfits on few rows. So a family gets one trial for every
#: `ROWS_PER_TRIAL` effective rows beyond `UNTUNED_ROWS`.
TRIALS_PER_FAMILY, ROWS_PER_TRIAL, UNTUNED_ROWS = 60, 2, 50
#: A small table gets far fewer, since its time gains more in repeated folds and further seeds.
SMALL_ROWS_PER_TRIAL, SMALL_UNTUNED_ROWS = 20, 200
#: Time is shared in proportion to priority. The best family starts at 1, and each next one at this
#: multiple of the one before. Each gain adds to the priority.
RUNNER_UP_PRIORITY, PRIORITY_PER_GAIN = 0.7, 0.5
REFINEMENT_PRIORITY = 3.0
#: The portfolio's later models gain little, so after this many it shares the time with refinement.
OPENING_TRIALS, LONG_OPENING_TRIALS = 14, 7
#: With fewer results, the blend has only the portfolio's first models, which are not worth
#: refining.
FEWEST_REFINED_AMONG = 5
#: An improvement counts as one gain if it closes this share of the gap to a perfect score.
GAIN_UNIT = 0.02


def trials_per_family(rows: int, effective_rows: float) -> int:
    """Return how many trials may tune a family before choosing among them fits noise."""
    trials = (effective_rows - UNTUNED_ROWS) / ROWS_PER_TRIAL
    if rows < SMALL_ROWS:
        trials = (effective_rows - SMALL_UNTUNED_ROWS) / SMALL_ROWS_PER_TRIAL
    return int(min(max(trials, 0), TRIALS_PER_FAMILY))


@dataclass(eq=False)
class _Arm:
    """A proposer that competes for time, like an arm of a bandit."""

    proposer: Proposer
    priority: float
    best: float
    #: The expected cost of a trial. It is charged at `ask`, and corrected at `tell`.
    typical: float
    spent: float = 0.0


class Tuning:
    """Runs the portfolio, and then shares the time between tuning and refinement by their gains."""

    def __init__(
        self,
        portfolio: Proposer,
        spaces: Mapping[str, Mapping[str, Range]],
        refinement: Proposer,
        *,
        columns: int,
        most_trials: Callable[[], int],
        seed: int,
        by_seconds: bool,
        opening: int = OPENING_TRIALS,
    ) -> None:
        """`most_trials` returns the limit for each tuned family, once the portfolio has run."""
        self._portfolio, self._spaces, self._opening = portfolio, spaces, opening
        self._refining = _Arm(refinement, REFINEMENT_PRIORITY, math.inf, 0.0)
        self._refined: set[Candidate] = set()
        self._most_trials = most_trials
        self._columns, self._seed, self._by_seconds = columns, seed, by_seconds
        self._results: list[Result] = []
        self._arms: list[_Arm] | None = None
        self._asked: dict[Candidate, tuple[_Arm, float] | None] = {}

    def ask(self) -> Candidate | None:
        listed = [self._cost(r) for r in self._results if r.candidate not in self._refined]
        if self._arms is None and len(listed) >= self._opening:
            behind = self._refining.spent < sum(listed[self._opening :])
            # Only one refinement runs at a time, since each shows whether the next will pay.
            if (
                behind
                and not any(self._asked.values())
                and (early := self._ask_arm(self._refining))
            ):
                self._refined.add(early)
                return early
        if candidate := self._portfolio.ask():
            self._asked[candidate] = None
            return candidate
        if self._arms is None:
            if None in self._asked.values():
                # The best families are not known until the portfolio has finished. Under a time
                # budget, refinement keeps the cores busy meanwhile.
                worthwhile = self._by_seconds and len(listed) >= FEWEST_REFINED_AMONG
                return self._ask_arm(self._refining) if worthwhile else None
            self._arms = self._open_arms()
        arms = sorted(self._arms, key=lambda arm: (arm.spent + arm.typical) / arm.priority)
        return next(filter(None, map(self._ask_arm, arms)), None)

    def _ask_arm(self, arm: _Arm) -> Candidate | None:
        while candidate := arm.proposer.ask():
            if candidate not in self._asked and all(
                r.candidate != candidate for r in self._results
            ):
                arm.spent += arm.typical
                self._asked[candidate] = arm, arm.typical
                return candidate
        return None

    def tell(self, result: Result) -> None:
        self._results.append(result)
        charged = self._asked.pop(result.candidate, None)
        if charged is None:
            self._portfolio.tell(result)
            return
        arm, charge = charged
        arm.proposer.tell(result)
        arm.spent += self._cost(result) - charge
        arm.typical = (arm.typical + self._cost(result)) / 2
        if result.objective is not None and result.objective > arm.best:
            # Scores are bounded by 1, or by 0 if they are negated losses.
            gap = min(abs(1 - arm.best), abs(arm.best)) or 1.0
            gain = (result.objective - arm.best) / (GAIN_UNIT * gap)
            arm.priority += PRIORITY_PER_GAIN * min(1.0, gain)
            arm.best = result.objective

    def _cost(self, result: Result) -> float:
        return result.seconds if self._by_seconds else 1.0

    def _open_arms(self) -> list[_Arm]:
        leaders: dict[str, tuple[float, Result]] = {}
        scored = [(r.objective, r) for r in self._results if r.objective is not None]
        for score, result in sorted(scored, key=lambda entry: -entry[0]):
            if self._spaces.get(result.candidate.family):
                leaders.setdefault(result.candidate.family, (score, result))
        tuned = [
            _Arm(self._tuner(result), RUNNER_UP_PRIORITY**place, score, self._cost(result))
            for place, (score, result) in enumerate(list(leaders.values())[:TUNED_FAMILIES])
        ]
        if not tuned:
            return []
        self._refining.best, self._refining.typical = tuned[0].best, tuned[0].typical
        self._refining.spent = 0.0
        return [self._refining, *tuned]

    def _tuner(self, leader: Result) -> GpUcb:
        family, values = leader.candidate.family, leader.candidate.settings
        space = dict(self._spaces[family])
        if keep := values.get("keep"):
            space["keep"] = Range(
                keep // 2, min(2 * keep, self._columns - 1), log=True, integer=True
            )
        if "half_life" in values:
            space["half_life"] = HALF_LIFE
        fixed = {key: value for key, value in values.items() if key not in space}
        limit = self._most_trials()
        tuner = GpUcb(family, space, self._seed, fixed=fixed, near=leader.candidate, limit=limit)
        for result in self._results:
            candidate = result.candidate
            point = {name: value for name, value in candidate.settings.items() if name in space}
            if len(point) == len(space) and candidate == Candidate.of(family, {**fixed, **point}):
                tuner.tell(result)
        return tuner
