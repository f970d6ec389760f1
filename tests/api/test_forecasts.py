"""Tables with a column of times: series, trend, seasons, and what is promised of the future."""

import json
import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.cli.main import main
from timeboxml.inspection.score import ExpectedScore
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.report.plots import time_figures
from timeboxml.search.rules import plan_for


def sales(step="W", count=150, growth=0.3):
    """Three stores, listed one after another, and which rows are the past."""
    dates = pd.date_range("2020-01-01", periods=count, freq=step)
    X = pd.DataFrame({"store": np.repeat([7, 3, 20], count), "date": np.tile(dates, 3)})
    years = ((X["date"] - dates[0]).dt.days / 365.25).to_numpy()
    y = 50 * X["store"].to_numpy() * np.exp(growth * years) * (1 + 0.2 * np.sin(2 * np.pi * years))
    y *= np.random.default_rng(0).normal(1, 0.01, len(y))
    return X, y, years < 0.8 * years.max()


def fitted(X, y, **options):
    return AutoRegressor(**{"max_trials": 5, "n_jobs": 1, "time_order": "date", **options}).fit(
        X, y
    )


@pytest.fixture(scope="module")
def model():
    X, y, past = sales()
    return fitted(X[past], y[past])


@pytest.mark.parametrize(("step", "count", "growth"), [("W", 150, 0.3), ("MS", 60, -0.15)])
def test_a_forecast_follows_trend_and_season(step, count, growth):
    X, y, past = sales(step, count, growth)
    prediction = fitted(X[past], y[past]).predict(X[~past])
    assert np.abs(prediction / y[~past] - 1).mean() < 0.04


def test_a_negative_trend_is_followed_along_a_numeric_time():
    X = pd.DataFrame({"date": 1.7e9 + 60.0 * np.arange(240)})
    y = 20 - np.arange(240) + np.random.default_rng(0).normal(size=240)
    assert np.abs(fitted(X[:200], y[:200]).predict(X[200:]) - y[200:]).mean() < 4


def test_a_saved_model_predicts_a_row_alone_and_any_store_or_date(model, tmp_path):
    X, y, past = sales()
    model.save(tmp_path / "model")
    loaded = AutoRegressor.load(tmp_path / "model", allow_pickle=False)
    new = X[~past]
    np.testing.assert_allclose(loaded.predict(new[5:6]), model.predict(new)[5:6], rtol=1e-6)
    odd = pd.DataFrame({"store": [99, 7, 7], "date": ["2022-06-05", None, "2200-01-01"]})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ends = loaded.predict_interval(odd)
        assert np.isfinite(ends).all() and (loaded.predict(odd) < 10 * y.max()).all()


def test_the_seasonal_naive_forecast_is_the_value_52_weeks_earlier(model):
    _, y, past = sales()
    naive = next(t for t in model.result_.record.trials if t.family == "seasonal_naive")
    rows = np.flatnonzero(past)[~np.isnan(model.oof_predictions_)]
    expected = 1 - np.mean((y[rows] - y[rows - 52]) ** 2) / y[rows].var()
    assert naive.score == pytest.approx(expected)


def test_intervals_widen_with_the_distance_ahead(model):
    intervals = model.result_.findings.intervals
    new = pd.DataFrame({"store": 7, "date": pd.to_datetime(["2022-05-01", "2023-05-01"])})
    near, far = np.diff(intervals.around(model._features(new), np.full((2, 1), 700.0), 0.8))[:, 0]
    assert far > 1.3 * near


def test_the_spread_between_origins_stays_in_the_range_however_many_rows_come(model):
    assert model.result_.findings.score.drift > 0
    low, high = ExpectedScore(0.5, 0.0, 100, 1.0, drift=0.1, power=1).interval(10**9)
    # The error of 0.5 may grow or shrink by one factor, from a drift of a fifth and the unseen one.
    assert (1 - low) / 0.5 == pytest.approx(0.5 / (1 - high)) == pytest.approx(1.4986, 1e-4)
    assert ExpectedScore(0.4, 0.2, 20, 1.0, drift=0.3, floor=0.0).interval()[0] == 0


