"""The engine's one door: a problem and a deadline in, a fitted model out."""

from __future__ import annotations

import importlib
import math
import sys
import warnings
from dataclasses import replace

from threadpoolctl import threadpool_limits

from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.learn.cache import array_bytes
from timeboxml.learn.growth import Allowance
from timeboxml.learn.predictors import FinalModel, Prior
from timeboxml.learn.problem import Problem
from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.inline import InlinePool
from timeboxml.runtime.journal import Account, Journal
from timeboxml.runtime.pool import MEMORY_CEILING, WorkerPool

#: Importing scikit-learn takes about this long, and cannot be interrupted.
IMPORT_SECONDS = 2.2
#: The same on a busy machine, beside the workers' import. With less time, no worker starts.
CROWDED_IMPORT_SECONDS = 3.3
#: Starting a strategy cannot be interrupted either, and takes up to this share of that import.
STRATEGY_START_SHARE = 0.2
#: Kept back for stopping the workers and for hiccups of the machine.
MARGIN_SECONDS, MARGIN_SHARE, LONGEST_MARGIN_SECONDS = 0.25, 0.015, 10.0
#: The first look takes this share of the time, or these seconds if that is more.
FIRST_LOOK_SHARE, FIRST_LOOK_SECONDS = 0.005, 0.1
#: Copies of the data that the parent, with the shared file, and that each worker may hold.
PARENT_COPIES, WORKER_COPIES = 3, 2
#: The imputer imports pandas on first use, which would be measured as every pipeline's cost.
_ALSO_PRELOADED = {"dsge": ["pandas"]}


def fit(problem: Problem, settings: Settings, deadline: Deadline, journal: Journal) -> FinalModel:
    """End early enough to predict `settings.predict_rows` rows by the deadline."""
    journal.note(strategy=settings.strategy, metric=problem.objective.name, answer="prior")
    margin = min(MARGIN_SECONDS + MARGIN_SHARE * deadline.remaining, LONGEST_MARGIN_SECONDS)
    deadline = deadline.earlier(margin)
    settings = _within_memory(settings, problem)
    needed = FIRST_LOOK_SECONDS if _has_sklearn() else IMPORT_SECONDS
    if problem.target.is_constant:
        journal.note(prior_reason="every training label is the same")
    elif deadline.remaining < needed:
        journal.note(prior_reason="the budget is too short for any fit")
    else:
        with journal.phase("prepare"):
            model = _run_strategy(problem, settings, deadline, journal)
        journal.note(answer="model")
        return model
    return FinalModel.of(Prior.fit(problem.target, problem.weights))


def warn_of_prior(journal: Journal) -> None:
    if reason := Account(0, journal.events).facts.get("prior_reason"):
        warnings.warn(f"the model predicts only the prior: {reason}", stacklevel=3)


def _has_sklearn() -> bool:
    return "sklearn.ensemble" in sys.modules


def _within_memory(settings: Settings, problem: Problem) -> Settings:
    """Workers that crowd each other out of memory finish less than one would alone."""
    limits, size = settings.limits, max(1, array_bytes(problem.features))
    spare = MEMORY_CEILING * limits.memory_bytes - PARENT_COPIES * size
    cores = int(min(limits.cores, max(1, spare // (WORKER_COPIES * size))))
    return replace(settings, limits=replace(limits, cores=cores))


def _run_strategy(
    problem: Problem, settings: Settings, deadline: Deadline, journal: Journal
) -> FinalModel:
    name = f"timeboxml.engine.{settings.strategy}"
    preload = [name, *_ALSO_PRELOADED.get(settings.strategy, [])]
    hurried = not _has_sklearn() and deadline.remaining < CROWDED_IMPORT_SECONDS
    inline = hurried or (settings.limits.cores == 1 and math.isinf(deadline.at))
    # The pool starts first, so that it and this process import scikit-learn side by side.
    with InlinePool() if inline else WorkerPool(settings.limits, preload) as pool:
        session = Session(settings, pool, journal, deadline)
        importing = Stopwatch()
        from timeboxml.learn.first_look import first_look

        start_seconds = STRATEGY_START_SHARE * importing.seconds
        seconds = max(FIRST_LOOK_SECONDS, FIRST_LOOK_SHARE * deadline.remaining)
        allowance = Allowance(seconds, deadline, session.row_seconds_within(seconds))
        look = first_look(problem, allowance)
        journal.note(importance=look.importance)
        session.deadline = deadline.earlier(min(seconds, 1.0) if settings.predict_rows else 0)
        model: FinalModel | None = None
        if not hurried and session.deadline.remaining > start_seconds:
            strategy = importlib.import_module(name)
            with threadpool_limits(1):  # The cores belong to the workers.
                model = strategy.run(problem, session)
    if model is None:
        journal.note(fallback="the strategy finished no model, so a small forest answers")
    return model or look.model
