"""The engine's one door: a problem and a deadline in, a fitted model out."""

from __future__ import annotations

import importlib

from threadpoolctl import threadpool_limits

from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.learn.predictors import FinalModel, Prior
from timeboxml.learn.problem import Problem
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.pool import WorkerPool

#: Importing scikit-learn takes about a second and cannot be interrupted.
SHORTEST_SEARCH_SECONDS = 1.5
#: Kept back for stopping the workers and for hiccups of the machine.
MARGIN_SECONDS, MARGIN_SHARE, LONGEST_MARGIN_SECONDS = 0.25, 0.015, 10.0


def fit(problem: Problem, settings: Settings, deadline: Deadline, journal: Journal) -> FinalModel:
    """End early enough to predict `settings.predict_rows` rows by the deadline."""
    journal.note(strategy=settings.strategy, metric=problem.objective.name, answer="prior")
    model = None
    if problem.target.is_constant:
        journal.note(prior_reason="every training label is the same")
    elif deadline.remaining < SHORTEST_SEARCH_SECONDS:
        journal.note(prior_reason="the budget is too short for any fit")
    elif model := _run_strategy(problem, settings, deadline, journal):
        journal.note(answer="model")
    else:
        journal.note(prior_reason="no fit succeeded within the limits")
    return model or FinalModel.of(Prior.fit(problem.target, problem.weights))


def _run_strategy(
    problem: Problem, settings: Settings, deadline: Deadline, journal: Journal
) -> FinalModel | None:
    margin = min(MARGIN_SECONDS + MARGIN_SHARE * deadline.remaining, LONGEST_MARGIN_SECONDS)
    name = f"timeboxml.engine.{settings.strategy}"
    # The pool starts first, so that it and this process import scikit-learn side by side.
    with journal.phase("prepare"), WorkerPool(settings.limits, preload=[name]) as pool:
        strategy = importlib.import_module(name)
        session = Session(settings, pool, journal, deadline.earlier(margin))
        with threadpool_limits(1):  # The cores belong to the workers.
            model: FinalModel | None = strategy.run(problem, session)
        return model
