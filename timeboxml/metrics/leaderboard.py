"""Mean ranks over data sets and seeds, with their uncertainty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from timeboxml.metrics.ranks import rank_scores, standings_from_ranks
from timeboxml.options import DEFAULT_TIES

RESAMPLES = 2000
INTERVAL = (0.05, 0.95)


@dataclass(frozen=True)
class Entry:
    place: int
    entrant: str
    mean_rank: float
    #: The 90% interval of the mean rank, over resampled data sets and seeds.
    interval: tuple[float, float]
    #: The mean over seeds, by data set.
    scores: dict[str, float]
    failures: int


def leaderboard(matches: Sequence[Mapping[str, Any]], ties: str = DEFAULT_TIES) -> list[Entry]:
    entrants, sets, seeds = (
        list(dict.fromkeys(m[key] for m in matches)) for key in ("entrant", "set", "seed")
    )
    score = {(match["entrant"], match["set"], match["seed"]): match["score"] for match in matches}
    ranks = np.array(
        [
            [
                rank_scores([score.get((who, name, seed)) for who in entrants], ties)
                for seed in seeds
            ]
            for name in sets
        ]
    )
    random = np.random.default_rng(0)
    drawn_sets = random.integers(len(sets), size=(RESAMPLES, len(sets), 1))
    drawn_seeds = random.integers(len(seeds), size=(RESAMPLES, len(sets), len(seeds)))
    bounds = np.quantile(ranks[drawn_sets, drawn_seeds].mean(axis=(1, 2)), INTERVAL, axis=0)
    intervals = {who: (float(low), float(high)) for who, low, high in zip(entrants, *bounds)}
    return [
        Entry(
            standing.place,
            who := standing.entrant,
            standing.mean_rank,
            intervals[who],
            {name: fmean(score[who, name, seed] for seed in seeds) for name in sets},
            sum(match["entrant"] == who and match["status"] != "ok" for match in matches),
        )
        for standing in standings_from_ranks(
            dict(zip(entrants, ranks.mean(axis=1).T.tolist())), ties
        )
    ]
