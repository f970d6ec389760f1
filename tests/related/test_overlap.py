"""Without a horizon, the overlap of the targets' windows is found from the targets."""

import numpy as np
import pandas as pd
import pytest
from shop_tables import database

from timeboxml import AutoRegressor
from timeboxml.preparation.labelled import labelled_rows
from timeboxml.preparation.request import Request
from timeboxml.related.overlap import estimated_window

LOANS, WEEKS = 40, 40
TABLES = {"loans": pd.DataFrame({"loan_id": range(LOANS), "rate": np.linspace(1, 9, LOANS)})}


def weekly_sums(window_weeks, drift=0.0):
    """Return each loan at weekly cut-offs, and the count of its payments in the next weeks."""
    random = np.random.default_rng(0)
    walks = drift * random.normal(size=(WEEKS + window_weeks, LOANS)).cumsum(axis=0)
    paid = random.poisson(random.gamma(2, 0.2, LOANS) * np.exp(walks))
    cutoffs = pd.DataFrame({"cutoff": pd.date_range("2024-01-01", periods=WEEKS, freq="7D")})
    sums = [paid[week : week + window_weeks].sum(axis=0) for week in range(WEEKS)]
    return cutoffs.merge(TABLES["loans"][["loan_id"]], how="cross"), np.concatenate(sums)


def window_of(X, y, task="regression"):
    target, rows, _ = labelled_rows(X, y, Request(task), None)
    return estimated_window(database("cutoff", main=X, **TABLES), target, rows)


@pytest.mark.parametrize("weeks", [2, 4, 13])
def test_the_window_of_overlapping_targets_is_found(weeks):
    X, y = weekly_sums(weeks)
    assert window_of(X, y) == pytest.approx(7 * weeks, rel=0.25)
    assert window_of(X, y > np.median(y), "classification") == pytest.approx(7 * weeks, rel=0.5)


@pytest.mark.parametrize("drift", [0, 0.1])
def test_customers_that_differ_or_drift_are_no_overlap(drift):
    assert window_of(*weekly_sums(1, drift)) is None


def test_a_fit_without_a_horizon_scores_as_one_that_is_given_the_estimate():
    X, y = weekly_sums(13)
    window = window_of(X, y)
    links = ["main.loan_id -> loans.loan_id"]
    options = {"max_trials": 1, "n_jobs": 1, "time_order": "cutoff", "relations": links}
    with pytest.warns(UserWarning, match=f"seems to cover the {window:g} days"):
        untold = AutoRegressor(**options).fit(X, y, tables=TABLES)
    told = AutoRegressor(**options, horizon=window).fit(X, y, tables=TABLES)
    assert untold.validation_score_ == told.validation_score_
