"""Running a strategy: a problem and a deadline go in, and a fitted model comes out."""

from __future__ import annotations

import importlib
import math
import os
import sys
from dataclasses import replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.budget import BudgetPlan
from timeboxml.engine.answer import Answer
from timeboxml.engine.first_answer import first_answer
from timeboxml.engine.record import CONSTANT_TARGET
from timeboxml.engine.recorder import Recorder
from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.trials import MemoryStore, TrialStore
from timeboxml.ensemble.duplicates import MOST_LOOKUP_VALUES, DuplicateLookup, row_keys
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.errors import InputError
from timeboxml.models.allowance import Allowance
from timeboxml.models.predictors import Prior
from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.cluster import ClusterExecutor
from timeboxml.runtime.executor import Executor
from timeboxml.runtime.inline import InlineExecutor
from timeboxml.runtime.limits import MEMORY_CEILING
from timeboxml.runtime.pool import WorkerPool
from timeboxml.runtime.process_state import quiet_libraries, single_threaded
from timeboxml.runtime.system.contract import resident_bytes
from timeboxml.runtime.worker_source import WorkerSource
from timeboxml.strategies.preload import (
    PARENT_COPIES,
    WORKER_COPIES,
    module_of,
    most_workers,
    workers_for,
)
from timeboxml.validation.problem import Problem

#: With less time left, not even the first answer is safe.
FIRST_ANSWER_SECONDS = 0.5
#: Importing scikit-learn takes about this long, and cannot be interrupted.
IMPORT_SECONDS = 2.2
#: The same on a busy machine, beside the workers' import. With less time, no worker starts.
CROWDED_IMPORT_SECONDS = 3.3
#: Starting a strategy cannot be interrupted either, and takes up to this share of that import.
STRATEGY_START_SHARE = 0.5
#: The fallback model takes this share of the time, or these seconds if that is more.
FALLBACK_SHARE, FALLBACK_SECONDS = 0.005, 0.1
#: The duplicate-row lookup must remove this share of the loss, to be worth a table of every row.
LEAST_LOOKUP_GAIN = 0.01
#: Where it would remove this share but rows may not be kept, the user is told of it.
NOTABLE_LOOKUP_GAIN = 0.1
#: The share of the memory for the predictions of trials that are not in the blend.
STORE_MEMORY_SHARE = 1 / 64
#: The most data, and the least spare memory, with which fits may run in the calling process.
INLINE_BYTES, INLINE_SPARE_BYTES = 2**20, 2**31


def fit(
    problem: Problem,
    settings: Settings,
    deadline: Deadline,
    recorder: Recorder,
    store: TrialStore | None = None,
    executor: Executor | WorkerSource | None = None,
) -> Answer:
    """Return a model, early enough to predict `settings.predict_rows` rows by the deadline.

    A source of workers, if one was started ahead, must be that of the strategy.
    """
    if problem.rows < settings.fewest_rows:
        raise InputError(
            f"a model of {problem.rows} sample(s) would reveal their targets; "
            f"give {settings.fewest_rows} rows or more, or {settings.spell('keep_rows', True)}"
        )
    store = store or MemoryStore(STORE_MEMORY_SHARE * settings.limits.memory_bytes)
    problem = replace(problem, seed=store.settled("seed", problem.seed))
    recorder.set(strategy=settings.strategy, metric=problem.metric.name, answer="prior")
    if settings.max_trials:
        recorder.set(max_trials=settings.max_trials)
    hard_deadline, deadline = deadline, BudgetPlan.with_stall_margin(deadline)
    problem = _sampled_to_memory(problem, settings, recorder)
    settings = _within_memory(settings, problem)
    needed = FALLBACK_SECONDS if _has_sklearn() else FIRST_ANSWER_SECONDS
    if problem.target.is_constant:
        recorder.set(prior_reason=CONSTANT_TARGET)
    elif deadline.remaining < needed:
        recorder.set(prior_reason="the budget is too short for any fit")
    elif not _has_sklearn() and deadline.remaining < IMPORT_SECONDS:
        recorder.set(
            answer="model", fallback="time was short, so the model is only a ridge regression"
        )
        return first_answer(problem, settings.fewest_rows)
    else:
        with recorder.phase("prepare"), quiet_libraries:
            # Hashed before the search, which then plans with the time that is left.
            keys = row_keys(problem.table) if _wants_lookup(problem, settings) else None
            answer = _run_strategy(
                problem, settings, deadline, hard_deadline, recorder, store, executor
            )
            answer = answer if keys is None else _with_lookup(answer, problem, keys)
        recorder.set(answer="model")
        return answer
    return Answer.unvalidated(FittedModel.of(Prior.fit(problem.target, problem.weights)), problem)


