"""A model that rests on one column is reported, and an importance that is unknown is missing."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.engine.record import MemberRecord, TrialRecord

CHEAP = {"max_trials": 1, "cv": 2, "n_jobs": 1}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(600, 6)), columns=list("abcdef"))
Y = 2 * X["a"] + 2 * X["b"] + RANDOM.normal(size=600)


def said(table, labels):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = AutoClassifier(**CHEAP).fit(table, labels)
    return [str(one.message) for one in caught], model.result_.record.warnings


def test_a_column_that_nearly_gives_the_target_away_is_named():
    (line,), stored = said(
        X.assign(refund=(Y > 0) ^ (RANDOM.random(600) < 0.02)).drop(columns="b"), Y > 0
    )
    assert line.startswith("the model rests on 'refund'") and list(stored) == [line]


def test_an_exact_leak_is_named_once_and_two_causes_never():
    (line,), _ = said(X.assign(refund=Y > 0), Y > 0)
    assert "gives the target away" in line
    assert not said(X, Y > 0)[0]


@pytest.fixture
def three_measured(monkeypatch):
    monkeypatch.setattr("timeboxml.inspection.importance.MOST_SHUFFLED_COLUMNS", 3)


def test_unmeasured_importances_are_missing_and_an_ignored_columns_is_zero(three_measured):
    model = AutoRegressor(column_types={"f": "ignore"}, **CHEAP).fit(X, Y)
    with pytest.warns(UserWarning, match="2 of 6 columns is missing"):
        found = pd.Series(model.feature_importances_, X.columns)
    assert found.isna().sum() == 2 and found["f"] == 0 and found[["a", "b"]].min() > 0.5


@pytest.mark.filterwarnings("ignore")
def test_selectors_still_choose_the_causes(three_measured):
    model = AutoRegressor(**CHEAP).fit(X, Y)
    selectors = [
        SelectFromModel(model, prefit=True),
        SelectFromModel(model, prefit=True, threshold=-np.inf, max_features=2),
        RFE(model, n_features_to_select=2, step=4),
    ]
    for selector in selectors:
        assert selector.fit(X, Y).get_support(indices=True).tolist() == [0, 1]


def test_more_time_is_not_advised_where_a_costly_model_has_the_weight():
    model = AutoRegressor(**CHEAP).fit(X, Y)
    trial = TrialRecord(1.0, "mine", {}, "ok", 0.9, 9.0, "costly; run on 1 of 2 splits")
    record = replace(model.result_.record, trials=(trial,), blend=(MemberRecord("mine", 0.8),))
    findings = replace(model.result_.findings, importances=None)
    model.result_ = replace(model.result_, record=record, findings=findings)
    with pytest.raises(InputError, match=r"'mine', with 80% of the weight.*permutation_importance"):
        _ = model.feature_importances_
