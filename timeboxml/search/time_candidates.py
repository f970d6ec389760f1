"""The candidates that join the portfolio where a column holds the time."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from timeboxml.models.relative import ADDITIVE, DECOMPOSITION, MULTIPLICATIVE
from timeboxml.models.seasonal_naive import SEASONAL_NAIVE
from timeboxml.search.portfolio import candidates_of
from timeboxml.search.proposer import Candidate
from timeboxml.validation.problem import Problem
from timeboxml.validation.traits import Traits

TIME_FAMILIES = {family.name: family for family in (SEASONAL_NAIVE, DECOMPOSITION)}
#: The portfolio's first models stay first: they answer soonest, and find the target's form.
_OPENING = 2
#: So many of these follow at once, since they are cheap. The rest alternate with the portfolio.
_FIRST = 5
_BOOSTING = {"family": "boosting", "rate": 0.08, "leaves": 24, "leaf_rows": 20}
_BOOSTING.update(columns=0.7, l2=3)
_FOREST = {"family": "extra_trees", "trees": 60, "columns": 0.6, "leaf_rows": 5}
_LINEAR = {"family": "linear", "l2": 30, "view": "scaled"}
_PROXIES, _DRIFTING = {"without": "proxies"}, {"without": "drift"}


def with_time_candidates(
    listed: list[Candidate], problem: Problem, traits: Traits, has_lightgbm: bool
) -> list[Candidate]:
    if problem.timeline is None:
        return listed
    entries = _for_values(problem) if problem.target.is_regression else _for_classes()
    added = candidates_of(entries, traits, has_lightgbm)
    first = _FIRST * problem.target.is_regression
    pairs = zip_longest(added[first:], listed[_OPENING:])
    return [*listed[:_OPENING], *added[:first], *(one for pair in pairs for one in pair if one)]


def _for_values(problem: Problem) -> list[dict[str, Any]]:
    additive = {"baseline": ADDITIVE}
    scaled = {"baseline": MULTIPLICATIVE} if problem.target.values.min() >= 0 else additive
    trend, seasons, alone = {"trend": True}, {"seasons": True}, {"family": DECOMPOSITION.name}
    return [
        {"family": SEASONAL_NAIVE.name},
        {**alone, **scaled, **trend, **seasons},
        {**alone, **additive, **trend, **seasons},
        {**alone, **additive, **seasons},
        {**_BOOSTING, **_PROXIES},
        {**_BOOSTING, **_PROXIES, **scaled, **trend},
        {**_BOOSTING, **_PROXIES, "history": True},
        {**_FOREST, **_DRIFTING, **additive, **seasons},
        {**_BOOSTING, **_PROXIES, **additive, **trend},
        {**_BOOSTING, **_DRIFTING, **scaled, **trend, **seasons},
        {**_LINEAR, **_PROXIES, **scaled, **trend, **seasons},
        {**_FOREST, **_PROXIES, **scaled},
    ]


def _for_classes() -> list[dict[str, Any]]:
    return [
        {**_BOOSTING, **_PROXIES},
        {**_BOOSTING, **_PROXIES, "history": True},
        {**_BOOSTING, **_DRIFTING, "view": "target"},
    ]
