"""The duplicate-row lookup."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import toy

from timeboxml import Entry
from timeboxml.ensemble.duplicates import DuplicateLookup, row_keys


@given(st.integers(0, 2**52), st.integers(1, 3))
def test_rows_that_differ_by_one_have_different_keys(start, columns):
    rows = start + np.indices([9] * columns).reshape(columns, -1).T.astype(float)
    assert len(set(row_keys(rows))) == len(rows)


def test_a_lookup_that_was_saved_with_rounded_keys_still_rounds():
    rows, near = np.array([[1.7e9]]), np.array([[1.7e9 + 1]])
    saved = DuplicateLookup(row_keys(rows, exact=False), np.array([[1.0, 1.0]]), 1.0)
    exact = replace(saved, keys=row_keys(rows), exact=True)
    assert [one.informed(near, np.zeros((1, 1))).item() for one in (saved, exact)] == [0.5, 0]


def test_the_entry_looks_up_repeated_rows_before_it_moves_its_threshold(one_fold):
    X = toy(150)[0]
    y = (np.random.default_rng(3).random(150) < 0.2).astype(int)
    info = {"task": "binary.classification", "metric": "bac_metric", "max_trials": 1, "cores": 1}
    entry = Entry(info).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert ((entry.predict(X) > 0.5) == y).all()
    model = entry._fitted.model
    assert model.recall and model.last
