"""What the columns by group find, and what they must not keep."""

import numpy as np
import pytest
from support import toy_problem

from timeboxml.preprocessing.group_statistics import with_group_statistics
from timeboxml.preprocessing.groupings import Bins, common_groups
from timeboxml.preprocessing.steps import Fold
from timeboxml.preprocessing.subset_means import with_subset_means
from timeboxml.validation.splits import holdout

ROWS = 3000


def best_correlation(step, X, y, categorical, held_out=True):
    """Of any new column with the target."""
    problem = toy_problem(X.astype(np.float32), y, categorical=categorical)
    fold = step(Fold(problem, holdout(problem, 0.3)), 4)
    rows = fold.split.score if held_out else fold.split.fit
    made = fold.steps[-1].transform(problem.features[rows]) if held_out else fold.features
    return max(abs(np.corrcoef(column, y[rows])[0, 1]) for column in made[:, X.shape[1] :].T)


def test_a_price_is_set_against_those_of_its_own_town():
    random = np.random.default_rng(0)
    town, dearness = random.integers(60, size=ROWS), random.normal(size=ROWS)
    price = random.uniform(50, 900, 60)[town] * (1 + 0.1 * dearness)
    X = np.column_stack([town, price, random.normal(size=ROWS)])
    assert abs(np.corrcoef(price, dearness)[0, 1]) < 0.3
    assert best_correlation(with_group_statistics, X, dearness, (0,)) > 0.7


def test_three_columns_name_a_customer_whom_none_of_them_tells():
    random = np.random.default_rng(0)
    X = random.integers(5, size=(ROWS, 7))
    y = random.normal(size=(5, 5, 5))[X[:, 1], X[:, 3], X[:, 4]]
    assert best_correlation(with_subset_means, X, y, (0, 1, 2, 3)) > 0.95


def test_a_training_rows_own_label_is_not_in_its_subset_means():
    random = np.random.default_rng(0)
    X, y = random.integers(15, size=(ROWS, 2)), random.normal(size=ROWS)
    assert best_correlation(with_subset_means, X, y, (0, 1), held_out=False) < 0.1


def test_groups_of_fewer_than_five_rows_are_not_kept():
    keys, group = common_groups(np.array([7] * 5 + [3] * 4 + [9] * 6))
    assert keys.tolist() == [7, 9] and group.tolist() == [0] * 5 + [2] * 4 + [1] * 6


@pytest.mark.parametrize("new", [0.5, 7, np.nan])
def test_a_new_or_missing_level_shares_no_bin_with_a_known_one(new):
    known = np.array([[0.0], [1.0], [2.0]])
    bins = Bins.of_levels(known, 0)
    assert len({*bins.index(known), *bins.index(np.array([[new]]))}) == 4
