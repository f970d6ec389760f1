from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from support import toy_problem

from timeboxml.engine.shortlist import Finalist, Shortlist
from timeboxml.learn.problem import ChallengeObjective
from timeboxml.learn.splits import Split


def votes(y, predictions, metric="auc_metric", seconds=100, defaults=()):
    problem = toy_problem(np.zeros((len(y), 1)), y)
    problem = replace(problem, objective=ChallengeObjective(metric))
    split = Split.from_mask("all", np.ones(len(y), bool))
    shortlist = Shortlist(problem, SimpleNamespace(cores=1), True, defaults)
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


def test_the_fittest_defaults_vote_even_when_evolution_has_outscored_them():
    y = np.arange(100) % 2
    wrong_rows = {"svc a:0": 9, "svc a:1": 6, "svc a:2": 7, "svc a:3": 8, "svc evolved:1": 2}
    predictions = {name: y ^ (np.arange(100) < rows) for name, rows in wrong_rows.items()}
    defaults = [f"classifier:svc a:{number}" for number in range(4)]
    expected = ["svc evolved:1", "svc a:1", "svc a:2", "svc a:3"]
    assert votes(y, predictions, defaults=defaults) == expected


def test_a_default_that_is_behind_by_more_than_luck_has_no_vote():
    y = np.arange(100) % 2
    predictions = {"svc a:0": y ^ (np.arange(100) < 20), "svc evolved:1": y}
    assert votes(y, predictions, defaults=["classifier:svc a:0"]) == ["svc evolved:1"]


def test_fitness_decides_where_squared_error_would_ignore_a_rare_class():
    y = (np.arange(1000) % 20 == 0).astype(int)
    predictions = {"extra_trees": y * 0.2, "svc": 0.45 + y * 0.1}
    assert votes(y, predictions, "bac_metric") == ["svc"]
