"""With related tables, a row is not fitted if its label's window overlaps the validation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from timeboxml.errors import InputError
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.validation.given_splits import given_splits
from timeboxml.validation.splits import all_rows, bounded_holdout, rolling_origins, subsampled

DAYS, PER_DAY = 200, 5


def problem_of(horizon, **options):
    days = np.repeat(np.arange(DAYS), PER_DAY)
    X = pd.DataFrame({"t": days, "customer": np.tile(list("abcde"), DAYS)})
    request = Request("regression", time_order="t", horizon=horizon, has_cutoffs=True, **options)
    return prepare(X, np.arange(len(X)) % 7 / 3, request).problem


def gap(problem, split):
    return problem.times[split.score].min() - problem.times[split.fit].max()


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(1, 15))
def test_every_kind_of_split_ends_one_label_window_before_its_validation(horizon):
    problem = problem_of(horizon)
    assert (problem.timeline.series, problem.timeline.horizon) == ((), None)
    origins = rolling_origins(problem, 2, 0.2)
    own = given_splits(replace(problem, cv=((np.arange(500), np.arange(500, 1000)),)))
    window, order = bounded_holdout(problem, 100)
    problem = replace(problem, sample_order=order)
    splits = [*origins, *own, subsampled(problem, window, 300)]
    assert [gap(problem, split) for split in splits] == [horizon] * 4
    assert len(subsampled(problem, all_rows(problem), len(order)).fit) == problem.rows


def test_a_given_split_without_a_complete_label_is_refused():
    problem = problem_of(30, cv=[(np.arange(100), np.arange(100, 1000))])
    with pytest.raises(InputError, match="known only after validation begins"):
        given_splits(problem)
