import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit
from support import QUICK, toy

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.search.rules import plan_for
from timeboxml.validation.given_splits import given_splits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
every_strategy = pytest.mark.parametrize("strategy", ["auto", "voting", "dsge"])


@every_strategy
def test_only_the_given_rows_validate_and_their_weights_count(strategy, few_trees):
    X, y = toy(200)
    y[150:175] ^= 1
    pairs = [(np.arange(100), np.arange(150, 200)), (np.arange(20, 100), np.arange(140, 180))]
    weights = np.where((np.arange(200) >= 150) & (np.arange(200) < 175), 1e-6, 1)
    model = AutoClassifier(strategy=strategy, cv=pairs, **QUICK)
    assert model.fit(X, y).validation_score_ < 0.75
    assert np.flatnonzero(np.isfinite(model.oof_predictions_[:, 0])).tolist() == [*range(140, 200)]
    assert model.fit(X, y, sample_weight=weights).validation_score_ > 0.85


def dated(rows=120):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=rows), "x": np.arange(rows) % 7})
    return X, np.sin(np.arange(rows))


def planned(X, y, **options):
    problem = prepare(X, y, Request("regression", **options)).problem
    return problem, plan_for(problem, "otherwise", "", 5, None)


def test_positions_are_of_the_given_rows_whatever_is_dropped_or_sorted():
    X, y = dated()
    y[3] = np.nan
    prepared = prepare(
        X[::-1], y[::-1], Request(time_order="day", cv=[(range(30, 120), range(30))])
    )
    [split] = given_splits(prepared.problem)
    assert split.chronological and sorted(prepared.positions[split.score]) == [*range(30)]
    assert len(split.fit) == 89


def test_a_splitter_overrules_a_detected_time_order_but_not_a_given_one():
    X, y = dated()
    assert not planned(X, y, cv=KFold(3))[0].chronological
    problem, plan = planned(X, y, cv=TimeSeriesSplit(5))
    assert problem.chronological and plan.splits[0].score[-1] == 119
    with pytest.raises(InputError, match="earlier than rows that are fitted"):
        planned(X, y, cv=KFold(3), time_order="day")


def test_a_number_gives_folds_or_origins():
    X, y = dated()
    assert [s.chronological for s in planned(X, y, cv=4)[1].splits] == [True] * 4
    plan = planned(X, y, cv=10, time_order=False)[1]
    assert len(plan.splits) == 10 and plan.folds_stand_in and not plan.has_five_folds


def test_models_of_a_few_early_rows_do_not_stand_in_for_a_refit():
    X, y = toy()
    plan = planned(X, 1.0 * y, cv=TimeSeriesSplit(5))[1]
    assert not plan.folds_stand_in and not plan.has_five_folds
    plan = planned(X, 1.0 * y, cv=GroupKFold(5), groups=np.arange(120) // 4)[1]
    assert plan.folds_stand_in and plan.has_five_folds


def test_one_split_of_many_rows_is_learned_from_a_sample_of_its_own_side():
    X, y = toy()
    problem = planned(X, 1.0 * y, cv=[(range(40, 120), range(20))])[0]
    plan = plan_for(problem, "many rows", "", 1, (30, 10))
    assert sorted(plan.sample_order) == [*range(40, 120)] and plan.sample_rows == 30
    assert given_splits(problem.take(np.arange(10, 50)))[0].score.tolist() == [*range(10)]


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "from 2 to 100"),
        ("five", "cannot split"),
        (0.2, "cannot split"),
        ([], "no splits"),
        ([([0, 1], [500])], "cannot split"),
        ([([0, 1, 2], [2, 3])], "scores rows that it fits"),
        (GroupKFold(3), "groups"),
        (LeaveOneOut(), "more than 100"),
    ],
)
def test_a_wrong_cv_is_refused(cv, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier(cv=cv, **QUICK).fit(*toy())


def test_a_checkpoint_holds_for_its_own_splits_alone(tmp_path):
    X, y = toy()
    model = AutoRegressor(cv=[(range(80), range(80, 120))], checkpoint=tmp_path, **QUICK).fit(X, y)
    with pytest.raises(InputError, match="other data"):
        model.set_params(cv=[(range(40, 120), range(40))]).fit(X, y)
