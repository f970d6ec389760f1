import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.ensemble import RandomForestRegressor

from timeboxml.models import compiled_trees
from timeboxml.models.tree_import import from_sklearn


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
    make, arguments, state = compiled_trees._stump(2)
    monkeypatch.setattr(compiled_trees, "_stump", lambda width: (make, arguments[:-1], state))
    assert not compiled_trees.is_usable.__wrapped__()
