import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from facilities import OWN_CONSOLE, press_ctrl_c
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import (
    QUICK,
    assert_nothing_left,
    marked_environment,
    marked_processes,
    script,
    toy,
    wait_for,
    write_files,
)
from threadpoolctl import threadpool_info, threadpool_limits

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.strategies import auto

pytestmark = pytest.mark.filterwarnings("ignore")
WEIGHTS_ARE_NOT_REPEATS = "repeated rows fall into different folds, and weighted rows do not"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_NOT_REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_ARE_NOT_REPEATS,
}


@parametrize_with_checks(
    [AutoClassifier(max_trials=1, n_jobs=1), AutoRegressor(max_trials=1, n_jobs=1)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(one_fold, estimator, check):
    check(estimator)


def mixed_frame(rows=200):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a:b[0]": random.normal(size=rows),
            "level": random.choice(["a", "b", "c", None], rows),
            "size": pd.Categorical(random.choice(["S", "L"], rows), ["S", "L"], ordered=True),
            "flag": random.random(rows) < 0.5,
            "count": pd.array(random.choice([1, 2, None], rows), dtype="Int64"),
            "when": pd.date_range("2024-01-01", periods=rows, tz="UTC"),
            "note": [
                f"order {n} was {random.choice(['fine', 'broken'])} today" for n in range(rows)
            ],
        }
    )


@pytest.mark.parametrize(
    "label",
    [
        lambda X: X["level"] == "b",
        lambda X: X["note"].str.contains("broken"),
        lambda X: X["when"].dt.dayofweek > 4,
        lambda X: X["count"].isna() & X["flag"],
    ],
)
def test_every_kind_of_column_is_learned_from(one_fold, label):
    X = mixed_frame()
    model = AutoClassifier(**QUICK).fit(X[:150], label(X)[:150])
    assert model.score(X[150:], label(X)[150:]) > 0.95


def test_a_row_is_predicted_alike_in_any_batch_and_column_order(one_fold):
    X = mixed_frame()
    model = AutoClassifier(max_trials=8, n_jobs=1).fit(X, X["level"] == "b")
    some = X["level"].isin(["b", "c"]).to_numpy()
    np.testing.assert_allclose(
        model.predict_proba(X[some].iloc[:, ::-1]), model.predict_proba(X)[some], atol=1e-5
    )
    with pytest.raises(InputError, match="no column 'flag'"):
        model.predict(X.drop(columns="flag"))


@pytest.mark.parametrize("strategy", ["auto", "dsge"])
def test_values_that_only_predict_meets(one_fold, strategy):
    X = mixed_frame()
    model = AutoClassifier(strategy=strategy, max_trials=8, n_jobs=1).fit(X, X["flag"])
    odd = X[:4].assign(**{"a:b[0]": [np.nan, np.inf, 1e39, -1e300], "level": "new"})
    assert np.isfinite(model.predict_proba(odd)).all()


@pytest.mark.parametrize("names", [[False, True], ["no", "a:b"], [7, -3], ["c", "a", "b"]])
def test_labels_come_back_as_they_were_given(one_fold, names):
    X = toy()[0]
    y = np.array(names)[np.digitize(X[:, 0], [-0.5, 0.5][: len(names) - 1])]
    model = AutoClassifier(**QUICK).fit(X, y)
    assert model.predict(X).dtype == y.dtype
    assert list(model.classes_) == sorted(names)
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == y).mean() > 0.9


@pytest.mark.parametrize("strategy", ["auto", "dsge"])
def test_classes_of_one_and_two_rows(strategy):
    X, y = toy(400)
    y[:3] = [2, 3, 3]
    model = AutoClassifier(strategy=strategy, max_trials=4, n_jobs=1).fit(X, y)
    assert model.predict_proba(X).shape == (400, 4)
    assert set(model.history_["status"]) == {"ok"}
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("strategy", ["auto", "dsge"])
@pytest.mark.parametrize("heavy", [0, 1])
def test_weights_decide_between_contradicting_rows(one_fold, strategy, heavy):
    """Unweighted, each row has both labels, and every probability would be a half."""
    X, y = toy(200)
    weights = np.repeat([9, 1] if heavy == 0 else [1, 9], 200)
    model = AutoClassifier(strategy=strategy, max_trials=3, n_jobs=1)
    model.fit(np.vstack([X, X]), np.r_[y, 1 - y], weights, groups=np.tile(range(200), 2))
    assert 0.78 < model.predict_proba(X)[np.arange(200), y ^ heavy].mean() < 0.95


def test_calibration_follows_the_weights(one_fold):
    X, y = toy(600)[0], toy(600, seed=1)[1]
    model = AutoClassifier(**QUICK).fit(X, y, np.where(y == 1, 4, 1))
    assert model.predict_proba(toy(seed=2)[0])[:, 1].mean() == pytest.approx(0.8, abs=0.06)


def test_rows_sorted_by_class_are_not_taken_for_time_in_silence():
    X, y = toy()[0], (np.arange(120) >= 60).astype(int)
    with pytest.warns(UserWarning, match="random rows are used for validation"):
        AutoClassifier(time_order=True, **QUICK).fit(X, y)


