import math

import pytest
from support import toy, toy_problem

from timeboxml.engine.library import Library
from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.validation import Validator
from timeboxml.learn.pipelines.assembly import Assembler
from timeboxml.learn.splits import folds
from timeboxml.learn.traits import Traits
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.inline import InlinePool
from timeboxml.runtime.jobs import Outcome, Status, run_job
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import Limits
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Plan


def test_unfinished_folds_give_no_score():
    problem = toy_problem(*toy())
    session = Session(Settings(Limits(1, 2**33)), InlinePool(), Journal(), Deadline(math.inf))
    plan = Plan("otherwise", "three", folds(problem, 3), drifts=False)
    library = Library(problem, session, plan)
    validator = Validator(problem, session, plan, library, Assembler(Traits.of(problem), 0, {}))
    trial = validator.evaluate(Candidate.of("linear", {"l2": 1}))
    second, _ = trial.send([run_job(job, problem) for job in next(trial)])
    with pytest.raises(StopIteration) as end:
        trial.send([run_job(second, problem), Outcome(Status.TIMEOUT)])
    assert (end.value.value.status, end.value.value.score, library.members) == (
        Status.TIMEOUT,
        None,
        [],
    )
