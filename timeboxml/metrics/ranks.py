"""Ordering entrants by their mean rank over data sets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

#: Codalab's tolerance for equal values.
TIE = 1e-12


@dataclass(frozen=True)
class Standing:
    place: int
    entrant: str
    mean_rank: float
    ranks: tuple[float, ...]


def rank_scores(scores: Sequence[float | None]) -> list[float]:
    """Rank from the best. Ties share the mean of their ranks, and no score comes last."""
    known = [score for score in scores if score is not None]

    def rank(score: float | None) -> float:
        if score is None:
            return len(scores)
        better = sum(other > score + TIE for other in known)
        equal = sum(abs(other - score) <= TIE for other in known)
        return better + (equal + 1) / 2

    return [rank(score) for score in scores]


def standings_from_ranks(ranks: Mapping[str, Sequence[float]]) -> list[Standing]:
    means = {entrant: fmean(row) for entrant, row in ranks.items()}
    standings = [
        Standing(
            1 + sum(other < mean - TIE for other in means.values()),
            entrant,
            mean,
            tuple(ranks[entrant]),
        )
        for entrant, mean in means.items()
    ]
    return sorted(standings, key=lambda standing: standing.place)


def standings(scores: Mapping[str, Mapping[str, float]], sets: Sequence[str]) -> list[Standing]:
    """`scores` maps an entrant to its score on each data set that it has one for."""
    columns = [rank_scores([own.get(name) for own in scores.values()]) for name in sets]
    return standings_from_ranks(dict(zip(scores, zip(*columns))))
