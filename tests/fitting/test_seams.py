"""Options that a later step of a model's life once forgot."""

import pickle
import runpy

import numpy as np
import pandas as pd
import pytest
from facilities import onnx_session
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import r2_score
from sklearn.preprocessing import FunctionTransformer
from support import QUICK, ROOT, read_table, toy

from timeboxml import AutoClassifier, AutoRegressor, Entry, InputError
from timeboxml.cli.main import main

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("one_fold"),
]
FLAGS = "--max-trials 2 --cores 1 -o m"


def frame(rows=300, seed=0):
    return pd.DataFrame(toy(rows, 3, seed)[0].round(3), columns=list("abc"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(line.split()) == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


def test_quantiles_follow_the_weights_of_an_uneven_sample():
    X, random = frame(9000), np.random.default_rng(1)
    y = X["a"] / 3 + random.normal(size=9000)
    kept = (X.index < 6000) & ((y > 1) | (random.random(9000) < 0.1))
    model = AutoRegressor(cv=2, **QUICK).fit(X[kept], y[kept], np.where(y > 1, 1, 10)[kept])
    below = y[6000:].to_numpy()[:, None] <= model.predict_quantiles(X[6000:], [0.5, 0.9])
    np.testing.assert_allclose(below.mean(axis=0), [0.5, 0.9], atol=0.05)


def test_weights_are_never_dropped_in_silence(run):
    X = frame()
    model = AutoRegressor(**QUICK).fit(X, X["a"].rename("y"), sample_weight=X["b"].abs())
    model.save("m")
    X.assign(y=X["a"]).to_csv("t.csv", index=False)
    assert "these scores are not; give --weight" in run("evaluate m t.csv")
    assert "give --weight for the new rows" in run("refit m t.csv", 1)
    with pytest.raises(InputError, match="give sample_weight for the new rows"):
        model.refit(X, X["a"])


def test_a_group_of_the_validation_file_is_not_fitted(tmp_path, capsys):
    rows = frame(120).assign(who=np.arange(120) // 6, y=lambda rows: rows["a"] + rows["b"] ** 2)
    words = (
        tmp_path / "t.csv",
        "--target",
        "y",
        "--group",
        "who",
        "--validation",
        tmp_path / "h.csv",
    )
    rows[:100].to_csv(tmp_path / "t.csv", index=False)
    rows[100:].to_csv(tmp_path / "h.csv", index=False)
    [(fit, score)] = read_table(*words).problem.cv
    assert (list(fit), list(score)) == (list(range(96)), list(range(100, 120)))
    assert "4% of the training rows share a group" in capsys.readouterr().err
    rows[::3].to_csv(tmp_path / "h.csv", index=False)
    with pytest.raises(InputError, match="leave out --group if"):
        read_table(*words)


def test_a_refit_takes_a_target_that_has_no_logarithm_any_more():
    X = frame(200)
    y = np.exp(1.5 * X["a"])
    model = AutoRegressor(max_trials=3, n_jobs=1).fit(X, y)
    assert model.ensemble_["model"].str.contains("logarithm").any()
    refunded = y.where(y.index != 3, -y.median())
    fresh = clone(model).fit(X, refunded).validation_score_
    assert set(model.refit(X, refunded).history_["status"]) == {"ok"}
    assert model.validation_score_ > fresh - 0.1


def test_a_refit_in_time_order_takes_a_target_that_has_no_ratio_any_more():
    X = frame(200)[["a"]].assign(day=pd.date_range("2021-01-03", periods=200, freq="W"))
    y = 100 * 1.01 ** np.arange(200) * np.exp(0.1 * X["a"])
    model = AutoRegressor(max_trials=8, n_jobs=1, time_order="day", cv=2).fit(X, y)
    assert model.ensemble_["model"].str.contains("multiplicative").any()
    model.refit(X, y.where(y.index != 3, -y.median()))
    assert set(model.history_["status"]) == {"ok"} and model.score(X[4:], y[4:]) > 0.9


def test_a_type_settles_the_order_of_new_dates_in_a_column_of_datetimes():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=330)})
    model = AutoRegressor(column_types={"day": "date dmy"}, time_order=False, **QUICK)
    assert model.fit(X, X["day"].dt.month).predict({"day": "01/10/2024"})[0] > 8


def test_a_refit_learns_from_a_column_that_was_empty():
    X = frame()
    y = X["a"] + 3 * X["b"] + X["c"]
    model = AutoRegressor(column_types={"c": "ignore"}, **QUICK).fit(X.assign(b=np.nan), y)
    # A refit that lacks the column leaves it out, but only that once.
    assert model.refit(X[["a"]], y).refit(X, y).score(X, y) > 0.8
    assert model.schema_["kind"].tolist() == ["number", "number", "ignore"]


def test_an_assigned_threshold_lasts_until_the_classes_change():
    X, y = toy(300)
    model = AutoClassifier(**QUICK).fit(X, y)
    model.threshold_ = 0.25
    assert pickle.loads(pickle.dumps(model.refit(X, y))).refit(X, y).threshold_ == 0.25
    three = np.where(X[:, 2] > 0.5, 2, y)
    with pytest.warns(UserWarning, match="threshold that you assigned is replaced"):
        model.refit(X, three)
    assert model.pos_label_ is None and model.score(X, three) > 0.85
    assert model.refit(X, y).threshold_ == 0.5


