from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from support import inline_session, toy, toy_problem

from timeboxml.engine.evaluator import Evaluator
from timeboxml.models.estimators import own_family
from timeboxml.models.registry import FAMILIES
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Plan
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.auto_pruning import Pruning
from timeboxml.validation.splits import folds


def is_pruned(rows=3000, alike=True, family="network", drifts=False, **settings):
    """A model that is slightly worse than the blend's only member."""
    X = toy(rows, 3)[0]
    problem = toy_problem(X, X[:, 0])
    session, plan = inline_session(problem), Plan("otherwise", "", folds(problem, 3), drifts)
    session.settings = replace(session.settings, **settings)
    families = {**FAMILIES, "mine": own_family("mine", Ridge())}
    evaluator = Evaluator(problem, session, families, plan.splits, calibrates=True)
    blend, truth = AutoBlend(evaluator, plan), evaluator.truth.matrix()
    blend.add(evaluator.scored(Candidate("linear"), truth + X[:, [1]], 0))
    prediction = evaluator.first_fold(truth + 1.05 * X[:, [1 if alike else 2]])
    estimate = Pruning(evaluator, blend).estimate(Candidate(family), prediction)
    assert estimate is None or (np.isfinite(estimate) and estimate < blend.kept[0].merit)
    return estimate is not None


def test_a_model_that_repeats_the_blends_errors_ends_after_one_fold():
    assert is_pruned()


@pytest.mark.parametrize(
    "case",
    [
        {"alike": False},
        {"rows": 300},
        {"family": "mine"},
        {"drifts": True},
        {"members": (Candidate("network"),)},
    ],
    ids=str,
)
def test_it_runs_on_where_the_blend_is_no_judge_or_would_gain(case):
    assert not is_pruned(**case)
