import pytest

from timeboxml.engine.advice import time_advice
from timeboxml.engine.record import FitRecord, TrialRecord


@pytest.mark.parametrize(
    ("scores", "facts", "said"),
    [
        ([0.7 + n / 100 for n in range(20)], {}, "would probably help: the second half"),
        ([0.7, 0.8] + [0.8 + n / 1e5 for n in range(18)], {}, "not help: the search ran until 57"),
        ([0.8] * 3, {"seconds": 9, "max_trials": 3}, "More trials would probably help"),
        ([0.8] * 3, {"seconds": 9}, "ran out of things to try"),
        ([0.8] * 10, {"seconds": 9, "converged": True}, "when it had stopped improving"),
        ([0.8, None] * 10, {}, "10 of 20 trials ran out"),
    ],
)
def test_the_advice_follows_the_search(scores, facts, said):
    trials = tuple(
        TrialRecord(3 * n, "linear", {}, "ok" if score else "timeout", score, 1)
        for n, score in enumerate(scores)
    )
    facts = {"score_error": 0.01, "trials": trials, "budget": 60, "seconds": 59, **facts}
    assert said in time_advice(FitRecord("model", **facts))
