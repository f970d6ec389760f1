"""A proposer that tries some given candidates before those of another proposer."""

from __future__ import annotations

from collections.abc import Sequence

from timeboxml.search.portfolio import Portfolio
from timeboxml.search.proposer import Candidate, Proposer, Result


class Opening:
    def __init__(self, first: Sequence[Candidate], rest: Proposer) -> None:
        self._given, self._first, self._rest = set(first), Portfolio(first), rest

    def ask(self) -> Candidate | None:
        if candidate := self._first.ask():
            return candidate
        while (candidate := self._rest.ask()) in self._given:  # It may still be running.
            pass
        return candidate

    def tell(self, result: Result) -> None:
        self._first.tell(result)
        self._rest.tell(result)
