from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from support import toy_problem

from timeboxml.engine.shortlist import Finalist, Shortlist
from timeboxml.learn.problem import ChallengeObjective
from timeboxml.learn.splits import Split


def votes(y, predictions, metric="auc_metric", seconds=100):
    problem = toy_problem(np.zeros((len(y), 1)), y)
    problem = replace(problem, objective=ChallengeObjective(metric))
    split = Split.from_mask("all", np.ones(len(y), bool))
    shortlist = Shortlist(problem, SimpleNamespace(cores=1), vote=True)
    for name, prediction in predictions.items():
        column = prediction[:, None]
        scores = (problem.score(split.score, column),)
        shortlist.add(Finalist(f"classifier:{name}", scores, (column,), 1, 0), [split])
    return [one.phenotype.partition(":")[2] for one in shortlist.choose([split], seconds)]


def test_few_rows_are_answered_by_the_least_errors_and_the_first_extra_trees():
    y = np.arange(100) % 2
    errors = {"extra_trees a:1": 0.4, "svc": 0.3, "svc a:1": 0.1, "extra_trees a:2": 0.2}
    predictions = {name: np.abs(y - error) for name, error in errors.items()}
    expected = ["svc a:1", "extra_trees a:2", "extra_trees a:1", "extra_trees a:1"]
    assert votes(y, predictions) == expected
    assert votes(y, predictions, seconds=2.5) == expected[:2]


def test_fitness_decides_where_squared_error_would_ignore_a_rare_class():
    y = (np.arange(1000) % 20 == 0).astype(int)
    predictions = {"extra_trees": y * 0.2, "svc": 0.45 + y * 0.1}
    assert votes(y, predictions, "bac_metric") == ["svc"]