def test_fits_in_threads_leave_the_process_as_it_was(one_fold, monkeypatch):
    """The first to start is made to end first, while the other is still fitting."""
    X, y = toy()
    AutoClassifier(**QUICK).fit(X, y)
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def run(problem, session, search=auto.run):
        mine, awaited = (second_in, first_out) if problem.seed else (first_in, second_in)
        mine.set()
        assert awaited.wait(60)
        return search(problem, session)

    def fit(seed):
        assert not seed or first_in.wait(60)
        AutoClassifier(random_state=seed, **QUICK).fit(X, y).predict(X)
        first_out.set()

    monkeypatch.setattr(auto, "run", run)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = list(warnings.filters), threadpool_info()
        list(pool.map(fit, (0, 1)))
        assert (warnings.filters, threadpool_info()) == before


def test_time_order_validates_on_the_latest_rows():
    X = mixed_frame().sample(frac=1, random_state=0)
    model = AutoRegressor(time_order="when", **QUICK).fit(X, X["when"].dt.dayofyear)
    scored = ~np.isnan(model.oof_predictions_)
    assert X["when"][scored].min() > X["when"][~scored].max()


def test_pipeline_cross_validation_and_frames(one_fold):
    X, y = toy()
    model = AutoClassifier(metric="balanced_accuracy", **QUICK)
    assert cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=2).min() > 0.8
    assert model.fit(X, y).history_["best_score"].iloc[-1] == model.leaderboard_["score"][0] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "rsme"}, "unknown metric"),
        ({"metric": "rmse"}, "scores a numeric target"),
        ({"pos_label": 7}, "not among the labels; give 0 or 1"),
        ({"extra_models": {"linear": StandardScaler()}}, "is no classifier"),
        ({"time_budget": -1}, "positive"),
        ({"strategy": "x"}, "one of auto, voting, dsge"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier(**options).fit(*toy())


def test_trial_counts_make_a_seed_reproducible_on_any_number_of_cores(one_fold):
    X, y = toy(150)
    a, b = (AutoClassifier(max_trials=6, n_jobs=jobs).fit(X, y) for jobs in (1, -1))
    assert a.history_["settings"].tolist() == b.history_["settings"].tolist()
    np.testing.assert_allclose(a.predict_proba(X), b.predict_proba(X), atol=1e-9)


SET_UP = """
import numpy as np
from timeboxml import AutoClassifier
X = np.random.default_rng(0).normal(size=(200, 4))
y = X[:, 0] > 0
"""


def test_a_script_without_a_guard_after_openmp_and_in_a_pool(tmp_path):
    """Only Linux can safely fork a pool, and any other pool would itself need the guard."""
    text = """
import multiprocessing.pool, pandas, sys
from sklearn.ensemble import HistGradientBoostingClassifier
def work(seed):
    model = AutoClassifier(max_trials=2, cv=2, random_state=seed).fit(X, y)
    return model.leaderboard_["score"][0] > 0.9
Pool = multiprocessing.get_context("fork").Pool if sys.platform == "linux" else multiprocessing.pool.ThreadPool
with Pool(1) as pool:
    print(pool.map(work, [0]))
HistGradientBoostingClassifier().fit(X, y)
print(work(1))
AutoClassifier().fit(pandas.DataFrame(), [])
"""
    done = script(tmp_path, SET_UP + text, env=marked_environment(tmp_path))
    assert done.stdout.split() == ["[np.True_]", "True"]
    assert "give at least one row" in done.stderr
    assert_nothing_left(tmp_path)


@pytest.mark.parametrize(
    ("end", "printed"),
    [(press_ctrl_c, [b"True"]), (subprocess.Popen.kill, [])],
    ids=["ctrl-c", "kill"],
)
def test_ctrl_c_keeps_the_best_model_and_no_signal_leaves_a_worker(tmp_path, end, printed):
    text = """
from timeboxml.runtime.journal import Journal
log = Journal.trial
Journal.trial = lambda self, **fields: (log(self, **fields), open("searching", "w").close())
print(AutoClassifier(time_budget=900).fit(X, y).score(X, y) > 0.9)
"""
    write_files(tmp_path, {"fit.py": SET_UP + text})
    options = {"cwd": tmp_path, "env": marked_environment(tmp_path), "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "fit.py"], **options, **OWN_CONSOLE) as process:
        wait_for((tmp_path / "searching").exists)
        assert len(marked_processes(tmp_path)) >= 3
        end(process)
        assert process.communicate(timeout=60)[0].split() == printed
    assert_nothing_left(tmp_path)


def test_a_saved_model_loads_elsewhere_without_the_search_machinery(one_fold, tmp_path):
    X, y = toy()
    model = AutoClassifier(max_trials=8, n_jobs=1).fit(X, y)
    model.save(tmp_path / "model")
    text = """
import sys
from timeboxml import AutoClassifier
print(AutoClassifier.load('model', allow_pickle=False).predict_proba([[1, 0, 0, 0]])[0, 1])
assert not [name for name in sys.modules if name.startswith(("timeboxml.search", "timeboxml.runtime.pool", "lightgbm"))]
"""
    done = script(tmp_path, text, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(model.predict_proba([[1, 0, 0, 0]])[0, 1])