def _with_lookup(answer: Answer, problem: Problem, keys: Array) -> Answer:
    """Add the duplicate-row lookup if it pays. It reveals rows, so it needs `keep_rows`."""
    if not (validation := answer.validation):
        return answer
    session, rows = validation.evaluator.session, validation.evaluator.rows
    lookup, gain = DuplicateLookup.fit(problem, keys, rows, validation.prediction)
    if session.settings.keep_rows and gain > LEAST_LOOKUP_GAIN:
        return replace(answer, model=replace(answer.model, recall=lookup))
    if gain > NOTABLE_LOOKUP_GAIN:
        session.warn(
            f"many rows repeat; if new rows repeat them too, remembering rows would give "
            f"{gain:.0%} less loss; if the model may reveal its training rows, "
            f"give {session.settings.spell('keep_rows', True)}"
        )
    return answer


def _wants_lookup(problem: Problem, settings: Settings) -> bool:
    small = not problem.is_sparse and problem.rows * problem.target.width <= MOST_LOOKUP_VALUES
    # A single row's own label could run against a monotone constraint.
    return problem.duplicates and small and not (settings.limits_blend or problem.monotone)


def _runs_inline(problem: Problem, settings: Settings, deadline: Deadline) -> bool:
    """Return whether trials may run in this process.

    They cannot be killed there, so there must be no deadline and ample memory.
    """
    spare = settings.limits.memory_bytes - resident_bytes(os.getpid())
    roomy = problem.nbytes < INLINE_BYTES and spare > INLINE_SPARE_BYTES
    third_party = settings.extra_models or settings.components or settings.grammar
    return settings.limits.cores == 1 and math.isinf(deadline.at) and roomy and not third_party


def _has_sklearn() -> bool:
    return "sklearn.ensemble" in sys.modules


def _sampled_to_memory(problem: Problem, settings: Settings, recorder: Recorder) -> Problem:
    """Return the problem, cut to a sample or to its latest rows if no worker could hold it."""
    size, room = problem.nbytes, MEMORY_CEILING * settings.limits.memory_bytes
    if (PARENT_COPIES + WORKER_COPIES) * size <= room:
        return problem
    # The caller's own copy stays.
    share = max(room - size, room / 10) / ((PARENT_COPIES + WORKER_COPIES) * size)
    count = max(2, int(share * problem.rows))
    order = (
        np.arange(problem.rows)
        if problem.chronological
        else np.random.default_rng(problem.seed).permutation(problem.rows)
    )
    message = (
        f"the memory holds only {count:,} of the {problem.rows:,} rows, so only those are used"
    )
    recorder.set(warnings=[f"{message}; allow more memory to use them all"])
    return problem.take(np.sort(order[-count:]))


def _within_memory(settings: Settings, problem: Problem) -> Settings:
    """Return the settings with no more workers than the memory holds."""
    cores = most_workers(settings.limits, problem.nbytes)
    return replace(settings, limits=replace(settings.limits, cores=cores))


def _run_strategy(
    problem: Problem,
    settings: Settings,
    deadline: Deadline,
    hard_deadline: Deadline,
    recorder: Recorder,
    store: TrialStore,
    executor: Executor | WorkerSource | None,
) -> Answer:
    name = module_of(settings.strategy)
    hurried = not _has_sklearn() and deadline.remaining < CROWDED_IMPORT_SECONDS
    if settings.cluster is not None:
        executor = ClusterExecutor(settings.cluster, name)
    elif executor is None and (hurried or _runs_inline(problem, settings, deadline)):
        executor = InlineExecutor()
    elif not isinstance(executor, Executor):
        # The workers start first, so that they and this process import scikit-learn side by side.
        source = executor or workers_for(settings.strategy, settings.limits)
        executor = WorkerPool(settings.limits, source)
    with executor:
        session = Session(settings, executor, store, recorder, deadline, hard_deadline)
        importing = Stopwatch()
        from timeboxml.engine.fallback import fit_fallback

        start_seconds = STRATEGY_START_SHARE * importing.seconds
        seconds = max(FALLBACK_SECONDS, FALLBACK_SHARE * deadline.remaining)
        allowance = Allowance(seconds, deadline, session.row_seconds_within(seconds))
        fallback, importance = fit_fallback(problem, allowance, settings.fewest_rows)
        recorder.set(importance=importance)
        if settings.on_answer:
            settings.on_answer(Answer.unvalidated(fallback, problem))
        session.deadline = deadline.earlier(min(seconds, 1.0) if settings.predict_rows else 0)
        answer: Answer | None = None
        if not hurried and session.deadline.remaining > start_seconds:
            strategy = importlib.import_module(name)
            with single_threaded():  # The cores belong to the workers.
                answer = strategy.run(problem, session)
            recorder.note(worker_seconds=round(executor.busy_seconds, 3))
    if answer is None:
        recorder.set(fallback="the search finished no model, so a small forest is used")
    return answer or Answer.unvalidated(fallback, problem)
