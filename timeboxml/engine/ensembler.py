"""The contract between the engine and a strategy's way to choose its final models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.session import parallel_seconds
from timeboxml.engine.trials import Trial
from timeboxml.search.proposer import Candidate

#: A refit has seen every row, so it counts as so many fold models, and for at least this share.
REFIT_FOLDS, LEAST_REFIT_SHARE = 2, 0.3


@dataclass(frozen=True)
class Member:
    trial: Trial
    weight: float
    #: Otherwise its fold models answer.
    refit: bool
    #: For a refit: its trees, boosting rounds or epochs.
    rounds: int
    refit_seconds: float
    #: With the time to unpickle and to save it.
    predict_seconds: float
    #: So many of its fold models answer beside a refit.
    folds: int = 0

    def shares(self, models: int) -> list[float]:
        """Of its weight, for each of its models. A refit comes first."""
        if not (self.refit and self.folds):
            return [1 / models] * models
        refit = max(LEAST_REFIT_SHARE, REFIT_FOLDS / (REFIT_FOLDS + self.folds))
        return [refit] + [(1 - refit) / self.folds] * self.folds


class Ensembler(Protocol):
    @property
    def kept(self) -> list[Trial]:
        """The trials that it may still choose."""

    def add(self, trial: Trial) -> None:
        """Take any trial, a failed one too."""

    def choose(self, seconds: float) -> list[Member]:
        """The blend that can be finished, and can predict, within `seconds`."""

    def contenders(self) -> Iterable[Trial]:
        """What it has chosen among, the rejected too, each with its out-of-fold prediction."""

    def replay(self, evaluator: Evaluator, trials: Sequence[Trial]) -> Mapping[Candidate, float]:
        """The weights that it would give these contenders, on an `Evaluator.restricted`."""


def ending_seconds(members: Iterable[Member], cores: int) -> float:
    members = list(members)
    refits = sorted((member.refit_seconds for member in members), reverse=True)
    return parallel_seconds(refits, cores) + sum(member.predict_seconds for member in members)
