import math

import numpy as np
import pytest
from sklearn import ensemble
from support import sample_problem

from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.voting import Bank
from timeboxml.learn.growth import Allowance
from timeboxml.learn.splits import all_rows, holdout
from timeboxml.learn.vote import Member, fit_member
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.inline import InlinePool
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import Limits
from timeboxml.search.conditions import Condition
from timeboxml.search.space import Range


@pytest.mark.parametrize("name", ["cancer", "digits"])
def test_reused_fits_equal_a_fresh_voting_classifier(samples, name):
    problem = sample_problem(samples, name, rows=200)
    problem = type(problem)(
        problem.features.astype(np.float32), problem.target, (), problem.objective
    )
    pool = InlinePool()
    pool.share(problem)
    session = Session(Settings(Limits(1, 2**33)), pool, Journal(), Deadline(math.inf))
    bank = Bank(
        problem,
        Condition("test", Range(5, 20, integer=True), Range(2, 3, integer=True)),
        session,
        Allowance(),
    )
    bank._fill()
    point = {
        "extra_trees_weight": 0.4,
        "random_forest_weight": 3.0,
        "boosting_trees": 7,
        "extra_trees_trees": 13,
        "random_forest_trees": 18,
        "boosting_depth": 3,
    }
    forest = {"max_features": "sqrt", "bootstrap": False, "random_state": 0}
    members = [
        ("gb", ensemble.GradientBoostingClassifier(n_estimators=7, max_depth=3, random_state=0)),
        ("et", ensemble.ExtraTreesClassifier(13, **forest)),
        ("rf", ensemble.RandomForestClassifier(18, **forest)),
    ]
    split = holdout(problem, 0.4)
    fresh = ensemble.VotingClassifier(members, voting="soft", weights=[1, 0.4, 3])
    fresh.fit(problem.features[split.fit], problem.target.values[split.fit])
    expected = fresh.predict_proba(problem.features[split.score])[:, -problem.target.width :]
    np.testing.assert_allclose(bank.answer(point)[1], expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["boosting", "extra_trees"])
def test_a_spent_allowance_still_gives_one_tree(samples, kind):
    problem = sample_problem(samples, "cancer")
    problem = type(problem)(
        problem.features.astype(np.float32), problem.target, (), problem.objective
    )
    assert (
        fit_member(problem, Member(kind, 800, 3), all_rows(problem), Allowance(seconds=0))[1] == 1
    )