def test_labels_of_a_refit_are_matched_by_name():
    X = frame()
    y = pd.DataFrame({"urgent": X["a"] > 0, "spam": X["b"] > 0}).astype(int)
    model = AutoClassifier(**QUICK).fit(X, y).refit(X, y[["spam", "urgent"]])
    assert (model.predict(X) == y).mean().min() > 0.9
    with pytest.raises(InputError, match="no column 'spam'"):
        model.refit(X, y.rename(columns={"spam": "junk"}))


def test_a_refit_on_few_rows_must_be_forced_and_keeps_the_row_order(run):
    X = frame()
    AutoRegressor(time_order=True, **QUICK).fit(X, X["a"].rename("y")).save("m")
    X.assign(y=X["a"])[:60].to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"300 rows, and these are only 60; .* force=True"):
        AutoRegressor.load("m").refit(X[:60], X["a"][:60])
    assert "or --force" in run("refit m t.csv", 1)
    assert "Rows are in time order, so" in run("refit m t.csv --force")
    assert AutoRegressor.load("m-refit").time_order is True


def test_a_clone_of_a_commands_model_reads_the_columns_alike(run):
    X = frame().assign(zip=np.arange(300) % 4, who=np.arange(300) // 3)
    X.assign(y=X["a"] + X["zip"]).to_csv("t.csv", index=False)
    run(f"fit t.csv --target y --ignore B --type zip=category --group who {FLAGS}")
    model = AutoRegressor.load("m")
    again = clone(model).fit(X, X["a"] + X["zip"], groups=X["who"])
    assert again.schema_["kind"].tolist() == ["number", "ignore", "number", "category", "ignore"]
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-5)


def test_totals_are_left_out_of_a_frame():
    rows = frame(60).abs().assign(y=lambda rows: rows["a"] + 1)
    rows.loc["Total"] = rows.sum()
    with pytest.warns(UserWarning, match="totals are left out .position 60"):
        model = AutoRegressor(**QUICK).fit(rows[["a", "b", "c"]], rows["y"])
    assert model.result_.record.rows_fitted == 60


def test_a_type_settles_how_the_target_is_spelt():
    X = frame(60)
    y = pd.Series([f"{1 + n % 9},{100 + n}" for n in range(60)], name="pay")
    assert AutoRegressor(column_types={"pay": "number ,"}, **QUICK).fit(X, y).predict(X).max() < 20


def test_each_target_is_learned_from_all_rows_that_have_it(tmp_path):
    X, new = frame(450), frame(300, 1)
    Y, truth = (pd.DataFrame({"p": x["a"] + 5, "q": 100 * x["b"], "r": -x["c"]}) for x in (X, new))
    known = Y.where(np.arange(450)[:, None] % 3 == np.arange(3))  # No row has two of them.
    model = AutoRegressor(checkpoint=tmp_path / "trials", **QUICK).fit(X, known)
    assert not (np.isfinite(model.oof_predictions_) & known.isna()).any(axis=None)
    model.save(tmp_path / "m")
    model = AutoRegressor.load(tmp_path / "m", allow_pickle=False).refit(X, -known)
    assert r2_score(-truth, model.predict(new), multioutput="raw_values").min() > 0.9
    assert model.target_scores_["score"].min() > 0.9 and model.predict_interval(new).shape == (
        300,
        3,
        2,
    )
    assert model.explain(new[:5]).abs().mean()["q"].idxmax() == "b"
    session = onnx_session(model.to_onnx().SerializeToString())
    exported = session.run(None, {name: new[name].to_numpy() for name in new})[0]
    np.testing.assert_allclose(exported, model.predict(new), atol=0.01)


def test_a_refit_trains_each_targets_own_members():
    X = frame(400)
    Y = pd.DataFrame({"skewed": np.exp(1.5 * X["a"]), "signed": X["b"]})
    known = Y.where(np.arange(400)[:, None] % 2 == np.arange(2))
    model = AutoRegressor(max_trials=3, n_jobs=1).fit(X, known)
    chosen = sorted(model.ensemble_["model"])
    assert any("logarithm" in name for name in chosen)
    assert sorted(model.refit(X, known).history_["model"]) == chosen


def test_the_entry_learns_from_the_columns_that_a_transformer_adds():
    X = toy(300)[0]
    y = np.sin(40 * X[:, 0])
    waves = FunctionTransformer(lambda X: np.sin(40 * X[:, :1]))
    entry = Entry({"max_trials": 2, "cores": 1}, transformer=waves).fit(X[:200], y[:200])
    assert r2_score(y[200:], entry.predict(X[200:])) > 0.9
    with pytest.raises(InputError, match="if it needs the labels, put it in a Pipeline"):
        Entry(transformer=SelectKBest(k=1)).fit(X, y)
    with pytest.warns(UserWarning, match="does not use 'horizon'"):
        Entry({"horizon": 7})


def test_the_example_in_model_py_runs(tmp_path):
    text = (ROOT / "model.py").read_text().replace("USE_OWN_PARTS = False", "USE_OWN_PARTS = True")
    (tmp_path / "model.py").write_text(text)
    Model, (X, y) = runpy.run_path(str(tmp_path / "model.py"))["Model"], toy(200)
    info = {"max_trials": 1, "cores": 1, "event_log": tmp_path / "log"}
    Model(info).fit(X, y).save(tmp_path / "set")
    assert '"family": "svm"' in (tmp_path / "log").read_text()
    assert (Model().load(tmp_path / "set").predict(X) == y).mean() > 0.9
