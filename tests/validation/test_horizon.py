"""The one window of successive halving, where the user names a horizon."""

from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.validation.splits import all_rows, bounded_holdout, subsampled

DAYS, PER_DAY, SCORED = 200, 5, 100


@settings(max_examples=15, deadline=None)
@given(st.integers(1, 150), st.integers(10, 2000))
def test_the_window_spans_the_horizon_and_no_sample_reaches_into_it(horizon, rows):
    X = pd.DataFrame({"t": np.repeat(np.arange(DAYS), PER_DAY)})
    request = Request("regression", time_order="t", horizon=horizon)
    problem = prepare(X, np.arange(len(X)) % 7 / 3, request).problem
    split, order = bounded_holdout(problem, SCORED)
    problem = replace(problem, sample_order=order)
    scored, sample = problem.times[split.score], subsampled(problem, split, rows)
    assert scored.min() == DAYS - np.clip(horizon, 5, DAYS / 2) and scored.max() == DAYS - 1
    assert len(scored) <= 1.5 * SCORED
    assert problem.times[sample.population].max() == scored.min() - 1
    assert sample.fit.tolist() == list(range(split.score[0]))[-rows:]
    refit = subsampled(problem, all_rows(problem), rows).fit
    assert len(refit) == min(rows + len(scored), len(X)) and refit[-1] == len(X) - 1
