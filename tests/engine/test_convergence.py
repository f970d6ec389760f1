"""When a fit without a budget ends its search, against a simulated clock."""

import numpy as np
import pytest
from simulation import SimulatedExecutor
from stored_models import BOOSTING
from support import toy, toy_problem

from timeboxml.engine.convergence import FEWEST_TRIALS
from timeboxml.engine.recorder import Recorder
from timeboxml.engine.settings import Settings
from timeboxml.engine.trials import MemoryStore
from timeboxml.runtime.clock import Deadline, using_clock
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import Limits
from timeboxml.search.proposer import Candidate
from timeboxml.strategies.run import fit

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("one_fold")]
X = toy(1500)[0]
ALIKE = [Candidate.of("linear", {"l2": 1 + n / 100, "view": "scaled"}) for n in range(60)]
EVER_BETTER = [
    Candidate.of("lightgbm", {**BOOSTING, "rate": 0.02, "rounds": rounds})
    for rounds in range(2, 62)
]


@pytest.fixture
def search(monkeypatch):
    def search(listed, store=None, chronological=False, stops_when_done=True):
        monkeypatch.setattr("timeboxml.strategies.auto.portfolio_candidates", lambda *_: listed)
        monkeypatch.setattr("timeboxml.strategies.auto._is_steady", lambda *_: False)
        problem = toy_problem(X, np.abs(X[:, 0]) + X[:, 1] > 1, chronological=chronological)
        executor, recorder = SimulatedExecutor(cost=lambda job: 2.0), Recorder(Journal())
        settings = Settings(Limits(2, 2**33), stops_when_done=stops_when_done)
        with using_clock(executor.now):
            fit(problem, settings, Deadline(40), recorder, store, executor)
        return recorder.record, executor.now()

    return search


def test_a_search_that_has_stopped_improving_ends_early_and_still_refits(search):
    record, seconds = search(ALIKE)
    assert record.converged and len(record.scored) == FEWEST_TRIALS and seconds < 20
    assert any(member.refitted for member in record.blend)


def test_a_search_that_keeps_improving_uses_its_time(search):
    record, seconds = search(EVER_BETTER)
    assert not record.converged and 30 < seconds < 40


@pytest.mark.parametrize("options", [{"stops_when_done": False}, {"chronological": True}])
def test_a_given_budget_and_drifting_rows_use_the_time(search, options):
    record, seconds = search(ALIKE, **options)
    assert not record.converged and seconds > 25


def test_a_resumed_search_makes_trials_of_its_own_before_it_ends(search):
    store = MemoryStore()
    search(ALIKE, store)
    record, _ = search(ALIKE, store)
    assert record.converged and len(record.scored) == 2 * FEWEST_TRIALS
