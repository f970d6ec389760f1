"""The contract between the loop and every proposer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from timeboxml.runtime.jobs import Status
from timeboxml.tags import tagged


@tagged("candidate")
@dataclass(frozen=True)
class Candidate:
    family: str
    settings: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, family: str, settings: Mapping[str, Any]) -> Candidate:
        return cls(family, tuple(sorted(settings.items())))

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.settings)


@tagged("result")
@dataclass(frozen=True)
class Result:
    candidate: Candidate
    status: Status
    #: Higher is better. A failure has none.
    score: float | None = None
    seconds: float = 0.0
    detail: str = ""


class Proposer(Protocol):
    def ask(self) -> Candidate | None:
        """A candidate not proposed before, or None if there is none until more is told.

        Several may be out at once. None with none out means that the search is over.
        """

    def tell(self, result: Result) -> None:
        """Take the result of a candidate that `ask` gave, in any order.

        Results of an earlier run may be told before the first `ask`, and are not proposed again.
        """
