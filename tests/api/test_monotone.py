import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from support import QUICK, toy, toy_problem

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.engine.fallback import fit_fallback
from timeboxml.models.allowance import Allowance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIGNS = {"late": 1, "income": -1}


def table(rows=300):
    """The truth runs against both constraints in places, and `due` all but repeats `late`."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(1, 9, (rows, 3)), columns=["late", "income", "age"])
    X["due"] = X["late"] + random.uniform(0, 1e-3, rows)
    X["town"] = random.choice(list("abc"), rows)
    y = X["late"] / X["income"] + 2 * np.sin(2 * X["late"]) + np.cos(X["income"] * X["age"] / 5)
    return X, y + random.normal(0, 0.2, rows)


@pytest.fixture(scope="module")
def predictors():
    X, y = table()
    options = {"monotone": SIGNS, "n_jobs": 1, "cv": 2, "keep_rows": True}
    twice = pd.concat([X, X]), np.tile(y > y.median(), 2)
    classifier = AutoClassifier(max_trials=4, pos_label=True, **options).fit(*twice)
    assert {"derived", "grouped"} <= {
        key for settings in classifier.history_["settings"] for key in settings
    }
    dated = X.assign(day=pd.date_range("2024-01-01", periods=len(X)))
    forecast = AutoRegressor(max_trials=9, metric="mae", **options).fit(dated, np.exp(y / 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("timeboxml.strategies.auto._HAS_LIGHTGBM", False)
        several = AutoRegressor(max_trials=1, **options).fit(X, np.column_stack([y, y**3]))
    return [
        lambda rows: classifier.predict_proba(rows)[:, 1],
        lambda rows: forecast.predict(rows.assign(day=pd.Timestamp("2025-03-01"))),
        several.predict,
    ]


far = st.floats(0, 10) | st.floats(-1e4, 1e4) | st.floats(-1e300, 1e300) | st.just(np.nan)


@given(st.tuples(far, far, far, far), st.sampled_from("abz"), st.sampled_from(list(SIGNS)))
def test_the_prediction_keeps_its_constraints_however_far_the_row(predictors, values, town, name):
    X = table()[0]
    grid = np.sort([-1e30, -9999, -999, -99, *np.linspace(0, 10, 40), X[name][0], 999, 1e30])
    row = X.iloc[0].to_dict() if town == "a" else {**dict(zip(X, values)), "town": town}
    rows = pd.DataFrame({**row, name: grid})
    for predict in predictors:
        assert (SIGNS[name] * np.diff(predict(rows), axis=0) >= 0).all()


def test_the_constrained_columns_are_still_learned_from(predictors):
    X, y = table()
    assert all(np.mean(p(X.assign(income=1))) > np.mean(p(X.assign(income=9))) for p in predictors)
    assert np.corrcoef(predictors[2](X)[:, 0], y)[0, 1] > 0.7


def test_the_fallback_keeps_them():
    X, y = toy()
    model = fit_fallback(toy_problem(X, y, monotone=((0, -1),)), Allowance())[0]
    assert (model.predict(X + np.array([1, 0, 0, 0])) <= model.predict(X)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"town": 1}}, "read as category"),
        ({"monotone": {"lat": 1}}, "did you mean 'late'"),
        ({"monotone": {"late": 2}}, "1 or -1"),
        ({"monotone": [1, 0]}, "a dictionary"),
        ({"monotone": SIGNS, "strategy": "voting"}, "only the strategy auto"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        AutoRegressor(**options, **QUICK).fit(*table())


def test_many_classes_and_sparse_matrices_are_refused():
    X, y = toy()
    with pytest.raises(InputError, match="3 classes"):
        AutoClassifier(monotone={0: 1}, **QUICK).fit(X, y + (X[:, 2] > 1))
    with pytest.raises(InputError, match="dense table"):
        AutoClassifier(monotone={0: 1}, **QUICK).fit(csr_matrix(X * (X > 1)), y)
