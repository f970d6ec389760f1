from dataclasses import replace

import numpy as np
import pytest
from support import toy, toy_problem

from timeboxml.validation.splits import (
    all_rows,
    bounded_holdout,
    disorder_warning,
    folds,
    holdout,
    rolling_origins,
    subsampled,
)

X = toy(100)[0]


def test_holdout_is_stratified_or_chronological():
    y = (np.arange(100) % 10 == 0).astype(int)
    split = holdout(toy_problem(X, y), 0.4)
    assert (len(split.score), y[split.score].sum()) == (40, 4)
    assert holdout(toy_problem(X, y, chronological=True), 0.4).score.tolist() == list(
        range(60, 100)
    )


@pytest.mark.parametrize(
    ("rare_rows", "classes"), [([3], 3), ([97], 3), ([5, 55], 2), ([85, 95], 2)]
)
def test_time_order_holds_when_a_class_is_missing_on_one_side(rare_rows, classes):
    y = np.arange(100) % (classes - 1)
    y[rare_rows] = classes - 1
    problem = toy_problem(X, y, chronological=True)
    split = holdout(problem, 0.25)
    assert split.fit.max() < split.score.min() and disorder_warning(problem, split) is None
    assert len(set(y[split.fit])) > 1 < len(set(y[split.score]))


def test_time_order_is_given_up_only_with_a_warning():
    problem = toy_problem(X, (np.arange(100) >= 90).astype(int), chronological=True)
    assert "random rows" in disorder_warning(problem, holdout(problem, 0.4))


@pytest.mark.parametrize(
    "groups", [np.arange(100) // 7, np.arange(100) % 8], ids=["in turn", "side by side"]
)
def test_the_latest_rows_keep_groups_apart(groups):
    split = holdout(toy_problem(X, X[:, 0], chronological=True, groups=groups), 0.25)
    assert split.fit.max() < split.score.min()
    assert not set(groups[split.fit]) & set(groups[split.score])


def test_folds_cover_every_row_once_and_keep_groups_together():
    groups = np.arange(120) // 7
    splits = folds(toy_problem(*toy(), groups=groups), 5)
    assert sorted(np.concatenate([s.score for s in splits])) == list(range(120))
    assert not any(set(groups[s.fit]) & set(groups[s.score]) for s in splits)


def test_regression_folds_differ_by_seed_and_repeat_and_each_spans_the_target():
    y = np.arange(100.0)
    firsts = [
        folds(toy_problem(X, y, seed=seed), 5, repeat)[0].score
        for seed in (0, 1)
        for repeat in (0, 1)
    ]
    assert len({tuple(rows) for rows in firsts}) == 4
    assert all((rows // 5).tolist() == list(range(20)) for rows in firsts)


@pytest.mark.parametrize(
    "options", [{}, {"chronological": True}, {"groups": np.arange(100) // 4}], ids=str
)
def test_samples_are_nested_and_apart_from_the_holdout(options):
    problem = toy_problem(X, X[:, 0], **options)
    split, sample_order = bounded_holdout(problem, 12)
    problem = replace(problem, sample_order=sample_order)
    low, high = (subsampled(problem, split, rows) for rows in (10, 40))
    assert (len(split.score), len(low.fit), len(high.fit)) == (12, 10, 40)
    assert set(low.fit) < set(high.fit) < set(high.population)
    keys = options.get("groups", np.arange(100))
    assert not set(keys[high.population]) & set(keys[split.score])
    assert set(subsampled(problem, all_rows(problem), 10).fit) >= {*low.fit, *split.score}
    assert (low.fit.tolist() == list(range(78, 88))) == problem.chronological


def test_each_origin_scores_the_rows_that_follow_those_that_it_fits():
    splits = rolling_origins(toy_problem(X, X[:, 0], chronological=True), 3, 0.1)
    assert [(len(s.fit), s.score.tolist()) for s in splits] == [
        (n, list(range(n, n + 10))) for n in (90, 80, 70)
    ]
