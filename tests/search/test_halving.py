"""Successive halving, against a made-up world in which every model has a learning curve."""

import math

import pytest

from timeboxml.models.registry import FAMILIES
from timeboxml.runtime.jobs import Status
from timeboxml.search.halving import Outlook, SuccessiveHalving
from timeboxml.search.portfolio import Portfolio
from timeboxml.search.proposer import Candidate, Result

#: By family: its weight in the blend, seconds per 1,000 rows, and its gain from ten times the rows.
WORLD = {
    "lightgbm": (0.7, 0.05, 0.02),
    "linear": (0.3, 0.001, 0.0),
    "extra_trees": (0.0, 0.1, 0.01),
}


def promoted(budget, cores=1, most_rows=10**7):
    """By family, the settings of its trials, run one after the other."""
    told, left = [], [budget]

    def outlook():
        latest = {result.candidate.family: result.candidate for result in told}
        return Outlook(left[0], {one: WORLD[family][0] for family, one in latest.items()}, {})

    halving = SuccessiveHalving(
        Portfolio(map(Candidate, WORLD)), FAMILIES, (1000, most_rows), cores, cores, outlook
    )
    while candidate := halving.ask():
        (_, cost, gain), rows = WORLD[candidate.family], candidate.settings["rows"]
        told.append(
            Result(
                candidate,
                Status.OK,
                gain * math.log10(rows),
                cost * rows / 1000 / candidate.settings.get("threads", 1) ** 0.75,
            )
        )
        left[0] -= told[-1].seconds
        halving.tell(told[-1])
    assert left[0] > 0
    return {
        family: [r.candidate.settings for r in told if r.candidate.family == family]
        for family in WORLD
    }


def test_only_models_that_gain_are_promoted():
    trials = promoted(60)
    assert [len(trials[family]) for family in ("extra_trees", "linear")] == [1, 2]
    assert trials["lightgbm"][-1]["rows"] > 400_000


def test_more_time_or_more_cores_reach_more_rows():
    tops = [
        promoted(budget, cores)["lightgbm"][-1]["rows"]
        for budget, cores in ((10, 1), (30, 1), (30, 8))
    ]
    assert 2 * tops[0] < tops[1] < tops[2] / 2


@pytest.mark.parametrize("most_rows", [1000, 1200, 50_000])
def test_promotions_end_at_the_most_rows(most_rows):
    assert promoted(60, most_rows=most_rows)["lightgbm"][-1]["rows"] == most_rows
