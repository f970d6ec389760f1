"""For more rows than the time pays for: try models on a sample, and give more rows to the best.

Every rung is validated on the same rows, so a climb can only add to what the blend has.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Callable

from timeboxml.models.family import ModelFamily
from timeboxml.search.proposer import Candidate, Proposer, Result

#: Of the time: what is spent on the sample before any model climbs.
SAMPLE_SHARE = 0.15
#: A rung has this many times the rows of the one below, unless it is the last.
STEP, SMALLEST_STEP = 4, 1.5
#: The last rung is planned for this share of the time left. One that cannot stop early gets less.
LAST_RUNG_SHARE, RIGID_SHARE = 0.75, 0.4
#: Twice the threads make one fit this power of two faster.
THREAD_POWER = 0.75
#: Boosters and networks gain more from rows than their weight on a sample shows.
ITERATIVE_CLAIM = 3.0
#: With less of the claims than this, a model gets no core while a better one could use it.
LEAST_CLAIM = 0.12
_OWN_SETTINGS = ("rows", "threads")


@dataclass(frozen=True)
class Outlook:
    seconds: float
    #: The weights of the blend as it would be now.
    weights: Mapping[Candidate, float]
    #: Of its members: the seconds of fitting alone, which are what grows with the rows.
    costs: Mapping[Candidate, float]


@dataclass
class _Line:
    """One candidate's trials on ever more rows."""

    rows: int
    score: float
    seconds: float
    #: A climb failed or gained nothing.
    ended: bool = False


class Ladder:
    def __init__(
        self,
        sampler: Proposer,
        families: Mapping[str, ModelFamily],
        rows: tuple[int, int],
        cores: int,
        most_threads: int,
        outlook: Callable[[], Outlook],
    ) -> None:
        """`sampler` proposes for the first of the two row counts. The second is the top rung."""
        self._sampler, self._families, self._cores, self._outlook = (
            sampler,
            families,
            cores,
            outlook,
        )
        self._sample_rows, self._most_rows = rows
        self._most_threads = most_threads
        self._budget = outlook().seconds
        self._lines: dict[Candidate, _Line] = {}
        #: The cores that each running climb has.
        self._climbing: dict[Candidate, int] = {}
        self._sampling: set[Candidate] = set()

    def ask(self) -> Candidate | None:
        free = self._cores - sum(self._climbing.values())
        outlook = self._outlook()
        early = outlook.seconds > (1 - SAMPLE_SHARE) * self._budget or not self._lines
        if free <= len(self._sampling):
            return None  # A climb is planned when it can start, from the time that is left then.
        return (
            (self._sampled() if early else None)
            or self._climb(outlook, min(free, self._most_threads))
            or self._sampled()
        )

    def tell(self, result: Result) -> None:
        base, rows = _base(result.candidate), result.candidate.values["rows"]
        self._climbing.pop(base, None)
        self._sampling.discard(base)
        if rows == self._sample_rows:
            self._sampler.tell(Result(base, result.status, result.score, result.seconds))
        below = self._lines.get(base)
        if result.score is not None:
            seconds = self._outlook().costs.get(result.candidate, result.seconds)
            seconds *= result.candidate.values.get("threads", 1) ** THREAD_POWER
            self._lines[base] = _Line(
                rows, result.score, seconds, bool(below and result.score <= below.score)
            )
        elif below:
            below.ended = True

    def _sampled(self) -> Candidate | None:
        if not (base := self._sampler.ask()):
            return None
        self._sampling.add(base)
        return Candidate.of(base.family, {**base.values, "rows": self._sample_rows})

    def _climb(self, outlook: Outlook, free: int) -> Candidate | None:
        claims = dict.fromkeys(self._lines, 0.0)
        for candidate, weight in outlook.weights.items():
            iterative = self._families[candidate.family].prefers_folds
            claims[_base(candidate)] += weight * (ITERATIVE_CLAIM if iterative else 1)
        able = [
            base
            for base in sorted(claims, key=lambda base: (-claims[base], -self._lines[base].score))
            if base not in self._climbing
            and claims[base]
            and self._next_rows(base, outlook.seconds, free)
        ]
        if not able:
            return None
        base, total = able[0], sum(claims[one] for one in able)
        rivals = sum(claims[one] >= LEAST_CLAIM * total for one in able)
        threads = max(1, free // max(1, rivals)) if self._families[base.family].uses_threads else 1
        if not (rows := self._next_rows(base, outlook.seconds, threads)):
            threads, rows = free, self._next_rows(base, outlook.seconds, free)
        self._climbing[base] = threads
        return Candidate.of(
            base.family,
            {**base.values, "rows": rows, **({"threads": threads} if threads > 1 else {})},
        )

    def _next_rows(self, base: Candidate, seconds: float, threads: int) -> int:
        """Or 0 if the line can go no higher."""
        line, family = self._lines[base], self._families[base.family]
        seconds *= LAST_RUNG_SHARE if family.keeps_time else RIGID_SHARE
        seconds *= threads**THREAD_POWER if family.uses_threads else 1
        # One that keeps time may aim high: at worst it is cut short.
        power = 1 if family.keeps_time else family.cost_power
        factor = (seconds / max(line.seconds, 1e-3)) ** (1 / power)
        top = self._most_rows / line.rows
        if line.ended or top <= 1 or factor < min(top, SMALLEST_STEP):
            return 0
        # A step on the way measures the gain and the cost, if it takes little from the last.
        if min(factor, top) > 2 * STEP**1.5:
            return line.rows * STEP
        return self._most_rows if factor >= top else int(line.rows * factor)


def _base(candidate: Candidate) -> Candidate:
    return Candidate(
        candidate.family, tuple(item for item in candidate.settings if item[0] not in _OWN_SETTINGS)
    )
