"""When tuning stops paying: the blend's members again, each with more effort and another seed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable

from timeboxml.models.family import ModelFamily
from timeboxml.search.proposer import Candidate, Result

#: Each level costs two to three times the one before.
MOST_LEVELS = 3
#: A lighter member could not move the blend, however good it became.
LEAST_WEIGHT = 0.05
#: Settings of a view that grow with the effort, as a family's own do.
_VIEW_EFFORT = {"derived": 1.5}


class Refinement:
    def __init__(
        self, families: Mapping[str, ModelFamily], weights: Callable[[], Mapping[Candidate, float]]
    ) -> None:
        """`weights` gives the blend as it is now."""
        self._families, self._weights = families, weights
        self._known: set[Candidate] = set()

    def ask(self) -> Candidate | None:
        weights = self._weights()
        for member in sorted(weights, key=lambda one: -weights[one] / 2 ** _level(one)):
            refined = self._refined(member) if weights[member] >= LEAST_WEIGHT else None
            if refined and refined not in self._known:
                self._known.add(refined)
                return refined
        return None

    def tell(self, result: Result) -> None:
        self._known.add(result.candidate)

    def _refined(self, member: Candidate) -> Candidate | None:
        values, effort = member.values, self._families[member.family].effort
        if not effort or _level(member) >= MOST_LEVELS:
            return None
        for name, factor in {**effort, **_VIEW_EFFORT}.items():
            if name in values:
                grown = values[name] * factor
                values[name] = round(grown) if factor > 1 else float(f"{grown:.3g}")
        return Candidate.of(member.family, {**values, "effort": _level(member) + 1})


def _level(candidate: Candidate) -> int:
    return int(candidate.values.get("effort", 0))