def test_series_are_inferred_and_become_categories():
    X, y, _ = sales()
    X["price"], X["week"] = np.arange(len(X)) * 0.37 % 5, np.arange(len(X)) % 149
    found = prepare(X, y, Request("regression"))
    assert found.series == ("store",) and found.inputs.schema.used["store"].kind == "category"
    assert prepare(X, y, Request("regression", series=False)).series == ()
    both = pd.concat([X.assign(item="a"), X.assign(item="b")]).sort_values("date")
    assert set(prepare(both, np.tile(y, 2), Request("regression")).series) == {"store", "item"}
    assert prepare(X[:150], y[:150], Request("regression")).series == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": "shop"}, "no feature"),
        ({"series": "date", "time_order": "date"}, "is a category"),
        ({"series": "store", "time_order": False}, "need a column of times"),
        ({"horizon": -1}, "positive number of days"),
        ({"horizon": "soon"}, "positive number of days"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        prepare(*sales()[:2], Request("regression", **options))


@pytest.mark.parametrize("horizon", [56, timedelta(weeks=8)])
def test_a_horizon_sets_the_windows(horizon):
    problem = prepare(*sales()[:2], Request("regression", horizon=horizon)).problem
    splits = plan_for(problem, "chronological", "", 2, None).splits
    assert [len(split.score) for split in splits] == [24] * 4
    assert all(problem.times[s.fit].max() < problem.times[s.score].min() for s in splits)


def test_after_random_folds_later_rows_get_a_warning():
    X, y, past = sales()
    shuffled = fitted(X[past], y[past], time_order=False, max_trials=1)
    with pytest.warns(UserWarning, match="later by 'date' than all training rows"):
        shuffled.predict(X[~past])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        shuffled.predict(X[past])


def test_the_commands_take_series_and_show_the_future(tmp_path, capsys):
    X, y, past = sales()
    old, new, saved, page = (str(tmp_path / n) for n in ("a.csv", "b.csv", "m.tbx", "e.html"))
    X.assign(y=y)[past].to_csv(old, index=False)
    X.assign(y=y)[~past].to_csv(new, index=False)
    options = ["--series", "store", "--horizon", "90", "--max-trials", "4", "--cores", "1"]
    assert main(["fit", old, "--target", "y", "-o", saved, *options]) == 0
    assert "a series for each 'store'" in capsys.readouterr().out
    assert main(["evaluate", saved, new, "--json", "-o", page]) == 0
    curves = json.loads(capsys.readouterr().out)["over_time"]["values"]
    assert curves["time"][:2] == [7, 14] and np.mean(curves["actual"]) == pytest.approx(
        y[~past].mean()
    )
    assert "Error by distance ahead" in (tmp_path / "e.html").read_text(encoding="utf-8")


def test_a_table_with_both_series_and_text_learns_from_each(tmp_path):
    random, rows = np.random.default_rng(0), np.arange(600)
    words = np.array(["good", "poor", "late", "blue", "box", "item", "sent", "here", "now", "one"])
    picks = random.integers(len(words), size=(600, 6))
    X = pd.DataFrame({"day": pd.Timestamp("2023") + pd.to_timedelta(rows // 3, "D")})
    X = X.assign(store=rows % 3, note=[" ".join(row) for row in words[picks]])
    y = 50 + rows / 60 + 9 * (rows % 3 == 1) + 6 * (picks == 0).any(axis=1)
    model = AutoRegressor(max_trials=9, n_jobs=1).fit(X[:480], y[:480])
    assert set(model.history_["status"]) <= {"ok", "pruned"}
    assert model.score(X[480:], y[480:]) > 0.5
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(AutoRegressor.load(tmp_path / "m").predict(X), model.predict(X))


def test_the_report_plots_the_validation_windows_beside_the_seasonal_naive_forecast(model):
    record = model.result_.record
    values, errors = (record.over_time[part] for part in ("values", "errors"))
    assert max(values["time"]) <= 0 < min(errors["time"])
    np.testing.assert_allclose(values["predicted"], values["actual"], rtol=0.1)
    # The stores grow by a third a year, which last year's value misses.
    np.testing.assert_allclose(np.divide(values["actual"], values["seasonal_naive"]), 1.35, 0.05)
    figures = dict(time_figures(record.over_time, ""))
    assert "seasonal-naive" in figures["Error by distance ahead"]


@pytest.mark.parametrize(("classes", "shown"), [(2, "positive"), (3, "commonest")])
def test_classes_are_plotted_over_time_too(classes, shown, tmp_path, capsys):
    a = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=300), "a": a})
    table["y"] = np.array(["no", "yes", "wow"])[np.digitize(a, [0.2, 1][: classes - 1])]
    old, new, saved = (str(tmp_path / name) for name in ("a.csv", "b.csv", "m.tbx"))
    table[:220].to_csv(old, index=False)
    table[220:].to_csv(new, index=False)
    assert not main(["fit", old, "--target", "y", "-o", saved, "--max-trials", "1", "--cores", "1"])
    fit = AutoClassifier.load(saved).result_.record.over_time
    capsys.readouterr()
    assert not main(["evaluate", saved, new, "--json"])
    for curves in (fit, json.loads(capsys.readouterr().out)["over_time"]):
        values, errors = curves["values"], curves["errors"]
        assert shown in values["measure"] and errors["measure"] == "Brier score"
        assert np.corrcoef(values["actual"], values["predicted"])[0, 1] > 0.8
    assert len(fit["values"]["time"]) <= 110 / 5
