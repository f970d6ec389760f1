from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.ensemble import RandomForestRegressor
from support import toy, toy_problem

from timeboxml.engine.fold_job import FoldRequest, fit_fold
from timeboxml.models import compiled_trees, hist_boosting
from timeboxml.models.tree_import import from_hist_boosting, from_sklearn
from timeboxml.search.proposer import Candidate
from timeboxml.validation.splits import folds


def test_the_installed_release_has_the_fast_path():
    assert compiled_trees.is_usable()


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_trees_predict_as_their_forest_with_or_without_the_fast_path(monkeypatch, fast, form):
    monkeypatch.setattr(compiled_trees, "is_usable", lambda: fast)
    monkeypatch.setattr("timeboxml.models.trees.MOST_DENSE_COLUMNS", 0)
    X = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32).round(1)
    forest = RandomForestRegressor(4, random_state=0).fit(X[:100], X[:100, 0] * X[:100, 1])
    trees = from_sklearn(forest.estimators_, lambda values: values[:, :, 0] / 4, np.zeros(1))
    assert trees.predict(form(X))[:, 0] == pytest.approx(forest.predict(X), abs=1e-5)


def test_a_changed_private_interface_turns_the_fast_path_off(monkeypatch):
    make, arguments, state = compiled_trees.stump(2)
    monkeypatch.setattr(compiled_trees, "stump", lambda width: (make, arguments[:-1], state))
    assert not compiled_trees.is_usable.__wrapped__()


def boosted(X, y):
    problem = toy_problem(X.astype(np.float32), y)
    settings = {"rate": 0.3, "leaves": 4, "leaf_rows": 3, "columns": 1.0, "l2": 1, "rounds": 9}
    request = FoldRequest(
        hist_boosting.HIST_BOOSTING, Candidate.of("hist_boosting", settings), folds(problem, 3)[0]
    )
    return fit_fold(problem, request).prediction


def with_other_base(booster):
    trees = from_hist_boosting(booster)
    return replace(trees, base=trees.base + np.arange(len(trees.base)) + 1)


@pytest.mark.parametrize("changed", [lambda booster: booster._renamed, with_other_base])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosting_predicts_alike_if_its_private_attributes_change(monkeypatch, changed, classes):
    X, _ = toy(150)
    y = np.digitize(X[:, 0], [0, 0.7][: classes - 1]) if classes else X[:, 0]
    with monkeypatch.context() as patch:  # The installed release must have the fast path.
        patch.setattr(hist_boosting, "_as_estimator", once(hist_boosting._as_estimator))
        expected = boosted(X, y)
    monkeypatch.setattr(hist_boosting, "from_hist_boosting", changed)
    np.testing.assert_allclose(boosted(X, y), expected, atol=1e-5)


def once(function):
    remaining = [function]
    return lambda *arguments: remaining.pop()(*arguments)


def test_boosting_takes_a_column_that_is_missing_in_every_fitted_row():
    X, y = toy(150)
    expected = boosted(X, y)
    X = np.column_stack([X, np.full(len(X), np.nan)])
    scored = folds(toy_problem(X, y), 3)[0].score
    X[scored, -1] = y[scored]
    np.testing.assert_allclose(boosted(X, y), expected, atol=1e-6)
