import math

import numpy as np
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


def library_and_validator(splits=3, drifts=False):
    problem = toy_problem(*toy())
    session = Session(Settings(Limits(1, 2**33)), InlinePool(), Journal(), Deadline(math.inf))
    plan = Plan("otherwise", "three", folds(problem, 3)[:splits], drifts)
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


def refits_within(seconds, weights, drifts, monkeypatch):
    """Each member takes about 2 s to refit and to save, or 0.25 s to save as it is."""
    _, library, _ = library_and_validator(splits=1, drifts=drifts)
    for place in range(len(weights)):
        candidate = Candidate.of("extra_trees", {"view": str(place)})
        library.add(
            Validated(candidate, -place, library.truth.matrix(), None, (b"",), 1, 1, 0, 0.1)
        )
    monkeypatch.setattr(library, "_weights", lambda members: np.array(weights))
    return {pick.weight: pick.refit for pick in library.choose(seconds)}


def test_light_members_go_before_the_heaviest_loses_its_refit(monkeypatch):
    picks = refits_within(2.4, [0.5, 0.3, 0.11, 0.09], False, monkeypatch)
    assert picks == {0.5: True, 0.3: False}


def test_against_drift_breadth_comes_before_refits(monkeypatch):
    picks = refits_within(2.4, [0.4, 0.3, 0.2, 0.1], True, monkeypatch)
    assert picks == {0.4: False, 0.3: False, 0.2: False, 0.1: False}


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
