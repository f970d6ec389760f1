import math

import pytest
from support import toy, toy_problem

from timeboxml.engine.library import Library, Validated
from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.validation import Validator
from timeboxml.learn.splits import folds
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.inline import InlinePool
from timeboxml.runtime.jobs import Outcome, Status, run_job
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import Limits
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Plan


def library_and_validator():
    problem = toy_problem(*toy())
    session = Session(Settings(Limits(1, 2**33)), InlinePool(), Journal(), Deadline(math.inf))
    plan = Plan("otherwise", "three", folds(problem, 3), drifts=False)
    library = Library(problem, session, plan)
    validator = Validator(problem, session, plan, library)
    return problem, library, validator


def test_a_model_too_slow_to_unpickle_and_save_is_left_out_of_the_blend():
    _, library, _ = library_and_validator()
    truth = library.truth.matrix()
    for family, score, pickle_seconds in (("lightgbm", 0.9, 1.0), ("linear", 0.8, 0.0)):
        candidate, models = Candidate.of(family, {}), (b"model",) * 3
        library.add(Validated(candidate, score, truth, None, models, 1, 0.0, 0.0, pickle_seconds))
    assert {pick.member.candidate.family for pick in library.choose(60)} == {"lightgbm", "linear"}
    assert {pick.member.candidate.family for pick in library.choose(2)} == {"linear"}


def test_unfinished_folds_give_no_score():
    problem, library, validator = library_and_validator()
    trial = validator.evaluate(Candidate.of("linear", {"l2": 1}))
    second, _ = trial.send([run_job(job, problem) for job in next(trial)])
    with pytest.raises(StopIteration) as end:
        trial.send([run_job(second, problem), Outcome(Status.TIMEOUT)])
    assert (end.value.value.status, end.value.value.score, library.members) == (
        Status.TIMEOUT,
        None,
        [],
    )
