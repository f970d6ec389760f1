"""The second layer, over linear models of a signal that is not linear."""

import numpy as np
import pytest
from simulation import SimulatedExecutor
from support import toy, toy_problem

from timeboxml.engine.settings import Settings
from timeboxml.runtime.clock import Deadline, using_clock
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import Limits
from timeboxml.search.proposer import Candidate
from timeboxml.strategies.run import fit

pytestmark = pytest.mark.filterwarnings("ignore")
X = toy(1000, 3)[0].astype(np.float32)
SIGNAL = np.abs(X[:, 0]) + X[:, 1] / 2
TARGETS = {
    "regression": SIGNAL.astype(float),
    "binary": (SIGNAL > 0.8).astype(int),
    "multiclass": np.digitize(SIGNAL, [0.4, 1.1]),
    "multilabel": (SIGNAL[:, None] > [0.4, 1.1]).astype(int),
}


@pytest.fixture(autouse=True)
def linear_models_on_few_rows(monkeypatch):
    linear = [Candidate.of("linear", {"l2": 1, "view": view}) for view in ("scaled", "quantile")]
    monkeypatch.setattr("timeboxml.strategies.auto.portfolio_candidates", lambda *_: linear)
    monkeypatch.setattr("timeboxml.engine.stacking.LEAST_EVIDENCE", 100)


def fitted(y, cost=lambda job: 0.01, rows=700, **options):
    executor, problem = SimulatedExecutor(2, cost), toy_problem(X[:rows], y[:rows])
    with using_clock(executor.now):
        settings = Settings(Limits(2, 2**33), max_trials=2, **options)
        answer = fit(problem, settings, Deadline(20), Journal(), executor=executor)
    assert executor.now() < 20
    return answer.model


@pytest.mark.parametrize("task", TARGETS)
def test_it_learns_what_the_blend_misses(task):
    y, new = TARGETS[task], np.arange(700, 1000)
    plain, stacked = (fitted(y, without=frozenset(w)).predict(X[new]) for w in (["stacking"], []))
    problem = toy_problem(X, y)
    assert problem.loss(new, stacked) < 0.7 * problem.loss(new, plain)
    assert task != "multiclass" or stacked.sum(axis=1) == pytest.approx(1)


def test_it_needs_no_lightgbm_and_one_row_gets_the_answer_of_many():
    model = fitted(TARGETS["binary"], without=frozenset(["lightgbm"]))
    assert model.second_layer
    assert model.predict(X[:1]) == pytest.approx(model.predict(X)[:1], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"rows": 150},
        {"blend_bytes": 1e6},
        {"cost": lambda job: 0.01 if job.function.__name__ == "fit_fold" else np.inf},
    ],
    ids=["few rows", "a limit on size", "it never ends"],
)
def test_the_blend_answers_alone(options):
    assert fitted(TARGETS["binary"], **options).second_layer is None
