"""The validation splits that the user asks for."""

from __future__ import annotations

from timeboxml.errors import InputError
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split, folds, purged, rolling_origins

#: The largest shares of the rows in time order that one origin scores, and that all do together.
GIVEN_ORIGIN_SHARE, ORIGINS_SHARE = 0.25, 0.6


def given_splits(problem: Problem) -> list[Split]:
    """Return the user's splits, or none if the strategy may choose. The latest comes first."""
    cv, timed = problem.cv, problem.chronological
    if not cv:
        return []
    if isinstance(cv, int):
        share = min(GIVEN_ORIGIN_SHARE, ORIGINS_SHARE / cv)
        return rolling_origins(problem, cv, share) if timed else folds(problem, cv)
    splits = [
        purged(problem, Split(f"given split {number}", fit, score, chronological=timed))
        for number, (fit, score) in enumerate(cv, 1)
    ]
    if not all(len(split.fit) for split in splits):
        cause = "in one split, every training row's target is known only after validation begins"
        raise InputError(f"{cause}; validate on later rows, or shorten the horizon")
    return sorted(splits, key=lambda split: -split.fit[-1]) if timed else splits
