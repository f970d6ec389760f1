from dataclasses import replace

import numpy as np
import pytest
from sklearn import ensemble
from support import inline_session, sample_problem

from timeboxml.engine.evaluator import Evaluator
from timeboxml.models.space import Range
from timeboxml.search.conditions import Condition
from timeboxml.strategies.voting import FAMILIES, Vote
from timeboxml.validation.splits import holdout


@pytest.mark.parametrize("name", ["cancer", "digits"])
def test_reused_fits_equal_a_fresh_voting_classifier(samples, name):
    problem = sample_problem(samples, name, rows=200)
    problem = replace(problem, features=problem.features.astype(np.float32))
    session, split = inline_session(problem), holdout(problem, 0.4)
    condition = Condition("test", Range(5, 20, integer=True), Range(2, 3, integer=True))
    vote = Vote(Evaluator(problem, session, FAMILIES, [split], calibrates=False), condition)
    vote.fit_members()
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
    fresh = ensemble.VotingClassifier(members, voting="soft", weights=[1, 0.4, 3])
    fresh.fit(problem.features[split.fit], problem.target.values[split.fit])
    expected = fresh.predict_proba(problem.features[split.score])[:, -problem.target.width :]
    ours = vote.members_at(point)
    blended = np.average(
        [m.trial.prediction for m in ours], axis=0, weights=[m.weight for m in ours]
    )
    np.testing.assert_allclose(blended, expected, atol=1e-6)
